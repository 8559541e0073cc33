"""What `gpuevo patterns` does with a panel: describe it, search or score, and report."""

import math
import time
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from gpuevo.app.cli.console import print_result, print_status
from gpuevo.app.cli.output import check_outputs
from gpuevo.app.cli.reading_options import pop_reading_options
from gpuevo.app.mining.patterns import score_patterns, search_and_test
from gpuevo.app.saving.files import save as save_model
from gpuevo.engine.files import atomic_write
from gpuevo.io.names import find_column, find_columns
from gpuevo.io.panel import read_panel
from gpuevo.patterns import Finding, Patterns, parse
from gpuevo.patterns.panel import format_date
from gpuevo.text import format_list

SCORING_FLAGS = ("horizon", "target", "where", "direction", "entry", "cost", "test_from")
PLOT_FORMATS = ("png", "svg", "pdf")
PLOT_DPI = 130  # about 1,000 pixels wide


def report_patterns(
    file: Path, score: list[str] | None, plot: Path | None, save: Path | None, as_json: bool, **flags: Any
) -> None:
    """Run the command. Its remaining `flags` are named after the arguments of `read_panel` and `mine_patterns`."""
    check_outputs({"--plot": plot, "--save": save, "--checkpoint": flags["checkpoint"]}, file)
    if plot is not None and plot.suffix.lower().lstrip(".") not in PLOT_FORMATS:
        raise ValueError(f"--plot: the name must end in one of {', '.join(PLOT_FORMATS)}")
    if score and flags["checkpoint"]:
        raise ValueError("--score searches for nothing, so there is nothing for --checkpoint to keep")
    given = [parse(text) for text in score or ()]
    try:
        flags["windows"] = [int(length) for length in flags["windows"].replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--windows: give numbers of rows, like 5,20,60, not {flags['windows']!r}") from None
    panel = read_panel(file, **pop_reading_options(flags))
    values = panel.columns[2:]
    flags["units"] = flags["units"] and dict(_parse_unit(pair, values) for pair in flags["units"].split(","))
    panel = panel.drop(columns=find_columns(values, flags.pop("drop") or [], "--drop"))

    def describe_input() -> None:
        """Called only once the input has passed every check, so that an error is the only line."""
        print_status(_describe_panel(panel))

    began = time.perf_counter()
    if given:
        found = score_patterns(given, panel, **{name: flags[name] for name in SCORING_FLAGS})
        describe_input()
    else:
        found = search_and_test(panel, on_start=describe_input, **flags)
        print_status(f"{time.perf_counter() - began:.1f} s on {jax.devices()[0].device_kind}, compiling included")
    try:
        if save is not None:
            save_model(found, save)
        if plot is not None:
            _save_plot(found, plot)
    finally:
        print_result(str(found), _to_json(found), as_json)


def _parse_unit(pair: str, columns: Any) -> tuple[str, str]:
    name, equals, unit = pair.rpartition("=")
    if not equals or not unit.strip():
        raise ValueError(f"--units: give pairs like temp=C,dewp=C, not {pair!r}")
    return find_column(columns, name, "--units"), unit.strip()


def _describe_panel(panel: pd.DataFrame) -> str:
    dates, values = panel["date"].to_numpy(), panel.iloc[:, 2:]
    span = f"from {format_date(dates.min())} to {format_date(dates.max())}"
    columns = f"columns: {format_list(list(values))}"
    if missing := int(values.isna().to_numpy().sum()):
        columns += f"; {missing:,} values are missing"
    lines = [f"{len(panel):,} rows in {panel['series'].nunique():,} series, {span}", columns]
    if notes := panel.attrs["notes"]:
        lines.append("; ".join(notes))
    return "\n".join(lines)


def _save_plot(found: Patterns, path: Path) -> None:
    if not found:
        return print_status("warning: there is no pattern to plot")
    import matplotlib

    matplotlib.use("agg")
    with atomic_write(path) as file:
        return found.plot()[0].figure.savefig(file, format=path.suffix.lower().lstrip("."), dpi=PLOT_DPI)


def _to_json(found: Patterns) -> dict[str, Any]:
    def finding_json(finding: Finding) -> dict[str, Any]:
        periods = {"": finding.overall, "train_": finding.train, "test_": finding.test}
        scores = {prefix + name: value for prefix, score in periods.items() for name, value in score._asdict().items()}
        finite = {name: value if math.isfinite(value) else None for name, value in scores.items()}
        return {
            "pattern": str(finding.pattern),
            "significant": finding.significant,
            **finite,
            "matching_now": finding.matching_now,
        }

    question = {
        "question": str(found.question),
        "direction": found.question.direction,
        "test_from": format_date(found.test_from),
    }
    return {"summary": found.summary(), **question, "patterns": [finding_json(finding) for finding in found]}
