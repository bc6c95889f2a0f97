from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from support.factories import make_scene

import jointbench as jb
from jointbench.io.containers import Selector
from jointbench.io.roles import MapFile, read_guide, read_map, write_map

DEPTH, GUIDE = make_scene()
GRAY = GUIDE[..., 0]


def load_guide(name, target=DEPTH, **options):
    return read_guide(Path(name), lambda: MapFile(target, target.dtype, 1), Selector(), **options)


def write_with_orientation(name, pixels, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(name, exif=exif)
    with Image.open(name) as image:
        return np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("mode", ["LA", "RGB", "RGBA"])
@pytest.mark.parametrize("name", ["map.png", "map.tif"])
def test_read_map_reduces_equal_channels_and_opaque_alpha(name, mode):
    Image.fromarray(GRAY).convert(mode).save(name)
    assert_array_equal(read_map(Path(name), Selector()).values, GRAY, strict=True)


def test_read_map_converts_transparent_pixels_to_holes():
    jb.write("map.png", np.dstack([GRAY, (DEPTH < 1500) * np.uint8(255)]))
    assert_array_equal(read_map(Path("map.png"), Selector()).values, np.where(DEPTH < 1500, GRAY, np.nan))


@pytest.mark.parametrize(
    ("name", "image"), [("a.flo", np.ones((4, 4, 2))), ("a.npy", np.ones((4, 4, 2))), ("a.png", GUIDE)]
)
def test_read_map_keeps_flow_and_color_channels(name, image):
    jb.write(name, image)
    assert_array_equal(read_map(Path(name), Selector()).values, image)


def test_read_guide_drops_alpha_and_keeps_infrared():
    pixels = np.dstack([GUIDE, GRAY])
    tifffile.imwrite("alpha.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
    for name in ("alpha.png", "infrared.tif", "infrared.npy"):
        jb.write(name, pixels)
    for name in ("alpha.png", "alpha.tif", "infrared.tif", "infrared.npy"):
        assert_array_equal(load_guide(name), GUIDE if name.startswith("alpha") else pixels)


@pytest.mark.parametrize(("white_level", "dtype"), [(63, "u1"), (1023, ">u2"), (4095, ">u2")])
def test_read_guide_scales_by_ppm_maximum(white_level, dtype):
    values = (GUIDE / 255 * white_level).round().astype(dtype)
    Path("guide.ppm").write_bytes(f"P6 64 48 {white_level}\n".encode() + values.tobytes())
    assert_allclose(load_guide("guide.ppm"), GUIDE / 255, atol=0.51 / white_level)


def test_read_guide_tone_maps_high_dynamic_range_exr():
    jb.write("guide.exr", GRAY.astype(np.float32))
    guide = load_guide("guide.exr")
    assert 0 <= guide.min() < guide.max() <= 1
    assert_array_equal(guide.argsort(axis=None, stable=True), GRAY.argsort(axis=None, stable=True))


@pytest.mark.parametrize("size", [48, 64])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_read_guide_matches_orientation_of_target(orientation, size):
    y, x = np.mgrid[:48, :size]
    is_near = (x + 3 * y < 70) & (x > 6)
    depth = np.where(is_near, 1000, 3000 + x).astype(np.float32)
    stored_guide = np.where(is_near[..., None], GUIDE[:, :size] // 3, GUIDE[:, :size] // 4 + 150)
    upright_guide = write_with_orientation("guide.png", stored_guide, orientation)
    upright_depth = write_with_orientation("depth.png", depth.astype(np.uint16), orientation)
    assert_array_equal(load_guide("guide.png", depth[::4, ::4]), stored_guide)
    assert_array_equal(load_guide("guide.png", upright_depth[::4, ::4]), upright_guide)


def test_read_guide_rejects_undecidable_orientation():
    upright_guide = write_with_orientation("guide.png", GUIDE, 3)
    plane = np.ones((12, 16), np.float32)
    with pytest.raises(jb.InputError, match="--guide-orientation"):
        load_guide("guide.png", plane)
    assert_array_equal(load_guide("guide.png", plane, orientation="stored"), GUIDE)
    assert_array_equal(load_guide("guide.png", plane, orientation="upright"), upright_guide)


@pytest.mark.parametrize(
    ("dtype", "hole_values", "expected"),
    [
        ("u2", (0, 65535), [1, 0, 65534]),
        ("u2", (), [0, 0, 65535]),
        ("i4", (), [-3, 0, 2**31 - 1]),
        ("i8", (), [-3, 0, 2**63 - 1024]),
        ("f2", (), [-3, np.nan, 2.0**70]),
    ],
)
def test_write_map_avoids_overflow_and_hole_values(dtype, hole_values, expected):
    write_map(Path("map.npy"), np.float32([[-3, np.nan, 2.0**70]]), np.dtype(dtype), hole_values)
    assert_array_equal(jb.read("map.npy")[0], expected)
