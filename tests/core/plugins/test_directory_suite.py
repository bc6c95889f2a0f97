from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.factories import make_scene, write_scene_directory

import jointbench as jb

DEPTH, GUIDE = make_scene()
METERS = DEPTH / 1000
# The ground truth and its sentinels.
ENCODINGS = {
    "float32-0": (METERS, [0]),
    "float32-minus-1": (METERS, [-1]),
    "float32-minus-9999": (METERS, [-9999]),
    "float32-1e10": (METERS, [1e10]),
    "float16-65504": (METERS.astype(np.float16), [65504]),
    "int32-0": (DEPTH.astype(np.int32), [0]),
    "uint16-0-and-65535": (DEPTH.astype(np.uint16), [0, 65535]),
    "int16-minus-16": ((800 / METERS).astype(np.int16), [-16]),
    "uint8-0": ((DEPTH / 10).astype(np.uint8), [0]),
}


def score_directory(directory, metric="rmse"):
    jb.write(f"{directory}/rgb/a.png", GUIDE)
    return jb.run(directory, "bicubic", scales=4)[metric][0]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_directory_suite_does_not_score_sentinels(encoding):
    truth, sentinels = ENCODINGS[encoding]
    marked = truth.copy()
    reference = truth.astype(np.float32)
    for index, sentinel in enumerate(sentinels):
        block = np.s_[4 + 32 * index : 12 + 32 * index, 4:12]
        marked[block] = sentinel
        reference[block] = np.nan
    jb.write("marked/gt/a.npy", marked)
    jb.write("reference/gt/a.npy", reference)
    assert score_directory("marked") == pytest.approx(score_directory("reference"))


def test_directory_suite_ignores_opaque_alpha():
    scores = []
    for mode in ("L", "LA", "RGBA"):
        Path(mode, "gt").mkdir(parents=True)
        Image.fromarray((200 / METERS).astype(np.uint8)).convert(mode).save(f"{mode}/gt/a.png")
        scores.append(score_directory(mode))
    assert scores == pytest.approx([scores[0]] * 3)


def test_directory_suite_scores_pfm_flow_as_flow():
    flow = np.dstack([METERS * 3, -METERS])
    jb.write("flo/gt/a.flo", flow)
    jb.write("pfm/gt/a.pfm", np.dstack([flow, np.zeros_like(METERS)]))
    assert score_directory("pfm", "epe") == pytest.approx(score_directory("flo", "epe"))


def test_directory_suite_selects_depth_array_by_name():
    jb.write("npy/gt/a.npy", DEPTH)
    Path("npz/gt").mkdir(parents=True)
    np.savez("npz/gt/a.npz", confidence=np.ones_like(DEPTH), depth=DEPTH)
    assert score_directory("npz") == score_directory("npy")


def test_directory_suite_pairs_timestamps_and_reports_unpaired_frames():
    for seconds in ("1305031102.160407", "1305031102.194330", "1305031103.000000"):
        jb.write(f"tum/depth/{seconds}.npy", DEPTH)
    for seconds in ("1305031102.175304", "1305031102.211214", "1305031102.243211"):
        jb.write(f"tum/rgb/{seconds}.png", GUIDE)
    rows = jb.run("tum", "bicubic", scales=4)
    assert rows["sample"].tolist() == ["1305031102.160407", "1305031102.194330"]
    assert rows.caveat[0].startswith("1 of 3 frames have no partner")


def test_directory_suite_continues_after_corrupt_first_frame():
    directory = write_scene_directory()
    Path(directory, "truth/s0.npy").write_bytes(b"corrupt")
    assert jb.run(directory, "bicubic", scales=4).status.tolist() == ["failed", "ok", "ok"]
