"""Timing, and writing a benchmark's results with the hardware and versions that they came from."""

import argparse
import contextlib
import importlib.metadata
import json
import os
import platform
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax

from gpuevo.tables.pieces import CORES

T = TypeVar("T")
RESULTS = Path(__file__).parent / "results"
PACKAGES = (
    "jax",
    "numpy",
    "pandas",
    "scikit-learn",
    "pycontree",
    "pytrees-rs",
    "wittgenstein",
    "imodels",
    "gplearn",
    "cupy-cuda13x",
)


def timed(work: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[T, float]:
    """Return what `work` returns, once the device has finished it, and the seconds that it took."""
    began = time.perf_counter()
    result = jax.block_until_ready(work(*arguments, **keywords))
    return result, round(time.perf_counter() - began, 4)


def arguments(description: str | None, name: str, cases: list[str]) -> argparse.ArgumentParser:
    """Return a parser with the options that every benchmark has."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, help="the cases to run")
    parser.add_argument("--output", type=Path, default=RESULTS / f"{name}.json")
    return parser


def environment() -> dict[str, Any]:
    """Describe this machine and checkout. Where git cannot name the commit, GPUEVO_COMMIT may."""
    processor, commit, versions = platform.processor(), os.environ.get("GPUEVO_COMMIT"), {}
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty"]
        commit = commit or subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {
        "device": jax.devices()[0].device_kind,
        "processor": processor,
        "cores": CORES,
        "commit": commit,
        "python": platform.python_version(),
        **versions,
    }


def record(path: Path, case: str, figures: dict[str, Any]) -> None:
    """Print one case's figures, and put them in the file at `path` in place of any earlier ones."""
    print(case, json.dumps(figures), flush=True)
    cases = json.loads(path.read_text()) if path.exists() else {}
    cases[case] = {**figures, "environment": environment()}
    lines = [f"  {json.dumps(name)}: {json.dumps(values)}" for name, values in cases.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def reproduce(description: str | None, family: str, experiments: dict[str, Callable[[bool], dict[str, Any]]]) -> None:
    """Run a paper's `experiments` from the command line. Each is told whether to run at full size."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", choices=["quick", "full"], default="quick", help="for two CPU cores, or one GPU")
    parser.add_argument("--only", nargs="+", choices=list(experiments), default=list(experiments))
    parser.add_argument("--output", type=Path, help="by default, in reproductions/results")
    options = parser.parse_args()
    output = options.output or RESULTS / f"paper_{family}_{options.size}.json"
    for name in options.only:
        try:
            figures, seconds = timed(experiments[name], options.size == "full")
        except FileNotFoundError as error:
            print(f"{name} is skipped: {error}", flush=True)
        else:
            record(output, name, {**figures, "whole_seconds": round(seconds, 1)})
