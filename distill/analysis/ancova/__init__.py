"""Analysis of covariance, for experiments with people."""

from distill.analysis.ancova.model import Ancova, ancova

__all__ = ["Ancova", "ancova"]
