"""Two steps of Hydra's sweeps, replaced: the check before the launch, and the news of a failed job."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.sweeper import Sweeper
from omegaconf import OmegaConf

from distill.cli.overrides import key_of
from distill.errors import UserError
from distill.results import pending

Jobs = Sequence[Sequence[str]]  # each one's overrides


class Sweep:
    def __init__(self, checked: bool, announced: bool) -> None:
        self.checked, self.announced = checked, announced
        self.names: dict[tuple[str, ...], str] = {}
        self.errors: list[Exception] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        outcome = vars(JobReturn)["return_value"].getter(self._outcome)
        with (
            patch.object(Sweeper, "validate_batch_is_legal", lambda sweeper, jobs: self._before(sweeper, jobs)),
            patch.object(JobReturn, "return_value", outcome),
        ):
            yield

    def _before(self, sweeper: Any, jobs: Jobs) -> None:
        common = set.intersection(*map(set, jobs))
        for job in jobs:
            own = [override for override in job if override not in common or key_of(override) == "experiment"]
            self.names[tuple(job)] = " ".join(own)
        if self.checked:
            from distill.cli.setup import check_settings

            for job in jobs:
                config = sweeper.hydra_context.config_loader.load_sweep_config(sweeper.config, list(job))
                check_settings(OmegaConf.masked_copy(config, [key for key in config if key != "hydra"]))
        if self.announced and len(jobs) > 1:
            for job in jobs:
                pending.announce(Path(sweeper.config.out).expanduser(), self.names[tuple(job)], job)

    def _outcome(self, job: JobReturn) -> Any:
        """Hydra's own getter prints all of a failed job's overrides, and ends at the first failure."""
        value = job._return_value
        if job.status is JobStatus.COMPLETED:
            return value
        name = self.names.get(tuple(job.overrides or ()))
        if not name:
            raise value
        if isinstance(value, UserError):
            cause, value = value, UserError(f"{name}: {value}")
            value.__cause__ = cause
        self.errors.append(value)
        return None
