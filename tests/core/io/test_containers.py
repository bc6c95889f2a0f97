"""Files that hold several images, or metadata that changes the meaning of their values."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import OpenEXR
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from support.factories import make_scene

import jointbench as jb
from jointbench.io.containers import Selector
from jointbench.io.roles import read_guide, read_map

DEPTH, GUIDE = make_scene(12, 80)
COLOR_PLANES = dict(zip("RGB", np.moveaxis(GUIDE.astype(np.float32) / 255, 2, 0).copy(), strict=True))
COLOR = np.dstack(list(COLOR_PLANES.values()))


def write_exr(path, channels, **header):
    header |= {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    OpenEXR.File(header, {name: np.ascontiguousarray(plane) for name, plane in channels.items()}).write(path)


def write_container(suffix, **arrays):
    path = f"frame.{suffix}"
    if suffix == "npz":
        np.savez_compressed(path, **arrays)
    elif suffix == "mat":
        scipy.io.savemat(path, arrays, do_compression=True)
    else:
        with h5py.File(path, "w") as file:
            file.update({f"camera/{name}": array for name, array in arrays.items()})
    return path


@pytest.mark.parametrize("suffix", ["npz", "h5", "mat"])
def test_read_selects_array_by_key_and_lists_the_choices(suffix):
    path = write_container(suffix, depth=DEPTH, rgb=GUIDE.transpose(2, 0, 1), K=np.eye(3), scale=np.float32(2))
    with pytest.raises(jb.InputError, match=r"key=: \S*depth, \S*rgb$"):
        jb.read(path)
    with pytest.raises(jb.InputError, match=r"'dept'.*depth"):
        jb.read(path, key="dept")
    assert_array_equal(jb.read(path, key="depth"), DEPTH, strict=True)
    assert_array_equal(jb.read(path, key="rgb"), GUIDE, strict=True)
    assert_array_equal(jb.read(path, key="K"), np.eye(3))


@pytest.mark.parametrize("suffix", ["npz", "h5", "mat"])
def test_read_ignores_camera_matrix_and_batch_axis(suffix):
    assert_array_equal(jb.read(write_container(suffix, depth=DEPTH[None], K=np.eye(4))), DEPTH)


@pytest.mark.parametrize("suffix", ["npz", "h5", "mat"])
def test_read_selects_frame_of_stack(suffix):
    path = write_container(suffix, depths=DEPTH + np.arange(6, dtype=np.float32)[:, None, None])
    with pytest.raises(jb.InputError, match=r"depths\[0\]"):
        jb.read(path)
    with pytest.raises(jb.InputError, match="no frame 6"):
        jb.read(path, key="depths[6]")
    assert_array_equal(jb.read(path, key="depths[5]"), DEPTH + 5)


def test_read_rejects_key_for_single_image_format():
    jb.write("depth.npy", DEPTH)
    with pytest.raises(jb.InputError, match="omit key="):
        jb.read("depth.npy", key="depth")


@pytest.mark.parametrize("do_compression", [False, True])
def test_read_mat_finds_struct_field_instead_of_camera_matrix(do_compression):
    variables = {"data": {"name": "a", "sensor": {"depth": DEPTH}}, "K": np.eye(3)}
    scipy.io.savemat("frame.mat", variables, do_compression=do_compression)
    assert_array_equal(jb.read("frame.mat"), DEPTH)
    assert_array_equal(jb.read("frame.mat", key="data/sensor/depth"), DEPTH)
    scipy.io.savemat("frame.mat", {"cells": np.array([[DEPTH, "a"]], object), "K": np.eye(3)})
    with pytest.raises(jb.InputError, match="no image"):
        jb.read("frame.mat")


def test_read_hdf5_does_not_open_external_storage():
    Path("other.raw").write_bytes(bytes(64))
    with h5py.File("frame.h5", "w") as file:
        file.create_dataset("depth", (8, 8), "u1", external=[("other.raw", 0, 64)])
    with pytest.raises(jb.InputError, match="no image"):
        jb.read("frame.h5")


def test_read_rejects_oversized_channel_count_from_header():
    Path("x.bin").write_bytes(b"5000&5000&1000&")
    with pytest.raises(jb.InputError, match="400 million"):
        jb.read("x.bin")


def test_read_names_bin_file_of_another_format():
    np.ones(40, np.float32).tofile("velodyne.bin")
    with pytest.raises(jb.InputError, match="not a COLMAP map"):
        jb.read("velodyne.bin")


@pytest.mark.parametrize(
    ("color_layer", "depth_name"), [("", "Z"), ("View.Combined.", "View.Depth.Z"), ("", "depth.V")]
)
def test_exr_render_provides_depth_as_map_and_color_as_guide(color_layer, depth_name):
    channels = {color_layer + name: plane for name, plane in (COLOR_PLANES | {"A": np.ones_like(DEPTH)}).items()}
    write_exr("render.exr", channels | {depth_name: DEPTH})
    target = read_map(Path("render.exr"), Selector())
    assert_array_equal(target.values, DEPTH)
    assert_array_equal(read_guide(Path("render.exr"), lambda: target, Selector()), COLOR)
    assert_array_equal(jb.read("render.exr", key=f"{color_layer}G"), COLOR[..., 1])
    with pytest.raises(jb.InputError, match=f"{color_layer}RGB, {depth_name}"):
        jb.read("render.exr")


def test_read_exr_orders_layer_channels_as_rgb():
    write_exr("color.exr", {f"view.{name}": plane for name, plane in COLOR_PLANES.items()})
    assert_array_equal(jb.read("color.exr"), COLOR)


def test_read_exr_selects_part():
    parts = [OpenEXR.Part({}, dict(COLOR_PLANES), "beauty"), OpenEXR.Part({}, {"Z": DEPTH}, "distance")]
    OpenEXR.File(parts).write("parts.exr")
    assert_array_equal(jb.read("parts.exr", key="beauty"), COLOR)
    assert_array_equal(read_map(Path("parts.exr"), Selector()).values, DEPTH)


@pytest.mark.parametrize(("left", "top"), [(16, 2), (-5, -3), (90, 15), (-200, 0), (0, 50)])
def test_read_exr_maps_data_window_onto_display_window(left, top):
    data_window = tuple(np.int32([(left, top), (left + 79, top + 11)]))
    write_exr("crop.exr", {"Z": DEPTH}, dataWindow=data_window, displayWindow=tuple(np.int32([(0, 0), (99, 19)])))
    canvas = np.full((600, 600), np.nan, np.float32)
    canvas[300 + top : 312 + top, 300 + left : 380 + left] = DEPTH
    assert_array_equal(jb.read("crop.exr"), canvas[300:320, 300:400])


def test_read_exr_rejects_oversized_display_window():
    write_exr("crop.exr", {"Z": DEPTH}, displayWindow=tuple(np.int32([(0, 0), (20_000, 20_000)])))
    with pytest.raises(jb.InputError, match="100 million pixels"):
        jb.read("crop.exr")


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("int16", "-32768"), ("uint8", "255"), ("float32", "-3.4028234663852886e+38")]
)
def test_read_tiff_converts_nodata_to_nan(dtype, nodata):
    tifffile.imwrite("map.tif", np.array([[0, 1, float(nodata)]] * 2, dtype), extratags=[(42113, "s", 0, nodata, True)])
    assert_array_equal(jb.read("map.tif")[0], [0, 1, np.nan])


@pytest.mark.parametrize("channel_axis", [0, 2])
def test_read_tiff_assembles_flow_from_pages(channel_axis):
    tifffile.imwrite("flow.tif", np.stack([DEPTH, -DEPTH], channel_axis))
    assert_array_equal(jb.read("flow.tif"), np.dstack([DEPTH, -DEPTH]))


def test_read_tiff_selects_page_and_ignores_thumbnail():
    tifffile.imwrite("pages.tif", GUIDE)
    tifffile.imwrite("pages.tif", GUIDE[::2, ::2], subfiletype=1, append=True)
    assert_array_equal(jb.read("pages.tif"), GUIDE)
    tifffile.imwrite("pages.tif", DEPTH, append=True)
    with pytest.raises(jb.InputError, match="0, 1"):
        jb.read("pages.tif")
    assert_array_equal(jb.read("pages.tif", key=1), DEPTH)


def test_read_tiff_prints_nothing_for_corrupt_palette_image(capfd):
    Image.fromarray(GUIDE).quantize(16).save("palette.tif", compression="tiff_adobe_deflate")
    content = bytearray(Path("palette.tif").read_bytes())
    content[12:40] = bytes(28)
    Path("palette.tif").write_bytes(content)
    with pytest.raises(jb.InputError, match="cannot be decoded"):
        jb.read("palette.tif")
    assert capfd.readouterr() == ("", "")


def test_read_exr_in_threads_restores_standard_error(capfd):
    write_exr("depth.exr", {"Z": DEPTH})
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(jb.read, ["depth.exr"] * 100))
    os.write(2, b"visible")
    assert capfd.readouterr().err == "visible"
