"""`jb.load_suite` and `jb.compute_metrics`."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support.factories import make_scene, write_scene_directory

import jointbench as jb

DEPTH = make_scene()[0]


@pytest.mark.parametrize(
    ("protocol", "scale", "sigma"),
    [
        ("nearest-last", 4, None),
        ("bicubic-aa+holes=20", 3, 5),
        ("bilinear-aa", 5, None),
        ("area+border=2", 4, None),
        ("random-points=50", None, None),
    ],
)
def test_load_suite_gives_the_inputs_and_scores_of_run(protocol, scale, sigma):
    directory = write_scene_directory()
    rows = jb.run(directory, "bilinear", protocol, scale, sigma)
    items = jb.load_suite(directory, protocol=protocol, scale=scale, sigma=sigma)
    assert [item.name for item in items] == list(rows["sample"])
    for item, row in zip(items, rows.itertuples(), strict=True):
        prediction = jb.apply(item.target, item.guide, "bilinear", sampling=item.sampling, clip=False)
        assert item.score(prediction)["rmse"] == pytest.approx(row.rmse, rel=1e-5)
        if prediction.shape == item.truth.shape:
            scores = jb.compute_metrics(prediction, item.truth, border=item.border, mask=item.score_mask)
            assert scores == pytest.approx({"rmse": row.rmse, "mae": row.mae}, rel=1e-5)


def test_load_suite_supports_indices_and_slices():
    items = jb.load_suite(write_scene_directory(), scale=4)
    assert (len(items), items[-1].name, [item.name for item in items[::2]]) == (3, "s2", ["s0", "s2"])
    with pytest.raises(IndexError):
        items[3]


@pytest.mark.parametrize("suite", ["demo-denoise", "scenes"])
def test_load_suite_can_be_sent_to_data_loader_workers(suite):
    write_scene_directory()
    items = jb.load_suite(suite, scale=4)
    assert_array_equal(pickle.loads(pickle.dumps(items))[0].target, items[0].target)


def test_suite_item_arrays_are_independent_of_its_score():
    item = jb.load_suite(write_scene_directory(), scale=4)[0]
    prediction = item.truth + 2
    torch.from_numpy(item.truth).zero_()
    assert item.score(prediction, "mae") == pytest.approx({"mae": 2}, rel=1e-4)


def test_load_suite_requires_one_experiment():
    with pytest.raises(jb.InputError, match="scale="):
        jb.load_suite("demo")


@pytest.mark.parametrize("channel_count", [1, 2])
@pytest.mark.parametrize("index", [np.s_[None], np.s_[:]])
def test_compute_metrics_accepts_channels_first_tensor(channel_count, index):
    truth = np.dstack([DEPTH, -DEPTH])[..., :channel_count]
    prediction = torch.tensor(truth + 3, requires_grad=True).permute(2, 0, 1)[index]
    assert jb.compute_metrics(prediction, truth.squeeze(), "rmse") == pytest.approx({"rmse": 3}, rel=1e-4)


@pytest.mark.parametrize(
    ("dtype", "value", "options", "is_hole"),
    [
        (np.float32, np.nan, {}, True),
        (np.float32, -9999, {}, True),
        (np.uint16, 0, {}, True),
        (np.float32, 0, {"holes": 0}, True),
        (np.float32, 0, {}, False),
        (np.uint16, 0, {"holes": None}, False),
    ],
)
def test_compute_metrics_excludes_holes(dtype, value, options, is_hole):
    prediction = DEPTH.round()
    truth = prediction.astype(dtype)
    truth[:4] = value
    assert (jb.compute_metrics(prediction, truth, **options)["mae"] == 0) == is_hole


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": DEPTH.T}, r"prediction has shape \(64, 48\)"),
        ({"prediction": torch.zeros(2, 1, 48, 64)}, "prediction"),
        ({"metrics": ["rsme"]}, "did you mean 'rmse'"),
        ({"border": 24}, "from 0 to 23"),
        ({"border": -1}, "border"),
        ({"mask": np.ones((3, 3), bool)}, "mask"),
        ({"mask": DEPTH < 0}, "no valid pixel"),
        ({"peak": 0}, "peak"),
    ],
)
def test_compute_metrics_rejects_invalid_argument(options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.compute_metrics(**{"prediction": DEPTH, "truth": DEPTH} | options)
