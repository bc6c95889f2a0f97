import pytest
from support.factories import make_scene, write_scene_directory

import jointbench as jb
from jointbench.benchmark import reference
from jointbench.benchmark.store import ResultStore


@pytest.fixture
def reference_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "REFERENCE_PATH", tmp_path / "reference.parquet")
    rows = jb.run(write_scene_directory(), ["bicubic", "nearest"], scales=[4, 8], results="maintainer")
    reference.write_reference_rows(rows)
    return rows


def test_results_add_marked_reference_rows_of_the_same_samples_and_experiment(reference_rows):
    jb.write("scenes/truth/s2.npy", make_scene(seed=9)[0])
    jb.run("scenes", ["bilinear", "nearest"], scales=4)
    rows = jb.results(reference=True)
    added = rows[rows["reference"]]
    assert added[["method", "scale", "sample"]].to_numpy().tolist() == [["bicubic", 4, "s0"], ["bicubic", 4, "s1"]]
    expected = reference_rows.query("method == 'bicubic' and scale == 4")["rmse"][:2]
    assert added["rmse"].tolist() == pytest.approx(expected.tolist(), rel=1e-6)
    assert added["seconds"].isna().all()
    assert not jb.results()["reference"].any()


def test_run_reuses_reference_rows_in_its_store(reference_rows):
    ResultStore("seeded").write_rows(reference.read_reference_rows())
    assert jb.run("scenes", "bicubic", scales=4, results="seeded")["reference"].all()
