"""The manual's links and commands, read from its pages."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from distill.cli.configs import compose
from distill.cli.setup import check_settings

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
# These are added to a command that trains, so that it is quick and needs no download.
SMALL = {"train": ["seeds=2", "trainer.max_steps=3"], "fit": ["--teacher", "none", "trainer.max_steps=3"]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True) for line in re.split(r"\n|&&", block.replace("\\\n", "")) if line]


def distill_commands():
    found = (words for page in PAGES for block in blocks(page, "sh") for words in commands(block))
    return sorted({tuple(words[1:]) for words in found if words[1:] and words[0] in ("distill", "scripts/run")})


@pytest.fixture
def follow(cli, capsys, tmp_path, monkeypatch):
    """Do what a page says, in a folder that stands for a clone. Returns all that was printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")

    def run(words):
        match words:
            case ["scripts/setup" | "." | "server/bin/pip", *_] | ["python", "-m", "venv", _]:
                pass  # The tests' own environment stands in for those that the page makes.
            case ["mkdir", "-p", folder]:
                Path(folder).mkdir(parents=True)
            case ["cd", folder]:
                monkeypatch.chdir(folder)
                monkeypatch.syspath_prepend(Path.cwd())
            case ["python" | "server/bin/python", script]:
                runpy.run_path(script, run_name="__main__")
            case ["distill", command, *rest]:
                done = cli(command, *rest, *SMALL.get(command, []))
                assert done.returncode == 0, (words, done.stderr)
                return done.stdout + done.stderr
            case _:
                pytest.fail(f"This test cannot run {words}.")
        return capsys.readouterr().out

    def page(path, first_blocks=None):
        printed = ""
        for language, block in re.findall(r"```(sh|python|yaml)\n(.*?)```", path.read_text(), re.DOTALL)[:first_blocks]:
            if language == "sh":
                printed += "".join(map(run, commands(block)))
            else:  # The block's first line names the file to save it in.
                Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        return printed

    return page


def assert_tables_have_their_columns(page, printed):
    headers = re.findall(r"^(.*)\n─+$", page.read_text(), re.MULTILINE)
    assert headers
    for header in headers:
        assert header.split() in [line.split() for line in printed.splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", path.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_readme_links_to_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"](docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_walk_for_a_new_method_gives_it_a_verdict(follow):
    printed = follow(DOCS / "new_method.md")
    assert_tables_have_their_columns(DOCS / "new_method.md", printed)
    assert_tables_have_their_columns(ROOT / "README.md", printed)
    comparisons = pd.read_csv("study/comparisons.csv").query("condition == 'sure_rows'")
    assert set(comparisons.baseline) == {"direct_longer", "passive"} and comparisons.verdict.notna().all()


def test_the_walk_for_shipping_serves_what_predict_gives(follow, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    (folder := tmp_path / "data" / "banking77").mkdir(parents=True)
    monkeypatch.setenv("DISTILL_DATA", str(folder.parent))
    topics, random = ["card", "charge", "transfer"], np.random.default_rng(0)
    (folder / "classes.txt").write_text("\n".join(topics))
    for part in "train", "test":
        labels = np.arange(102) % len(topics)
        texts = [f"Help me with my {topics[label]} number {random.integers(10**6)}" for label in labels]
        pd.DataFrame({"label": labels, "text": texts}).to_csv(folder / f"{part}.csv", index=False)

    assert_tables_have_their_columns(DOCS / "ship_a_model.md", follow(DOCS / "ship_a_model.md"))
    labelled, route = pd.read_csv("labelled.csv"), runpy.run_path("serve.py")["route"]
    assert ",".join(labelled.columns) in (DOCS / "ship_a_model.md").read_text()
    served = [route(message)[1] for message in pd.read_csv("new.csv").Message]
    assert served == pytest.approx(labelled.p_top_1.tolist(), abs=0.02)


def test_the_first_example_of_mastery_runs(follow):
    follow(DOCS / "mastery.md", first_blocks=1)
    assert len(pd.read_csv("predictions.csv")) == len(pd.read_csv("learners.csv"))


def test_the_example_of_ancova_prints_what_the_page_shows(follow):
    printed = follow(DOCS / "ancova.md", first_blocks=1)
    assert " ".join(blocks(DOCS / "ancova.md", "text")[0].split()) in " ".join(printed.split())


def test_the_notebook_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code] = [block for block in blocks(DOCS / "extending.md", "python") if "distill.compare" in block]
    scope = {"__name__": "__main__"}
    exec(code.replace("seeds=5", "seeds=2, trainer=distill.Trainer(max_steps=3)"), scope)
    assert scope["report"].comparisons.verdict.notna().all()


@pytest.mark.parametrize("words", [words for words in distill_commands() if words[0] != "train"], ids=" ".join)
def test_a_commands_options_exist(cli, words):
    command = words[: 2 if words[0] in ("mastery", "study") else 1]
    options = cli(*command, "--help").stdout.replace("[", " ").replace("]", " ").split()
    # `study add` hands Hydra's own flags on to it.
    assert options and {word for word in words if word.startswith("--")} <= {*options, "--config-dir"}


# The tests of clusters and of the example run those with a launcher or configs of their own.
TRAIN = [words[1:] for words in distill_commands() if words[0] == "train"]
TRAIN = [words for words in TRAIN if not re.search("hydra/|--config-dir|--cfg", " ".join(words))]


@pytest.mark.parametrize("words", TRAIN, ids=" ".join)
def test_a_training_commands_settings_are_accepted(words):
    """Composing a config is slow, so a sweep's last job stands for them all."""
    last_job = [re.sub(r"=[^\[\]]*,", "=", word) for word in words]
    check_settings(compose(last_job))
