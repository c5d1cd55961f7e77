"""Comparisons from Python, without Hydra."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import nn

from distill import losses
from distill.analysis.report import Report, write_report
from distill.data.dataset import Dataset
from distill.data.splits import Splitting
from distill.devices import resolve_device
from distill.errors import UserError
from distill.files import new_folder
from distill.plan import strategies as built_in
from distill.plan.lessons import Learner, Loss
from distill.plan.settings import Runtime, StrategyOptions, Trainer, seed_list
from distill.plan.strategies import Setup, Strategy
from distill.recipe import Recipe
from distill.results.study import Study
from distill.runner.check import rehearse
from distill.runner.lessons import Course
from distill.runner.run import Label, run_condition
from distill.runner.store import Store
from distill.training.lab import Lab
from distill.training.optimizers import Optimizer
from distill.training.processes import Processes

Factory = Callable[..., Any]
AnyLoss = str | Factory | Loss
ADAM = partial(torch.optim.Adam, lr=1e-3)


@dataclass(frozen=True)
class trained:
    """Marks a teacher that is used as it is: `teacher=trained(model)`."""

    model: nn.Module

    def copy(self) -> nn.Module:
        """The user's model keeps its device and mode."""
        return deepcopy(self.model)


def compare(
    data: Dataset,
    student: Factory,
    teacher: Factory | trained | None = None,
    strategies: str | Sequence[str | Strategy] | Mapping[str, Strategy] | None = None,
    loss: AnyLoss | Mapping[str, AnyLoss] = losses.mse_logits,
    *,
    seeds: int | Sequence[int] = 10,
    optimizer: Factory | Optimizer = ADAM,
    label_loss: AnyLoss = losses.cross_entropy,
    trainer: Trainer | None = None,
    options: StrategyOptions | None = None,
    splitting: Splitting | None = None,
    runtime: Runtime | None = None,
    device: str = "auto",
    out: Path | str | None = None,
    baseline: str | None = None,
) -> Report:
    """Train every strategy on the same seeds, and report on the study in `out`.

    `student` and `teacher` make fresh models: a class, a function or a `functools.partial`. `loss` may map
    names to several losses, each of which is tried with every strategy that uses one.
    """
    seeds, trainer = seed_list(seeds), trainer or Trainer()
    chosen = _strategies(strategies or ["direct", "direct_longer", *["passive"] * (teacher is not None), "active"])
    optimizer = optimizer if isinstance(optimizer, Optimizer) else Optimizer(_recipe(optimizer, "optimizer"))
    pupil = Learner("student", "student", _recipe(student, "student"), optimizer, trainer)
    as_it_is = isinstance(teacher, trained)
    model = Recipe(teacher.copy) if isinstance(teacher, trained) else _recipe(teacher or student, "teacher")
    tutor = Learner("teacher", "teacher", model, optimizer, trainer, train=not as_it_is)
    label_loss = _loss(label_loss)
    lab = Lab(
        data, splitting or Splitting(), label_loss.cost, resolve_device(device), runtime or Runtime(), Processes.join()
    )

    conditions = {}
    for loss_name, its_loss in loss.items() if isinstance(loss, Mapping) else [("", loss)]:
        setup = Setup(pupil, tutor, label_loss, [_loss(its_loss)], options or StrategyOptions())
        for name, strategy in chosen.items():
            lessons = strategy(setup)
            if teacher is None and any(tutor in lesson.learners for lesson in lessons):
                raise UserError(f"The strategy {name} needs a teacher.")
            label = _label(name, loss_name, setup, any(lesson.transfers for lesson in lessons))
            conditions[label.name] = lessons, replace(label, baseline=baseline)
    for lessons, _ in conditions.values():
        rehearse(lessons, seeds[0], lab)

    folder = Path(out or lab.world.on_leader(new_folder)).expanduser()
    course = Course(lab, Store(folder / "store"))
    for lessons, label in conditions.values():
        run_condition(lessons, seeds, course, label, folder)
    return lab.world.on_leader(lambda: write_report(Study(folder)))


def _recipe(factory: Factory, what: str) -> Recipe:
    if isinstance(factory, nn.Module | torch.optim.Optimizer):
        trained_teacher = " For one that is already trained, pass distill.trained(model)." * (what == "teacher")
        raise UserError(
            f"Each seed needs a fresh {what}, so pass its class or a function that makes it, "
            f"such as lambda: {type(factory).__name__}(...).{trained_teacher}"
        )
    if isinstance(factory, partial) and not factory.args:
        return Recipe(factory.func, factory.keywords)
    return Recipe(factory)


def _loss(loss: AnyLoss) -> Loss:
    if isinstance(loss, str):
        if loss not in losses.__all__:
            raise UserError(f"There is no loss {loss!r}; there are {', '.join(losses.__all__)}.")
        return _loss(getattr(losses, loss))
    if isinstance(loss, nn.Module) and not loss.state_dict():  # such as nn.MSELoss(): as good as a function
        return Loss(Recipe(loss))
    return loss if isinstance(loss, Loss) else Loss(_recipe(loss, "loss"))


def _strategies(given: str | Sequence[str | Strategy] | Mapping[str, Strategy]) -> dict[str, Strategy]:
    if isinstance(given, Mapping):
        return {name: _strategy(strategy) for name, strategy in given.items()}
    strategies = [_strategy(strategy) for strategy in ([given] if isinstance(given, str) else given)]
    named = {Recipe(getattr(strategy, "func", strategy)).name: strategy for strategy in strategies}
    if len(named) < len(strategies):
        raise UserError("Two strategies have the same name. Pass a dictionary: strategies={name: strategy, ...}.")
    return named


def _strategy(strategy: str | Strategy) -> Strategy:
    if not isinstance(strategy, str):
        return strategy
    if strategy not in built_in.BY_NAME:
        raise UserError(f"There is no strategy {strategy!r}; there are {', '.join(built_in.BY_NAME)}.")
    return built_in.BY_NAME[strategy]


def _label(strategy: str, loss_name: str, setup: Setup, transfers: bool) -> Label:
    recipes = {"student": setup.student.model, "optimizer": setup.student.optimizer.recipe}
    sections = {"trainer": asdict(setup.student.trainer)}
    if transfers:
        recipes |= {"teacher": setup.teacher.model, "loss": setup.losses[0].recipe}
        sections["strategy"] = asdict(setup.options)
    sections |= {part: dict(recipe.options) for part, recipe in recipes.items()}
    settings: dict[str, Any] = {part: recipe.name for part, recipe in recipes.items()}
    for part, section in sections.items():
        plain = {key: value for key, value in section.items() if isinstance(value, str | int | float | list | None)}
        settings |= {f"{part}.{key}": str(value) if isinstance(value, list) else value for key, value in plain.items()}
    name = strategy
    if transfers and loss_name:
        name, settings["loss"] = f"{strategy} loss={loss_name}", loss_name
    return Label("main", name, strategy, setup.student, settings=settings, config=yaml.safe_dump(settings))
