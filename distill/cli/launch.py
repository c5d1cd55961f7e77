"""Runs Hydra, and ends a command that trains: with its report, its error, or how to continue."""

import logging
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from distill.cli import schema  # noqa: F401 (registers the config's structure)
from distill.cli.overrides import key_of, quoted, swept_keys
from distill.cli.sweep import Sweep
from distill.errors import UserError
from distill.files import new_folder, remove
from distill.plan.settings import under_torchrun
from distill.results import pending

CONF = str(Path(str(files("distill.conf") / "config.yaml")).parent)


class Start(Callback):
    """Hydra's one way to tell its caller which folder the config names."""

    out: ClassVar[Path | None] = None
    before: ClassVar[dict[Path, int]] = {}

    def on_run_start(self, config: DictConfig, **ignored: Any) -> None:
        if Start.out is None:
            Start.out = Path(config.out).expanduser()
            Start.before = _registrations(Start.out)

    on_multirun_start = on_run_start


def task(config: DictConfig) -> float | None:
    from distill.cli.job import run, settle  # here, so that --help and a login node need not import torch

    try:
        return run(config)
    except Exception as error:
        logging.getLogger(__name__).exception("the job failed")
        settle(config, str(error))
        raise


@dataclass
class Launch:
    """One command's calls of Hydra, which all write to one study."""

    name: str = field(default_factory=lambda: new_folder().name)
    checked: bool = True  # whether every job's settings are checked before the first trains
    leads: bool = True
    errors: list[Exception] = field(default_factory=list)

    def __post_init__(self) -> None:
        Start.out = None
        if under_torchrun():
            from distill.training.processes import Processes

            world = Processes.join()
            self.name, self.leads = world.on_leader(lambda: self.name), world.leads

    def run(self, flags: Sequence[str], overrides: Sequence[str], job: Callable[[DictConfig], Any] = task) -> None:
        """A failure is kept for `finish`, so that it costs no other job its results."""
        swept, sweep = swept_keys(overrides), Sweep(self.checked, announced=self.leads and job is task)
        if swept and {"--cfg", "-c", "--info", "-i", "--help", "-h"} & {flag.partition("=")[0] for flag in flags}:
            raise UserError(f"That flag shows one config, so give {swept[0]} one value.")
        own = [quoted("launch.name", self.name), f"launch.swept={swept}"]
        own += [] if self.leads else ["hydra/job_logging=none"]
        # Hydra reads only sys.argv, and without the variable it prints errors itself and exits with 1.
        with (
            patch("sys.argv", ["distill train", *overrides, *own, *flags]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            sweep.watching(),
        ):
            try:
                hydra.main(CONF, "config", version_base="1.3")(job)()
            except (HydraException, OmegaConfBaseException) as error:
                self.errors.append(UserError(_short(error)))
            except Exception as error:
                self.errors.append(error)
        self.errors += sweep.errors

    def finish(self, paper: str | None = None) -> None:
        out, failed = Start.out, 0
        if self.leads and out and _registrations(out) != Start.before:
            failed = _report(out, paper)
        elif self.leads and out:  # no job got as far as training
            if out.name == self.name and not (out / "store").exists():
                remove(out)  # a folder of our own naming, with nothing in it but logs
            elif not (out / "study.json").exists():
                remove(out / pending.FOLDER)
            self.errors = self.errors or [UserError("These overrides select none of the preset's conditions.")]
        if self.errors:
            raise _together(self.errors)
        if failed:
            sys.exit(1)

    @contextmanager
    def resumable(self, command: Sequence[str]) -> Iterator[None]:
        """Signals end the command as Ctrl-C does: the loop saves first, and then this says how to continue."""
        received = signal.SIGINT

        def interrupt(number: int, frame: object) -> None:
            nonlocal received
            received = signal.Signals(number)
            raise KeyboardInterrupt

        numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
        before = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            yield
        except KeyboardInterrupt:
            if self.leads:
                out = [] if Start.out is None or "out" in map(key_of, command) else [f"out={Start.out}"]
                print(f"\nStopped. To continue:\n  {shlex.join(['distill', *command, *out])}", file=sys.stderr)
            sys.exit(128 + received)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _together(errors: Sequence[Exception]) -> Exception:
    """A fault that is not the user's keeps its traceback. Their mistakes get a line each."""
    for error in errors:
        if not isinstance(error, UserError):
            return error
    by_cause = {str(error.__cause__ or error): str(error) for error in reversed(errors)}
    return UserError("\n".join(reversed(by_cause.values())))


def _registrations(out: Path) -> dict[Path, int]:
    """Every job rewrites its condition's file before it trains."""
    return {path: path.stat().st_mtime_ns for path in out.glob("conditions/*/condition.json")}


def _report(out: Path, paper: str | None) -> int:
    from distill.analysis.report import write_report
    from distill.cli.report import show
    from distill.results.study import Study

    report = write_report(Study(out), paper=paper)
    show(report)
    return report.failed


def _short(error: BaseException) -> str:
    """Hydra's message and its cause, without the search path and other inner workings."""
    if "Ambiguous value" in str(error):
        return f"{str(error).splitlines()[0]}. To sweep over these values add -m; for a list write [a,b]."
    text = "\n".join(str(part) for part in (error, error.__cause__) if part)
    text = re.sub(r"Config search path:.*|To append to your config.*", "", text, flags=re.DOTALL)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("object_type", "reference_type", "See https"))]
    message = " ".join(dict.fromkeys(lines))
    return (
        f"{message} There is no such option; `distill train --help` lists them."
        if "Could not override" in text
        else message
    )
