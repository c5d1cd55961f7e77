"""Runs a command's jobs as one study, and ends it: with its report, its errors, or how to continue."""

import operator
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from distill.cli.configs import Sweep, deselected, flatten, hydra_errors, overrides_of, settings_of, without_hydra
from distill.cli.console import console
from distill.cli.launchers import Outcome, launch, search
from distill.cli.overrides import key_of, quoted
from distill.errors import Stopped, UserError, require
from distill.files import new_folder, remove
from distill.outputs import check_study
from distill.plan.settings import AUTO_SEEDS, under_torchrun
from distill.results import pending

if TYPE_CHECKING:
    from distill.results.records import Condition


def run_study(
    *commands: Sequence[str],
    paper: str | None = None,
    summary: bool = True,
    report: bool = True,
    before: Callable[[list[DictConfig]], None] | None = None,
    after: Callable[[list["Condition"]], None] | None = None,
) -> Path:
    """Do what `distill train` does with each of these lists of arguments, in one study, and return its folder.

    `before` gets the checked config of every job, and `after` their conditions, references included. Errors are raised
    after the report of the other jobs is written.
    """
    on_leader: Callable[..., Any] = operator.call
    name, leads = new_folder().name, True
    if under_torchrun():
        from distill.training.processes import Processes

        processes = Processes.join()
        name, leads, on_leader = processes.on_leader(new_folder).name, processes.leads, processes.on_leader
    own = [quoted("launch.name", name), *([] if leads else ["hydra/job_logging=none"])]
    first, jobs = _compose(commands, own)
    with hydra_errors():
        out, settings = Path(first.config.out).expanduser(), [flatten(settings_of(job)) for job in jobs]
    auto = any(job["seeds"] == "auto" for job in settings)
    require(first.is_grid or not auto, "seeds=auto needs comparisons to decide, and a sweeper has none: give a count.")
    check_study(out, {value for job in settings for value in job.values() if isinstance(value, str) and _exists(value)})
    names = _names(jobs)

    with _resumable(out, leads):
        if before:
            before(jobs)
        for job_name, job in zip(names, jobs, strict=True):
            if leads and len(jobs) > 1:
                pending.announce(out, job_name, overrides_of(job.hydra))
        outcomes = launch(first, jobs) if first.is_grid else search(first)
        for done, seeds in pairwise(AUTO_SEEDS) if auto else ():
            if not _all_trained(outcomes) or on_leader(partial(_decided, out, done, seeds)):
                break
            outcomes = launch(*_compose(commands, [*own, f"launch.seeds={seeds}"]))
        trained = any(isinstance(outcome, tuple) for outcome in outcomes) or not first.is_grid
        failed = 0
        if leads and not (out / "study.json").exists():
            _leave_nothing(out, first.config, jobs)
        elif leads and trained and report:
            failed = _report(out, paper, summary)
    _raise_errors(names, outcomes)
    if not trained:
        raise UserError("None of these conditions applies to these models.")
    if failed and summary:
        sys.exit(1)
    if after:
        after([condition for outcome in outcomes if isinstance(outcome, tuple) for condition in outcome[1]])
    return out


def _compose(commands: Sequence[Sequence[str]], own: list[str]) -> tuple[Sweep, list[DictConfig]]:
    """The first command's sweep, which says where and how to launch, and the jobs of all."""
    first = Sweep(commands[0], own)
    sweeps = [first, *(Sweep(arguments, [*own, quoted("out", first.config.out)]) for arguments in commands[1:])]
    jobs = [job for sweep in sweeps for job in (sweep.jobs() if sweep.is_grid else [sweep.config])]
    with hydra_errors():
        return first, _checked(jobs) if first.is_grid else jobs


def _all_trained(outcomes: Sequence[Outcome]) -> bool:
    ran = [outcome for outcome in outcomes if outcome is not None]
    return bool(ran) and not any(isinstance(outcome, Exception) for outcome in ran)


def _decided(out: Path, seeds: int, next_round: int) -> bool:
    from distill.analysis.stopping import all_decided
    from distill.results.study import Study

    if not (decided := all_decided(Study(out), seeds)):
        console.print(f"Some comparisons are undecided after {seeds} seeds. Going on to {next_round}.")
    return decided


def _checked(jobs: list[DictConfig]) -> list[DictConfig]:
    from distill.cli.setup import check_settings  # here, so that --help need not import torch

    jobs = [job for job in jobs if not deselected(job.hydra)]
    if not jobs:
        raise UserError("These overrides select no condition: each one's file chooses another strategy, loss or model.")
    for job in jobs:
        check_settings(without_hydra(job))
    return jobs


def _exists(path: str) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        return Path(path).expanduser().exists()
    return False


def _names(jobs: Sequence[DictConfig]) -> list[str]:
    """Each job is known by its preset and the overrides that set it apart."""
    given = [overrides_of(job.hydra) for job in jobs]
    common = {word for word in set(given[0]).intersection(*given) if key_of(word) != "experiment" or len(jobs) == 1}
    return [" ".join(word for word in job if word not in common and not word.startswith("launch.")) for job in given]


def _report(out: Path, paper: str | None, summary: bool) -> int:
    from distill.analysis.report import write_report
    from distill.cli.summary import print_summary
    from distill.results.study import Study

    report = write_report(Study(out), paper=paper)
    if summary:
        print_summary(report)
    return report.failed


def _leave_nothing(out: Path, config: DictConfig, jobs: Sequence[DictConfig]) -> None:
    """No job got as far as training. The folder may hold files of the user's, which stay."""
    remove(out / "logs" / config.launch.name)
    for job in jobs:
        pending.settle(out, overrides_of(job.hydra))
    for folder in out / "logs", out / pending.FOLDER, out:
        with suppress(OSError):
            folder.rmdir()


def _raise_errors(names: Sequence[str], outcomes: Sequence[Outcome]) -> None:
    """A fault that is not the user's keeps its traceback. Their mistakes get a line each."""
    lines: dict[str, str] = {}
    for name, error in zip(names, outcomes, strict=True):
        if isinstance(error, UserError):
            lines.setdefault(str(error), f"{name}: {error}" if name else str(error))
        elif isinstance(error, Exception):
            raise error
    if lines:
        raise UserError("\n".join(lines.values()))


@contextmanager
def _resumable(out: Path, leads: bool) -> Iterator[None]:
    """Signals end the command as Ctrl-C does."""

    def stop(number: int, frame: object) -> None:
        raise Stopped(number, out if leads else None)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except KeyboardInterrupt as error:
        raise Stopped(getattr(error, "number", signal.SIGINT), out if leads else None) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
