"""The line that says how long a search took, and whether it was cut short."""

import time

import jax

from gpuevo.app.cli.console import print_status

EARLY_ENDINGS = {"interrupt": "interrupted", "time_limit": "stopped at the time limit"}


def print_timing(began: float, stopped_by: str) -> None:
    """Report a search that `began` at that reading of `perf_counter`."""
    ending = f"; {EARLY_ENDINGS[stopped_by]}, with the best so far" if stopped_by in EARLY_ENDINGS else ""
    print_status(f"{time.perf_counter() - began:.1f} s on {jax.devices()[0].device_kind}, compiling included{ending}")
