"""A job's place in its study: its experiment, its name, and the settings that matter to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig

from distill.cli.configs import flatten, pinned, to_yaml
from distill.cli.overrides import key_of
from distill.plan.lessons import Lesson
from distill.plan.settings import StrategyOptions
from distill.plan.strategies import Setup, Strategy
from distill.runner.run import Label

GROUPS = ("dataset", "student", "teacher", "assistant", "loss", "label_loss", "optimizer", "strategy")
RUNTIME = ("seeds", "device", "out", "store", "data_dir", "launch", "experiment_name", "condition_name", "baseline")


def label(config: Mapping[str, Any], hydra: DictConfig, strategy: Strategy, setup: Setup) -> Label:
    choices = hydra.runtime.choices
    ignored = _ignored(config, strategy, setup)
    settings = {group: choices[group] for group in GROUPS if choices.get(group)} | flatten(config)
    settings = {key: value for key, value in settings.items() if not _within(key, ignored)}

    preset = pinned(hydra)[1]
    swept = {*config["launch"]["swept"], *(key_of(key) for key in hydra.sweeper.get("params") or ())}
    # A name of the config's own, which may be a pattern, speaks for the config's own sweep.
    if config["condition_name"]:
        swept = set() if choices.get("condition") else set(config["launch"]["swept"])
    apart = [
        override.lstrip("+")
        for override in hydra.overrides.task
        if (key := key_of(override)) in swept or key in preset
        if key not in ("strategy", "dataset", "experiment", "condition")
        if key == "strategy._target_" or not _within(key, ignored)
    ]
    given = config["condition_name"] or choices.get("condition")
    return Label(
        experiment=config["experiment_name"] or choices.get("experiment") or "main",
        name=" ".join([given or choices["strategy"], *apart]),
        strategy=choices["strategy"],
        student=setup.student,
        baseline=config["baseline"],
        settings=settings,
        config=to_yaml({key: value for key, value in config.items() if key != "launch"}),
        named=bool(given),
    )


def _ignored(config: Mapping[str, Any], strategy: Strategy, setup: Setup) -> list[str]:
    """The keys that make no difference to this strategy's lessons."""
    lessons = strategy(setup)
    learners = [learner for lesson in lessons for learner in lesson.learners]
    ignored = [*RUNTIME, "runtime.checkpoint_seconds", "runtime.cuda_graphs", "strategy._target_"]
    judged = any(learner.examples.judge for learner in learners)
    if not judged:
        ignored.append("judge_l2")
    if not any(learner.model is setup.teacher.model for learner in learners):
        ignored += (
            ["teacher_examples"] if judged else ["teacher_examples", "teacher", "teacher_optimizer", "teacher_trainer"]
        )
    if not any(learner.model is setup.assistant for learner in learners):
        ignored.append("assistant")
    if not any(lesson.transfers for lesson in lessons):
        ignored += ["loss", "also", "search"]
    if not config["search"]["weights"]:
        ignored.append("search")
    for option, value in vars(setup.options).items():
        other: dict[str, Any] = {option: not value if isinstance(value, bool) else value + 1}
        if _shape(strategy(replace(setup, options=StrategyOptions(**vars(setup.options) | other)))) == _shape(lessons):
            ignored.append(f"strategy.{option}")
    return ignored


def _shape(lessons: Sequence[Lesson]) -> list[Any]:
    return [list(lesson.terms.items()) for lesson in lessons]


def _within(key: str, sections: Sequence[str]) -> bool:
    key = key.rpartition("@")[2]
    return any(key == section or key.startswith(f"{section}.") for section in sections)
