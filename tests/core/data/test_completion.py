"""The completion protocols."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import distance_transform_edt
from support.factories import make_scene

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.plugins import registry

PROTOCOL_NAMES = ["random-points=40", "scan-lines=4", "occlusion-holes"]
DEPTH, GUIDE = make_scene()


def degrade_scene(protocol_name, truth=DEPTH, name="a", is_disparity=False):
    return resolve_protocol(protocol_name).degrade_sample(LoadedSample(name, truth, is_disparity=is_disparity))


@pytest.mark.parametrize("protocol_name", PROTOCOL_NAMES)
@pytest.mark.parametrize("seed", range(4))
def test_completion_keeps_true_values_and_scores_only_removed_pixels(protocol_name, seed):
    rng = np.random.default_rng(seed)
    truth = make_scene(*rng.integers(20, 60, 2), seed=seed)[0]
    truth[rng.random(truth.shape) < 0.2] = np.nan
    degraded = degrade_scene(protocol_name, truth)
    keep_mask = np.isfinite(degraded.target)
    assert_array_equal(degraded.target[keep_mask], truth[keep_mask])
    scorer = resolve_protocol(protocol_name).create_scorer(degraded)
    assert_array_equal(scorer.score_mask, np.isfinite(truth) & ~keep_mask)


@pytest.mark.parametrize("protocol_name", PROTOCOL_NAMES)
def test_completion_mask_is_seeded_by_sample_name(protocol_name):
    first, repeated, other = (degrade_scene(protocol_name, name=name).score_mask for name in "aab")
    assert_array_equal(first, repeated)
    assert (first != other).any()


def test_random_points_keeps_exactly_count_valid_pixels():
    truth = np.dstack([DEPTH, -DEPTH])
    truth[:30] = np.nan
    assert np.isfinite(degrade_scene("random-points=500", truth).target).sum(axis=(0, 1)).tolist() == [500, 500]


@pytest.mark.parametrize("count", [1, 5, 47])
def test_scan_lines_cross_every_column(count):
    assert_array_equal(np.isfinite(degrade_scene(f"scan-lines={count}").target).sum(axis=0), count)


@pytest.mark.parametrize("name", "abcd")
@pytest.mark.parametrize("is_disparity", [False, True])
def test_occlusion_holes_shadow_the_background_on_one_side(name, is_disparity):
    truth = np.full((60, 200), 1 if is_disparity else 3, np.float32)
    truth[:, 80:120] = 2
    is_shadow_column = degrade_scene("occlusion-holes", truth, name, is_disparity).score_mask.all(axis=0)
    # The full range gives a parallax of 20 px. The pixel at exactly that distance is visible.
    assert np.flatnonzero(is_shadow_column).tolist() in (list(range(61, 80)), list(range(120, 139)))


def test_occlusion_holes_remove_only_blobs_from_a_plane():
    assert degrade_scene("occlusion-holes", np.ones_like(DEPTH)).score_mask.mean() == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(
    ("protocol_name", "truth"),
    [("random-points=3072", DEPTH), ("scan-lines=48", DEPTH), ("occlusion-holes", DEPTH * np.nan)],
)
def test_completion_skips_sample_with_nothing_to_score(protocol_name, truth):
    with pytest.raises(jb.Skip):
        degrade_scene(protocol_name, truth)


def test_run_scores_nearest_fill_in_the_holes():
    (item,) = jb.load_suite("demo", "scan-lines=16")
    hole_mask = np.isnan(item.target)
    indices = distance_transform_edt(hole_mask, return_distances=False, return_indices=True)
    error = (item.target[tuple(indices)] - item.truth)[hole_mask & np.isfinite(item.truth)]
    (row,) = jb.run("demo", "nearest", "scan-lines=16").itertuples()
    # Equidistant samples make the nearest fill ambiguous.
    assert (row.scale, row.mae) == (1, pytest.approx(abs(error).mean(), rel=0.02))
    assert 0 < row.within_5_percent < 1


def test_every_depth_suite_lists_the_completion_protocols():
    for name in ("demo", "nyu", "nyu-train", "middlebury", "lu", "sun", "rgbdd", "rgbdd-real", "tofdsr", "arkitscenes"):
        families = {resolve_protocol(protocol).family for protocol in registry.get_suites()[name].protocols}
        assert families >= {"random-points", "scan-lines", "occlusion-holes"}, name
