"""No reported score is stale after any sequence of edits, new weights, changed data, partial runs and kills."""

import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.factories import make_scene, write_method_file, write_scene_directory

import jointbench as jb
from jointbench.benchmark import store

SAMPLE_COUNT = 4
SIZE = (16, 24)
SCALES = (2, 4)
CELL_COLUMNS = ["method", "scale", "sample"]
HEADER = """
import functools
import numpy as np
import helper

@functools.cache
def load_weight(scale):
    return np.load(f"x{scale:g}.npy")
"""


class Project:
    """A user's files. Each has few possible versions, so that a random edit often restores an earlier one."""

    def __init__(self, rng):
        self.rng = rng
        self.weights = {}
        write_scene_directory(count=SAMPLE_COUNT, size=SIZE)
        self.edit_method()
        self.edit_helper()
        for scale in SCALES:
            self.overwrite_weights(scale)

    def edit_method(self):
        self.offset = self.rng.choice([0.0, 0.1])
        body = f"problem.upsampled() * helper.GAIN * load_weight(problem.scale) + {self.offset}"
        write_method_file(body=body, header=HEADER)

    def edit_helper(self):
        self.gain = self.rng.choice([1.0, 0.9])
        Path("helper.py").write_text(f"GAIN = {self.gain}\n")

    def overwrite_weights(self, scale=None):
        scale = scale or self.rng.choice(SCALES)
        self.weights[scale] = self.rng.choice([1.0, 0.7])
        np.save(f"x{scale}.npy", self.weights[scale])

    def overwrite_sample(self):
        index = self.rng.randrange(SAMPLE_COUNT)
        jb.write(f"scenes/truth/s{index}.npy", make_scene(*SIZE, seed=self.rng.choice([index, 9]))[0])

    def toggle_extra_sample(self):
        for path, image in zip(("scenes/truth/t.npy", "scenes/guide/t.png"), make_scene(*SIZE, seed=7), strict=True):
            if Path(path).exists():
                Path(path).unlink()
            else:
                jb.write(path, image)

    def compute_expected_scores(self, results):
        """Return the scores of the present versions from an empty store, without reading the project's code."""
        gain = self.gain
        offset = self.offset
        weights = self.weights
        jb.method("mine")(lambda problem: problem.upsampled() * gain * weights[problem.scale] + offset)
        return jb.run("scenes", ["mine", "bicubic"], scales=SCALES, results=results).set_index(CELL_COLUMNS)["rmse"]


def run_until_killed(row_count, monkeypatch, **options):
    """Run, and leave the store as a kill after `row_count` computed rows does: a journal with a truncated line."""
    encode_line = store._encode_journal_line
    computed_rows = []

    def encode_or_interrupt(record):
        if record["status"] == "ok" and len(computed_rows) == row_count:
            raise KeyboardInterrupt
        if record["status"] == "ok":
            computed_rows.append(record)
        return encode_line(record)

    def truncate_journal(self, journal):
        with journal.open("ab") as file:
            file.write(b'{"suite": "sce')

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(store, "_encode_journal_line", encode_or_interrupt)
        patch.setattr(store.ResultStore, "_compact_journal", truncate_journal)
        jb.run("scenes", ["mine.py", "bicubic"], **options)


@pytest.mark.parametrize("seed", range(int(os.environ.get("JOINTBENCH_TEST_SEEDS", "1"))))
def test_reported_scores_equal_those_of_a_fresh_store(seed, monkeypatch):
    rng = random.Random(seed)
    project = Project(rng)
    changes = [project.edit_method, project.edit_helper, project.toggle_extra_sample]
    changes += [project.overwrite_weights, project.overwrite_sample] * 2
    for step in range(10):
        for change in rng.sample(changes, 2):
            change()
        options = {"scales": rng.sample(SCALES, rng.randint(1, 2)), "limit": rng.choice([1, 2, None])}
        expected = project.compute_expected_scores(f"fresh{step}")
        if rng.random() < 0.3:
            run_until_killed(rng.randint(1, 5), monkeypatch, **options)
            required_cells = set()
        else:
            required_cells = set(jb.run("scenes", ["mine.py", "bicubic"], **options).set_index(CELL_COLUMNS).index)
        actual = jb.results().set_index(CELL_COLUMNS)["rmse"]
        assert required_cells <= set(actual.index)
        assert actual.tolist() == pytest.approx(expected[actual.index].tolist(), rel=1e-5), f"step {step}"
