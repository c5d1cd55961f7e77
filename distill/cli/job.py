"""One Hydra job: a condition on all of its seeds."""

import atexit
import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from distill.cli import naming
from distill.cli.configs import overrides_of
from distill.cli.console import note
from distill.cli.overrides import key_of
from distill.cli.progress import progress_bar
from distill.cli.setup import check_settings, load_data
from distill.devices import resolve_device, slot
from distill.errors import NotApplicable, UserError
from distill.plan.job import Job
from distill.plan.names import loss_named
from distill.plan.settings import Search
from distill.results import pending
from distill.results.records import Condition
from distill.runner.run import JobRunner
from distill.runner.search import search_weight, validation_score
from distill.tasks.task import CLASSIFICATION
from distill.training.processes import Processes

log = logging.getLogger(__name__)
gc.freeze()  # PyTorch is loaded, and no collection in the middle of a lesson need walk it again.
atexit.register(gc.unfreeze)  # Triton prints pages of leak warnings if its objects outlive the interpreter.


def prepare(composed: DictConfig, hydra: DictConfig) -> Job:
    """Check the settings, the quickest first, and load the data."""
    config, seeds, runtime, strategy, setup = check_settings(composed)
    device = resolve_device(config["device"])
    data, splitting = load_data(config)
    # The config is composed before the data is read, so its default label loss is that of classification.
    chosen = any(key_of(override).startswith("label_loss") for override in overrides_of(hydra))
    if data.task is not CLASSIFICATION and not chosen and hydra.runtime.choices["label_loss"] == "cross_entropy":
        setup = replace(setup, label_loss=loss_named(data.task.label_loss, "label_loss"))
    return Job(
        data=data,
        strategy=strategy,
        setup=setup,
        seeds=seeds,
        listing=naming.listing(config, hydra, strategy, setup),
        out=Path(config["out"]).expanduser(),
        store=Path(config["store"]).expanduser() if config["store"] else None,
        splitting=splitting,
        metric=config["metric"],
        metrics=config["metrics"],
        search=Search(**config["search"]),
        linear_reference=config["linear_reference"],
        device=device,
        runtime=runtime,
    )


def settle(composed: DictConfig, error: str | None = None) -> None:
    """Take this job off its study's list of those that wait, or note there why it failed."""
    if Processes.join().leads:
        pending.settle(Path(composed.out).expanduser(), overrides_of(HydraConfig.get()), error)


def run(composed: DictConfig) -> tuple[float, list[Condition]] | None:
    """What a sweeper optimises, and the job's conditions. That is the validation score, or its error to minimise."""
    hydra: Any = HydraConfig.get()
    side_by_side = slot() is not None
    job = prepare(composed, hydra)
    runner, listing = JobRunner(job), job.listing
    if "direction" in hydra.sweeper and not runner.lessons.splitting.validation:
        raise UserError("A sweeper optimises the validation score, so give dataset.validation a share above 0.")
    try:
        runner.check()
    except NotApplicable as reason:
        if not (job.search.weights and listing.named):
            raise
        if runner.processes.leads:
            note(f"{listing.name} is left out: {reason}")
        settle(composed)
        return None

    log.info("%s on %s, seeds %s", listing.name, job.data.name, job.seeds)
    title = f"{job.data.name if listing.experiment == 'main' else listing.experiment}: {listing.name}"
    if "dataset" in (hydra.sweeper.get("params") or ()):
        title = f"{job.data.name}, {title}"
    if job.search.weights and any(lesson.transfers for lesson in job.lessons):
        with progress_bar(f"{title} (search)", runner.processes, live=not side_by_side) as progress:
            runner = JobRunner(search_weight(job, progress))
        if runner.processes.leads:
            note(f"{listing.name}: the search chose strategy.weight={runner.job.setup.options.weight}")
    settle(composed)
    with progress_bar(title, runner.processes, live=not side_by_side) as progress:
        metric = runner.lessons.scorer.metric
        score = validation_score(runner.run(progress), metric)
    minimises = "minimize" in str(hydra.sweeper.get("direction", ""))
    return metric.higher_is_better - score if minimises else score, runner.conditions
