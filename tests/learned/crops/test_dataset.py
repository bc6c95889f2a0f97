import numpy as np
import pytest
import torch
from PIL import Image
from support.factories import make_scene, write_scene_directory
from torch.utils.data import DataLoader

import jointbench as jb
from jointbench.learned import CropDataset


def test_crop_dataset_degrades_as_pillow_does():
    item = CropDataset(write_scene_directory(), "bicubic-aa", 4, crop_size=32)[5]
    expected_target = Image.fromarray(item["truth"][0].numpy()).resize((8, 8), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(item["target"][0], np.asarray(expected_target), atol=1e-5)
    expected_upsampled = expected_target.resize((32, 32), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(item["upsampled"][0], np.asarray(expected_upsampled), atol=1e-5)
    assert item["guide"].shape == (3, 32, 32)


def test_crop_dataset_gives_same_items_in_worker_processes():
    dataset = CropDataset(write_scene_directory(), scale=4, crop_size=32, length=6, synthetic=0.3, spoilt=0.5)
    expected = list(DataLoader(dataset, batch_size=2))
    actual = list(DataLoader(dataset, batch_size=2, num_workers=1, multiprocessing_context="spawn"))
    torch.testing.assert_close(actual, expected)
    assert len(list(dataset)) == 6
    assert not torch.equal(dataset[0]["guide"], dataset[1]["guide"])


def test_crop_dataset_masks_truth_holes_and_completion_samples():
    depth, guide = make_scene(32, 32)
    depth[4:8] = np.nan
    jb.write("frames/truth/a.npy", depth)
    jb.write("frames/guide/a.png", guide)
    item = CropDataset("frames", "random-points=30000", crop_size=32)[0]
    assert np.array_equal(item["truth_mask"][0], np.isfinite(depth))
    assert all(tensor.isfinite().all() for tensor in item.values())
    assert 0.02 < item["target_mask"].float().mean() < 0.35
    common_mask = item["target_mask"] & item["truth_mask"]
    assert torch.equal(item["target"][common_mask], item["truth"][common_mask])


def test_crop_dataset_adds_noise_in_the_unit_of_the_suite():
    item = CropDataset(write_scene_directory(count=1), "gaussian-noise", sigma=20, crop_size=48)[0]
    value_range = np.ptp(make_scene()[0]) + 6 * 20
    assert (item["target"] - item["truth"]).std() * value_range == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"suite": "lu"}, "test suite"),
        ({"protocol": "sensor"}, "load_suite"),
        ({"scale": 0}, "scales"),
        ({"length": 0}, "length"),
        ({"crop_size": 96}, "smaller than"),
        ({"mirorr": 1}, "did you mean 'mirror'"),
    ],
)
def test_crop_dataset_rejects_invalid_argument(arguments, expected_text):
    with pytest.raises(jb.InputError, match=expected_text):
        CropDataset(**{"suite": write_scene_directory(count=1), "crop_size": 32} | arguments)
