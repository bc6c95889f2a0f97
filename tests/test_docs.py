import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [
    "running",
    "tables",
    "protocols",
    "suites",
    "adding-a-method",
    "own-data",
    "training",
    "own-model",
    "api",
    "layers",
    "speed",
]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_manuals_examples_run(run_command):
    """In one folder and in reading order. A block that starts with a file's name in a comment is saved as that file."""
    scope, commands = {"__name__": "manual"}, 0
    for page in PAGES:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", read(f"docs/{page}.md"), re.DOTALL | re.MULTILINE):
            if named := re.match(r"# (\w+\.\w+)\n", block):
                Path(named[1]).write_text(block)
            elif language == "python":
                exec(block, scope)
            elif language == "bash":
                for line in block.splitlines():
                    result, commands = run_command(*shlex.split(line)[1:]), commands + 1
                    assert result.status == 0, (line, result.err)
    assert commands >= 15


def test_the_catalogue_is_current(run_command):
    assert read("docs/catalogue.md") == run_command("list", "--manual").out


def test_the_readme_has_the_generated_headline():
    assert read("docs/leaderboards/headline.md") in read("README.md")


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", read(target)), (page, anchor)
