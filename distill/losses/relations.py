"""Losses that compare how the examples of a batch relate to each other. Any two feature shapes will do."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from distill.losses.common import TINY, no_autocast, precise, unit
from distill.losses.features import fitnet

TRIPLES_AT_ONCE = 2**16  # So many stay in a processor's cache.


def rkd(student: Tensor, teacher: Tensor, distance_weight: float = 25.0, angle_weight: float = 50.0) -> Tensor:
    """Huber losses on the distances of all pairs and the angles of all triples (Park et al. 2019)."""
    if len(student) < 2:
        return precise(student).sum() * 0
    points = rows(student)
    (distances, *own), (target_distances, *target) = geometry(points), geometry(rows(teacher).detach())
    loss = distance_weight * F.smooth_l1_loss(distances, target_distances) + angle_weight * AngleLoss.apply(
        *own, *target
    )
    return loss.to(points.dtype)


def similarity(student: Tensor, teacher: Tensor) -> Tensor:
    """Mean squared difference of the row-normalised Gram matrices (Tung and Mori 2019)."""
    return fitnet(unit(gram(rows(student))), unit(gram(rows(teacher))))


def pkt(student: Tensor, teacher: Tensor) -> Tensor:
    """KL divergence of each example's cosine similarities to the others (Passalis and Tefas 2018)."""
    own, target = neighbours(rows(student)), neighbours(rows(teacher))
    return (target * ((target + 1e-7) / (own + 1e-7)).log()).mean()


def rows(features: Tensor) -> Tensor:
    return precise(features).reshape(len(features), -1)


def gram(vectors: Tensor) -> Tensor:
    with no_autocast(vectors):
        return vectors @ vectors.mT


def geometry(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each pair: its distance relative to the mean one, its squared distance, and one over its distance or 0."""
    count = len(points)
    # Centring the points and using doubles keeps a shared offset from drowning their differences.
    products = gram((points - points[:1]).double())
    lengths = products.diagonal()
    squares = lengths[:, None] + lengths - 2 * products
    apart = squares > 1e-13 * (lengths[:, None] + lengths) + TINY**2
    same = torch.eye(count, dtype=torch.bool, device=points.device)
    distances = squares.clamp_min(1e-12).sqrt().masked_fill(same, 0)
    return distances * (count * (count - 1) / distances.sum()), squares, squares.where(apart, 1).rsqrt() * apart


class AngleLoss(torch.autograd.Function):
    """The mean Huber loss on the cosines of all triples, from both models' squared and inverse distances.

    It takes a few corners at a time and finds their gradient at once, so the batch³ cosines are never all held.
    """

    @staticmethod
    def forward(ctx: Any, squares: Tensor, inverse: Tensor, *target: Tensor) -> Tensor:
        count, total = len(squares), squares.new_zeros(())
        to_squares, to_inverse = torch.zeros_like(squares), torch.zeros_like(inverse)
        step = max(1, TRIPLES_AT_ONCE * (1 if squares.is_cpu else 256) // count**2)
        for corners in (slice(start, start + step) for start in range(0, count, step)):
            own, scales = cosines(squares, inverse, corners)
            gaps = own - cosines(target[0], target[1], corners)[0]
            slopes = gaps.clamp(-1, 1)
            total += slopes.flatten() @ gaps.sub_(slopes, alpha=0.5).flatten()
            # A cosine is symmetric in the corner's two sides, so each side gets twice its own term.
            to_inverse[corners] = 2 * own.mul_(slopes).sum(2)
            to_squares[corners] += 2 * scales.mul_(slopes).sum(2)
            to_squares -= scales.sum(0)
        ctx.gradients = to_squares / count**3, to_inverse / inverse.where(inverse > 0, 1) / count**3
        return total / count**3

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient * ctx.gradients[0], gradient * ctx.gradients[1], None, None


def cosines(squares: Tensor, inverse: Tensor, corners: slice) -> tuple[Tensor, Tensor]:
    """By the law of cosines, those between any two points as seen from each corner, and the law's factor 1 / 2ab."""
    scales = inverse[corners, :, None] / 2 * inverse[corners, None, :]
    return (squares[corners, :, None] + squares[corners, None, :]).sub_(squares).mul_(scales), scales


def neighbours(points: Tensor) -> Tensor:
    kernel = gram(unit(points)).clamp_min(-1) + 1  # rounding can take a cosine below -1
    return kernel / kernel.sum(-1, keepdim=True)
