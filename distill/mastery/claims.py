"""The post's net and claims, as conf/claims/mastery.yaml declares them, and their verdicts."""

from importlib.resources import files
from typing import Any

import numpy as np
import yaml

from distill.mastery.net import Net

Estimate = tuple[float, float, float]  # a value and its 95 % interval


def declared() -> Any:
    return yaml.safe_load((files("distill.conf") / "claims/mastery.yaml").read_bytes())


def post_net() -> Net:
    simulation = declared()["simulation"]
    return Net.from_pairs(simulation["prior"], simulation["exercises"])


def judge(claim: dict[str, Any], estimate: Estimate | str) -> dict[str, Any]:
    """`estimate` may be the reason why there is none."""
    effect, low, high = (np.nan, np.nan, np.nan) if isinstance(estimate, str) else estimate
    side = "above" if "above" in claim else "below"
    sides = {"above": low > claim[side], "below": high < claim[side]}
    verdict = "supported" if sides[side] else "contradicted" if any(sides.values()) else "inconclusive"
    return {
        "claim": claim["claim"],
        "effect": effect,
        "ci_low": low,
        "ci_high": high,
        "expected": f"{side} {claim[side]}",
        "verdict": verdict,
        "measure": estimate if isinstance(estimate, str) else claim["meaning"],
    }
