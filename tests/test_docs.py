"""The manual's links and commands."""

import re
import shlex
from pathlib import Path

import pytest

from distill.errors import UserError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def train_commands():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [line for line in dict.fromkeys(lines) if line.startswith(("distill train", "distill reproduce text"))]
    # The tests of clusters and of the example run these.
    return [command for command in commands if not re.search("hydra/|--config-dir|--cfg", command)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


@pytest.mark.parametrize("command", train_commands())
def test_a_commands_settings_are_accepted(cli, command, tmp_path, monkeypatch):
    def stop(config):
        raise UserError("got as far as the data")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("distill.cli.job.load_data", stop)
    assert "got as far as the data" in cli(*shlex.split(command, comments=True)[1:]).stderr


def test_the_notebook_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code] = [block for block in blocks(ROOT / "docs" / "extending.md", "python") if "distill.compare" in block]
    scope = {"__name__": "__main__"}
    exec(code.replace("seeds=5", "seeds=2, trainer=distill.Trainer(epochs=2)"), scope)
    assert scope["report"].comparisons.verdict.notna().all()
