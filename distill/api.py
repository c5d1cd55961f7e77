"""Comparisons from Python: `compare` turns its arguments into jobs, as the command line does with a config."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import torch
import yaml
from torch import nn

from distill.analysis.report import Report, write_report
from distill.analysis.stopping import all_decided
from distill.data.splits import Splitting
from distill.data.torch_datasets import as_dataset
from distill.devices import resolve_device
from distill.errors import UserError, require
from distill.files import new_folder, write_text
from distill.outputs import check_study
from distill.plan.job import Job, Listing
from distill.plan.lessons import Learner, Loss
from distill.plan.names import DEFAULT_LOSS, loss_named, names, strategy_named, view_named
from distill.plan.optimizer import Optimizer
from distill.plan.settings import AUTO_SEEDS, Runtime, StrategyOptions, Trainer, seed_list
from distill.plan.setup import Setup, Strategy
from distill.recipe import Recipe
from distill.results.study import Study
from distill.runner.run import JobRunner
from distill.tasks.metrics import metric_name
from distill.training.processes import Processes

Factory = Callable[..., Any]
AnyLoss = str | Factory | Loss
AnyStrategy = str | Strategy
ADAM = partial(torch.optim.Adam, lr=1e-3)
LAST_CALL = "last-call.txt"


@dataclass(frozen=True)
class trained:
    """Marks a teacher that is used as it is: `teacher=trained(model)`."""

    model: nn.Module

    def copy(self) -> nn.Module:
        """The user's model keeps its device and mode."""
        return deepcopy(self.model)


def compare(
    data: Any,
    student: Factory,
    teacher: Factory | trained | None = None,
    strategies: str | Sequence[AnyStrategy] | Mapping[str, AnyStrategy] | None = None,
    loss: AnyLoss | Mapping[str, AnyLoss] | None = None,
    *,
    seeds: int | Sequence[int] | Literal["auto"] = 10,
    optimizer: Factory | Optimizer = ADAM,
    label_loss: AnyLoss | None = None,
    view: str | Factory = "auto",
    assistant: Factory | None = None,
    trainer: Trainer | None = None,
    options: StrategyOptions | None = None,
    splitting: Splitting | None = None,
    runtime: Runtime | None = None,
    metric: str | Factory | None = None,
    metrics: Sequence[str | Factory] = (),
    device: str = "auto",
    out: Path | str | None = None,
    baseline: str | None = None,
    baselines: Sequence[str] = (),
    resume: bool = False,
) -> Report:
    """Train every strategy on the same seeds, and report on the study in `out`.

    `data` is a `distill.Dataset`, a PyTorch or Hugging Face data set, or a pair of those for training and test.
    `student` and `teacher` make fresh models: a class, a function or a `functools.partial`. `loss` may map
    names to several losses, each of which is tried with every strategy that uses one. Every call trains anew,
    unless `resume` promises that nothing has changed since the last call with this `out`.
    """
    require(out is not None or not resume, "resume=True needs out=, the folder of the study to continue.")
    data = as_dataset(data)
    processes, trainer, splitting = Processes.join(), trainer or Trainer(), splitting or Splitting()
    optimizer = optimizer if isinstance(optimizer, Optimizer) else Optimizer(_recipe(optimizer, "optimizer"))
    seen_as = view_named(view) if isinstance(view, str) else _recipe(view, "view")
    pupil = Learner("student", "student", _recipe(student, "student"), optimizer, trainer, view=seen_as)
    model = Recipe(teacher.copy) if isinstance(teacher, trained) else _recipe(teacher or student, "teacher")
    tutor = replace(pupil, name="teacher", role="teacher", model=model, train=not isinstance(teacher, trained))
    on_labels = _loss(label_loss or data.task.label_loss, "label_loss")
    middle = _recipe(assistant, "assistant") if assistant else None

    folder = Path(out or processes.on_leader(new_folder)).expanduser()
    last_call = folder / "store" / LAST_CALL
    call = processes.on_leader(lambda: last_call.read_text() if resume and last_call.exists() else secrets.token_hex(8))
    common: dict[str, Any] = {
        "seeds": seed_list(AUTO_SEEDS[0] if seeds == "auto" else seeds),
        "out": folder,
        "splitting": splitting,
        "metric": metric_name(metric) if metric else None,
        "metrics": [metric_name(one) for one in metrics],
        "device": resolve_device(device),
        "runtime": runtime or Runtime(),
        "call": call,
    }
    if strategies is None:
        unlabelled = splitting.labels is not None or not data.task.is_labelled(data.labels).all()
        wanted = {"self_training": unlabelled, "passive": teacher is not None}
        strategies = [
            it for it in ("direct", "direct_longer", "self_training", "passive", "active") if wanted.get(it, True)
        ]

    runners = {}
    for loss_name, given_loss in loss.items() if isinstance(loss, Mapping) else [("", loss)]:
        for name, given in _by_name(strategies).items():
            strategy, own_options, own_loss = strategy_named(given) if isinstance(given, str) else (given, {}, None)
            changed = {
                key: it for key, it in vars(options or StrategyOptions()).items() if it != getattr(StrategyOptions, key)
            }
            losses = [_loss(given_loss or own_loss or DEFAULT_LOSS, "loss")]
            setup = Setup(pupil, tutor, on_labels, losses, StrategyOptions(**own_options | changed), middle)
            lessons = strategy(setup)
            if teacher is None and any(tutor in lesson.learners for lesson in lessons):
                raise UserError(f"The strategy {name} needs a teacher.")
            listing = _listing(name, loss_name, setup, splitting, any(lesson.transfers for lesson in lessons))
            listing = replace(listing, baseline=baseline, baselines=baselines)
            runners[listing.name] = JobRunner(Job(data, strategy, setup, listing=listing, **common))
    for runner in runners.values():
        runner.check()

    def start() -> None:
        check_study(folder)
        Study.create(folder)
        write_text(last_call, call)

    processes.on_leader(start)
    for runner in runners.values():
        runner.run()
    for done, count in pairwise(AUTO_SEEDS) if seeds == "auto" else ():
        if processes.on_leader(partial(all_decided, Study(folder), done)):
            break
        for runner in runners.values():
            JobRunner(replace(runner.job, seeds=seed_list(count))).run()
    return processes.on_leader(lambda: write_report(Study(folder)))


def _recipe(factory: Factory, what: str) -> Recipe:
    if isinstance(factory, nn.Module | torch.optim.Optimizer) and what != "view":
        trained_teacher = " For one that is already trained, pass distill.trained(model)." * (what == "teacher")
        raise UserError(
            f"Each seed needs a fresh {what}, so pass its class or a function that makes it, "
            f"such as lambda: {type(factory).__name__}(...).{trained_teacher}"
        )
    if isinstance(factory, partial) and not factory.args:
        return Recipe(factory.func, factory.keywords)
    return Recipe(factory)


def _loss(loss: AnyLoss, group: str) -> Loss:
    """One of distill's own functions means what its name does, with that name's layers and weight."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str):
        return loss_named(loss.lower(), group)
    if isinstance(loss, nn.Module) and not loss.state_dict():  # nn.MSELoss(), for one, is as good as a function.
        return Loss(Recipe(loss))
    recipe = _recipe(loss, "loss")
    if recipe.target.__module__.startswith("distill.losses") and recipe.name.lower() in names(group):
        named = loss_named(recipe.name.lower(), group)
        return replace(named, recipe=Recipe(named.recipe.target, {**named.recipe.options, **recipe.options}))
    return Loss(recipe)


def _by_name(given: str | Sequence[AnyStrategy] | Mapping[str, AnyStrategy]) -> Mapping[str, AnyStrategy]:
    if isinstance(given, Mapping):
        return given
    strategies = [given] if isinstance(given, str) else given
    named = {it if isinstance(it, str) else _recipe(it, "strategy").name: it for it in strategies}
    if len(named) < len(strategies):
        raise UserError("Two strategies have the same name. Pass a dictionary: strategies={name: strategy, ...}.")
    return named


def _listing(strategy: str, loss_name: str, setup: Setup, splitting: Splitting, transfers: bool) -> Listing:
    recipes = {"student": setup.student.model, "optimizer": setup.student.optimizer.recipe}
    sections = {"trainer": asdict(setup.student.trainer), "dataset": asdict(splitting)}
    if transfers:
        recipes |= {"teacher": setup.teacher.model, "loss": setup.losses[0].recipe}
        sections["strategy"] = asdict(setup.options)
    sections |= {part: dict(recipe.options) for part, recipe in recipes.items()}
    settings: dict[str, Any] = {part: recipe.name for part, recipe in recipes.items()} | {"view": None}
    for part, section in sections.items():
        plain = {key: value for key, value in section.items() if isinstance(value, str | int | float | list | None)}
        settings |= {f"{part}.{key}": str(value) if isinstance(value, list) else value for key, value in plain.items()}
    name = strategy
    if transfers and loss_name:
        name, settings["loss"] = f"{strategy} loss={loss_name}", loss_name
    return Listing(name, strategy, settings=settings, config=yaml.safe_dump(settings), named=True)
