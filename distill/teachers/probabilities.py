"""Turning a teacher's numbers into logits, whether they are logits, probabilities, rounded or only the top few."""

from collections.abc import Callable

import torch
from torch import Tensor

from distill.errors import UserError

READINGS = ("auto", "logits", "probabilities")
LEAST_PROBABILITY = 1e-8
LEAST_REMAINDER = 1e-3  # The classes that a row leaves out share at least this, since rounding hides as much.
ROUNDING = 0.05  # How far rounding may move a row's sum, unless it was to one decimal.


def as_logits(values: Tensor, reading: str, place: Callable[[int], str]) -> tuple[Tensor, str]:
    """The logits, and how the values were read. NaN is a blank cell, and `place` names a row for messages."""
    given = ~values.isnan().all(1)
    filled = values.nan_to_num(0, torch.inf, -torch.inf)
    # Gaps among values that are never positive mean the logarithms of the top few probabilities.
    logarithms = reading == "auto" and (filled <= 0).all() and not values[given].isfinite().all()
    if logarithms and (values.exp().nansum(1) < 1 + ROUNDING).all():
        return from_probabilities(values.exp()), "log-probabilities"
    least_percent = 50 if (filled == 0).float().mean() > 0.5 else 95
    percent = bool((filled >= 0).all() and least_percent < filled[given].sum(1).median() < 105)
    shares = filled / 100 if percent else filled
    sums = shares.sum(1)
    rounding = 0.25 if torch.allclose(shares, shares.round(decimals=1)) else ROUNDING
    whole, partial = (sums - 1).abs() <= rounding, (sums < 1) & (shares == 0).any(1)
    fits = ((whole | partial) & (shares >= 0).all(1)) | ~given
    if reading == "auto":
        fitting = float(fits[given].float().mean())
        if fitting < 0.5 and ((filled < 0) | (filled > 1)).any():
            reading = "logits"
        elif fitting < 0.9:
            row = int((~fits).nonzero()[0])
            raise UserError(
                f"{place(row)} sums to {filled[row].sum():.3g}, and {1 - fitting:.0%} of the rows are no "
                "probabilities, but the values do not look like logits either. Set teacher.values=probabilities, "
                "which rescales each row, or teacher.values=logits."
            )
    if reading == "logits":
        return values, "logits"
    if len(wrong := ((shares < 0) | shares.isinf()).any(1).nonzero()):
        raise UserError(f"{place(int(wrong[0]))} has a negative or infinite value among probabilities. Correct it.")
    how = "percentages" if percent else "probabilities"
    if short := int((given & ~whole).sum()):
        how += f", of which {short:,} row{'s' * (short != 1)} did not sum to {100 if percent else 1}"
    return from_probabilities(shares), how


def from_probabilities(shares: Tensor) -> Tensor:
    """What a row lacks of 1 goes evenly to its classes at zero, all below a listed one. A row of zeros gives NaN."""
    shares = shares.nan_to_num(0)
    absent, sums = shares == 0, shares.sum(1, keepdim=True)
    remainder = (1 - sums).clamp_min(LEAST_REMAINDER) / absent.sum(1, keepdim=True)
    smallest = shares.masked_fill(absent, torch.inf).amin(1, keepdim=True)
    logarithms = torch.where(absent, remainder.minimum(0.99 * smallest), shares).clamp_min(LEAST_PROBABILITY).log()
    return (logarithms - logarithms.mean(1, keepdim=True)).masked_fill_(sums == 0, torch.nan)
