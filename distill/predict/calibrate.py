"""From a model's outputs on held-out rows: probabilities that mean what they say, and the rule that picks labels.

The two are kept apart. A class of one row in 25 is seldom the most probable, so a rule that finds it must pick it at
a probability well under a half. Raising its probability instead would make that probability untrue.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.models.saved import Calibration
from distill.tasks.task import Task

# These standard deviations keep a handful of rows, or rows with no mistake among them, from giving extreme values.
LOG_SCALE_SPREAD, SHIFT_SPREAD = 1.0, 1.0
RARE = 4  # A class is rare if a typical row's class is more than so many times its size.
CHANCE_ROWS = 5  # These are added to every class's size, so that small classes do not look rare by chance.


def rarity(counts: Tensor) -> Tensor:
    """The logarithm of the weight that makes each rare class count like a typical one. It is 0 for the others."""
    typical = counts.square().sum() / counts.sum()
    ratios = (typical + CHANCE_ROWS) / (counts + CHANCE_ROWS)
    return ratios.log() * (ratios > RARE)


def calibrate(task: Task, outputs: Tensor, labels: Tensor, counts: Tensor) -> Calibration:
    """`counts` has each class's number of labelled rows."""
    if task.name == "regression":
        return Calibration()
    outputs = outputs.double()
    if task.name == "multilabel":
        scale, shift = best_fit(outputs, labels.double(), torch.eye(len(counts)))
        decision = -best_thresholds((scale * outputs + shift).sigmoid()).logit(1e-6)
    else:
        # One shared shift for the rare classes, since a shift for each class would mostly fit noise.
        decision = rarity(counts.double())
        held = labels.bincount(minlength=len(counts))
        # The few rows of a rare class may be too many or too few by chance, and all the labels tell its true share.
        weights = (len(labels) * counts.double() / counts.sum() / held.clamp_min(1)).where(decision > 0, 1)
        scale, shift = best_fit(outputs, labels, (decision * (held > 0))[None], weights)
    return Calibration(scale, shift.tolist(), decision.tolist())


def best_fit(
    outputs: Tensor, labels: Tensor, directions: Tensor, weights: Tensor | None = None
) -> tuple[float, Tensor]:
    """The scale, and the mix of `directions` as a shift, under which the labels are most likely."""
    loss = F.binary_cross_entropy_with_logits if labels.is_floating_point() else F.cross_entropy
    directions = directions.double()
    log_scale, mix = outputs.new_zeros((), requires_grad=True), outputs.new_zeros(len(directions), requires_grad=True)
    optimizer = torch.optim.LBFGS([log_scale, mix], max_iter=50, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        prior = (log_scale / LOG_SCALE_SPREAD).square() + (mix / SHIFT_SPREAD).square().sum()
        total = (
            loss(log_scale.exp() * outputs + mix @ directions, labels, weights, reduction="sum") + prior / 2
        ) / len(labels)
        total.backward()
        return total

    optimizer.step(cost)
    return float(log_scale.detach().exp()), mix.detach() @ directions


def best_thresholds(probabilities: Tensor) -> Tensor:
    """For each class, the threshold with the highest expected F1. It varies less than one chosen on a few labels."""
    falling = probabilities.sort(0, descending=True).values
    picked = torch.arange(1, len(falling) + 1)[:, None]
    # At its maximum, F1 gains from exactly the rows whose probability is above half of it.
    return (2 * falling.cumsum(0) / (picked + falling.sum(0))).amax(0) / 2
