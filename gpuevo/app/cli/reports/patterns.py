"""What `gpuevo patterns` does with a panel: say what it is, search or score, and report."""

import math
import time
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import gpuevo
from gpuevo.app.cli.console import before_the_search, print_result, print_status, search_begins
from gpuevo.app.cli.output import check_outputs
from gpuevo.app.cli.reading_options import take_reading_options
from gpuevo.app.mining.patterns import score_patterns
from gpuevo.engine.files import atomic_write
from gpuevo.io.names import find_column, find_columns
from gpuevo.patterns import Finding, Patterns, parse
from gpuevo.patterns.panel import shown_date
from gpuevo.text import format_list

QUESTION = ("horizon", "target", "where", "direction", "entry", "cost", "test_from")
PICTURES = ("png", "svg", "pdf")


def report_patterns(
    file: Path, score: list[str] | None, plot: Path | None, save: Path | None, as_json: bool, **flags: Any
) -> None:
    """Run the command. Its remaining `flags` are named after the arguments of `read_panel` and `mine_patterns`."""
    check_outputs({"--plot": plot, "--save": save, "--checkpoint": flags["checkpoint"]}, file)
    if plot is not None and plot.suffix.lower().lstrip(".") not in PICTURES:
        raise ValueError(f"--plot: the name must end in one of {', '.join(PICTURES)}")
    if score and flags["checkpoint"]:
        raise ValueError("--score searches for nothing, so there is nothing for --checkpoint to keep")
    own = [parse(text) for text in score or ()]
    try:
        flags["windows"] = [int(length) for length in flags["windows"].replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--windows: give numbers of rows, like 5,20,60, not {flags['windows']!r}") from None
    panel = gpuevo.read_panel(file, **take_reading_options(flags))
    values = panel.columns[2:]
    flags["units"] = flags["units"] and dict(_unit(pair, values) for pair in flags["units"].split(","))
    panel = panel.drop(columns=find_columns(values, flags.pop("drop") or [], "--drop"))
    before_the_search(lambda: print_status("\n".join(_understood(panel))))

    began = time.perf_counter()
    if own:
        found = score_patterns(own, panel, **{name: flags[name] for name in QUESTION})
        search_begins()
    else:
        found = gpuevo.mine_patterns(panel, **flags)
        print_status(f"{time.perf_counter() - began:.1f} s on {jax.devices()[0].device_kind}, compiling included")
    try:
        if save is not None:
            gpuevo.save(found, save)
        if plot is not None:
            _draw(found, plot)
    finally:
        print_result(str(found), _figures(found), as_json)


def _unit(pair: str, columns: Any) -> tuple[str, str]:
    name, equals, unit = pair.rpartition("=")
    if not equals or not unit.strip():
        raise ValueError(f"--units: give pairs like temp=C,dewp=C, not {pair!r}")
    return find_column(columns, name, "--units"), unit.strip()


def _understood(panel: pd.DataFrame) -> list[str]:
    dates, values = panel["date"].to_numpy(), panel.iloc[:, 2:]
    missing = int(values.isna().to_numpy().sum())
    return [
        f"{len(panel):,} rows in {panel['series'].nunique():,} series, "
        f"from {shown_date(dates.min())} to {shown_date(dates.max())}",
        f"columns: {format_list(list(values))}" + f"; {missing:,} values are missing" * bool(missing),
        *["; ".join(panel.attrs["notes"])] * bool(panel.attrs["notes"]),
    ]


def _draw(found: Patterns, path: Path) -> None:
    if not found:
        return print_status("warning: there is no pattern to plot")
    import matplotlib

    matplotlib.use("agg")
    with atomic_write(path) as file:
        return found.plot()[0].figure.savefig(file, format=path.suffix.lower().lstrip("."), dpi=130)


def _figures(found: Patterns) -> dict[str, Any]:
    def of(finding: Finding) -> dict[str, Any]:
        periods = {"": finding.overall, "train_": finding.train, "test_": finding.test}
        scores = {lead + name: value for lead, score in periods.items() for name, value in score._asdict().items()}
        known = {name: value if math.isfinite(value) else None for name, value in scores.items()}
        return {
            "pattern": str(finding.pattern),
            "significant": finding.significant,
            **known,
            "matching_now": finding.matching_now,
        }

    question = {
        "question": str(found.question),
        "direction": found.question.direction,
        "test_from": shown_date(found.test_from),
    }
    return {"summary": found.summary(), **question, "patterns": [of(finding) for finding in found]}
