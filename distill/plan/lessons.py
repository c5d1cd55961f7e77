"""What a strategy is made of. These only describe training, which `distill.runner` carries out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from distill.data import views
from distill.data.splits import Split
from distill.errors import require
from distill.plan.optimizer import Optimizer
from distill.plan.settings import Trainer
from distill.recipe import Recipe

CLEAN = Recipe(views.none)


@dataclass(frozen=True, eq=False)
class OwnView(Recipe):
    """A view whose noise belongs to one learner. It equals no other."""

    owner: str = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnView) and vars(self) == vars(other)

    __hash__ = Recipe.__hash__


@dataclass(frozen=True)
class Examples:
    """The labelled examples that a learner may see."""

    pool: str = "train"  # "train", "reserve" or "all" of them.
    count: int | None = None
    pick: str = "any"  # Or the "hard" or "easy" ones, by their loss under the learner of `judge`.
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
    """A model, its optimizer, its examples and its view of them. Learners with one name are the same learner."""

    name: str  # It also picks the random streams, so a name has the same initial weights in every condition.
    role: str = field(compare=False)  # "student", "teacher" or "reference".
    model: Recipe = field(compare=False)
    optimizer: Optimizer = field(compare=False)
    trainer: Trainer = field(compare=False)
    examples: Examples = field(compare=False, default=Examples())
    train: bool = field(compare=False, default=True)  # False for a model that was trained elsewhere.
    view: Recipe | None = field(compare=False, default=None)  # None takes the data set's.
    own_noise: bool = field(compare=False, default=False)  # Its view's noise differs from the other learners'.
    # A copy starts each lesson with another learner's weights. With a `decay` it is their moving average.
    copy_of: "Learner | None" = field(compare=False, default=None)
    decay: float | None = field(compare=False, default=None)


@dataclass(frozen=True)
class Loss:
    recipe: Recipe  # A function, or an nn.Module class if it has parameters or state.
    weight: float = 1.0
    warmup: float = 0.0  # The epochs over which its weight rises from 0.
    # None reads the logits. Otherwise these are module paths, or a key of the model's `layers`.
    student_layers: str | list[str] | None = None
    teacher_layers: str | list[str] | None = None
    ramp: float = 0.0  # The share of the lesson over which its weight rises from 0.
    clean: bool = False  # The target is the source's output for the clean view, without dropout.
    sharpen: float = 1.0  # The target's logits are multiplied by this.
    threshold: float = 0.0  # A row teaches only if the source is at least this confident of it.
    balance: float = 0.0  # How strongly a batch's targets are pushed towards the labels' class shares.

    def __post_init__(self) -> None:
        require(
            min(self.weight, self.warmup, self.balance) >= 0, "A loss's weight, warmup and balance cannot be negative."
        )
        require(0 <= self.ramp <= 1 and 0 <= self.threshold <= 1, "A loss's ramp and threshold must be from 0 to 1.")
        require(self.sharpen > 0, f"A loss's sharpen must be above 0, not {self.sharpen}.")
        require(
            not (self.teacher_layers and (self.threshold or self.balance or self.sharpen != 1)),
            f"{self.recipe.name} reads features, and only logits can be sharpened, balanced or thresholded.",
        )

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
    view: Recipe | None = None  # What the learner sees for this term, if not its usual view.
    source_view: Recipe | None = None  # What the sources see, if not the learner's view or the loss's clean one.
    # Makes the target from the sources' logits, stacked on a first axis, and the labels, in place of their mean.
    combine: Callable[[Tensor, Tensor], Tensor] | None = None

    def views(self, learner: Learner) -> tuple[Recipe, Recipe]:
        """The learner's view and the sources'."""
        own = self.view or learner.view or CLEAN
        return own, self.source_view or (CLEAN if self.loss.clean else own)


@dataclass(frozen=True)
class Lesson:
    """One phase of training: the learners that update, each with its terms. Other sources are frozen."""

    terms: Mapping[Learner, Sequence[Term]]
    hooks: Sequence[Recipe] = ()  # Each builds a `distill.training.hooks.Hook`, which runs after every step.
    length: float = 1.0  # As a share of the trainer's steps.
    # Of each class's unlabelled rows, the share that the frozen teacher is surest of. The others are left out.
    surest: float | None = None

    def __post_init__(self) -> None:
        require(bool(self.terms) and all(self.terms.values()), "A lesson needs a learner, and a term for each.")
        require(self.surest is None or len(self.frozen) == 1, "A lesson on the surest rows needs one frozen teacher.")
        for learner in self.terms:
            require(
                learner.examples == self.lead.examples,
                f"{self.lead.name} and {learner.name} learn in one lesson, from the same batches, but have different "
                "examples. Give each its own in an earlier lesson, and both the same in this one.",
            )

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

    @property
    def transfers(self) -> bool:
        """Whether anyone learns from a model, and so also from unlabelled examples."""
        return any(term.sources for term in self.all_terms)
