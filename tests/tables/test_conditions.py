"""Conditions on raw values."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from gpuevo.tables.conditions import Range


@given(st.floats(allow_nan=False) | st.floats(allow_nan=False, width=32))
@example(1.7)
@example(0.1)
@example(1e300)
@example(-1e300)
@example(-1e-300)
def test_a_float32_column_is_parted_as_its_exact_values_are(bound):
    with np.errstate(all="ignore"):
        near = np.float32(bound)
        values = np.float32([near, *np.nextafter(near, np.float32([-np.inf, np.inf])), 0, -np.inf, np.inf, np.nan])
    assert Range(0, "x", high=bound).holds(values).tolist() == [value <= bound for value in values.tolist()]
    assert Range(0, "x", low=bound).holds(values).tolist() == [value > bound for value in values.tolist()]
