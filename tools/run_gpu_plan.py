"""Train every shipped checkpoint on one GPU within a time limit, unattended.

Recipes run in a few concurrent queues, so that the GPU is busy while one process makes its batches. The next recipes
of a queue load and compile in processes of their own. A recipe that fails is started again in a simpler `gpu` mode.
Each run writes `OUTPUT/RECIPE/`, with its weights and, once it is finished, `validation.json`.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from jointbench.learned.recipe import load_recipe

FALLBACK_MODES = {"compile": "graph", "graph": "eager"}
VALIDATION_SAMPLE_COUNT = 25
MIN_TRAINING_SECONDS = 8


@dataclass(frozen=True)
class Queue:
    """Recipes that run one after another.

    Attributes:
        shares: The relative training time of each recipe, in order.
        time_fraction: The fraction of `--minutes` after which the queue ends.
        lookahead: The number of recipes that are prepared while one trains.
    """

    shares: dict[str, float]
    time_fraction: float = 1
    lookahead: int = 2


def make_baseline_queue(*names: str) -> Queue:
    """Return a queue that runs early, mostly while the large networks compile."""
    return Queue(dict.fromkeys(names, 1), time_fraction=0.3, lookahead=1)


QUEUES = (
    Queue({"jointnet:nyu-gpu": 22, "jointnet:complete-gpu": 12, "jointnet:photos-gpu": 5, "jcnp:gpu": 4.5}),
    Queue({"jointnet:gpu": 15, "fwm:nyu-gpu": 16, "fwm:denoise-gpu": 9, "jointnet:denoise-gpu": 4.5, "fwm:gpu": 4}),
    make_baseline_queue("dmsg:x8-gpu", "dmsg:x4-gpu", "dmsg:x16-gpu", "djf:gpu", "djfr:gpu"),
    make_baseline_queue("pac:x8-gpu", "pac:x4-gpu", "pac:x16-gpu", "fdkn:gpu"),
    make_baseline_queue("dncnn:gpu", "tnrd:gpu", "nlrn:gpu", "svlrm:gpu", "djfr:denoise-gpu"),
)


def train_recipe(name: str, mode: str, options: argparse.Namespace, connection: Connection) -> None:
    """Prepare a run and report that, receive its seconds, then train and report that too."""
    import torch

    from jointbench.learned.crops.suites import load_validation_samples
    from jointbench.learned.training.trainer import Trainer

    run_directory = options.output / name.replace(":", ".")
    shutil.rmtree(run_directory, ignore_errors=True)
    overrides = {"steps": options.steps, "batch": 2, "group": 2} if options.steps else {"steps": 10**7}
    recipe = load_recipe(name, gpu=mode, **overrides)
    trainer = Trainer(recipe, run_directory, data_directory=options.data, device=options.device)
    sample_count = 1 if options.steps else VALIDATION_SAMPLE_COUNT
    samples = load_validation_samples(recipe, options.data, sample_count)
    scores = {"before": trainer.validate(samples)} if recipe.initial_checkpoint else {}
    if trainer.device.type == "cuda":
        trainer.warm_up()
        torch.cuda.empty_cache()
    connection.send("prepared")
    trainer.train(connection.recv() / 60)
    connection.send("trained")
    scores["after"] = trainer.validate(samples)
    (run_directory / "validation.json").write_text(json.dumps(scores))
    print(
        f"{name} ({mode}): {trainer.metadata.step} steps in {trainer.metadata.elapsed:.0f} s, RMSE {scores}", flush=True
    )


class TrainingProcess:
    """A process that starts preparing a recipe at once, and trains when `train` is called."""

    def __init__(self, name: str, mode: str, options: argparse.Namespace) -> None:
        self.mode = mode
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self.process = context.Process(target=train_recipe, args=(name, mode, options, child_connection))
        self.process.start()
        child_connection.close()

    def train(self, time_fraction: float, deadline: float) -> bool:
        """Train for `time_fraction` of the time left until `deadline`, and return whether that succeeded."""
        try:
            self._connection.recv()
            self._connection.send(max((deadline - time.monotonic()) * time_fraction, MIN_TRAINING_SECONDS))
            self._connection.recv()
        except EOFError:
            return False
        return True


def run_queue(queue: Queue, options: argparse.Namespace, start_time: float) -> list[str]:
    """Train the queue's recipes, and return the names of those that failed in every mode."""
    names = [name for name in queue.shares if not options.only or name in options.only]
    deadline = start_time + 60 * options.minutes * queue.time_fraction
    processes: dict[str, TrainingProcess] = {}
    for index, name in enumerate(names):
        for next_name in names[index : index + 1 + queue.lookahead]:
            if next_name not in processes:
                processes[next_name] = TrainingProcess(next_name, load_recipe(next_name).gpu_execution_mode, options)
        time_fraction = queue.shares[name] / sum(queue.shares[remaining] for remaining in names[index:])
        while not processes[name].train(time_fraction, deadline) and processes[name].mode in FALLBACK_MODES:
            processes[name] = TrainingProcess(name, FALLBACK_MODES[processes[name].mode], options)
        print(f"{name} ended after {time.monotonic() - start_time:.0f} s", flush=True)
    for training_process in processes.values():
        training_process.process.join()
    return [name for name in names if processes[name].process.exitcode]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True, help="the time limit of the whole plan")
    parser.add_argument("--output", type=Path, required=True, help="a new directory for the runs")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--data", type=Path, help="the data directory; by default $JOINTBENCH_DATA")
    parser.add_argument("--steps", type=int, help="a trial: this many small steps a recipe, one queue at a time")
    parser.add_argument("--only", action="append", metavar="RECIPE", help="run this recipe; can be repeated")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"--output {options.output} exists; name a new directory")
    start_time = time.monotonic()
    with ThreadPoolExecutor(1 if options.steps else len(QUEUES)) as executor:
        failures = executor.map(lambda queue: run_queue(queue, options, start_time), QUEUES)
        failed_names = [name for names in failures for name in names]
    if failed_names:
        sys.exit(f"failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
