"""Losses that compare how the examples of a batch relate to each other. Any two feature shapes will do."""

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.losses.common import no_autocast, precise, unit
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
    count = len(points)
    steps = points.unsqueeze(0) - points.unsqueeze(1)  # expanding the square instead would lose a shared offset
    same = torch.eye(count, dtype=torch.bool, device=points.device)
    distances = torch.linalg.vector_norm(steps, dim=-1).clamp_min(1e-6).masked_fill(same, 0)
    return distances * (count * (count - 1) / distances.sum()), gram(unit(steps))


def neighbours(points: Tensor) -> Tensor:
    kernel = gram(unit(points)).clamp_min(-1) + 1  # rounding can take a cosine below -1
    return kernel / kernel.sum(-1, keepdim=True)
