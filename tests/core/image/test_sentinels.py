"""The rule that tells a sentinel from a value."""

import numpy as np
import pytest
from skimage import data

import jointbench as jb
from jointbench.image.sentinels import find_sentinels

Y, X = np.mgrid[:96, :128]
RADIUS = np.hypot(X - 60, Y - 44)
DEPTH = np.where(RADIUS < 28, 1 + Y * 0.002 + X * 1e-4, 3 + X * 0.004 + Y * 1e-4).astype(np.float32)
MATTE = np.clip((32 - RADIUS) / 12, 0, 1).astype(np.float32)
FLOW = np.where(X[..., None] < 20, 0, np.dstack([DEPTH, 2 * DEPTH]))


@pytest.mark.parametrize(
    "image",
    [
        pytest.param((RADIUS < 28) * np.uint16(65535), id="uint16 mask"),
        pytest.param((RADIUS < 28) * np.uint8(255), id="uint8 mask"),
        pytest.param(np.where(RADIUS < 28, 1, -1), id="signed mask"),
        pytest.param(np.uint16([[0, 32768, 65535]]), id="trimap"),
        pytest.param(MATTE, id="matte"),
        pytest.param((MATTE * 65535).astype(np.uint16), id="uint16 matte"),
        pytest.param(np.where(MATTE < 0.08, 0, MATTE * 255).astype(np.uint8), id="thresholded matte"),
        pytest.param((X // 3).astype(np.uint16), id="labels"),
        pytest.param(np.where(RADIUS < 28, DEPTH, 10), id="far wall"),
        pytest.param(DEPTH * 1e9, id="nanometers"),
        pytest.param(FLOW, id="flow"),
        pytest.param(data.camera(), id="photograph"),
        pytest.param(data.camera() / 255, id="float photograph"),
        pytest.param(data.camera() * np.uint16(257), id="uint16 photograph"),
        pytest.param(np.zeros((4, 4)), id="constant"),
        pytest.param(np.full((4, 4), np.inf), id="infinite"),
    ],
)
def test_find_sentinels_keeps_values(image):
    assert find_sentinels(image) == ()


@pytest.mark.parametrize(
    ("image", "sentinel"),
    [
        pytest.param(np.geomspace(0.5, 900, X.size).reshape(X.shape), 0, id="outdoor range"),
        pytest.param((X * 8).astype(np.int16), -16, id="disparity from 0"),
        pytest.param(np.where(RADIUS < 28, 1000, 3000).astype(np.uint16), 0, id="two planes in millimeters"),
        pytest.param(np.where(RADIUS < 28, 1.0, 3.0), -9999, id="two planes in meters"),
        pytest.param(np.where(X > 100, np.inf, DEPTH), 0, id="beside infinity"),
        pytest.param(np.dstack([DEPTH] * 3), 0, id="equal channels"),
        pytest.param(FLOW, 1e10, id="unknown flow"),
    ],
)
def test_find_sentinels_detects_holes(image, sentinel):
    marked = image.copy()
    marked[5:9, 5:9] = sentinel
    assert find_sentinels(marked) == (sentinel,)


@pytest.mark.parametrize("name", ["ecssd", "levin", "set12", "bsd68", "sintel", "middlebury-flow"])
def test_find_sentinels_finds_none_in_masks_photographs_and_flow(require_real_data, name):
    paths = [
        path for path in (require_real_data(name) / name).rglob("*") if path.suffix in (".png", ".bmp", ".jpg", ".flo")
    ]
    assert paths
    assert [path.name for path in paths if find_sentinels(jb.read(path))] == []
