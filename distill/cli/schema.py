"""The config's structure. Groups that are plain dictionaries are checked against their `_target_` instead."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from distill.plan.settings import AUTO_SEEDS, Runtime, Search, StrategyOptions, Trainer


@dataclass
class StrategyConfig(StrategyOptions):
    _target_: str = "???"
    arguments: dict[str, Any] = field(default_factory=dict)  # These go to a user's own strategy.


@dataclass
class ExamplesConfig:
    pool: str = "train"
    count: int | None = None
    pick: str = "any"


@dataclass
class LaunchConfig:
    """Filled in by the command for its jobs."""

    name: str = ""
    swept: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # The overrides as they were typed.
    seeds: int = AUTO_SEEDS[0]  # With seeds=auto, the count for this round.


@dataclass
class Config:
    dataset: dict[str, Any] = field(default_factory=dict)
    student: dict[str, Any] = field(default_factory=dict)
    teacher: dict[str, Any] = field(default_factory=dict)
    assistant: dict[str, Any] = field(default_factory=dict)
    strategy: StrategyConfig = field(default_factory=StrategyConfig)
    loss: dict[str, Any] = field(default_factory=dict)
    also: dict[str, Any] = field(default_factory=dict)  # More losses, added by +loss@also.NAME=NAME.
    label_loss: dict[str, Any] = field(default_factory=dict)
    view: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    trainer: Trainer = field(default_factory=Trainer)
    teacher_optimizer: dict[str, Any] = field(default_factory=dict)  # Only what differs from `optimizer`.
    teacher_trainer: dict[str, Any] = field(default_factory=dict)
    student_examples: ExamplesConfig = field(default_factory=ExamplesConfig)
    teacher_examples: ExamplesConfig = field(default_factory=ExamplesConfig)
    judge_l2: float = 5.0  # The `l2` of the network that ranks hard and easy examples.
    search: Search = field(default_factory=Search)
    experiment_name: str | None = None
    condition_name: str | None = None
    baseline: str | None = None  # All other conditions are compared with this one.
    baselines: list[str] = field(default_factory=list)  # These conditions join the default baselines.
    metric: str | None = None  # It chooses the epoch and gets the verdict.
    metrics: list[str] = field(default_factory=list)
    linear_reference: bool = True

    seeds: Any = 10  # A count, a list or "auto", which no schema can say.
    device: str = "auto"
    out: str = "outputs/${launch.name}"
    store: str | None = None
    data_dir: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    launch: LaunchConfig = field(default_factory=LaunchConfig)


def _teachers_encoder(_root_: Any) -> str | None:
    return _root_.teacher.name if _root_.teacher.get("_target_") == "distill.teachers.encoder.Encoder" else None


def _rate_for(name: str | None) -> float:
    from distill.teachers.huggingface import learning_rate

    return learning_rate(name)


OmegaConf.register_new_resolver("rate_for", _rate_for, replace=True)
OmegaConf.register_new_resolver("teachers_encoder", _teachers_encoder, replace=True)
OmegaConf.register_new_resolver("smaller", lambda first, second: min(first, second or first), replace=True)
ConfigStore.instance().store("schema", Config)
