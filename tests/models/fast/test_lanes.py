import numba
import numpy as np

from distill.models.fast.lanes import LANES, load, sigmoid, store, tanh


@numba.njit
def fill(values):
    for column in range(0, values.shape[1], LANES):
        store(values, 1, column, sigmoid(load(values, 0, column)))
        store(values, 2, column, tanh(load(values, 0, column)))


def test_gate_functions_are_accurate_to_float32():
    magnitudes = np.append(np.geomspace(1e-12, 200, 3996), [0, 1e30, np.inf, np.nan])
    values = np.tile(np.append(magnitudes, -magnitudes).astype(np.float32), (3, 1))
    fill(values)
    x = values[0].astype(np.float64)
    np.testing.assert_allclose(values[1], 1 / (1 + np.exp(-x.clip(-700))), rtol=3e-7, atol=1e-17)
    np.testing.assert_allclose(values[2], np.tanh(x), rtol=3e-7)
