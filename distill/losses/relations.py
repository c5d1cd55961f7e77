"""Losses that compare how the examples of a batch relate to each other. Any two feature shapes will do."""

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.losses.common import TINY, no_autocast, precise, unit
from distill.losses.features import fitnet


def rkd(student: Tensor, teacher: Tensor, distance_weight: float = 25.0, angle_weight: float = 50.0) -> Tensor:
    """Huber losses on the distances of all pairs and the angles of all triples (Park et al. 2019)."""
    if len(student) < 2:
        return precise(student).sum() * 0
    student_distances, student_angles = geometry(rows(student))
    teacher_distances, teacher_angles = geometry(rows(teacher))
    distance = F.smooth_l1_loss(student_distances, teacher_distances)
    return distance_weight * distance + angle_weight * F.smooth_l1_loss(student_angles, teacher_angles)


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


def geometry(points: Tensor) -> tuple[Tensor, Tensor]:
    """Distances relative to their mean (batch × batch), and cosines of angles (batch × batch × batch)."""
    count, dtype = len(points), points.dtype
    # Both follow from the squared distances, so no step costs batch × batch × width in memory. Centring the
    # points and using doubles keeps a shared offset from drowning their differences.
    products = gram((points - points[:1]).double())
    lengths = products.diagonal()
    squares = lengths[:, None] + lengths - 2 * products
    apart = squares > 1e-13 * (lengths[:, None] + lengths) + TINY**2
    same = torch.eye(count, dtype=torch.bool, device=points.device)
    distances = squares.clamp_min(1e-12).sqrt().masked_fill(same, 0)
    inverse = (squares.where(apart, 1).rsqrt() * apart).to(dtype)
    # By the law of cosines, at the first of the three points.
    doubled = (squares[:, :, None] + squares[:, None, :] - squares).to(dtype)
    angles = doubled * (inverse / 2)[:, :, None] * inverse[:, None, :]
    return (distances * (count * (count - 1) / distances.sum())).to(dtype), angles


def neighbours(points: Tensor) -> Tensor:
    kernel = gram(unit(points)).clamp_min(-1) + 1  # rounding can take a cosine below -1
    return kernel / kernel.sum(-1, keepdim=True)
