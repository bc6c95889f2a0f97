"""Levin, Lischinski and Weiss's colorized photographs."""

from collections.abc import Iterator
from pathlib import Path

import jointbench as jb
from jointbench.io.pairing import find_image_files

from .tasks import EIGHT_BIT, get_published_csv_path

_SOURCE = jb.Source("levin", "Levin, Lischinski and Weiss 2004", "https://www.cs.huji.ac.il/~yweiss/Colorization/")


@jb.suite(
    "levin",
    metrics=("rmse", "mae", "psnr"),
    protocols=("nearest-last",),
    scales=(2, 4),
    source=_SOURCE,
    size=6,
    published=get_published_csv_path("levin"),
    **EIGHT_BIT,
)
def find_samples(directory: Path) -> Iterator[jb.Sample]:
    """Chromaticity: the RGB of NAME_res, guided by the gray image with scribbles, NAME_marked or NAME_m."""
    for truth_path in find_image_files(directory, r"_res\.\w+$"):
        name = truth_path.stem[: -len("_res")]
        guide_paths = [truth_path.with_stem(f"{name}_{suffix}") for suffix in ("marked", "m")]
        yield jb.Sample(name, truth_path, next(filter(Path.exists, guide_paths), guide_paths[0]))
