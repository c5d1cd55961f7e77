"""Killed jobs, full disks and stored formats."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from distill.runner.checkpoints import Checkpoints
from distill.training.loop import Loop
from distill.training.processes import Processes
from tests.cli.test_cluster import assert_same_studies

FIXTURES = Path(__file__).parents[1] / "fixtures"

# Each attempt is a fork of the process that trained the unbroken study. It kills itself at a random one of its changes
# to the study's files, so the moments do not depend on the machine's speed. Attempts go on until one finishes.
KILLER = """
import itertools, os, random, signal, sys
import distill.cli.launch
from distill.cli.main import main

out, moments = sys.argv[-1].removeprefix("out="), random.Random(0)
distill.cli.launch._report = lambda *arguments: 0
main([*sys.argv[1:-2], f"out={out}-unbroken"])

def count_down(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.link")) and str(arguments[0]).startswith(out) and next(left) == 0:
        print(arguments[0], flush=True)
        if writes:  # The file is made or emptied, and nothing is written to it.
            os.open(arguments[0], arguments[2])
        os.kill(os.getpid(), signal.SIGKILL)

for attempt in itertools.count():
    left = itertools.count(moments.randrange(10, 70 + 6 * attempt), -1)
    if not (child := os.fork()):
        sys.addaudithook(count_down)
        main(sys.argv[1:])
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(status != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing PyTorch")
def test_many_kills_end_with_the_unbroken_result(cli, tmp_path):
    sweep = "train", "-m", "strategy=passive,active", "trainer.epochs=3", "trainer.batch_size=512", "seeds=2"
    out = f"out={tmp_path / 'killed'}"
    killer = subprocess.run(
        [sys.executable, "-c", KILLER, *sweep, "runtime.checkpoint_seconds=0", out], capture_output=True, text=True
    )
    assert killer.returncode == 0, killer.stderr
    places = killer.stdout.splitlines()
    assert len(places) >= 10 and sum("checkpoint.pt" in place for place in places) >= 2, places
    assert len({Path(place).parent for place in places if "/checkpoints/" in place}) >= 3, "in several lessons"
    assert cli(*sweep, out).returncode == 0
    cli("report", tmp_path / "killed-unbroken")
    assert_same_studies(tmp_path / "killed", tmp_path / "killed-unbroken")
    assert not [*(tmp_path / "killed").rglob("checkpoint.pt"), *(tmp_path / "killed" / "store").rglob(".partial-*")]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_a_checkpoint(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr(Loop, "evaluate", lambda loop: loop.step and signal.raise_signal(signal.Signals[name]))
    done = cli("train", "seeds=1", f"out={tmp_path}")
    assert done.returncode == 128 + signal.Signals[name] and "To continue" in done.stderr
    assert list(tmp_path.rglob("checkpoint.pt"))


@pytest.mark.parametrize("order", [("SIGTERM", "SIGUSR2"), ("SIGUSR2", "SIGTERM")])
@pytest.mark.parametrize("during_the_save", [False, True])
def test_a_preempted_job_hears_the_signal_that_requeues_it(tmp_path, order, during_the_save):
    # As submitit's handlers do, these pass over SIGTERM and act on SIGUSR2.
    saved = []
    handlers = {signal.SIGTERM: lambda *_: None, signal.SIGUSR2: lambda *_: saved.append(checkpoints.file.exists())}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    checkpoints, signals = Checkpoints(tmp_path, 1000, Processes()), [signal.Signals[name] for name in order]

    def state():
        if signals:
            signal.raise_signal(signals.pop(0))
        return {}

    with checkpoints.watching_signals():
        for _ in range(1 if during_the_save else 2):
            state()
        checkpoints.save_if_due(state)
        checkpoints.save_if_due(state)
        heard = list(saved)
    for number, handler in before.items():
        signal.signal(number, handler)
    assert heard == saved == [True]


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_keeps_the_last_checkpoint(cli, tmp_path, monkeypatch):
    job = "train", "trainer.epochs=3", "seeds=1", "runtime.checkpoint_seconds=0"
    limits, evaluate = resource.getrlimit(resource.RLIMIT_FSIZE), Loop.evaluate

    def fill_the_disk(loop):
        evaluate(loop)
        if loop.step:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))

    try:
        with monkeypatch.context() as patch:
            patch.setattr(Loop, "evaluate", fill_the_disk)
            done = cli(*job, f"out={tmp_path / 'full'}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.returncode == 2 and "checkpoint.pt: File too large" in done.stderr
    assert cli(*job, f"out={tmp_path / 'full'}").returncode == 0
    assert any("resuming at step 53" in log.read_text() for log in (tmp_path / "full").rglob("train.log"))
    cli(*job[:-1], f"out={tmp_path / 'unbroken'}")
    assert_same_studies(tmp_path / "full", tmp_path / "unbroken")


@pytest.fixture(params=sorted(path.parent for path in FIXTURES.glob("format_*/study")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def test_a_stored_study_and_its_models_open_whole(cli, stored, tmp_path):
    assert cli("report", stored / "study").returncode == 0
    for name in "results.csv", "comparisons.csv":
        expected = pd.read_csv(stored / "expected" / name).drop(columns="note", errors="ignore")  # It is advice.
        pd.testing.assert_frame_equal(pd.read_csv(stored / "study" / name)[expected.columns], expected)
    for family, path, source in pd.read_csv(stored / "expected" / "models.csv").itertuples(index=False):
        assert cli("predict", stored / path, stored / source, "--out", tmp_path / "p.csv").returncode == 0
        expected = pd.read_csv(stored / "expected" / f"{family}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv")[expected.columns], expected, atol=1e-5)


def test_a_newer_format_gets_a_clear_message(cli, stored, tmp_path):
    model = next((stored / "study").rglob("model.json"))
    for file in stored / "study" / "study.json", model:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    for command in (
        ["report", stored / "study"],
        ["predict", model.parent, stored / "texts.csv", "--out", tmp_path / "p.csv"],
    ):
        done = cli(*command)
        assert done.returncode == 2 and "format version 99, from a newer distill" in done.stderr
