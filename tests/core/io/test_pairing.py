from pathlib import Path

import numpy as np
import pytest

import jointbench as jb
from jointbench.io.pairing import index_image_files, match_files, pair_files


def make_index(*names):
    return {name: Path(name) for name in names}


def create_files(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("template", ["{}.{:06}", "{}{:06}", "{}{:06}000", "frame-{}.{:06}-77"])
def test_match_files_pairs_nearest_timestamp_within_tolerance(seed, template):
    target_times, guide_times = np.random.default_rng(seed).choice(10**6, (2, 25), replace=False)
    target_names, guide_names = (
        [template.format(1305031102, t) for t in times] for times in (target_times, guide_times)
    )
    distances = np.abs(target_times[:, None] - guide_times)
    expected = {
        name: (Path(name), Path(guide_names[row.argmin()]))
        for name, row in zip(target_names, distances, strict=True)
        if row.min() <= 20_000
    }
    matches = match_files(make_index(*target_names), make_index(*guide_names))
    assert matches.pairs == expected
    assert {path.name for path in matches.unpaired} == set(target_names) - expected.keys()


@pytest.mark.parametrize(
    ("target", "guide"),
    [("0001", "0002"), ("1.01", "1.02"), ("a/1.000", "b/1.001"), ("41_1.000", "42_1.001"), ("1.000", "1.021")],
)
def test_pair_files_rejects_counters_other_sequences_and_distant_times(target, guide):
    with pytest.raises(jb.InputError, match="no partner"):
        pair_files(make_index(target), make_index(guide))


def test_pair_files_prefers_geometric_colmap_map():
    create_files("maps/a.jpg.geometric.bin", "maps/a.jpg.photometric.bin", "maps/b.jpg.photometric.bin")
    create_files("images/a.jpg", "images/b.jpg", "images/calibration.npz")
    pairs = pair_files(index_image_files(Path("maps")), index_image_files(Path("images")))
    assert [[path.name for path in pair] for pair in pairs.values()] == [
        ["a.jpg.geometric.bin", "a.jpg"],
        ["b.jpg.photometric.bin", "b.jpg"],
    ]
