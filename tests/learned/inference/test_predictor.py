import numpy as np
import pytest
from support.factories import make_scene

import jointbench as jb
from jointbench.learned.ops import precision


def compute_rmse(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2))


@pytest.mark.parametrize("name", ["jointnet", "fwm"])
@pytest.mark.parametrize("task", ["upsample", "denoise"])
def test_predict_keeps_outlier_local(name, task):
    depth, guide = make_scene(96, 160)
    if task == "upsample":
        target = jb.Sampling.centered((24, 40), depth.shape, "area").downsample(depth, (24, 40))
    else:
        target = depth + np.random.default_rng(0).normal(0, 20, depth.shape)
    expected_rmse = compute_rmse(jb.apply(target, guide, name)[:, 96:], depth[:, 96:])
    target[3, 3] = 1e6
    assert compute_rmse(jb.apply(target, guide, name, holes=None)[:, 96:], depth[:, 96:]) < 1.2 * expected_rmse


@pytest.mark.parametrize("name", ["jointnet", "fwm", "jcnp"])
def test_predict_depends_on_unit_only_through_bfloat16_rounding(name, monkeypatch):
    """bfloat16 has 8 significant bits, so it perturbs a correction in proportion to the height of the edge."""
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: True)
    depth, guide = make_scene(36, 44)
    target = depth[::4, ::4]
    exact = jb.apply(target, guide, name, exact=True)
    np.testing.assert_allclose(jb.apply(target / 1000, guide, name, exact=True) * 1000, exact, rtol=1e-5)
    error = jb.apply(target, guide, name) - exact
    assert 0 < abs(error).max() < 2**-6 * np.ptp(target)
    assert compute_rmse(error, 0) < 2**-9 * np.ptp(target)
