import struct
import zipfile
import zlib
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from support.factories import make_scene

import jointbench as jb

DEPTH, GUIDE = make_scene(12, 20)
SUPPORTED_LAYOUTS = {
    "png": [("u1", ()), ("u1", (3,)), ("u1", (4,)), ("u2", ()), ("u2", (3,))],
    "bmp": [("u1", ()), ("u1", (3,))],
    "pgm": [("u1", ()), ("u2", ())],
    "ppm": [("u1", (3,)), ("u2", (3,))],
    "pfm": [("f4", ()), ("f4", (3,))],
    "flo": [("f4", (2,))],
    "exr": [("f4", ()), ("f4", (2,)), ("f4", (3,))],
    "tif": [("u1", (3,)), ("u2", (3,)), ("i4", ()), ("f4", (2,)), ("f8", ())],
    "npy": [("f2", ()), ("i8", (5,)), ("f8", (1,))],
    "mat": [("f4", (2,)), ("u2", ())],
    "npz": [("f4", ()), ("u2", (3,))],
    "h5": [("f4", ()), ("u1", (3,))],
    "dpt": [("f4", ())],
    "dmb": [("f4", ()), ("f4", (3,))],
    "bin": [("f4", ()), ("f4", (3,))],
}
FORMAT_CASES = [
    (suffix, dtype, channels) for suffix, layouts in SUPPORTED_LAYOUTS.items() for dtype, channels in layouts
]


def make_random_image(rng, dtype, channels):
    shape = (*rng.integers(1, 12, 2), *channels)
    if dtype[0] != "f":
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    image = (rng.normal(size=shape) * 100).astype(dtype)
    image[rng.random(shape[:2]) < 0.2] = np.nan
    return image


@pytest.mark.parametrize(("suffix", "dtype", "channels"), FORMAT_CASES)
def test_write_round_trips(suffix, dtype, channels):
    for seed in range(10):
        image = make_random_image(np.random.default_rng(seed), dtype, channels)
        jb.write(f"é x.{suffix}", image)
        assert_array_equal(jb.read(f"é x.{suffix}"), image, strict=True)


@pytest.mark.parametrize(("suffix", "dtype", "channels"), FORMAT_CASES)
def test_read_handles_truncated_and_corrupted_files(capfd, suffix, dtype, channels):
    rng, path = np.random.default_rng(0), Path(f"x.{suffix}")
    jb.write(path, image := make_random_image(rng, dtype, channels))
    content = path.read_bytes()
    for trial in range(60):
        corrupted = bytearray(content[: rng.integers(len(content))] if trial % 2 else content)
        for offset in rng.integers(len(content) if trial % 4 else min(len(content), 200), size=0 if trial % 2 else 2):
            corrupted[offset] = rng.integers(256)
        path.write_bytes(corrupted)
        try:
            actual = jb.read(path)
        except jb.InputError as error:
            assert path.name in str(error)
        else:
            assert np.array_equal(actual, image, equal_nan=True) if trial % 2 else actual.ndim in (2, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("x.png", DEPTH),
        ("x.png", -DEPTH.astype(int)),
        ("x.png", np.full((2, 2), 70_000)),
        ("x.png", np.full((2, 2), np.nan)),
        ("x.png", np.full((2, 2, 2), 0.001)),
        ("x.bmp", DEPTH.astype(np.uint16)),
        ("x.jpg", GUIDE),
        ("x.flo", DEPTH),
        ("x.dpt", GUIDE),
        ("x.pfm", np.zeros((2, 2, 2))),
        ("x.pfm", np.full((2, 2), 2**24 + 1)),
        ("x.exr", np.full((2, 2), 1e300)),
        ("x.docx", GUIDE),
    ],
)
def test_write_rejects_lossy_conversion_and_keeps_existing_file(name, image):
    Path(name).write_text("old")
    with pytest.raises(jb.InputError):
        jb.write(name, image)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "old")]


def test_read_and_write_match_opencv():
    rgb16, flow = GUIDE.astype(np.uint16) * 200, np.dstack([DEPTH, -DEPTH])
    for name, image in (("a.png", rgb16), ("a.pfm", GUIDE.astype(np.float32)), ("a.tif", rgb16), ("a.ppm", rgb16)):
        cv2.imwrite(name, image[..., ::-1])
        assert_array_equal(jb.read(name), image)
        jb.write(name, image)
        assert_array_equal(cv2.imread(name, cv2.IMREAD_UNCHANGED)[..., ::-1], image)
    jb.write("a.flo", flow)
    assert_array_equal(cv2.readOpticalFlow("a.flo"), flow)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_applies_exif_orientation(suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GUIDE).save(f"x.{suffix}", exif=exif)
    with Image.open(f"x.{suffix}") as image:
        assert_array_equal(jb.read(f"x.{suffix}"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", ["x.png", "x.tif", "x.bmp"])
def test_read_expands_palette(name):
    image = Image.fromarray(GUIDE).quantize(16)
    image.save(name)
    assert_array_equal(jb.read(name), image.convert("RGB"))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.pgm", b"P5 2 1 4095\n\x0f\xff\x00\x0a", [[4095, 10]]),
        ("x.pgm", b"P5\r\n# by hand\r\n2 1\r\n255\r\n\x0a\x20", [[10, 32]]),
        ("x.pgm", b"P2\n2 1\n1000\n7\n  999\n", [[7, 999]]),
        ("x.pfm", b"Pf \r\n1 2 \r\n2.5 \r\n" + struct.pack(">2f", 3, np.inf), [[np.nan], [3]]),
        ("x.dpt", b"PIEH" + struct.pack("<2i6f", 3, 2, *range(6)), [[0, 1, 2], [3, 4, 5]]),
        ("x.dmb", struct.pack("<4i6f", 1, 2, 3, 1, *range(6)), [[0, 1, 2], [3, 4, 5]]),
        ("x.dmb", struct.pack("<4i6f", 1, 1, 2, 3, *range(6)), [[[0, 1, 2], [3, 4, 5]]]),
        ("x.bin", b"3&2&1&" + struct.pack("<6f", *range(6)), [[0, 1, 2], [3, 4, 5]]),
        ("x.bin", b"2&1&3&" + struct.pack("<6f", *range(6)), [[[0, 2, 4], [1, 3, 5]]]),
    ],
)
def test_read_accepts_header_variants(name, content, expected):
    Path(name).write_bytes(content)
    assert_array_equal(jb.read(name), expected)


def test_read_decodes_both_mat_versions_and_planar_tiff():
    scipy.io.savemat("a.mat", {"scale": 8, "note": "text", "result": DEPTH}, do_compression=True)
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file["result"] = DEPTH.T
    tifffile.imwrite("c.tif", GUIDE.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for name, expected in (("a.mat", DEPTH), ("b.mat", DEPTH), ("c.tif", GUIDE)):
        assert_array_equal(jb.read(name), expected)
    scipy.io.savemat("a.mat", {"first": DEPTH, "second": DEPTH})
    with pytest.raises(jb.InputError, match="first, second"):
        jb.read("a.mat")


class PicklePayload:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_read_does_not_unpickle():
    np.save("x.npy", np.array([[PicklePayload()]]))
    np.savez("x.npz", depth=np.array([[PicklePayload()]]))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(jb.InputError):
            jb.read(name)
    assert not Path("unpickled").exists()


def make_png_header(size):
    chunks = (b"IHDR" + struct.pack(">2I5B", size, size, 8, 0, 0, 0, 0), b"IDAT")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("x.png", make_png_header(10_000)),
        ("x.png", make_png_header(90_000)),
        ("x.pfm", b"Pf\n10000 10000\n-1\n"),
        ("x.pgm", b"P5 10000 10000 255\n"),
        ("x.flo", b"PIEH" + struct.pack("<2i", 10_000, 10_000)),
        ("x.dpt", b"PIEH" + struct.pack("<2i", 10_000, 10_000)),
        ("x.dmb", struct.pack("<4i", 1, 10_000, 10_000, 1)),
        ("x.bin", b"10000&10000&1&"),
    ],
)
def test_read_rejects_oversized_image_from_header(name, header):
    Path(name).write_bytes(header)
    with pytest.raises(jb.InputError, match="100 million pixels"):
        jb.read(name)


def test_read_rejects_oversized_sparse_file():
    np.lib.format.open_memmap("x.npy", "w+", np.uint8, (100_000, 100_000))
    tifffile.imwrite("x.tif", shape=(40_000, 40_000), dtype="u1")
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("depth", (100_000, 100_000), "u1", chunks=True)
    with zipfile.ZipFile("x.npz", "w") as archive, archive.open("depth.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "u1", "fortran_order": False, "shape": (10**5, 10**5)})
    for name in ("x.npy", "x.tif", "x.h5", "x.npz"):
        with pytest.raises(jb.InputError, match="100 million pixels"):
            jb.read(name)


@pytest.mark.parametrize(
    ("name", "shape", "low", "high", "holes"),
    [
        ("pfm/motorcycle_disp0GT.pfm", (497, 741), 9.2, 62.9, 7684 / (497 * 741)),
        ("pfm/sceneflow_A-0032-0006_disp.pfm", (540, 960), 1.2, 130.4, 0),
        ("exr/000000080-opaque-depth-img.exr", (720, 1280), 0.43, 0.95, 0.088),
        ("tiff/pandora_disp_left.tif", (375, 450), 0, 55, 0),
    ],
)
def test_read_decodes_real_float_files(require_real_data, name, shape, low, high, holes):
    image = jb.read(require_real_data("formats") / "formats" / name)
    assert (image.shape, image.dtype) == (shape, np.float32)
    assert [np.nanmin(image), np.nanmax(image)] == pytest.approx([low, high], abs=0.06)
    assert np.isnan(image).mean() == pytest.approx(holes, abs=1e-3)


def test_read_matches_references_on_real_files(require_real_data):
    directory = require_real_data("formats") / "formats"
    for name, hole_fraction in (("kitti/disp_occ_0_000046_10.png", 0.88), ("depth16/slambook_ch5_1_depth.pgm", 0.32)):
        image = jb.read(directory / name)
        assert (image.dtype, (image == 0).mean()) == (np.uint16, pytest.approx(hole_fraction, abs=0.01))
    for name in ("pfm/hopper_be.pfm", "tiff/10ct_32bit_128.tiff"):
        assert_array_equal(jb.read(directory / name), Image.open(directory / name))
    assert_array_equal(
        jb.read(directory / "flo/00001_flow.flo"), cv2.readOpticalFlow(str(directory / "flo/00001_flow.flo"))
    )
    valid, v, u = cv2.split(cv2.imread(str(directory / "kitti/flow_occ_000010_10.png"), cv2.IMREAD_UNCHANGED))
    flow = jb.read(directory / "kitti/flow_occ_000010_10.png")
    assert_array_equal(flow, np.where(valid[..., None], (np.dstack([u, v]) - 32768.0) / 64, np.nan))
    jb.write("flow.png", flow)
    assert_array_equal(jb.read("flow.png"), flow)
