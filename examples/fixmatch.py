"""FixMatch (Sohn et al. 2020) on the digits, beside its controls: python examples/fixmatch.py"""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor, nn

import distill
from distill.data import digits


def pseudo_label(student: Tensor, teacher: Tensor) -> Tensor:
    return F.cross_entropy(student, teacher.argmax(1))


def fixmatch(setup: distill.Setup) -> list[distill.Lesson]:
    """A confident guess on a weak view is the label for a strong view of the same example."""
    student = setup.student
    weak = setup.view(distill.views.affine, turn=0.05, zoom=0.03, shear=0.04, shift=0.03)
    loss = distill.Loss(distill.Recipe(pseudo_label), clean=True, threshold=0.95)
    terms = replace(setup, losses=[loss]).learning_from(student, source_view=weak)
    return [*setup.pretraining(student), distill.Lesson({student: terms})]


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(400, 64), nn.ReLU(), nn.Linear(64, 10))


if __name__ == "__main__":
    strategies = ["direct", "direct_longer", "self_training", fixmatch]
    few = distill.Splitting(labels=100)
    report = distill.compare(
        digits.load(), network, None, strategies, splitting=few, baselines=["self_training"], seeds=5
    )
    print(report.comparisons[["condition", "baseline", "difference", "verdict"]])
