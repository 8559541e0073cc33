"""Checks of numeric arguments, whose errors name the argument. Imports no JAX."""

import math
import numbers
from typing import Any

UNLIMITED = 2**31 - 1


def check_whole(name: str, value: Any, low: int = 0, high: int = UNLIMITED) -> int:
    """Return `value` as an int, or raise a `ValueError` that names the setting."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == UNLIMITED else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def check_real(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """Return `value` as a finite float, or raise a `ValueError` that names the setting."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not math.isfinite(value) or not low <= float(value) <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")
    return float(value)
