"""Exact block means."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointbench.image.sampling_modes import resolve_sampling


@pytest.mark.parametrize("target_shape", [(10, 16), (15, 24), (39, 63), (1, 1)])
def test_area_downsampling_matches_opencv(target_shape):
    image = np.random.default_rng(0).random((40, 64), np.float32)
    actual = resolve_sampling("area", target_shape, image.shape).downsample(image, target_shape)
    assert_allclose(actual, cv2.resize(image, target_shape[::-1], interpolation=cv2.INTER_AREA), atol=1e-5)
