"""Plain settings. They are also the config's schema, so this module imports no torch."""

import os
from dataclasses import dataclass, field

from distill.errors import UserError, require


@dataclass
class Trainer:
    """How long a lesson lasts, and what a batch holds. `distill.runner.defaults` fills in what is None."""

    epochs: int | None = None  # Passes over the labelled rows.
    max_steps: int | None = None
    batch_size: int = 64  # The labelled rows in a batch.
    patience: int | None = 5  # Evaluations without a better validation score. None never stops early.
    evaluate_every: int | None = None  # In steps.
    unlabeled_share: float = 0.75  # Of a batch, in lessons that learn from another model.

    def __post_init__(self) -> None:
        for name in "epochs", "max_steps", "batch_size", "patience", "evaluate_every":
            value = getattr(self, name)
            require(value is None or value >= 1, f"trainer.{name}={value} must be at least 1.")
        share = self.unlabeled_share
        require(0 <= share < 1, f"trainer.unlabeled_share={share} must be from 0 to below 1.")


@dataclass
class StrategyOptions:
    """One schema for all strategies, so that a sweep over them can set any of these."""

    weight: float = 1.0  # Of learning from another model. It multiplies the loss's own weight.
    label_weight: float = 1.0  # Of the labels in the same lesson.
    pretrain: bool = True  # Students first learn from the labels alone.
    peers: int = 2
    teachers: int = 1
    generations: int = 3
    rounds: int = 0  # Of self-training on the surest rows. With 0 the targets follow the student at every step.
    decay: float = 0.99  # Of a mean teacher's moving average.

    def __post_init__(self) -> None:
        lowest = {"weight": 0, "label_weight": 0, "peers": 2, "teachers": 1, "generations": 2, "rounds": 0, "decay": 0}
        require(self.decay < 1, f"strategy.decay={self.decay} must be below 1.")
        for name, least in lowest.items():
            require(getattr(self, name) >= least, f"strategy.{name}={getattr(self, name)} must be at least {least}.")
        require(self.weight + self.label_weight > 0, "strategy.weight and strategy.label_weight cannot both be 0.")


@dataclass
class Runtime:
    """How the work is done."""

    precision: str = "float32"  # With "bf16", the models' forward pass in training is in bfloat16.
    fast: bool = True  # False trains with stock modules and optimizers, one seed at a time.
    cuda_graphs: bool = True
    checkpoint_seconds: float = 120.0

    def __post_init__(self) -> None:
        require(self.precision in ("float32", "bf16"), f"runtime.precision={self.precision} must be float32 or bf16.")


@dataclass
class Search:
    """Candidates for `strategy.weight`, and the seeds that they are tried on."""

    weights: list[float] = field(default_factory=list)
    seeds: list[int] = field(default_factory=lambda: [1000, 1001])


# The seeds after each round of `seeds=auto`. Its sequential test can hardly decide anything with fewer than six.
AUTO_SEEDS = (6, 8, 10, 15, 20, 30)


def seed_list(seeds: object) -> list[int]:
    """A count of seeds, or the seeds themselves."""
    if type(seeds) is int:
        require(seeds >= 1, f"seeds={seeds} trains nothing: give a count from 1, or a list such as seeds=[0].")
        require(seeds <= 10_000, f"seeds={seeds} is a count, and at most 10000. For that one seed, write [{seeds}].")
        return list(range(seeds))
    if not isinstance(seeds, list | tuple | range) or not all(type(seed) is int and seed >= 0 for seed in seeds):
        raise UserError(f"seeds={seeds} must be a count (seeds=5), a list of whole numbers (seeds=[3,7]) or auto.")
    require(len(seeds) > 0, "seeds=[] trains nothing.")
    require(len(set(seeds)) == len(seeds), f"seeds={list(seeds)} repeats a seed.")
    return sorted(seeds)


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
