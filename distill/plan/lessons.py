"""What a strategy is made of. These only describe training; `distill.runner.lessons` carries it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from distill.data.splits import Split
from distill.plan.settings import Trainer, require
from distill.recipe import Recipe
from distill.training.optimizers import Optimizer


@dataclass(frozen=True)
class Examples:
    """The labelled examples that a learner may see."""

    pool: str = "train"  # "train", "reserve" or "all" of them
    count: int | None = None
    pick: str = "any"  # or the "hard" or "easy" ones, by their loss under the learner of `judge`
    judge: "Lesson | None" = None
    without: "Examples | None" = None

    def __post_init__(self) -> None:
        require(self.pool in ("train", "reserve", "all"), f"pool={self.pool} must be train, reserve or all.")
        require(self.pick in ("any", "hard", "easy"), f"pick={self.pick} must be any, hard or easy.")
        require(self.count is None or self.count >= 1, f"count={self.count} must be at least 1.")
        require(self.pick == "any" or bool(self.count and self.judge), f"pick={self.pick} needs a count and a judge.")

    def pool_of(self, split: Split) -> Tensor:
        return torch.cat([split.reserve, split.train]) if self.pool == "all" else getattr(split, self.pool)

    def check_count(self, available: int) -> None:
        wanted = self.count or 1
        require(wanted <= available, f"{wanted} examples are asked of the {self.pool} pool, which has {available}.")


@dataclass(frozen=True)
class Learner:
    """A model, its optimizer and its examples. Learners with one name are the same learner."""

    name: str  # also picks its random streams, so a name has the same initial weights in every condition
    role: str = field(compare=False)  # "student" or "teacher"
    model: Recipe = field(compare=False)
    optimizer: Optimizer = field(compare=False)
    trainer: Trainer = field(compare=False)
    examples: Examples = field(compare=False, default=Examples())
    train: bool = field(compare=False, default=True)  # False for a model trained elsewhere


@dataclass(frozen=True)
class Loss:
    recipe: Recipe  # a function, or an nn.Module class if it has parameters or state
    weight: float = 1.0
    warmup: float = 0.0  # epochs over which its weight rises from 0
    # None for logits; otherwise module paths, or a key of the model's `layers`.
    student_layers: str | list[str] | None = None
    teacher_layers: str | list[str] | None = None

    def __post_init__(self) -> None:
        require(min(self.weight, self.warmup) >= 0, "A loss's weight and warmup cannot be negative.")

    @property
    def on_features(self) -> bool:
        return bool(self.student_layers or self.teacher_layers)

    @property
    def cost(self) -> Recipe:
        """A label loss as scores report it: without smoothing."""
        require(
            not self.is_module, f"The label loss must be a function or an instance, not the class {self.recipe.name}."
        )
        options = {key: value for key, value in self.recipe.options.items() if key != "smoothing"}
        return Recipe(self.recipe.target, options)

    @property
    def is_module(self) -> bool:
        return isinstance(self.recipe.target, type)


@dataclass(frozen=True)
class Term:
    """A loss against the mean output of `sources`, or against the labels if there are none."""

    loss: Loss
    sources: tuple[Learner, ...] = ()
    weight: float = 1.0


@dataclass(frozen=True)
class Lesson:
    """One phase of training: the learners that update, each with its terms. Other sources are frozen."""

    terms: Mapping[Learner, Sequence[Term]]

    def __post_init__(self) -> None:
        require(bool(self.terms) and all(self.terms.values()), "A lesson needs a learner, and a term for each.")

    @property
    def lead(self) -> Learner:
        """Its examples, batch order and trainer serve the whole lesson."""
        return next(iter(self.terms))

    @property
    def all_terms(self) -> list[Term]:
        return [term for terms in self.terms.values() for term in terms]

    @property
    def frozen(self) -> list[Learner]:
        sources = dict.fromkeys(source for term in self.all_terms for source in term.sources)
        return [source for source in sources if source not in self.terms]

    @property
    def learners(self) -> list[Learner]:
        return [*self.terms, *self.frozen]

    def live(self, augmented: bool) -> list[Learner]:
        """Who runs on every batch. A frozen teacher's stored logits do, unless features or new views are needed."""
        on_features = {source for term in self.all_terms if term.loss.teacher_layers for source in term.sources}
        return [*self.terms, *(source for source in self.frozen if augmented or source in on_features)]

    @property
    def transfers(self) -> bool:
        """Whether anyone learns from another model, and so also from unlabelled examples."""
        return any(term.sources for term in self.all_terms)
