from pathlib import Path

from support.factories import write_scene_directory

import jointbench as jb


def test_robustness_columns_equal_runs_of_their_protocols(run_command):
    command = ("robustness", "-s", write_scene_directory(), "-m", "bicubic", "-m", "jbu", "--scale", 4, "--sigma", 30)
    assert run_command(*command, "-o", "table.md", "--plot", "curves.png").status == 0
    header, _, *rows = (
        line.replace("*", "").replace("≈", "").split(" | ")
        for line in Path("table.md").read_text(encoding="utf-8").splitlines()
        if line.startswith("|")
    )
    cells = {row[0][2:]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}
    row_count = len(jb.results(history=True))
    for column, protocol, sigma in (("clean", "", 0), ("sigma=30", "", 30), ("shift=2", "+shift=2", 0)):
        assert cells["jbu"][column] == f"{jb.run('scenes', 'jbu', f'nearest-last{protocol}', 4, sigma).rmse.mean():.2f}"
    assert len(jb.results(history=True)) == row_count
    assert cells["bicubic"]["shift=4"] == cells["bicubic"]["clean"] != cells["bicubic"]["holes=50"]
    assert jb.read("curves.png").shape[:2] == (660, 1100)


def test_robustness_rejects_invalid_arguments(run_failing_command):
    assert ".md" in run_failing_command("robustness", "-o", "table.pdf")
    assert "no chosen suite" in run_failing_command("robustness", "-s", "demo-denoise", "-m", "jbu")
