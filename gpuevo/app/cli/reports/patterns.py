"""What `gpuevo patterns` does with a panel: describe it, search or score, and report."""

import json
import math
import time
from pathlib import Path
from typing import Any

import pandas as pd

from gpuevo.app.cli.console import print_result, print_status
from gpuevo.app.cli.output import check_outputs
from gpuevo.app.cli.reading_options import pop_reading_options
from gpuevo.app.cli.reports.timing import print_timing
from gpuevo.app.mining.pattern_search import QUESTION_ARGUMENTS, PatternArguments, search_and_test
from gpuevo.app.mining.patterns import score_patterns
from gpuevo.engine.files import atomic_write
from gpuevo.io.names import find_column, find_columns
from gpuevo.io.panel import read_panel
from gpuevo.patterns import Finding, Patterns, parse
from gpuevo.patterns.panel import format_date
from gpuevo.text import format_list, format_text

SCORING_FLAGS = (*QUESTION_ARGUMENTS, "test_from", "test_series", "exclude")
PLOT_FORMATS = ("png", "svg", "pdf")
PLOT_DPI = 130  # about 1,000 pixels wide


def report_patterns(
    file: Path,
    score: list[str] | None,
    plot: Path | None,
    save: Path | None,
    backtest: bool,
    alarms: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run the command. Its remaining `flags` are named after the arguments of `read_panel` and `mine_patterns`."""
    check_outputs({"--plot": plot, "--save": save, "--checkpoint": flags["checkpoint"]}, file)
    if plot is not None and plot.suffix.lower().lstrip(".") not in PLOT_FORMATS:
        raise ValueError(f"--plot: the name must end in one of {', '.join(PLOT_FORMATS)}")
    if score and flags["checkpoint"]:
        raise ValueError("--score searches for nothing, so there is nothing for --checkpoint to keep")
    if score and flags["folds"] is not None:
        raise ValueError("--score searches for nothing, so there is nothing for --folds to walk; give --test-from")
    given = [parse(text) for text in score or ()]
    try:
        flags["windows"] = [int(length) for length in flags["windows"].replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--windows: give numbers of rows, like 5,20,60, not {flags['windows']!r}") from None
    panel = read_panel(file, **pop_reading_options(flags))
    values = panel.columns[2:]
    flags["units"] = flags["units"] and dict(_parse_unit(pair, values) for pair in flags["units"].split(","))
    panel = panel.drop(columns=find_columns(values, flags.pop("drop") or [], "--drop"))
    flags["exclude"] = find_columns(values, flags["exclude"] or [], "--exclude")
    flags["test_series"] = flags["test_series"] and _parse_series(flags["test_series"])

    def describe_input() -> None:
        """Called only once the input has passed every check, so that an error is the only line."""
        print_status(_describe_panel(panel))

    began = time.perf_counter()
    if given:
        found = score_patterns(given, panel, **{name: flags[name] for name in SCORING_FLAGS})
        describe_input()
    else:
        found, stopped_by = search_and_test(panel, PatternArguments(**flags), describe_input)
        print_timing(began, stopped_by)
    texts, figures = [str(found)], _to_json(found) | ({} if given else {"stopped_by": stopped_by})
    try:
        if save is not None:
            from gpuevo.app.saving.files import save as save_model

            save_model(found, save)
        if plot is not None:
            _save_plot(found, plot)
        if backtest and any(found.folds or [found]):
            texts.append(str(traded := found.backtest()))
            figures["backtest"] = {"pattern": _finite(traded.pattern), "baseline": _finite(traded.baseline)}
        if alarms and found:
            by_series = found.alarms()
            shown = by_series.rename(index=format_text).reset_index()
            texts.append(shown.to_string(index=False, float_format="{:.2f}".format, na_rep="-"))
            figures["alarms"] = json.loads(by_series.reset_index().to_json(orient="records"))
    finally:
        print_result("\n\n".join(texts), figures, as_json)


def _parse_series(text: str) -> float | list[str]:
    """Return a share or a count, or else names. One name that is a number needs a comma after it."""
    try:
        return float(text)
    except ValueError:
        return [name.strip() for name in text.split(",") if name.strip()]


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


def _finite(record: Any, prefix: str = "") -> dict[str, Any]:
    """Return the numbers of a named tuple, with `None` for those that JSON cannot hold."""
    numbers = {name: value for name, value in record._asdict().items() if isinstance(value, int | float)}
    return {prefix + name: value if math.isfinite(value) else None for name, value in numbers.items()}


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "pattern": str(finding.pattern),
        "significant": finding.significant,
        **_finite(finding.overall),
        **_finite(finding.train, "train_"),
        **_finite(finding.test, "test_"),
        "matching_now": finding.matching_now,
        **({} if finding.detection is None else {"detection": _finite(finding.detection)}),
    }


def _test_json(found: Patterns) -> dict[str, Any]:
    start = None if found.test_from is None else format_date(found.test_from)
    series = {"test_series": found.split.test_series} if found.split and found.split.test_series else {}
    return {"test_from": start, **series, "patterns": list(map(_finding_json, found))}


def _to_json(found: Patterns) -> dict[str, Any]:
    figures = {"summary": found.summary(), "question": str(found.question), "direction": found.question.direction}
    walked = (
        {}
        if found.together is None
        else {"together": _finite(found.together), "folds": list(map(_test_json, found.folds))}
    )
    return figures | _test_json(found) | {"holds": found.holds} | walked
