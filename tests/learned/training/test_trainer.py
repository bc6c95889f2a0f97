import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.factories import make_scene, write_scene_directory
from torch.utils._python_dispatch import TorchDispatchMode

import jointbench as jb
from jointbench.learned.checkpoint import read_metadata
from jointbench.learned.crops.batches import TrainingBatch
from jointbench.learned.pretrained import get_pretrained_path
from jointbench.learned.recipe import load_recipe
from jointbench.learned.training.step import TrainingStep
from jointbench.learned.training.trainer import Trainer
from jointbench.plugins.resolution import resolve_method

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format_1"
STATE_PATH = "runs/mine/state.safetensors"


def test_train_improves_user_network_and_labels_its_rows(run_command, write_recipe):
    result = run_command("train", write_recipe(steps=150, rate=0.02, synthetic=0, batch=4), "--device", "cpu")
    assert Path("runs/mine/curves.png").exists()
    rows = jb.run(write_scene_directory("new", 6), [result.out.split()[-1], "bicubic"], scales=[4, 8])
    scores = rows.query("scale == 4").groupby("method")["rmse"].mean()
    assert scores.drop("bicubic").item() < 0.7 * scores["bicubic"]
    network_rows = rows.query("method != 'bicubic'").groupby("scale").last()
    assert list(network_rows["unseen"]) == [False, True]
    assert network_rows["budget"][4].startswith("150 steps, 1 Mpx")
    assert {tensor.dtype for tensor in load_file("runs/mine/tiny.safetensors").values()} == {torch.float16}


def test_train_denoiser_serves_only_its_task(run_command, write_recipe):
    recipe = write_recipe(steps=60, rate=0.02, protocols={"gaussian-noise": 1}, sigmas=[10, 40], sets={"scenes": 1})
    method = resolve_method(run_command("train", recipe).out.split()[-1])
    depth, guide = make_scene(64, 80, 9)
    noisy = depth + np.random.default_rng(0).normal(0, 25, depth.shape)
    for sigma in (25, None):
        assert np.std(jb.apply(noisy, guide, method, sigma=sigma) - depth) < 15
    coverage = [method.training(method.params, "gaussian-noise", 1, sigma).covers_experiment for sigma in (5, 25, 50)]
    assert coverage == [False, True, False]
    with pytest.raises(jb.Skip, match="weights to denoise, not to upsample"):
        jb.apply(depth[::4, ::4], guide, method)


def test_train_informed_network_serves_both_tasks(run_command, write_recipe):
    protocols = {"nearest-last": 1, "gaussian-noise": 1}
    recipe = write_recipe(options={"informed": True}, protocols=protocols, sigmas=[0, 40], spoilt=0.5, any_scale=0.2)
    method = run_command("train", recipe).out.split()[-1]
    rows = jb.run("scenes", method, ["nearest-last+holes=20", "bicubic-aa"], 3, limit=1)
    assert rows[["status", "unseen"]].values.tolist() == [["ok", False], ["ok", True]]
    assert jb.apply(*make_scene(20, 24), method, sigma=5).shape == (20, 24)


def test_train_completion_keeps_samples_and_reduces_error_in_holes(run_command, write_recipe):
    Path("tiny.py").write_text(Path("tiny.py").read_text().replace('"denoise"', '"complete"'))
    # Validation uses the first protocol on a 64x80 frame. A crop has the density that a 480x640 frame would have.
    protocols = {"random-points=300": 0.01, "random-points=20000": 1}
    recipe = write_recipe(protocols=protocols, steps=60, rate=0.02, synthetic=0, batch=4)
    method = run_command("train", recipe).out.split()[-1]
    depth, guide = make_scene(64, 80, 9)
    sample_mask = np.random.default_rng(0).random(depth.shape) < 0.06
    actual, nearest = (jb.apply(np.where(sample_mask, depth, np.nan), guide, name) for name in (method, "nearest"))
    np.testing.assert_allclose(actual[sample_mask], depth[sample_mask], rtol=1e-5)
    assert np.linalg.norm(actual - depth) < 0.9 * np.linalg.norm(nearest - depth)


def test_train_starts_each_stage_from_previous_weights(run_command, run_failing_command, write_recipe):
    Path(write_recipe(steps=2, rate=1e-9, scales={"8": 1})).rename("second.toml")
    command = ("train", write_recipe(), "second.toml", "-o", "both")
    run_command("train", "mine.toml", "-o", "both/mine")
    assert "already holds a run" in run_failing_command(*command)
    assert run_command(*command, "--resume").out.split()[-1].endswith(str(Path("both/second/tiny.safetensors")))
    first_path, second_path = (Path("both", name, "tiny.safetensors") for name in ("mine", "second"))
    torch.testing.assert_close(load_file(second_path), load_file(first_path))
    metadata = read_metadata(second_path, "tiny")
    assert (metadata.steps, metadata.scales) == (8, [4, 8])
    assert "already holds a run" in run_failing_command("train", "second.toml", "mine.toml", "-o", "both")
    assert "one network" in run_failing_command("train", "mine.toml", "fwm")
    assert "different names" in run_failing_command("train", "mine.toml", "mine.toml")


def test_train_with_other_options_loads_common_layers_and_extends_budget(run_command, write_recipe):
    run_command("train", write_recipe(network="jcnp", options={"levels": 3}, steps=1, rate=1e-9), "--start", "jcnp")
    paths = (get_pretrained_path("jcnp"), Path("runs/mine/jcnp.safetensors"))
    pretrained, tuned = map(load_file, paths)
    assert pretrained.keys() < tuned.keys()
    torch.testing.assert_close({name: tuned[name] for name in pretrained}, pretrained)
    assert read_metadata(paths[1], "jcnp").steps == read_metadata(paths[0], "jcnp").steps + 1


def test_train_fixed_scale_network_starts_from_another_scale(run_command, write_recipe):
    result = run_command("train", write_recipe(network="pac", steps=1, rate=1e-9), "--start", "pac:x8")
    pretrained, tuned = map(load_file, (get_pretrained_path("pac:x8"), "runs/mine/pac.safetensors"))
    assert tuned.keys() < pretrained.keys()
    torch.testing.assert_close(tuned, {name: pretrained[name] for name in tuned})
    rows = jb.run("scenes", result.out.split()[-1], scales=[4, 8], limit=1)
    assert list(rows["status"]) == ["ok", "skipped"]
    assert rows["reason"][1].endswith("weights are for x4, not for x8")


@pytest.mark.parametrize(("network", "steps_per_chunk"), [("tiny.py", 1), ("fwm", 2)])
def test_train_saves_state_on_interrupt_and_resumes_exactly(
    run_command, run_failing_command, write_recipe, monkeypatch, network, steps_per_chunk
):
    command = ("train", write_recipe(network=network, group=steps_per_chunk), "--device", "cpu")
    run_command(*command, "-o", "uninterrupted")
    run_step = TrainingStep.__call__
    losses = []

    def interrupt_after_third_step(*arguments):
        losses.append(run_step(*arguments))
        if len(losses) == 3:
            signal.raise_signal(signal.SIGINT)
        return losses[-1]

    monkeypatch.setattr(TrainingStep, "__call__", interrupt_after_third_step)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    result = run_command(*command)
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler
    assert result.status == 130
    assert "--resume" in result.err
    assert read_metadata(Path(STATE_PATH), Path(network).stem).step == len(losses) == 2 + steps_per_chunk

    assert "--resume" in run_failing_command(*command)
    assert run_command(*command, "--resume").status == 0
    torch.testing.assert_close(load_file(STATE_PATH), load_file("uninterrupted/state.safetensors"), rtol=0, atol=0)
    changed_recipe = write_recipe(network=network, group=steps_per_chunk, batch=3)
    assert "batch=3" in run_failing_command("train", changed_recipe, "--resume")


def test_train_resumes_within_a_chunk(run_command, write_recipe):
    command = ("train", write_recipe(group=4, cooldown=0), "--device", "cpu")
    run_command(*command, "-o", "uninterrupted")
    run_command(*command, "--steps", 3)
    run_command(*command, "--resume")
    torch.testing.assert_close(load_file(STATE_PATH), load_file("uninterrupted/state.safetensors"))


def test_train_opens_format_1_checkpoint_and_state(run_command):
    for name in ("frames", "run"):
        shutil.copytree(FORMAT_1_DIRECTORY / name, name)
    rows = jb.run("frames", "jointnet:weights=run/jointnet.safetensors", scales=4)
    assert rows["rmse"].mean() == pytest.approx(257.5, rel=0.005)
    assert run_command("train", FORMAT_1_DIRECTORY / "tiny.toml", "-o", "run", "--resume", "--steps", 8).status == 0
    assert read_metadata(Path("run/state.safetensors"), "jointnet").steps == 8


def test_train_freezes_batch_norm_for_last_fraction(run_command, write_recipe):
    assert run_command("train", write_recipe(network="fdkn", steps=4, fixed_norms=0.25)).status == 0
    assert load_file("runs/mine/fdkn.safetensors")["guide.body.1.num_batches_tracked"] == 3


def test_train_stops_at_time_limit(run_command, write_recipe):
    assert run_command("train", write_recipe(steps=10**9), "--minutes", 0.005).status == 0
    metadata = read_metadata(Path("runs/mine/tiny.safetensors"), "tiny")
    assert 0 < metadata.step == metadata.recipe["steps"] < 10**9


def test_train_stops_at_non_finite_loss_and_keeps_finite_state(run_failing_command, write_recipe):
    assert "not finite" in run_failing_command("train", write_recipe(rate=1e30, optimizer="adam"))
    assert all(tensor.isfinite().all() for tensor in load_file(STATE_PATH).values())


class Float64Detector(TorchDispatchMode):
    """Records the operations that return float64, which MPS does not support."""

    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        # lift_fresh only wraps a NumPy array, on the host.
        if getattr(result, "dtype", None) == torch.float64 and func is not torch.ops.aten.lift_fresh.default:
            self.operations.add(func)
        return result


def test_trainer_uses_no_cuda_stream_and_no_float64_off_cuda(write_recipe, monkeypatch):
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: pytest.fail("this raises on Apple silicon"))
    options = {"widths": [16, 16], "blocks": [0, 1]}
    recipe = load_recipe(write_recipe(network="jointnet", options=options, steps=2, spoilt=0.5, batch=4))
    with Float64Detector() as detector:
        assert Trainer(recipe, Path("run"), device="cpu").train().exists()
    assert not detector.operations


def test_trainer_warm_up_leaves_parameters_unchanged(write_recipe):
    options = {"widths": [16, 16], "blocks": [0, 1]}
    trainer = Trainer(load_recipe(write_recipe(network="jointnet", options=options, fixed_norms=0.5)), Path("run"))
    expected = [parameter.clone() for parameter in trainer.state.module.parameters()]
    trainer.warm_up()
    torch.testing.assert_close(list(trainer.state.module.parameters()), expected, rtol=0, atol=0)


@pytest.mark.slow
def test_train_under_torchrun_averages_gradients(write_recipe):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    Path(write_recipe(steps=1)).rename("second.toml")
    command = ["train", write_recipe(), "second.toml", "--device", "cpu"]
    output = subprocess.check_output([*launcher, "--nproc-per-node=2", "-m", "jointbench", *command], text=True)
    assert output.count("use it with") == 1
    assert read_metadata(Path("runs/mine/tiny.safetensors"), "tiny").pixels == 2 * 6 * 2 * 32 * 32

    trainer = Trainer(load_recipe("mine.toml"), Path("single"), device="cpu")
    for step in range(6):
        rank_tensors = (trainer.batch_generator.generate_chunk(2 * step + rank)[0].to_tensors() for rank in (0, 1))
        batch = TrainingBatch.from_tensors(list(map(torch.cat, zip(*rank_tensors, strict=True))))
        trainer.training_step(batch, trainer.recipe.compute_learning_rate(step, step / 6))
    actual = load_file(STATE_PATH)
    for name, expected in trainer.state.module.state_dict().items():
        assert (actual[name] - expected).abs().mean() < 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("network", ["jointnet", "fwm", "jcnp"])
def test_cuda_graph_matches_eager_losses(write_recipe, network):
    losses = {}
    for mode in ("eager", "graph"):
        recipe = load_recipe(write_recipe(network=network, gpu=mode, steps=60, group=10, batch=4, validate_steps=10))
        trainer = Trainer(recipe, Path(mode), device="cuda")
        trainer.train()
        losses[mode] = [point["loss"] for point in trainer.metadata.curve]
    assert losses["graph"] == pytest.approx(losses["eager"], rel=0.15)
    assert trainer.metadata.curve[-1]["x4"] < 0.95 * trainer.metadata.curve[0]["x4"]
