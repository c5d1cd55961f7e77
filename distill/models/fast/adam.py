"""Adam on chosen rows of a table, and the closed form of what Adam does to a row without a gradient.

A row last updated at step s has, k idle steps later, the moments m·β1^k and v·β2^k, so each of those steps moves
it by  m · size_k / (√v + eps_k),  where size_k and eps_k absorb the powers of β, the bias corrections, the learning
rate and the weight decay, and are the same for all rows of that s. The `log` keeps, for each s, the sums of
size_k · eps_k^n for n = -1 to 2. They give the total move by two-point Gaussian quadrature over eps_k, which is
exact to rounding unless √v is near eps. There it errs most in the first steps: by under 1 % with the usual β.
"""

import math

import numba
import numpy as np

from distill.models.fast.runtime import INTEGERS, MATRIX, helper, inline, kernel

LOG_COLUMNS = 5  # the four sums, then the logarithm of all weight decay up to that step
_LOG, _REAL = numba.float64[:, ::1], numba.float64
_STATE = MATRIX, MATRIX, MATRIX, INTEGERS, _LOG, numba.int64, _REAL, _REAL


@inline
def _flushed(x: float) -> np.float32:
    """Idle moments decay into denormal numbers, which processors handle slowly."""
    return np.float32(0) if abs(x) < np.float32(1e-35) else np.float32(x)


@kernel((_LOG, numba.int64, *[_REAL] * 5))
def record(log: np.ndarray, now: int, beta1: float, beta2: float, size: float, eps: float, decay: float) -> None:
    """Add step `now` to the sums of the steps before it, as far back as momentum lasts."""
    log[now, 4] = log[now - 1, 4] + math.log(decay)
    root = math.sqrt(beta2)
    for since in range(now - 1, max(now - 1 - int(25 / (1 - beta1)), -1), -1):
        size, eps = size * beta1 / root, eps / root
        term = size * math.exp(log[since, 4] - log[now, 4]) / eps
        for power in range(4):
            log[since, power] += term
            term *= eps


@helper
def _catch_up_row(
    w: np.ndarray, m: np.ndarray, v: np.ndarray, log: np.ndarray, since: int, now: int, beta1: float, beta2: float
) -> None:
    total, mean, variance, pole = log[since, 1], 1.0, 0.0, 1.0
    if total > 1e-30:
        harmonic, mean, square = total / log[since, 0], log[since, 2] / total, log[since, 3] / total
        if mean - harmonic > 1e-8 * mean:
            variance = square - mean**2
            pole = variance / (mean - harmonic)
    size, eps, spread, shift = np.float32(total), np.float32(mean), np.float32(variance), np.float32(pole)
    decay = np.float32(math.exp(log[now, 4] - log[since, 4]))
    keep_m, keep_v = _flushed(beta1 ** float(now - since)), _flushed(beta2 ** float(now - since))
    for i in range(len(w)):
        root = np.sqrt(v[i])
        w[i] = decay * (w[i] - size * m[i] / (root + eps - spread / (root + shift)))
        m[i], v[i] = _flushed(m[i] * keep_m), _flushed(v[i] * keep_v)


@kernel((numba.int64, *_STATE, INTEGERS, MATRIX), parallel=True)
def catch_up(
    parts: int,
    table: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    seen: np.ndarray,
    log: np.ndarray,
    now: int,
    beta1: float,
    beta2: float,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Bring these distinct rows up to step `now`, and copy them to `out` unless that is empty."""
    for part in numba.prange(parts):
        for index in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
            row = rows[index]
            if seen[row] < now:
                _catch_up_row(table[row], m[row], v[row], log, seen[row], now, beta1, beta2)
                seen[row] = now
            if len(out):
                source, target = table[row], out[index]
                for i in range(len(target)):
                    target[i] = source[i]


@helper
def _update_row(w: np.ndarray, m: np.ndarray, v: np.ndarray, gradient: np.ndarray, factors: np.ndarray) -> None:
    new_m, keep_v, new_v, size, eps, decay = factors[0], factors[1], factors[2], factors[3], factors[4], factors[5]
    for i in range(len(w)):
        g = gradient[i]
        first, second = _flushed(m[i] + new_m * (g - m[i])), _flushed(keep_v * v[i] + new_v * g * g)
        w[i] = decay * w[i] - size * first / (np.sqrt(second) + eps)
        m[i], v[i] = first, second


@kernel((numba.int64, MATRIX, MATRIX, MATRIX, INTEGERS, MATRIX, numba.float32[::1]), parallel=True)
def update(
    parts: int,
    table: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    factors: np.ndarray,
) -> None:
    """One Adam step on distinct, current rows. `factors`: 1 - β1, β2, 1 - β2, step size, eps and decay."""
    for part in numba.prange(parts):
        for index in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
            row = rows[index]
            _update_row(table[row], m[row], v[row], gradient[index], factors)
