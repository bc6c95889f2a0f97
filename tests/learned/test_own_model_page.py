import re
from pathlib import Path

from support.factories import write_scene_directory

PAGE_PATH = Path(__file__).parents[2] / "docs" / "own-model.md"


def test_manual_example_trains_a_model_that_outranks_bicubic(capsys):
    write_scene_directory("frames", size=(64, 80))
    (example,) = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE_PATH.read_text(encoding="utf-8"))
    scope = {"__name__": "manual"}
    exec(example, scope)
    scores = scope["rows"].groupby("method")["rmse"].mean()
    assert scores["smallnet"] < 0.9 * scores["bicubic"]
    assert "smallnet" in capsys.readouterr().out
