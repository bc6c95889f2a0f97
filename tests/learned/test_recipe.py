import pytest

from jointbench.learned.checkpoint import read_metadata
from jointbench.learned.pretrained import WEIGHTS_DIRECTORY
from jointbench.learned.recipe import RECIPES_DIRECTORY, Recipe, load_recipe


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({"sets": ["lu"]}, "lu is a test suite"),
        ({"sets": {"lu": 1}}, "lu is a test suite"),
        ({"validation": "nyu"}, "nyu is a test suite"),
        ({"sets": ["nyu-train"]}, "jointbench data nyu-train"),
        ({"stpes": 5}, "did you mean 'steps'"),
        ({"batch_size": 5}, "did you mean 'batch'"),
        ({"batch": 0}, "batch: Input should be greater"),
        ({"network": "jcpn"}, "did you mean 'jcnp'"),
        ({"network": "guided"}, "unknown network"),
        ({"options": {"depth": 3}}, "options={'depth': 3} is invalid"),
        ({"crop": 96}, "smaller than crop=96"),
        ({"sigmas": [0, 5]}, "sigmas=[0, 5] has no effect"),
        ({"sigmas": [40, 10]}, "the minimum exceeds the maximum"),
        ({"protocols": {"gaussian-noise": 1}}, "requires sigmas"),
        ({"protocols": {"nearest-last": 1, "gaussian-noise": 1}, "sigmas": [0, 5]}, "serves one task"),
        ({"protocols": {"nearest-last": 1, "occlusion-holes": 1}}, "mixes completion"),
        ({"protocols": {"nearest-last+holes=5": 1}}, "set spoilt"),
        ({"protocols": {"nearest": 1}}, "unknown protocol"),
        ({"protocols": {"sensor": 1, "area": 1}}, "must be the only one"),
        ({"protocols": {"sensor": 1}}, "synthetic cannot be used"),
        ({"protocols": {"sensor": 1}, "synthetic": 0}, "no low-resolution target"),
        ({"holdout": 0.2, "validation": "nyu-val"}, "holdout requires"),
        ({"synthetic": 0.6, "masks": 0.6}, "more than 1"),
        ({"network": "dncnn"}, "dncnn does not upsample"),
        ({"network": "pac", "scales": {"4": 1, "8": 1}}, "one of [4, 8, 16]"),
    ],
)
def test_train_rejects_invalid_recipe(run_failing_command, write_recipe, fields, expected_text):
    assert expected_text in run_failing_command("train", write_recipe(**fields))


def test_pretrained_weights_record_a_packaged_recipe():
    recipes = [load_recipe(path.stem.replace(".", ":")) for path in RECIPES_DIRECTORY.glob("*.toml")]
    for path in WEIGHTS_DIRECTORY.glob("*.safetensors"):
        metadata = read_metadata(path, path.stem.partition(".")[0])
        recorded = Recipe(**metadata.recipe)
        assert metadata.step == recorded.steps, path
        # The GPU plan may fall back to a simpler execution mode, which computes the same steps.
        mode = {"gpu_execution_mode": recorded.gpu_execution_mode}
        assert recorded in [recipe.model_copy(update=mode) for recipe in recipes], path
