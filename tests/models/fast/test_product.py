from unittest.mock import patch

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from distill.models.fast import product


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 450), st.integers(0, 200), st.integers(1, 140), st.booleans(), st.booleans())
def test_the_kernel_gives_the_product_of_any_shapes_and_layouts(rows, depth, columns, turn_left, turn_right):
    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(rows, depth, generator=generator), torch.randn(depth, columns, generator=generator)
    left, right = (it.T.contiguous().T if turn else it for it, turn in ((left, turn_left), (right, turn_right)))
    with patch.object(product, "SLOW_BLAS", True):
        found = product.product(left, right, "test")
    torch.testing.assert_close(found, left @ right, atol=1e-4, rtol=1e-4)
