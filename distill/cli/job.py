"""One Hydra job: a condition on all of its seeds."""

import gc
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from distill.cli import naming
from distill.cli.configs import overrides_of
from distill.cli.progress import note, progress_bar
from distill.cli.setup import check_settings, load_data
from distill.devices import resolve_device
from distill.errors import NotApplicable, UserError
from distill.models.build import check_kind
from distill.plan.strategies import Setup, Strategy
from distill.results import pending
from distill.runner.check import rehearse
from distill.runner.lessons import Course
from distill.runner.run import run_condition, validation_score
from distill.runner.search import search_weight
from distill.runner.store import Store
from distill.training.lab import Lab
from distill.training.processes import Processes

log = logging.getLogger(__name__)
gc.freeze()  # PyTorch is loaded, and no collection in the middle of a lesson need walk it again


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]
    strategy: Strategy
    setup: Setup
    seeds: list[int]
    lab: Lab
    out: Path
    store: Path


def prepare(composed: DictConfig, turn: int | None = None) -> Job:
    """Check the settings, the quickest first, and load the data."""
    config, seeds, runtime, strategy, setup = check_settings(composed)
    device = resolve_device(config["device"], turn)
    data, splitting = load_data(config)
    for learner in setup.student, setup.teacher:
        check_kind(learner.model, data, learner.role)
    lab = Lab(data, splitting, setup.label_loss.cost, device, runtime, Processes.join())
    out = Path(config["out"]).expanduser()
    return Job(config, strategy, setup, seeds, lab, out, Path(config["store"] or out / "store").expanduser())


def settle(composed: DictConfig, error: str | None = None) -> None:
    """Take this job off its study's list of those that wait, or note there why it failed."""
    if Processes.join().leads:
        pending.settle(Path(composed.out).expanduser(), overrides_of(HydraConfig.get()), error)


def run(composed: DictConfig) -> float | None:
    """Gives a sweeper the validation accuracy, or the validation error if it minimises."""
    hydra: Any = HydraConfig.get()
    side_by_side = "joblib" in hydra.launcher._target_
    job = prepare(composed, hydra.job.num if side_by_side else None)
    lab, setup, label = job.lab, job.setup, naming.label(job.config, hydra, job.strategy, job.setup)
    weights = job.config["search"]["weights"]
    if "direction" in hydra.sweeper and not lab.splitting.validation:
        raise UserError("A sweeper optimises the validation score, and dataset.validation is 0.")
    try:
        rehearse(job.strategy(setup), job.seeds[0], lab)
    except NotApplicable as reason:
        if not (weights and label.named):
            raise
        note(f"{label.name} is left out: {reason}", lab.world)
        settle(composed)
        return None

    log.info("%s on %s, seeds %s", label.name, lab.data.name, job.seeds)
    title = f"{lab.data.name if label.experiment == 'main' else label.experiment}: {label.name}"
    if "dataset" in (hydra.sweeper.get("params") or ()):
        title = f"{lab.data.name}, {title}"
    course = Course(lab, Store(job.store))
    if weights and any(lesson.transfers for lesson in job.strategy(setup)):
        with progress_bar(f"{title} (search)", lab.world, live=not side_by_side) as progress:
            setup = search_weight(
                job.strategy, setup, weights, job.config["search"]["seeds"], job.seeds, course, progress
            )
        label = replace(label, settings=label.settings | {"strategy.weight": setup.options.weight})
        note(f"{label.name}: the search chose strategy.weight={setup.options.weight}", lab.world)
    settle(composed)
    with progress_bar(title, lab.world, live=not side_by_side) as progress:
        score = validation_score(run_condition(job.strategy(setup), job.seeds, course, label, job.out, progress))
    return 1 - score if "minimize" in str(hydra.sweeper.get("direction", "")) else score
