"""The training loop, for one recipe or a sequence of them."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.backends import cudnn

import jointbench as jb
from jointbench.data.samples import LoadedSample
from jointbench.progress import progress

from ..crops import suites
from ..crops.batches import BatchGenerator, TrainingBatch, draw_encoded_crops
from ..crops.sampler import CropSampler
from ..crops.sensor import SensorCropSampler
from ..inference.loading import TrainedNetwork, is_informed
from ..recipe import Recipe
from .distributed import DistributedContext
from .interrupts import defer_interrupt
from .plots import plot_curves
from .state import STATE_FILE_NAME, TrainingState, check_directory_is_unused, get_weights_path, resolve_network
from .step import WARM_UP_STEP_COUNT, TrainingStep
from .validation import compute_validation_rmse

_SAVE_INTERVAL_SECONDS = 120
_VALIDATION_SAMPLE_COUNT = 8


class Trainer:
    """A training run.

    Args:
        recipe: What to train, and how.
        run_directory: Receives the training state, the weights and the curves.
        data_directory: The root of the registered suites; None for the default.
        device: A torch device or "auto".
        resume: Continue from the state in `run_directory`, which otherwise must not hold a run.

    Raises:
        InputError: The recipe uses a test suite or does not fit its network or data, or the run cannot start or
            resume in `run_directory`.
    """

    def __init__(
        self,
        recipe: Recipe,
        run_directory: Path,
        *,
        data_directory: Path | None = None,
        device: str = "auto",
        resume: bool = False,
    ) -> None:
        suites.reject_test_suites([*recipe.training_suites, recipe.validation_suite])
        spec = resolve_network(recipe)
        self.recipe = recipe
        self.run_directory = run_directory
        self.context = DistributedContext(device)
        self.device = self.context.device
        if resume:
            self.state = TrainingState.resume(recipe, spec, self.device, run_directory)
        else:
            check_directory_is_unused(run_directory, spec.name)
            self.state = TrainingState.create(recipe, spec, self.device)
        self.metadata = self.state.metadata
        self._network = TrainedNetwork(self.state.module, self.metadata)

        samples_by_suite = suites.load_training_samples(recipe, data_directory)
        data_fingerprint = suites.hash_training_samples(recipe, samples_by_suite)
        if resume and data_fingerprint != self.metadata.data:
            raise jb.InputError(f"the run in {run_directory} was started with other training data, so it cannot resume")
        self.metadata.data = data_fingerprint
        self.batch_generator = self._create_batch_generator(samples_by_suite)
        self.validation_samples = suites.load_validation_samples(recipe, data_directory, _VALIDATION_SAMPLE_COUNT)
        self.training_step = TrainingStep(self.state.module, self.state.optimizer, recipe, self.context)
        self._unlogged_losses: list[float] = []

    def _create_batch_generator(self, samples_by_suite: suites.SamplesBySuite) -> BatchGenerator:
        if self.recipe.uses_sensor:
            sensor_sampler = SensorCropSampler(self.recipe, samples_by_suite, self._network, self.device)
            return BatchGenerator(self.recipe, sensor_sampler.draw_encoded_crops, self.device)
        informed = is_informed(self.state.module)
        sampler = CropSampler(self.recipe, samples_by_suite, informed, self.device)
        return BatchGenerator(self.recipe, partial(draw_encoded_crops, sampler, informed), self.device)

    def validate(self, samples: Sequence[LoadedSample]) -> dict[str, float]:
        """Return the mean RMSE of the current weights on `samples`, for each validation case."""
        return compute_validation_rmse(self._network, self.recipe, samples)

    def warm_up(self) -> None:
        """Compile and capture the step with batch norm in each mode that training uses, at a learning rate of 0."""
        batches = self.batch_generator.generate_chunk(0, WARM_UP_STEP_COUNT + 2)
        with cudnn.flags(True, benchmark=True):
            for is_frozen in (True, False) if self.recipe.frozen_batch_norm_fraction else (False,):
                self.training_step.set_batch_norm_frozen(is_frozen)
                self.training_step.synchronize()
                for batch in batches:
                    self.training_step(batch, 0)
                self.training_step.synchronize()
                self.training_step.discard_graph()

    def save(self) -> None:
        """Write the state, the weights and the curves, in the main process."""
        if self.context.is_main_process:
            self.state.save(self.run_directory)
            if self.metadata.curve:
                plot_curves(self.metadata, self.run_directory / "curves.png")

    def _print_status(self, message: str) -> None:
        if self.context.is_main_process:
            print(f"step {self.metadata.step}: {message}", file=sys.stderr, flush=True)

    def _log_validation(self) -> None:
        if self.context.is_main_process and self._unlogged_losses:
            loss = float(np.mean(self._unlogged_losses))
            scores = self.validate(self.validation_samples)
            self.metadata.curve.append({"step": self.metadata.step, "loss": loss, **scores})
            score_text = ", ".join(f"{label} {rmse:.3f}" for label, rmse in scores.items())
            self._print_status(f"loss {loss:.5f}, validation RMSE {score_text}")
        self._unlogged_losses.clear()

    def _generate_batches(self, step: int) -> list[TrainingBatch]:
        """Return the batches from `step` to the end of its chunk, or of the run."""
        if step >= self.recipe.steps:
            return []
        chunk_index, first_index = divmod(step, self.recipe.steps_per_chunk)
        batches = self.batch_generator.generate_chunk(chunk_index * self.context.world_size + self.context.rank)
        return batches[first_index:][: self.recipe.steps - step]

    def _record_steps(self, losses: list[float], wall_seconds: float, cpu_seconds: float) -> None:
        """Add finished steps to the metadata, or raise `InputError` if one of their `losses` is not finite."""
        metadata = self.metadata
        for step, loss in enumerate(losses, metadata.step + 1):
            if not math.isfinite(loss):
                raise jb.InputError(
                    f"the loss is not finite at step {step}; reduce rate={self.recipe.learning_rate:g}. "
                    f"The last finite state is {self.run_directory / STATE_FILE_NAME}"
                )
        world_size = self.context.world_size
        # Average the times over ranks, so that every rank reaches the time limit at the same step.
        times = torch.tensor([wall_seconds, cpu_seconds * world_size])
        wall_seconds, cpu_seconds = self.context.all_reduce_mean(times).tolist()
        metadata.step += len(losses)
        metadata.steps += len(losses)
        metadata.pixels += len(losses) * self.recipe.batch_size * self.recipe.crop_size**2 * world_size
        metadata.elapsed += wall_seconds
        metadata.minutes += wall_seconds / 60
        metadata.core_minutes += cpu_seconds / 60
        self._unlogged_losses += losses

    def _compute_progress(self, step: int, minutes: float | None) -> float:
        """Return the fraction of the steps or of `minutes` that is used, whichever is larger."""
        return max(step / self.recipe.steps, self.metadata.elapsed / (60 * minutes) if minutes else 0)

    def _run_chunk(
        self, batches: list[TrainingBatch], minutes: float | None
    ) -> tuple[list[float], list[TrainingBatch]]:
        """Run a step on each of `batches`. Return their losses, and the next batches, which are generated meanwhile."""
        recipe = self.recipe
        first_step = self.metadata.step
        is_frozen = self._compute_progress(first_step, minutes) >= 1 - recipe.frozen_batch_norm_fraction
        self.training_step.set_batch_norm_frozen(is_frozen)
        self.training_step.synchronize()
        losses = [
            self.training_step(batch, recipe.compute_learning_rate(step, self._compute_progress(step, minutes)))
            for step, batch in enumerate(batches, first_step)
        ]
        next_batches = self._generate_batches(first_step + len(batches))
        self.training_step.synchronize()
        return torch.stack(losses).tolist(), next_batches

    def _run_loop(
        self, minutes: float | None, show_progress: Callable[[int], None], interrupted: threading.Event
    ) -> None:
        wall_time = save_time = time.monotonic()
        cpu_time = time.process_time()
        batches = self._generate_batches(self.metadata.step)
        while self._compute_progress(self.metadata.step, minutes) < 1:
            losses, batches = self._run_chunk(batches, minutes)
            wall_seconds = time.monotonic() - wall_time
            cpu_seconds = time.process_time() - cpu_time
            wall_time += wall_seconds
            cpu_time += cpu_seconds
            self._record_steps(losses, wall_seconds, cpu_seconds)
            show_progress(self.metadata.step)
            if self.metadata.step % self.recipe.validation_interval < len(losses):
                self._log_validation()
            # All ranks stop at the same step, even if the signal has reached only some of them.
            if self.context.all_reduce_mean(torch.tensor(float(interrupted.is_set()))):
                self.save()
                self._print_status(f"saved the state in {self.run_directory}; add --resume to continue")
                raise KeyboardInterrupt
            if wall_time - save_time > _SAVE_INTERVAL_SECONDS:
                self.save()
                save_time = wall_time

    def train(self, minutes: float | None = None) -> Path:
        """Train until the recipe's steps are done or `minutes` have passed, and return the path of the weights.

        Raises:
            InputError: The loss is not finite.
            KeyboardInterrupt: The process received SIGINT. The current chunk was finished and the state saved.
        """
        metadata = self.metadata
        self.context.barrier()  # Every rank checks the run directory before the main process writes to it.
        if not (self.run_directory / STATE_FILE_NAME).exists():
            self.save()
        with defer_interrupt() as interrupted:
            with (
                progress(f"training {metadata.network}", self.recipe.steps, metadata.step) as show_progress,
                cudnn.flags(True, benchmark=True),
            ):
                self._run_loop(minutes, show_progress, interrupted)
            self._log_validation()
            # If the time limit ended the run, the stored recipe has the step count that reproduces it.
            metadata.recipe["steps"] = min(metadata.step, self.recipe.steps)
            self.save()
        if interrupted.is_set():
            raise KeyboardInterrupt
        self.context.barrier()  # The next stage may start from these weights.
        return get_weights_path(self.run_directory, metadata.network)


def train_stages(
    recipes: Mapping[Path, Recipe],
    *,
    initial_checkpoint: str | None = None,
    minutes: float | None = None,
    data_directory: Path | None = None,
    device: str = "auto",
    resume: bool = False,
) -> Path | None:
    """Train recipes in sequence, each from the weights of the previous one.

    Args:
        recipes: The recipe of each run directory, all for one network.
        initial_checkpoint: Replaces the first recipe's `start`.
        minutes: The time limit of each stage.
        data_directory: The root of the registered suites; None for the default.
        device: A torch device or "auto".
        resume: Continue the first stage, and each later one that has a state.

    Returns:
        The path of the last stage's weights in the main process, and None in the others.
    """
    resumed_directories = [
        directory
        for index, directory in enumerate(recipes)
        if resume and (index == 0 or (directory / STATE_FILE_NAME).exists())
    ]
    for directory, recipe in recipes.items():
        if directory not in resumed_directories:
            check_directory_is_unused(directory, resolve_network(recipe).name)
    for directory, recipe in recipes.items():
        stage = recipe.model_copy(update={"initial_checkpoint": initial_checkpoint or recipe.initial_checkpoint})
        is_resumed = directory in resumed_directories
        trainer = Trainer(stage, directory, data_directory=data_directory, device=device, resume=is_resumed)
        weights_path = trainer.train(minutes)
        initial_checkpoint = str(weights_path)
        context = trainer.context
        del trainer  # Its frames take gigabytes, which the next stage needs.
    context.close()
    return weights_path if context.is_main_process else None
