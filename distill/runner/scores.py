"""How a job scores a model's outputs while it trains."""

import pkgutil

from torch import Tensor

from distill.data.dataset import Dataset
from distill.errors import require
from distill.recipe import Recipe
from distill.tasks.metrics import default_metrics, find_metric, is_built_in


class Scorer:
    def __init__(self, data: Dataset, metric: str | None, cost: Recipe) -> None:
        """`cost` is the loss on labels that validation and test report."""
        name = metric or default_metrics(data.task.name)[0]
        self.data, self.cost, self.metric = data, cost, find_metric(name, data.task.name)
        require(self.metric.selects, f"metric={name} cannot choose an epoch. Use `distill report --metric {name}`.")
        # A user's metric is known by its code, as a loss is.
        self.identity = cost, name if is_built_in(name) else pkgutil.resolve_name(name)

    def __call__(self, logits: Tensor, rows: Tensor) -> tuple[float, float]:
        """The metric and the cost."""
        labels = self.data.labels[rows]
        score = self.metric(self.data.in_units(logits).numpy(), self.data.in_units(labels).numpy())
        return score, float(self.cost.target(logits, labels, **self.cost.options))
