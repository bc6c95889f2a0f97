from pathlib import Path

import numpy as np
import pytest
import torch
from support.factories import make_scene, write_scene_directory

import jointbench as jb
from jointbench.data.samples import LoadedSample
from jointbench.learned.crops.rng import BatchRng
from jointbench.learned.crops.sensor import SensorCropSampler
from jointbench.learned.crops.suites import load_training_samples, load_validation_samples
from jointbench.learned.inference.loading import load_network
from jointbench.learned.recipe import load_recipe, parse_recipe
from jointbench.learned.registry import get_network_spec

CPU = torch.device("cpu")


def simulate_sensor(depth):
    """Block means at the ratio 8/3, shifted by 2 px against the guide."""
    shape = (len(depth) * 3 // 8, depth.shape[1] * 3 // 8)
    return jb.Sampling.centered(shape, depth.shape, "area").downsample(np.roll(depth, 2, 1), shape)


def write_sensor_directory(count):
    for index in range(count):
        depth, guide = make_scene(32, 48, seed=index)
        jb.write(f"camera/target/{index}.npy", simulate_sensor(depth))
        jb.write(f"camera/guide/{index}.png", guide)
        depth[4:9, 20:30] = np.nan
        jb.write(f"camera/truth/{index}.npy", depth)


def test_finetune_reduces_held_out_error_and_reports_scores_of_run(run_command, write_recipe):
    write_sensor_directory(5)
    run_command("train", write_recipe(steps=1))
    initial_path = "runs/mine/tiny.safetensors"
    result = run_command("finetune", "camera", "--network", "tiny.py", "--start", initial_path, "--steps", 40)
    assert result.status == 0, result.err
    _, header, frame_line, mean_line, usage_line = result.out.splitlines()
    assert header.split() == ["bicubic", "before", "after"]
    name, *scores = frame_line.split()
    assert (name, scores) == ("4", mean_line.split()[1:])
    rows = jb.run("camera", ["bicubic", f"tiny.py:weights={initial_path}", usage_line.split()[-1]]).query(
        "sample == '4'"
    )
    assert list(map(float, scores)) == pytest.approx(list(rows["rmse"]), rel=1e-3)
    assert rows["rmse"].iloc[2] < 0.9 * rows["rmse"].iloc[1]
    assert rows["budget"].iloc[2].startswith("specialist for sensor on camera; ")


def test_holdout_separates_last_frames_from_training(write_recipe):
    write_sensor_directory(5)
    recipe = load_recipe(write_recipe(sets=["camera"], validation="camera", holdout=0.4))
    assert [sample.name for sample in load_training_samples(recipe, None)["camera"]] == ["0", "1", "2"]
    assert [sample.name for sample in load_validation_samples(recipe, None)] == ["3", "4"]


def test_sensor_crops_match_inference_and_keep_truth_holes():
    depth, guide = make_scene(48, 48)
    target = simulate_sensor(depth)
    target[3:5, 6:9] = np.nan
    depth[10:14, 20:30] = np.nan
    spec = get_network_spec("jointnet")
    network = load_network(spec.name, spec.build, spec.select_checkpoint(None), "cpu")
    recipe = parse_recipe({"network": "jointnet", "protocols": {"sensor": 1}, "crop": 48}, "test")
    sampler = SensorCropSampler(recipe, {"camera": [LoadedSample("a", depth, guide, target)]}, network, CPU)
    batch = sampler.draw_encoded_crops(BatchRng([0], 2, 48, CPU))
    low, high = np.nanmin(target), np.nanmax(target)
    expected = jb.apply(target, guide, "jointnet", exact=True, clip=False)
    np.testing.assert_allclose(network.module(batch.inputs)[1, 0] * (high - low) + low, expected, rtol=1e-4)
    np.testing.assert_allclose(batch.truth[1, 0] * (high - low) + low, depth, rtol=1e-5)


@pytest.mark.parametrize("ratio", [1, 2, 5])
def test_sensor_crops_align_inputs_with_truth(ratio):
    y, x = np.indices((60, 70), np.float32)
    depth = 1000 + 3 * y + 2 * x
    shape = (60 // ratio, 70 // ratio)
    target = jb.Sampling.centered(shape, depth.shape, "area").downsample(depth, shape)
    sample = LoadedSample("a", depth, make_scene(60, 70)[1], target)
    spec = get_network_spec("jointnet")
    network = load_network(spec.name, spec.build, spec.select_checkpoint(None), "cpu")
    recipe = parse_recipe({"network": "jointnet", "protocols": {"sensor": 1}, "crop": 32, "tint": 0.1}, "test")
    batch = SensorCropSampler(recipe, {"camera": [sample]}, network, CPU).draw_encoded_crops(BatchRng([0], 6, 32, CPU))
    torch.testing.assert_close(batch.inputs.base[..., 8:-8, 8:-8], batch.truth[..., 8:-8, 8:-8], atol=1e-4, rtol=0)
    assert batch.truth[:, 0, 0, 0].unique().numel() > 1


def test_finetune_rejects_unusable_directory(run_failing_command):
    assert "named target" in run_failing_command("finetune", write_scene_directory())
    write_sensor_directory(1)
    assert "no training sample" in run_failing_command("finetune", "camera")
    assert not Path("runs").exists()
