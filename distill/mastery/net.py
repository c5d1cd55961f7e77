"""The net's parameters: prediction, simulation and model.json."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from distill.data.tables.names import label_key
from distill.errors import UserError
from distill.files import read_json, read_versioned, write_json
from distill.mastery import em
from distill.mastery.outcomes import MISSING, POOR, THRESHOLD, WELL, Indicators, Outcomes, row_slices
from distill.mastery.spellings import CODINGS
from distill.mastery.status import statuses
from distill.wording import listed

FORMAT_VERSION = 2
MAX_CELLS = 500_000_000  # learners × exercises, predicted or simulated


@dataclass
class Net:
    exercises: list[str]
    shares: np.ndarray  # of each class, weakest first; the last has mastered the topic
    well: np.ndarray  # P(well | class), classes × exercises
    threshold: float = THRESHOLD  # This and `coding` say how its data was read, so that new learners' is read alike.
    coding: str = "0"
    tried: np.ndarray | None = None  # how many learners each exercise was fitted on
    # Of a learner's answers to one exercise. With None, only whether their share is over `threshold` counts.
    correlation: float | None = None
    separates: bool = True  # whether its data showed more than one class

    def __post_init__(self) -> None:
        self.shares, self.well = np.asarray(self.shares, float), np.asarray(self.well, float)
        if self.shares.ndim != 1 or not self.exercises or self.well.shape != (len(self.shares), len(self.exercises)):
            raise UserError("A net needs one probability for each class and exercise.")
        for value in self.parameters[~((self.parameters >= 0) & (self.parameters <= 1))][-1:]:
            raise UserError(f"A probability lies between 0 and 1; got {value:g}.")
        if self.tried is not None and (self.tried.shape != (len(self.exercises),) or not (self.tried >= 0).all()):
            raise UserError("Its `tried` needs a count for each exercise.")
        if self.correlation is not None and not 0 <= self.correlation <= 1:
            raise UserError(f"Its correlation lies between 0 and 1; got {self.correlation:g}.")
        if self.coding not in CODINGS:
            raise UserError(f"Its `wrong` is one of {listed(list(CODINGS))}; got {self.coding!r}.")
        if abs(self.shares.sum() - 1) > 1e-6:
            raise UserError(f"The classes' shares add up to {self.shares.sum():g}, not 1.")

    @classmethod
    def from_pairs(cls, prior: float, pairs: list[list[float]]) -> "Net":
        """Two classes, from P(mastered) and each exercise's P(well | not mastered) and P(well | mastered)."""
        names = [f"exercise_{number}" for number in range(1, len(pairs) + 1)]
        return cls(names, np.array([1 - prior, prior]), np.array(pairs).T)

    @property
    def prior(self) -> float:
        return float(self.shares[-1])

    @property
    def parameters(self) -> np.ndarray:
        return np.column_stack([self.shares, self.well])

    @property
    def class_means(self) -> np.ndarray:
        """Each class's chance of doing well, over the exercises as often as they were tried."""
        return np.average(self.well, axis=1, weights=self.tried)

    @property
    def backwards(self) -> np.ndarray:
        """The exercises on which those who have mastered the topic do worse than the weakest class."""
        return self.well[-1] < self.well[0] - 0.01

    def cautious(self) -> "Net":
        """The net for new learners: no probability is within half a learner of 0 or 1.

        Where all five masters in the fit did well, the estimate is 1, and one slip would rule mastery out.
        """
        if self.tried is None:
            return self
        margin = 0.5 / (np.outer(self.shares, self.tried) + 1)
        return replace(self, well=np.clip(self.well, margin, 1 - margin))

    def _places(self, outcomes: Outcomes) -> dict[str, int]:
        """The position in this net of each exercise that it has, however `outcomes` spells it."""
        exact = {name: at for at, name in enumerate(self.exercises)}
        taken = set(outcomes.exercises)
        loose = {label_key(name): at for name, at in exact.items() if name not in taken}
        found = {name: exact[name] if name in exact else loose.pop(label_key(name), -1) for name in outcomes.exercises}
        return {name: at for name, at in found.items() if at >= 0}

    def unknown(self, outcomes: Outcomes) -> list[str]:
        """The exercises that have answers in `outcomes` and no place in this net."""
        known = self._places(outcomes)
        answers = zip(outcomes.exercises, outcomes.answers(axis=0), strict=True)
        return [name for name, count in answers if count and name not in known]

    def posterior(self, outcomes: Outcomes) -> np.ndarray:
        """P(class | a learner's outcomes), learners × classes. Exercises are matched by name."""
        known = self._places(outcomes)
        if not known:
            raise UserError(
                f"None of these exercises ({listed(outcomes.exercises)}) is in the model ({listed(self.exercises)})."
            )
        parameters = self.parameters[:, [0, *(1 + at for at in known.values())]]
        return em.posterior(parameters, Indicators(outcomes.select(list(known)).evidence(self.correlation)))

    def mastery(self, outcomes: Outcomes, posterior: np.ndarray | None = None) -> pd.DataFrame:
        """A row per learner: who it is, `tried`, `did_well`, `p_mastered`, `status`, `answers` and `right`."""
        posterior = self.posterior(outcomes) if posterior is None else posterior
        used = outcomes.select(list(self._places(outcomes)))
        table = used.learners.assign(tried=used.answers(axis=1), did_well=used.done_well(), p_mastered=posterior[:, -1])
        totals = used.totals()
        table = table.assign(status=statuses(posterior[:, -1], totals["answers"], self.separates), **totals)
        if len(self.shares) > 2:
            table = table.assign(**{f"p_class_{k}": column for k, column in enumerate(posterior.T, 1)})
        return table

    def predict_chunks(self, outcomes: Outcomes) -> Iterator[pd.DataFrame]:
        """`predict`, some learners at a time: learners × exercises may not fit in memory."""
        if len(outcomes.learners) * len(self.exercises) > MAX_CELLS:
            most = MAX_CELLS // len(self.exercises)
            raise UserError(f"This model predicts for {most:,} learners at a time, at most: split the file.")
        net = self.cautious()
        posterior = net.posterior(outcomes)
        mastery = net.mastery(outcomes, posterior)
        columns = [f"p_well_{name}" for name in self.exercises]
        for rows in row_slices(len(mastery), len(columns)):
            who = mastery.iloc[rows]
            yield pd.concat([who, pd.DataFrame(posterior[rows] @ net.well, who.index, columns)], axis=1)

    def predict(self, outcomes: Outcomes) -> pd.DataFrame:
        """`mastery`, and as `p_well_<exercise>` the chance of doing well on a fresh attempt at each exercise."""
        return pd.concat(self.predict_chunks(outcomes))

    def simulate(self, learners: int, missing: float = 0.0, seed: int = 0) -> Outcomes:
        """Draw learners, and hide each outcome with probability `missing`."""
        most = MAX_CELLS // max(len(self.exercises), 10)
        if not 1 <= learners <= most:
            raise UserError(f"The number of learners must be from 1 to {most:,}; got {learners:,}.")
        if not 0 <= missing < 1:
            raise UserError(f"The share missing must be from 0 to below 1, such as 0.3; got {missing:g}.")
        random = np.random.default_rng(seed)
        classes = random.choice(len(self.shares), learners, p=self.shares / self.shares.sum())
        cells = np.empty((learners, len(self.exercises)), np.int8)
        for rows in row_slices(*cells.shape):
            chance = self.well[classes[rows]]
            drawn = np.where(random.random(chance.shape) < chance, WELL, POOR)
            cells[rows] = np.where(random.random(chance.shape) < missing, MISSING, drawn)
        return Outcomes(pd.DataFrame({"learner": np.arange(1, learners + 1)}), self.exercises, cells)

    def save(self, path: Path, **facts: Any) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            **facts,
            **({"threshold": self.threshold} if self.correlation is None else {"correlation": self.correlation}),
            "separates": self.separates,
            "wrong": self.coding,
            "prior": self.prior,
            "shares": self.shares.tolist(),
            "items": dict(zip(self.exercises, self.well.T.tolist(), strict=True)),
        }
        write_json(path, content if self.tried is None else content | {"tried": self.tried.tolist()})

    @classmethod
    def load(cls, path: Path | str) -> "Net":
        """From a model.json, or the folder that holds one. One written by hand needs only `prior` and `items`."""
        path = model_file(Path(path))
        content = read_json(path)
        if not isinstance(content, dict) or "format_version" in content:
            content = read_versioned(path, FORMAT_VERSION)
        try:
            well = np.array(list(content["items"].values()), float).T
            shares = np.array(content.get("shares") or [1 - content["prior"], content["prior"]], float)
            coding = str(content.get("wrong", "0" if content.get("one_is_well", True) else "1"))
            reading = float(content.get("threshold", THRESHOLD)), coding
            tried = np.array(content["tried"], float) if "tried" in content else None
            net = cls(
                list(content["items"]),
                shares,
                well,
                *reading,
                tried,
                content.get("correlation"),
                bool(content.get("separates", True)),
            )
            if not abs(net.prior - content["prior"]) < 1e-6:
                raise UserError("Its prior must equal the last of its shares.")
        except KeyError as error:
            raise UserError(f"{path} is not a mastery model: it has no {error}.") from error
        except (UserError, AttributeError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not a valid mastery model. {error}") from error
        return net


def model_file(path: Path) -> Path:
    return path / "model.json" if path.is_dir() else path
