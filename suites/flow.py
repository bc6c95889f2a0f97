"""Optical flow: MPI Sintel and Middlebury."""

from collections.abc import Iterator
from pathlib import Path

import jointbench as jb
from jointbench.data.suites import Checksum
from jointbench.io.pairing import find_image_files

from .tasks import FLOW, get_published_csv_path

_SINTEL = jb.Source(
    "sintel",
    "Butler, Wulff, Stanley and Black 2012",
    "http://sintel.is.tue.mpg.de/",
    {
        "http://files.is.tue.mpg.de/sintel/MPI-Sintel-complete.zip": Checksum(
            "md5:2d2836c2c6b4fb6c9d2d2d58189eb014", "github.com/NVlabs/pacnet"
        )
    },
    r"training/(clean|flow)/",
)
_ARCHIVE_URL = "https://vision.middlebury.edu/flow/data/comp/zip/"
_MIDDLEBURY = jb.Source(
    "middlebury-flow",
    "Baker et al. 2011",
    "https://vision.middlebury.edu/flow/data/",
    {f"{_ARCHIVE_URL}other-color-twoframes.zip": None, f"{_ARCHIVE_URL}other-gt-flow.zip": None},
    r"(frame|flow)10\.",
)
_SINTEL_FLOW_COUNT = 1041


def _is_in_test_split(name: str) -> bool:
    """PAC's split (Su et al. 2019): two whole scenes, and frames 25 to 49 of three more."""
    scene, _, frame = name.rpartition("-")
    return scene in ("ambush_6", "market_6") or (scene in ("bamboo_2", "cave_4", "temple_2") and int(frame) >= 25)


def _list_sintel_samples(directory: Path) -> list[jb.Sample]:
    samples = []
    for flow in find_image_files(directory, r"(^|/)flow/[^/]+/frame_\d+\.flo$"):
        frames = [flow.parents[2] / name / flow.parent.name / f"{flow.stem}.png" for name in ("clean", "final")]
        frame = next(filter(Path.exists, frames), frames[0])
        samples.append(jb.Sample(f"{flow.parent.name}-{flow.stem.removeprefix('frame_')}", flow, frame))
    return samples


def _get_caveat(directory: Path) -> str:
    if (count := len(_list_sintel_samples(directory))) >= _SINTEL_FLOW_COUNT:
        return ""
    return (
        f"Only {count} of Sintel's {_SINTEL_FLOW_COUNT} flows are present, so all are scored, with the final pass as "
        "the guide where the clean one is absent. Published figures are for other frames."
    )


@jb.suite("sintel", source=_SINTEL, size=133, caveat=_get_caveat, published=get_published_csv_path("sintel"), **FLOW)
def find_sintel_test_samples(directory: Path) -> list[jb.Sample]:
    """The 133 test frames of PAC's split of Sintel's clean pass; of an incomplete copy, all that are present."""
    samples = _list_sintel_samples(directory)
    return [sample for sample in samples if len(samples) < _SINTEL_FLOW_COUNT or _is_in_test_split(sample.name)]


@jb.suite("sintel-train", source=_SINTEL, size=908, split="train", **FLOW)
def find_sintel_training_samples(directory: Path) -> list[jb.Sample]:
    """The other 908 frames of a complete Sintel. An incomplete copy has none, since `sintel` scores them all."""
    samples = _list_sintel_samples(directory)
    return [sample for sample in samples if len(samples) >= _SINTEL_FLOW_COUNT and not _is_in_test_split(sample.name)]


@jb.suite("middlebury-flow", source=_MIDDLEBURY, size=8, **FLOW)
def find_middlebury_samples(directory: Path) -> Iterator[jb.Sample]:
    """The Middlebury flow scenes whose truth is public."""
    frames = {path.parent.name: path for path in find_image_files(directory, r"/frame10\.png$")}
    for flow in find_image_files(directory, r"/flow10\.flo$"):
        yield jb.Sample(flow.parent.name, flow, frames.get(flow.parent.name, flow.with_name("frame10.png")))
