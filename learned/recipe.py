"""Recipes: everything that determines a training run, as data."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.errors import make_unknown_name_error
from jointbench.typedefs import Task

RECIPES_DIRECTORY = Path(__file__).with_name("recipes")
# These keys change the ground truth or its degradation, so they do not apply to a sensor's own targets.
_NON_SENSOR_KEYS = ("synthetic", "flows", "masks", "colours", "spoilt", "white_borders", "any_scale", "turns")

Fraction = Annotated[float, Field(ge=0, le=1)]
Scale = Annotated[int, Field(ge=2, le=32)]


class Recipe(BaseModel):
    """A validated recipe. A field's alias is its key in TOML files and checkpoints; docs/training.md describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    network: str
    options: dict[str, Any] = {}
    initial_checkpoint: str | None = Field(None, alias="start")
    training_suites: list[str] | dict[str, PositiveFloat] = Field(["nyu-train"], min_length=1, alias="sets")
    validation_suite: str = Field("nyu-val", alias="validation")
    holdout_fraction: float = Field(0, ge=0, lt=1, alias="holdout")
    validation_interval: PositiveInt = Field(1000, alias="validate_steps")
    synthetic_depth_fraction: Fraction = Field(0, alias="synthetic")
    synthetic_flow_fraction: Fraction = Field(0, alias="flows")
    synthetic_mask_fraction: Fraction = Field(0, alias="masks")
    synthetic_color_fraction: Fraction = Field(0, alias="colours")
    corruption_probability: Fraction = Field(0, alias="spoilt")
    sensor_artifacts: bool = False
    white_border_probability: Fraction = Field(0, alias="white_borders")
    protocols: dict[str, PositiveFloat] = Field({"nearest-last": 1}, min_length=1)
    scales: dict[Scale, PositiveFloat] = Field({8: 1}, min_length=1)
    random_scale_probability: Fraction = Field(0, alias="any_scale")
    sigma_range: tuple[NonNegativeFloat, NonNegativeFloat] = Field((0, 0), alias="sigmas")
    crop_size: int = Field(96, ge=16, le=1024, alias="crop")
    batch_size: int = Field(12, ge=1, le=1024, alias="batch")
    steps_per_chunk: int = Field(1, ge=1, le=256, alias="group")
    edge_crop_probability: Fraction = Field(0.85, alias="edges")
    flip_probability: Fraction = Field(0.5, alias="mirror")
    gamma_jitter: Fraction = Field(0, alias="tint")
    random_rotation: bool = Field(False, alias="turns")
    loss: Literal["rmse", "mse"] = "rmse"
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = Field(2e-3, alias="rate")
    warmup_steps: int = Field(100, ge=0, alias="warmup")
    cooldown_fraction: Fraction = Field(0.6, alias="cooldown")
    frozen_batch_norm_fraction: Fraction = Field(0, alias="fixed_norms")
    decay_factor: Fraction = Field(1, alias="decay")
    decay_steps: PositiveInt = 10_000
    steps: PositiveInt = 10_000
    seed: int = Field(0, ge=0)
    gpu_execution_mode: Literal["eager", "graph", "compile"] = Field("eager", alias="gpu")

    @property
    def tasks(self) -> set[Task]:
        """The tasks of all protocols."""
        return {resolve_protocol(name).task for name in self.protocols}

    @property
    def task(self) -> Task:
        """The checkpoint's task: "upsample" if any protocol upsamples, and otherwise the only task."""
        return "upsample" if "upsample" in self.tasks else min(self.tasks)

    @property
    def uses_sensor(self) -> bool:
        """Whether the targets are a sensor's own, and not computed from the ground truth."""
        return any(resolve_protocol(name).sampling_kind is None for name in self.protocols)

    @property
    def covered_scales(self) -> set[int]:
        """The integer ratios that occur among the crops, as far as the recipe determines them."""
        if "sensor" in self.protocols:
            return set()
        scales = range(1, max(self.scales) + 1) if self.random_scale_probability else self.scales
        return {scale for task in self.tasks for scale in (scales if task == "upsample" else [1])}

    @property
    def scene_type_fractions(self) -> dict[str, float]:
        """The fraction of guided crops of each synthetic scene type, and of "real" frames."""
        fractions = {
            "depth": self.synthetic_depth_fraction,
            "flow": self.synthetic_flow_fraction,
            "mask": self.synthetic_mask_fraction,
            "color": self.synthetic_color_fraction,
        }
        return fractions | {"real": round(1 - sum(fractions.values()), 9)}

    def compute_sample_weight(self, suite_name: str, sample_count: int) -> float:
        """Return the relative probability of each of the `sample_count` samples of a training suite."""
        return self.training_suites[suite_name] / sample_count if isinstance(self.training_suites, dict) else 1

    def compute_learning_rate(self, step: int, progress: float) -> float:
        """Return the learning rate at `step`, when the fraction `progress` of the steps or the time is used."""
        warmup_factor = min((step + 1) / (self.warmup_steps + 1), 1)
        cooldown_factor = min((1 - progress) / self.cooldown_fraction, 1) if self.cooldown_fraction else 1
        return self.learning_rate * warmup_factor * self.decay_factor ** (step // self.decay_steps) * cooldown_factor

    @model_validator(mode="after")
    def _check_protocols(self) -> Self:
        for protocol in map(resolve_protocol, self.protocols):
            if protocol.modifiers:
                raise ValueError(f"protocols cannot have a modifier, got {protocol.name!r}; set spoilt for stresses")
        if "complete" in self.tasks and len(self.tasks) > 1:
            raise ValueError("protocols mixes completion with another task; train a checkpoint for each")
        return self

    @model_validator(mode="after")
    def _check_sensor_fields(self) -> Self:
        if self.uses_sensor and len(self.protocols) > 1:
            raise ValueError(f"a sensor protocol must be the only one, got protocols={list(self.protocols)}")
        if self.uses_sensor and (keys := [key for key in _NON_SENSOR_KEYS if self.model_dump()[key]]):
            raise ValueError(f"{keys[0]} cannot be used with a sensor's own targets; remove it")
        return self

    @model_validator(mode="after")
    def _check_holdout(self) -> Self:
        if self.holdout_fraction and self.validation_suite not in self.training_suites:
            raise ValueError(f"holdout requires validation={self.validation_suite!r} to be one of sets")
        return self

    @model_validator(mode="after")
    def _check_sigma_range(self) -> Self:
        min_sigma, max_sigma = self.sigma_range
        text = f"sigmas=[{min_sigma:g}, {max_sigma:g}]"
        if min_sigma > max_sigma:
            raise ValueError(f"{text} is invalid: the minimum exceeds the maximum")
        if "denoise" in self.tasks and not max_sigma:
            raise ValueError(f"protocol 'gaussian-noise' requires sigmas=[min, max] with max > 0, got {text}")
        if max_sigma and "denoise" not in self.tasks and not self.corruption_probability:
            raise ValueError(f"{text} has no effect; add 'gaussian-noise' to protocols or set spoilt > 0")
        return self

    @model_validator(mode="after")
    def _check_scene_type_fractions(self) -> Self:
        if (real_fraction := self.scene_type_fractions["real"]) < 0:
            raise ValueError(f"synthetic, flows, masks and colours sum to {1 - real_fraction:g}, which is more than 1")
        return self


def parse_recipe(fields: dict[str, Any], source_name: str) -> Recipe:
    """Return the recipe with the TOML keys and values `fields`.

    Raises:
        InputError: A key is unknown or a value is invalid. The message starts with `source_name`.
    """
    valid_keys = [field.alias or name for name, field in Recipe.model_fields.items()]
    if unknown_keys := sorted(fields.keys() - valid_keys):
        raise make_unknown_name_error("recipe field", unknown_keys[0], valid_keys)
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        message = f"{location}: {detail['msg']}" if location else detail["ctx"]["error"]
        raise jb.InputError(f"{source_name}: {message}") from error


def load_recipe(name: str, **overrides: Any) -> Recipe:
    """Load a recipe.

    Args:
        name: A packaged recipe such as "jcnp" or "jcnp:paper", or the path of a TOML file.
        overrides: Values by their TOML keys. None is ignored.

    Raises:
        InputError: The recipe does not exist or is invalid.
    """
    packaged_paths = {path.stem.replace(".", ":"): path for path in RECIPES_DIRECTORY.glob("*.toml")}
    if name not in packaged_paths and not name.lower().endswith(".toml"):
        raise make_unknown_name_error("recipe", name, packaged_paths)
    path = packaged_paths.get(name, Path(name))
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise jb.InputError(f"{path} is not a UTF-8 TOML file: {error}") from error
    for key in ("network", "start"):
        if str(fields.get(key)).endswith((".py", ".safetensors")):
            fields[key] = str((path.parent / fields[key]).resolve())
    return parse_recipe(fields | {key: value for key, value in overrides.items() if value is not None}, name)
