"""A job's place in its study: its experiment, its name, and the settings that matter to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig

from distill.cli.configs import flatten, pinned, to_yaml
from distill.cli.kept import kept_files
from distill.cli.overrides import key_of
from distill.plan.job import Listing
from distill.plan.setup import Setup, Strategy
from distill.runner.keys import fingerprint

GROUPS = ("dataset", "student", "teacher", "assistant", "loss", "label_loss", "view", "optimizer", "strategy")
RUNTIME = ("seeds", "device", "out", "store", "data_dir", "launch", "experiment_name", "condition_name", "baseline")
REPORTING = ("baselines", "metrics", "linear_reference")


def listing(config: Mapping[str, Any], hydra: DictConfig, strategy: Strategy, setup: Setup) -> Listing:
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
    return Listing(
        experiment=config["experiment_name"] or choices.get("experiment") or "main",
        name=" ".join([given or choices["strategy"], *apart]),
        strategy=choices["strategy"],
        baselines=config["baselines"],
        baseline=config["baseline"],
        settings=settings,
        config=to_yaml({key: value for key, value in config.items() if key != "launch"}),
        files=kept_files(config, hydra),
        named=bool(given),
    )


def _ignored(config: Mapping[str, Any], strategy: Strategy, setup: Setup) -> list[str]:
    """The keys that make no difference to this strategy's lessons."""
    lessons = strategy(setup)
    learners = [learner for lesson in lessons for learner in lesson.learners]
    ignored = [*RUNTIME, *REPORTING, "runtime.checkpoint_seconds", "runtime.cuda_graphs", "strategy._target_"]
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
        ignored += ["loss", "also", "search", "trainer.unlabeled_share"]
    if not config["search"]["weights"]:
        ignored.append("search")
    as_it_is = fingerprint(lessons)
    for option, value in vars(setup.options).items():  # An option is ignored if another value gives the same lessons.
        options = replace(setup.options, **{option: _another(value)})
        if fingerprint(strategy(replace(setup, options=options))) == as_it_is:
            ignored.append(f"strategy.{option}")
    return ignored


def _another(value: Any) -> Any:
    """A different value that every option of its type allows."""
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else value / 2 + 0.123


def _within(key: str, sections: Sequence[str]) -> bool:
    key = key.rpartition("@")[2]
    return any(key == section or key.startswith(f"{section}.") for section in sections)
