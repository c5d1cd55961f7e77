"""Who did well on what: the table that the net is fitted to, and the log that it can come from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from distill.errors import UserError

MISSING, POOR, WELL = 0, 1, 2
THRESHOLD = 0.85

Cells = Any  # int8, learners × exercises, of the three values above: an array or a scipy csr_array

CHUNK_CELLS = 1_000_000
BLOCK_CELLS = 2**15  # a block's indicators and posteriors then fit the processor's cache
SPARSE_BELOW = 0.12  # the share of observed cells under which sparse products are quicker


@dataclass
class Counts:
    """Each learner's wrong and right answers on each exercise. Both store the same cells, zeros included."""

    wrong: sparse.csr_array
    right: sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.right.shape

    @property
    def nnz(self) -> int:
        return self.right.nnz

    def __getitem__(self, where: Any) -> "Counts":
        return Counts(self.wrong[where], self.right[where])

    def like(self, values: np.ndarray) -> sparse.csr_array:
        """A matrix with one of `values` for each stored cell."""
        return sparse.csr_array((values, self.right.indices, self.right.indptr), self.shape)

    def discounted(self, correlation: float) -> "Counts":
        """As many independent answers as these are worth."""
        weight = discount(self.wrong.data + self.right.data, correlation)
        return Counts(self.like(self.wrong.data * weight), self.like(self.right.data * weight))


@dataclass
class Outcomes:
    learners: pd.DataFrame  # a row each: `learner`, and whatever else says who it is
    exercises: list[str]
    cells: Cells
    threshold: float | None = None  # Over this share right is doing well. With None, every answer is evidence.
    coding: str = "0"  # how the file marked a wrong answer
    notes: list[str] = field(default_factory=list)
    counts: Counts | None = None  # only a log has them

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold < 1:
            raise UserError(f"The threshold is a share from 0 to below 1, such as {THRESHOLD}; got {self.threshold:g}.")

    @classmethod
    def from_frame(cls, table: pd.DataFrame | np.ndarray) -> "Outcomes":
        """From a learners × exercises table of 0/1 or booleans, with NaN or −1 for missing."""
        frame = pd.DataFrame(table)
        values = frame.to_numpy(dtype=float, na_value=np.nan)
        cells = (values == 0) * np.int8(POOR) + (values == 1) * np.int8(WELL)
        for row, column in np.argwhere((cells == MISSING) & (values != -1) & ~np.isnan(values))[:1]:
            raise UserError(
                f"Row {frame.index[row]}, column {frame.columns[column]}: {values[row, column]:g} is not an outcome. "
                "Use 1 or 0, and NaN or -1 for missing."
            )
        return cls(pd.DataFrame({"learner": frame.index}), [str(name) for name in frame.columns], cells)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table as 1, 0 and NA, some learners at a time."""
        for rows in row_slices(*self.cells.shape):
            who, cells = self.learners.iloc[rows], dense(self.cells[rows])
            values = (pd.arrays.IntegerArray(column - np.int8(POOR), column == MISSING) for column in cells.T)
            yield pd.concat([who, pd.DataFrame(dict(zip(self.exercises, values, strict=True)), who.index)], axis=1)

    def answers(self, axis: int) -> np.ndarray:
        """How many outcomes each exercise (axis 0) or each learner (axis 1) has."""
        return np.asarray((self.cells != MISSING).sum(axis=axis))

    def done_well(self) -> np.ndarray:
        """On how many exercises each learner did well."""
        return np.asarray((self.cells == WELL).sum(axis=1))

    def evidence(self, correlation: float | None) -> Cells | Counts:
        """What a net sees: the answers at a discount, or, if it has no `correlation`, only who did well."""
        return self.cells if self.counts is None or correlation is None else self.counts.discounted(correlation)

    def totals(self) -> dict[str, np.ndarray]:
        """Each learner's number of `answers`, and how many were `right`."""
        if self.counts is None:
            return {"answers": self.answers(axis=1), "right": self.done_well()}
        right = self.counts.right.sum(axis=1)
        return {"answers": self.counts.wrong.sum(axis=1) + right, "right": right}

    def select(self, exercises: Sequence[str]) -> "Outcomes":
        if list(exercises) == self.exercises:
            return self
        columns = pd.Index(self.exercises).get_indexer(exercises)
        counts = None if self.counts is None else self.counts[:, columns]
        return replace(self, exercises=list(exercises), cells=self.cells[:, columns], counts=counts)


@dataclass
class Log:
    """Answers in the order given. `learner` and `exercise` are positions in `learners` and `exercises`."""

    learners: pd.DataFrame
    exercises: list[str]
    learner: np.ndarray
    exercise: np.ndarray
    correct: np.ndarray  # bool
    moment: np.ndarray  # A learner's rows with the same number were one answer, or were given at one time.
    coding: str = "0"
    notes: list[str] = field(default_factory=list)

    def take(self, rows: np.ndarray) -> "Log":
        return replace(
            self, **{name: getattr(self, name)[rows] for name in ("learner", "exercise", "correct", "moment")}
        )

    def sequences(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A sequence is one learner's answers to one exercise. Each answer's, and each one's learner and exercise."""
        sequence, pairs = pd.factorize(self.learner.astype(np.int64) * len(self.exercises) + self.exercise)
        learner, exercise = np.divmod(pairs, len(self.exercises))
        return sequence.astype(np.int32), learner.astype(np.int32), exercise.astype(np.int32)

    def select(self, exercises: list[str]) -> "Log":
        """Only the answers to these exercises. Every learner stays."""
        position = pd.Index(exercises).get_indexer(self.exercises)[self.exercise]
        return replace(self, exercises=exercises, exercise=position).take(position >= 0)

    def outcomes(self, threshold: float | None = None) -> Outcomes:
        def total(values: np.ndarray) -> sparse.csr_array:  # sums repeats, and keeps a sum of zero
            shape = len(self.learners), len(self.exercises)
            return sparse.csr_array((values, (self.learner, self.exercise)), shape=shape)

        counts = Counts(total((~self.correct).astype(np.int32)), total(self.correct.astype(np.int32)))
        right, tried = counts.right.data, counts.right.data + counts.wrong.data
        cells = counts.like(did_well(right, tried, THRESHOLD if threshold is None else threshold))
        return Outcomes(self.learners, self.exercises, cells, threshold, self.coding, list(self.notes), counts)


def as_counts(cells: Cells | Counts) -> Counts:
    """A table's cells are one answer each."""
    if isinstance(cells, Counts):
        return cells
    cells = sparse.csr_array(cells)
    shape = Counts(cells, cells)
    return Counts(*(shape.like((cells.data == outcome).astype(np.int32)) for outcome in (POOR, WELL)))


def discount(tried: np.ndarray, correlation: float) -> np.ndarray:
    """The weight of each of `tried` correlated answers. However many there are, they weigh under 1 / `correlation`."""
    return 1 / (1 + np.maximum(tried - 1, 0) * correlation)


def did_well(right: np.ndarray, tried: np.ndarray, threshold: float) -> np.ndarray:
    """WELL where more than `threshold` of the problems tried were right."""
    return (tried > 0) * np.int8(POOR) + (right / np.maximum(tried, 1) > threshold) * np.int8(WELL - POOR)


class Indicators:
    """The evidence as blocks of rows: a constant, then "did poorly" and "did well" for each exercise.

    Both steps of EM are one matrix product with these rows. Cells give 0s and 1s, and counts their own values.
    """

    def __init__(self, cells: Cells | Counts) -> None:
        learners, exercises = cells.shape
        observed = np.count_nonzero(cells) if isinstance(cells, np.ndarray) else cells.nnz
        thin = observed < SPARSE_BELOW * learners * exercises
        # A block's product has a value per exercise, so it needs enough rows to be worth that.
        rows = max(2048, exercises) if thin else int(np.clip(BLOCK_CELLS // max(exercises, 1), 128, 2048))
        encode = _sparse_block if thin else _dense_block
        self.blocks = [(slice(at, at + rows), encode(cells[at : at + rows])) for at in range(0, learners, rows)]
        self.learners = learners

    def __iter__(self) -> Iterator[tuple[slice, Any]]:
        for rows, block in self.blocks:
            yield rows, block.astype(np.float64, copy=False)


def dense(cells: Cells) -> np.ndarray:
    return cells.toarray() if sparse.issparse(cells) else cells


def _dense_block(cells: Cells | Counts) -> np.ndarray:
    if isinstance(cells, Counts):
        return _sparse_block(cells).toarray()
    cells = dense(cells)
    return np.hstack([np.ones((len(cells), 1), bool), cells == POOR, cells == WELL]).view(np.uint8)


def _sparse_block(cells: Cells | Counts) -> sparse.csr_array:
    counts = as_counts(cells)
    block = sparse.hstack([sparse.csr_array(np.ones((cells.shape[0], 1))), counts.wrong, counts.right], format="csr")
    block.eliminate_zeros()
    return block


def collapse(cells: Cells | Counts) -> tuple[Cells | Counts, np.ndarray]:
    """The distinct rows and how often each occurs. With many exercises few repeat, and all are kept."""
    learners, exercises = cells.shape
    if isinstance(cells, Counts) or 3**exercises >= 2**63:
        return cells, np.ones(learners)
    cells = dense(cells)
    keys = np.einsum("ij,j->i", cells, 3 ** np.arange(exercises, dtype=np.int64))
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return cells[first], counts.astype(float)


def row_slices(rows: int, columns: int) -> Iterator[slice]:
    size = max(CHUNK_CELLS // columns, 1)
    return (slice(at, at + size) for at in range(0, rows, size))
