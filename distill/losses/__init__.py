"""Loss terms. Most are pure functions of `(student, teacher)`; those with parameters of their own are modules."""

from distill.losses.common import stackable
from distill.losses.crd import CRD
from distill.losses.features import FitNet, attention, fitnet
from distill.losses.labels import binary_cross_entropy, cross_entropy, squared_error
from distill.losses.logits import consistency, dist, dkd, kd, mse_logits, mse_probs, sigmoid_kd
from distill.losses.relations import pkt, rkd, similarity
from distill.losses.review import ReviewKD
from distill.losses.transformers import MiniLM, TinyBERT

__all__ = [
    "CRD",
    "FitNet",
    "MiniLM",
    "ReviewKD",
    "TinyBERT",
    "attention",
    "binary_cross_entropy",
    "consistency",
    "cross_entropy",
    "dist",
    "dkd",
    "fitnet",
    "kd",
    "mse_logits",
    "mse_probs",
    "pkt",
    "rkd",
    "sigmoid_kd",
    "similarity",
    "squared_error",
    "stackable",
]
