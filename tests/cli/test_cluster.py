"""Launchers, sweepers and torchrun give what one process gives."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

TRAIN = sys.executable, "-m", "distill", "train"
WITH_SLURM = Path(__file__).parents[2] / "scripts" / "with_slurm"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_same_studies(found, expected, tolerance=0.0):
    keys = ["condition", "role", "peer", "seed"]
    tables = [pd.read_csv(folder / "results.csv").set_index(keys).sort_index() for folder in (found, expected)]
    columns = ["steps", "test_accuracy", "test_loss"]
    pd.testing.assert_frame_equal(tables[0][columns], tables[1][columns], atol=tolerance, rtol=0)
    for ours, theirs in zip(tables[0].model_path, tables[1].model_path, strict=True):
        weights = load_file(found / ours / "weights.safetensors"), load_file(expected / theirs / "weights.safetensors")
        assert_close(*weights, atol=tolerance, rtol=0)


def logged(folder, text):
    return sum(log.read_text().count(text) for log in folder.rglob("train.log"))


def test_local_jobs_split_seeds_and_share_a_teacher(cli, tmp_path):
    sweep = "-m", "strategy=passive", "loss=mse_logits,kd", "trainer.epochs=2"
    sweep += "optimizer=sgd", "student.activation=tanh", "teacher.activation=tanh"  # these do not amplify rounding
    run(*TRAIN, *sweep, "seeds=[0],[1]", "hydra/launcher=local", f"out={tmp_path / 'split'}")
    assert logged(tmp_path / "split", "training teacher") == 2, "once for each seed"
    cli("train", *sweep, "seeds=2", f"out={tmp_path / 'whole'}")
    assert_same_studies(tmp_path / "split", tmp_path / "whole", 1e-4)


OWN_DATA = """
import os, pathlib, signal, time
import distill.data.images.pixels
from distill.data.images.folder import load
from distill.devices import slot

def streamed(job: str):
    pathlib.Path(f"{job}.slot").write_text(str(slot()))
    while job == "slow" and not pathlib.Path("last.slot").exists():
        time.sleep(0.05)
    if job == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    distill.data.images.pixels.MOST_RESIDENT_BYTES = 0
    return load(pathlib.Path("images"))
"""


def streamed_jobs(folder, jobs):
    """A command for local jobs that read a streamed folder of images, and note their slots."""
    for number in range(24):
        (folder / "images" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(folder / "images" / str(number % 2) / f"{number}.png")
    (folder / "own_data.py").write_text(OWN_DATA)
    data = "dataset._target_=own_data.streamed", "~dataset.test", f"+dataset.job={jobs}"
    return [*TRAIN, "-m", *data, "hydra/launcher=local", "out=study"]


def test_a_killed_local_job_costs_only_itself_and_the_next_job_takes_the_free_slot(tmp_path):
    command = *streamed_jobs(tmp_path, "slow,killed,last"), "trainer.epochs=1", "seeds=1"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 2 and "job=killed: The job's process ended with signal 9" in done.stderr
    assert "Traceback" not in done.stderr and "Report:" in done.stdout
    assert "job=slow:" not in done.stderr and "job=last:" not in done.stderr
    assert [(tmp_path / f"{job}.slot").read_text() for job in ("slow", "killed", "last")] == ["0", "1", "1"]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_to_the_process_group_saves_every_local_job(tmp_path, name):
    command = *streamed_jobs(tmp_path, "one"), "seeds=[0],[1]", "trainer.epochs=1000000", "trainer.patience=null"
    job = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while job.poll() is None and logged(tmp_path, "training student") < 2:
        time.sleep(0.05)
    time.sleep(1)
    os.killpg(job.pid, signal.Signals[name])
    errors = job.communicate(timeout=300)[1]
    assert job.returncode == 128 + signal.Signals[name] and "To continue" in errors and "Traceback" not in errors
    assert len(list(tmp_path.rglob("checkpoint.pt"))) == 2


def test_a_failed_job_costs_the_others_nothing(cli, tmp_path):
    done = cli("train", "-m", "student=textcnn,mlp", "trainer.epochs=1", "seeds=1", f"out={tmp_path}")
    assert done.returncode == 2 and "student=textcnn: The student, TextCNN, does not fit" in done.stderr
    assert pd.read_csv(tmp_path / "results.csv").query("role == 'student'").condition.tolist() == ["direct student=mlp"]
    assert "The job student=textcnn failed before training" in cli("report", tmp_path).stdout
    assert len(list((tmp_path / "pending").iterdir())) == 1


def test_two_sweeps_into_one_study_lose_no_row(tmp_path):
    sweeps = ["strategy=direct,passive", "seeds=[0],[1],[2]"], ["strategy=passive,active", "seeds=[2],[3],[1]"]
    jobs = [subprocess.Popen([*TRAIN, "-m", *sweep, "trainer.epochs=1", f"out={tmp_path}"]) for sweep in sweeps]
    assert [job.wait(300) for job in jobs] == [0, 0]
    table = pd.read_csv(tmp_path / "results.csv").query("role == 'student' and peer == 0")
    seeds = table.groupby("condition").seed.agg(sorted).to_dict()
    assert seeds == {"direct": [0, 1, 2], "passive": [0, 1, 2, 3], "active": [1, 2, 3]}


@pytest.mark.parametrize("launcher", ["basic", "local"])
def test_optuna_optimises_the_validation_score(cli, tmp_path, launcher):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.direction=maximize"
    search += f"hydra/launcher={launcher}", "hydra.sweeper.n_jobs=1"
    space = "optimizer.lr=tag(log,interval(1e-5,1e-1))"
    done = cli("train", "-m", *search, space, "trainer.epochs=1", "seeds=2", f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    [summary] = tmp_path.rglob("optimization_results.yaml")
    scores = (
        pd.read_csv(tmp_path / "results.csv").query("role == 'student'").groupby("condition").validation_accuracy.mean()
    )
    assert len(scores) == 4
    assert yaml.safe_load(summary.read_text())["best_value"] == pytest.approx(scores.max())


def test_torchrun_gives_the_single_process_result(cli, tmp_path):
    # 999 test examples and batches of 63 do not divide between two processes, and rkd relates examples.
    sweep = "-m", "strategy=passive,active", "+loss@also.rkd=rkd", "dataset.test=999", "trainer.batch_size=63"
    sweep += "optimizer=sgd", "optimizer.lr=0.02", "teacher.dropout=0", "trainer.max_steps=20", "seeds=1", "device=cpu"
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"
    done = subprocess.run(
        [*launcher, "--local-addr=127.0.0.1", "-m", "distill", "train", *sweep],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    [folder] = (tmp_path / "outputs").iterdir()
    assert done.stdout.count("Report:") == 1 and logged(folder, "training teacher") == 1
    cli("train", *sweep, f"out={tmp_path / 'alone'}")
    assert_same_studies(folder, tmp_path / "alone", 1e-4)


def test_ctrl_c_prints_the_command_that_continues(cli, tmp_path, monkeypatch):
    settings = "trainer.epochs=40", "trainer.patience=null", "seeds=1"
    job = subprocess.Popen([*TRAIN, *settings], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while job.poll() is None and not list(tmp_path.glob("outputs/*/store/checkpoints/*")):
        time.sleep(0.01)
    job.send_signal(signal.SIGINT)
    command = job.communicate(timeout=300)[1].splitlines()[-1].split()
    assert job.returncode == 130 and command[0] == "distill"
    monkeypatch.chdir(tmp_path)
    assert cli(*command[1:]).returncode == 0
    [folder] = (tmp_path / "outputs").iterdir()
    cli("train", *settings, "out=unbroken")
    assert_same_studies(folder, tmp_path / "unbroken")


def can_start_slurm():
    return (
        shutil.which("slurmctld") and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
    )


# On preemption Slurm sends SIGTERM and then, at once, the signal that submitit asked for.
PREEMPT = """
out=$1; shift
"$@" & sweep=$!
until compgen -G "$out/store/checkpoints/*/checkpoint.pt" >/dev/null; do kill -0 $sweep || exit 1; sleep 0.05; done
job=$(squeue --noheader --states R --format %i | head -1)
scancel --signal TERM "$job" && scancel --signal USR2 "$job"
until [ "$(squeue --noheader --jobs "$job" --format %T)" = PENDING ]; do kill -0 $sweep || exit 1; sleep 0.2; done
scontrol update JobId="$job" StartTime=now
wait $sweep && scontrol show job
"""


@pytest.mark.skipif(not can_start_slurm(), reason="needs Slurm's daemons, and the right to make namespaces")
def test_a_preempted_slurm_sweep_is_requeued_and_equals_a_local_one(cli, tmp_path):
    # Saving at every step makes the first lesson long enough to interrupt.
    sweep = (
        "-m",
        "strategy=direct,teacher_only",
        "trainer.epochs=12",
        "teacher_trainer.epochs=1",
        "trainer.patience=null",
        "seeds=2",
    )
    slurm = "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.array_parallelism=1"
    out = tmp_path / "slurm"
    command = *TRAIN, *sweep, *slurm, "runtime.checkpoint_seconds=0", f"out={out}"
    done = run(WITH_SLURM, "bash", "-c", PREEMPT, "preempt", out, *command)
    assert "Restarts=1" in done.stdout
    assert logged(out, "resuming at step") == 1
    cli("train", *sweep, f"out={tmp_path / 'local'}")
    assert_same_studies(out, tmp_path / "local")
