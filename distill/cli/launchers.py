"""Handing jobs to Hydra's launchers and sweepers, as `hydra.main` would."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import TYPE_CHECKING, Any

from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig

from distill.cli.configs import Sweep, deselected, hydra_errors, overrides_of
from distill.cli.local import local_workers, run_numbered
from distill.errors import UserError

if TYPE_CHECKING:
    from distill.results.records import Condition

Trained = tuple[float, list["Condition"]]  # A job's validation score, and its conditions.
Outcome = Trained | Exception | None  # None is a job that was left out.


def launch(sweep: Sweep, jobs: list[DictConfig]) -> list[Outcome]:
    """Run these jobs with the launcher that the config names."""
    with _context(sweep) as context:
        # Hydra's basic launcher would compose each config a second time.
        if sweep.config.hydra.runtime.choices["hydra/launcher"] == "basic":
            return [run_numbered(_outcome, job, number, context).return_value for number, job in enumerate(jobs)]
        from submitit.core.utils import UncompletedJobError

        launcher = Plugins.instance().instantiate_launcher(context, _outcome, sweep.config)
        try:
            return [job.return_value for job in launcher.launch([overrides_of(job.hydra) for job in jobs], 0)]
        except UncompletedJobError as error:
            raise UserError(
                f"{str(error).splitlines()[0]} Any other jobs go on. The logs are in {sweep.config.hydra.sweep.dir}, "
                f"and `distill report {sweep.config.out}` says what is missing."
            ) from error


def search(sweep: Sweep) -> list[Outcome]:
    """Let a sweeper such as Optuna choose the jobs."""
    if deselected(sweep.config.hydra):
        raise UserError("The condition's file chooses another strategy, loss or model than these overrides.")
    try:
        with _context(sweep) as context:
            Plugins.instance().instantiate_sweeper(
                hydra_context=context, task_function=_score, config=sweep.config
            ).sweep(overrides_of(sweep.config.hydra))
    except Exception as error:
        return [error]
    return [None]


def _train(config: DictConfig) -> Trained | None:
    from distill.cli.job import run, settle

    try:
        return run(config)
    except Exception as error:
        logging.getLogger(__name__).exception("the job failed")
        settle(config, str(error))
        raise


def _score(config: DictConfig) -> float | None:
    trained = _train(config)
    return trained[0] if trained else None


def _outcome(config: DictConfig) -> Outcome:
    """Hydra would print all the overrides of a job that raises, so the error is returned."""
    try:
        return _train(config)
    except Exception as error:
        error.add_note(f"The job's own traceback is in its train.log, under {config.out}/logs.")
        return error


class Callbacks:
    """Calls those under `hydra.callbacks`, as `hydra.main` would."""

    def __init__(self, config: DictConfig) -> None:
        self.callbacks = [instantiate(callback) for callback in config.hydra.callbacks.values()]

    def notify(self, event: str, **arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(**arguments)

    on_job_start = partialmethod(notify, "on_job_start")
    on_job_end = partialmethod(notify, "on_job_end")


@contextmanager
def _context(sweep: Sweep) -> Iterator[HydraContext]:
    callbacks: Any = Callbacks(sweep.config)
    callbacks.notify("on_multirun_start", config=sweep.config)
    with hydra_errors(), local_workers(sweep.config):
        yield HydraContext(sweep.loader, callbacks)
    callbacks.notify("on_multirun_end", config=sweep.config)
