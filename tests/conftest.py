import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Tests run two at a time, and threads that outnumber the cores only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISTILL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("DISTILL_DATA", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def blank_report_figures(request):
    """Rendering a study's figures takes longer than most tests' training, so only modules marked `figures` do it."""

    def blank(figure, path):
        for suffix in ".png", ".pdf":
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(f"{path}{suffix}").touch()
        return Path(f"{path}.png")

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("figures"):
            patch.setattr("distill.analysis.report.document.save_figure", blank)
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture
def cli(capsys):
    """Run `distill ARGUMENTS` in this process; gives `returncode`, `stdout` and `stderr`."""
    from distill.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
        return subprocess.CompletedProcess([sys.executable, *arguments], code, *capsys.readouterr())

    return run


@pytest.fixture
def trained_lessons(monkeypatch):
    """The learners' names of each lesson that is really trained, rather than found in the store."""
    from distill.training.loop import Loop

    names, run = [], Loop.run

    def counted(loop, *arguments):
        names.append([learner.name for learner in loop.lesson.terms])
        run(loop, *arguments)

    monkeypatch.setattr(Loop, "run", counted)
    return names


@pytest.fixture(scope="session")
def save_tiny_bert():
    """Saves a random BERT of one block, and a tokenizer of these words. `options` change its config."""
    transformers = pytest.importorskip("transformers")

    def save(folder, words, kind="BertModel", special=("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"), **options):
        vocabulary = {word: number for number, word in enumerate([*special, *words])}
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        config = transformers.BertConfig(vocab_size=len(vocabulary), initializer_range=0.5, **sizes, **options)
        getattr(transformers, kind)(config).save_pretrained(folder)
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)

    return save
