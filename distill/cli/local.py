"""`hydra/launcher=local`: jobs side by side on this machine, each slot with a process of its own."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, env_override, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, read_write

from distill.errors import UserError

PLUGINS = str(Path(__file__).with_name("plugins"))
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def run_numbered(task: TaskFunction, config: DictConfig, number: int, context: HydraContext) -> JobReturn:
    """Run one job in this process, with its log in the folder of its number."""
    with read_write(config.hydra):
        config.hydra.job.id = config.hydra.job.num = number
    return run_job(task, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)


class Worker:
    """A process that runs one job after another, so that PyTorch is imported once."""

    def __init__(self, slot: int, threads: int) -> None:
        spawn = multiprocessing.get_context("spawn")  # CUDA and OpenMP do not survive a fork
        self.pipe, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_serve, args=[theirs])
        limits = {name: os.environ.get(name, str(threads)) for name in THREAD_LIMITS}
        with env_override(limits | {"DISTILL_SLOT": str(slot)}), theirs:
            self.process.start()

    def send(self, *job: Any) -> None:
        with suppress(ConnectionError):  # The process has died, which `receive` reports.
            self.pipe.send(job)

    def receive(self) -> JobReturn:
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
        code = self.process.exitcode or 0
        how = f"signal {-code} (9 often means too little memory)" if code < 0 else f"status {code}"
        lost = JobReturn(status=JobStatus.COMPLETED)  # With FAILED, Hydra would print all of the job's overrides.
        lost.return_value = UserError(f"The job's process ended with {how}. Rerun with the same out= to continue it.")
        return lost


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group. Only the parent acts on it, or a job would take it for a second Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    setup_globals()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(run_numbered(*pipe.recv()))


class SideBySide(Launcher):
    workers: ClassVar[dict[int, Worker]] = {}  # By slot. They are kept from one batch of jobs to the next.

    def __init__(self, n_jobs: int) -> None:
        from joblib import cpu_count  # unlike os.cpu_count, it knows a container's limit

        self.slots = cpu_count() if n_jobs == -1 else n_jobs
        self.threads = max(1, cpu_count() // self.slots)

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.context, self.task, self.config = hydra_context, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        waiting = deque(enumerate(job_overrides, initial_job_idx))
        free, ended = deque(range(self.slots)), {}
        running: dict[Any, tuple[int, int]] = {}  # The slot and the job's number, by pipe.
        while waiting or running:
            while waiting and free:
                slot, (number, overrides) = free.popleft(), waiting.popleft()
                if slot not in self.workers or not self.workers[slot].process.is_alive():
                    self.workers[slot] = Worker(slot, self.threads)
                config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
                self.workers[slot].send(self.task, config, number, self.context)
                running[self.workers[slot].pipe] = slot, number
            for pipe in wait(list(running)):
                slot, number = running.pop(pipe)
                ended[number] = self.workers[slot].receive()
                free.append(slot)
        return [ended[number] for number in sorted(ended)]


@contextmanager
def local_workers(config: DictConfig) -> Iterator[None]:
    """Offers the launcher to Hydra. If the block is interrupted, every job saves before this returns."""
    if (count := config.hydra.launcher.get("n_jobs", 1)) != -1 and not (isinstance(count, int) and count > 0):
        raise UserError(f"hydra.launcher.n_jobs={count} must be 1 or more, or -1 for one job a core.")
    # Hydra's scan misses plugins in an editable install, and other Hydra programs need not load this one.
    if PLUGINS not in sys.path:
        sys.path.append(PLUGINS)
    Plugins.instance().register(import_module("hydra_plugins.distill_local").LocalLauncher)
    workers = SideBySide.workers = {}
    try:
        yield
    except BaseException:
        for worker in workers.values():
            worker.process.terminate()
        raise
    finally:
        try:
            for worker in workers.values():
                worker.pipe.close()
            for worker in workers.values():
                worker.process.join()
        finally:  # a second Ctrl-C does not wait
            for worker in workers.values():
                worker.process.kill()
