"""Plain settings. They are also the config's schema, so this module imports no torch."""

import os
from dataclasses import dataclass

from distill.errors import UserError


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


@dataclass
class Trainer:
    """How long a lesson lasts."""

    epochs: int = 100
    max_steps: int | None = None
    batch_size: int = 64
    patience: int | None = 5  # evaluations without a better validation score; None never stops early
    evaluate_every: int | None = None  # steps; None is once an epoch

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value is None or value >= 1, f"trainer.{name}={value} must be at least 1.")

    def steps(self, per_epoch: int) -> int:
        return min(self.epochs * per_epoch, self.max_steps or self.epochs * per_epoch)


@dataclass
class StrategyOptions:
    """One schema for all strategies, so that a sweep over them can set any of these."""

    weight: float = 1.0  # of learning from another model, times the loss's own weight
    label_weight: float = 1.0  # of the labels meanwhile
    pretrain: bool = True  # students first learn from the labels alone
    peers: int = 2
    teachers: int = 1
    generations: int = 3

    def __post_init__(self) -> None:
        for name, least in ("weight", 0), ("label_weight", 0), ("peers", 2), ("teachers", 1), ("generations", 2):
            require(getattr(self, name) >= least, f"strategy.{name}={getattr(self, name)} must be at least {least}.")
        require(self.weight + self.label_weight > 0, "strategy.weight and strategy.label_weight cannot both be 0.")


@dataclass
class Runtime:
    """How the work is done."""

    precision: str = "float32"  # or "bf16", for the models' forward pass in training
    fast: bool = True  # False trains with stock modules and optimizers, one seed at a time
    cuda_graphs: bool = False
    checkpoint_seconds: float = 120.0

    def __post_init__(self) -> None:
        require(self.precision in ("float32", "bf16"), f"runtime.precision={self.precision} must be float32 or bf16.")


def seed_list(seeds: object) -> list[int]:
    """A count of seeds, or the seeds themselves."""
    if type(seeds) is int:
        require(seeds >= 1, f"seeds={seeds} trains nothing: give a count from 1, or a list such as seeds=[0].")
        require(seeds <= 10_000, f"seeds={seeds} is a count, and at most 10000. For that one seed, write [{seeds}].")
        return list(range(seeds))
    if not isinstance(seeds, list | tuple | range) or not all(type(seed) is int and seed >= 0 for seed in seeds):
        raise UserError(f"seeds={seeds} must be a count (seeds=5) or a list of whole numbers (seeds=[3,7]).")
    require(len(seeds) > 0, "seeds=[] trains nothing.")
    require(len(set(seeds)) == len(seeds), f"seeds={list(seeds)} repeats a seed.")
    return sorted(seeds)


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
