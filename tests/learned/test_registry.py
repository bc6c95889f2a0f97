from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.factories import make_scene

import jointbench as jb
from jointbench.learned import checkpoint, network, pretrained
from jointbench.learned.models.jcnp import build_jcnp
from jointbench.learned.pretrained import WEIGHTS_DIRECTORY, Pretrained, get_pretrained_path
from jointbench.learned.registry import _network_specs, get_network_spec
from jointbench.plugins.resolution import resolve_method


def test_pretrained_tables_list_all_packaged_weights():
    listed_paths = {entry.path for spec in _network_specs.values() for entry in spec.pretrained}
    assert listed_paths >= set(WEIGHTS_DIRECTORY.glob("*.safetensors"))


@pytest.mark.parametrize(
    ("name", "task", "scale", "guided", "expected"),
    [
        ("jointnet", "upsample", 2.5, True, "jointnet"),
        ("jointnet", "complete", 1, True, "jointnet:complete"),
        ("jointnet", "denoise", 1, True, "jointnet:denoise"),
        ("jointnet", "denoise", 1, False, "jointnet:photos"),
        ("fwm", "upsample", 8, True, "fwm"),
        ("fwm", "denoise", 1, False, "fwm:denoise"),
        ("pac", "upsample", 16, True, "pac:x16"),
    ],
)
def test_select_checkpoint_follows_task_scale_and_guide(name, task, scale, guided, expected, monkeypatch):
    monkeypatch.setattr(pretrained, "WEIGHTS_DIRECTORY", Path())
    spec = get_network_spec(name)
    for entry in spec.pretrained:
        entry.path.touch()
    assert spec.select_checkpoint(None, task, (scale, scale), guided) == get_pretrained_path(expected)


def write_jcnp_checkpoint(path, **metadata_fields):
    source_path = WEIGHTS_DIRECTORY / "jcnp.safetensors"
    metadata = replace(checkpoint.read_metadata(source_path, "jcnp"), **metadata_fields)
    checkpoint.save_checkpoint(Path(path), checkpoint.read_tensors(source_path), metadata)


def test_preset_selects_specialist_and_marks_its_budget(monkeypatch):
    monkeypatch.setattr(pretrained, "WEIGHTS_DIRECTORY", Path())
    table = [Pretrained("copy:nyu", preset="nyu"), Pretrained("copy"), Pretrained("copy:absent", preset="absent")]
    recipe = {"protocols": {"area": 1}, "sets": ["nyu-train"]}
    write_jcnp_checkpoint(table[0].path, network="copy", protocols=["area"], recipe=recipe)
    write_jcnp_checkpoint(table[1].path, network="copy", protocols=["bicubic-aa"])
    network("copy", pretrained=table)(build_jcnp)
    specialist, general = (
        method.training(method.params, "area", 8, 0) for method in map(resolve_method, ("copy:nyu", "copy"))
    )
    assert specialist.budget == f"specialist for area on nyu-train; {general.budget}"
    assert (specialist.covers_experiment, general.covers_experiment) == (True, False)
    assert list(resolve_method("copy").presets) == ["nyu"]


@pytest.mark.parametrize(
    ("protocols", "expected_kind"), [(["area", "bicubic-aa"], "area"), (["bicubic-aa"], "average")]
)
def test_network_receives_area_kind_only_if_trained_on_it(protocols, expected_kind):
    write_jcnp_checkpoint("weights", protocols=protocols)
    depth, guide = make_scene(24, 32)
    unnamed, area, average = (
        jb.apply(depth[1::4, 1::4], guide, "jcnp", weights="weights", sampling=mode)
        for mode in (None, "area", "bicubic-aa")
    )
    assert np.array_equal(unnamed, area)
    assert np.array_equal(area, average) == (expected_kind == "average")


def test_upsampling_checkpoint_completes_by_upsampling_the_fill():
    depth, guide = make_scene()
    target = depth.copy()
    target[10:14, 2:8] = np.nan
    assert abs(jb.apply(target, guide, "jointnet", weights="jointnet") - depth)[10:14, 2:8].max() < 50
    write_jcnp_checkpoint("weights", task="complete")
    with pytest.raises(jb.Skip, match="weights to complete, not to upsample"):
        jb.apply(depth[::4, ::4], guide, "jcnp", weights="weights")


def test_network_rejects_invalid_checkpoint():
    valid_path = get_pretrained_path("jcnp")
    depth, guide = make_scene()
    Path("truncated").write_bytes(valid_path.read_bytes()[:-9])
    torch.save({}, "pickled")
    save_file({}, "foreign")
    save_file({}, "newer", {"jointbench_format": "2"})
    checkpoint.save_checkpoint(Path("empty"), {}, checkpoint.read_metadata(valid_path, "jcnp"))
    for weights, expected_text in (
        ("truncated", "is truncated"),
        ("pickled", "not a safetensors file"),
        ("foreign", "not written by"),
        ("newer", "newer format 2"),
        ("empty", "do not match"),
        (get_pretrained_path("fwm"), "for fwm, not for jcnp"),
    ):
        with pytest.raises(jb.InputError, match=expected_text):
            jb.apply(depth[::4, ::4], guide, "jcnp", weights=weights)
