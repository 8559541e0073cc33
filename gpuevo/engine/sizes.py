"""Rounding sizes up, so that data of about one size shares a compiled program. Imports no JAX."""

from typing import Any, TypeVar

Integers = TypeVar("Integers")  # a Python int, or a NumPy or JAX array of integers


def ceil_div(dividend: Integers, divisor: Any) -> Integers:
    """Return `dividend / divisor`, rounded up."""
    return -(-dividend // divisor)  # type: ignore[operator]


def round_up(value: int, multiple: int) -> int:
    """Return the first multiple of `multiple` that is at least `value`."""
    return ceil_div(value, multiple) * multiple


def power_of_two(least: int, floor: int = 1) -> int:
    """Return the first power of two that is at least `least` and at least `floor`."""
    return 1 << (max(least, floor) - 1).bit_length()


def power_of_two_below(most: int) -> int:
    """Return the last power of two that is at most `most`, or 0 if there is none."""
    return power_of_two(most + 1) // 2
