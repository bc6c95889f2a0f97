"""NYU's three layouts, and the recognition of its exact test frames."""

import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.factories import make_scene

import jointbench as jb
from jointbench.plugins.resolution import resolve_suite
from jointbench.suites import nyu

MILLIMETERS, GUIDE = make_scene(16, 24)
METERS = MILLIMETERS / 1000
DIRECTORY = Path("data/nyu")


def write_mat(depth=METERS, guide=GUIDE, frame_count=1002):
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    with h5py.File(DIRECTORY / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["depths"] = np.broadcast_to(depth.T, (frame_count, *depth.T.shape))
        file["images"] = np.broadcast_to(guide.T, (frame_count, *guide.T.shape))


def write_dagf(depth=METERS, guide=GUIDE, subdirectory="test_data/test", numbers=(1001, 1002)):
    for number in numbers:
        jb.write(DIRECTORY / subdirectory / f"gt/{number}.npy", depth)
        jb.write(DIRECTORY / subdirectory / f"rgb/{number}.npy", guide)


def write_dkn(depth=METERS, guide=GUIDE, range_order=1):
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    normalized = (depth - depth.min()) / np.ptp(depth)
    np.save(DIRECTORY / "test_depth.npy", np.broadcast_to(normalized, (449, *depth.shape)))
    np.save(DIRECTORY / "test_images_v2.npy", np.broadcast_to(guide, (449, *guide.shape)))
    np.save(DIRECTORY / "test_minmax.npy", np.tile([[depth.max()], [depth.min()]], 449)[::range_order])


def list_names(suite_name):
    return [sample.name for sample in resolve_suite(suite_name).list_samples()]


def get_caveat(suite_name="nyu", directory=DIRECTORY):
    return resolve_suite(suite_name).caveat(directory)


@pytest.fixture
def synthetic_signatures(monkeypatch):
    """Declare the synthetic scene to be NYU's frame 1000."""
    signature = nyu._Signature(zlib.crc32(GUIDE.tobytes()), METERS.mean(), np.abs(np.diff(METERS)).mean())
    monkeypatch.setattr(nyu, "_EXACT_SIGNATURES", {1000: signature})


@pytest.mark.parametrize(
    ("write_copy", "options"),
    [
        (write_mat, {}),
        (write_dagf, {}),
        (write_dagf, {"subdirectory": ""}),
        (write_dkn, {}),
        (write_dkn, {"range_order": -1, "guide": GUIDE / np.float32(255)}),
        (write_dkn, {"depth": METERS[..., None]}),
    ],
)
def test_nyu_layouts_give_equal_samples(synthetic_signatures, write_copy, options):
    write_copy(**options)
    sample = resolve_suite("nyu").list_samples()[1].load()
    assert sample.name == "1001"
    assert_allclose(sample.truth, MILLIMETERS / 10, rtol=1e-6)
    assert_array_equal(sample.guide, GUIDE)
    assert get_caveat() == ""


def test_nyu_splits_by_frame_index():
    write_mat()
    bounds = [(names[0], names[-1]) for names in map(list_names, ("nyu-train", "nyu-val", "nyu"))]
    assert bounds == [("0000", "0949"), ("0950", "0999"), ("1000", "1001")]


@pytest.mark.parametrize("write_copy", [write_mat, write_dagf, write_dkn])
@pytest.mark.parametrize("options", [{"depth": METERS.round(2)}, {"guide": GUIDE | 1}, {"depth": METERS * 1000}])
def test_nyu_caveat_reports_altered_frames(synthetic_signatures, write_copy, options):
    write_copy(**options)
    assert "approximate copy" in get_caveat()


def test_nyu_caveat_of_training_frames_requires_official_file(synthetic_signatures):
    write_mat()
    assert "could not be compared" in get_caveat("nyu-train")
    with h5py.File(DIRECTORY / "nyu_depth_v2_labeled.mat", "r+") as file:
        file["rawDepths"] = [0]
    assert get_caveat("nyu-train") == ""


def test_nyu_training_suite_ignores_other_test_sets_of_dagf():
    write_dagf()
    write_dagf(subdirectory="test_data/Lu", numbers=(1, 2))
    assert list_names("nyu") == ["1000", "1001"]
    with pytest.raises(jb.InputError, match="jointbench data nyu-train"):
        list_names("nyu-train")


def test_nyu_reads_the_copy_with_most_frames():
    write_dagf()
    write_mat(frame_count=1005)
    assert len(list_names("nyu")) == 5


@pytest.mark.parametrize("file_name", ["test_depth.npy", "test_images_v2.npy", "test_minmax.npy"])
@pytest.mark.parametrize("fault", ["truncated", "other shape", "pickled"])
def test_dkn_layout_rejects_invalid_array(file_name, fault):
    write_dkn()
    path = DIRECTORY / file_name
    if fault == "truncated":
        path.write_bytes(path.read_bytes()[:200])
    else:
        np.save(path, np.zeros(3, object if fault == "pickled" else float))
    with pytest.raises(jb.InputError, match=file_name):
        resolve_suite("nyu").list_samples()[0].load()


def test_nyu_caveat_agrees_with_bicubic_error(require_real_data):
    """The expected RMSE is that of Pillow on the first three exact frames."""
    data_directory = require_real_data("nyu")
    rows = jb.run("nyu", "bicubic", "bicubic-aa", 4, limit=3, data=data_directory)
    is_exact = rows["rmse"].mean() == pytest.approx(3.4153, abs=2e-4)
    assert is_exact == (get_caveat(directory=data_directory / "nyu") == "")


def test_nyu_reads_a_file_that_the_caller_has_open():
    write_mat()
    with h5py.File(DIRECTORY / "nyu_depth_v2_labeled.mat"):
        assert_array_equal(resolve_suite("nyu").list_samples()[0].load().guide, GUIDE)
