"""The made parts of docs/papers/trees.md."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from reproductions.pages import number, span, table
from reproductions.trees.published import SECONDS

PARTS = ("passing over the rows", "listing paths and storing counts", "selection, operators and fitness")


def _name(measured: dict[str, Any]) -> str:
    millions = f"{measured['rows'] / 1e6:g}M"
    return f"planted, {millions} x {measured['attributes']}" if measured.get("planted") else f"board, {millions}"


def _generation_ms(study: dict[str, Any], measured: dict[str, Any]) -> float:
    return 1000 * np.median(measured["seconds"]) / study["generations"]


def _shares(measured: dict[str, Any]) -> np.ndarray:
    """Return the percentage of a run that each of `PARTS` takes."""
    whole, counting, idle = (np.median(measured[f"{part}_seconds"]) for part in ("partial", "counting", "bookkeeping"))
    return 100 * np.array([counting - idle, idle, whole - counting]) / whole


def _rows(study: dict[str, Any]) -> dict[str, str]:
    runs, baselines, over = [], [], {"older": [], "serial": [], "cuda": []}
    for each in study["tables"]:
        (serial, card), ours = SECONDS[each["rows"], each["attributes"]], _generation_ms(study, each)
        ratios = card / np.median(each["seconds"]), each["serial_ms"] / ours, each["cuda_ms"] / ours
        over = {name: [*values, ratio] for (name, values), ratio in zip(over.items(), ratios, strict=True)}
        found = span(each["leaves"], places=0), span(each["fresh_accuracy"], places=1 if each["planted"] else 3)
        theirs = f"{serial:,}" if serial else "", f"{card:,}"
        runs.append((_name(each), *theirs, span(each["seconds"]), f"{each['tests']:,}", *found))
        baselines.append(
            (_name(each), *map(number, (ours, each["serial_ms"], each["cuda_ms"], *ratios[1:], ratios[0])))
        )
    boards = [each for each in study["tables"] if not each["planted"]]
    header = "Table", "Their CPU, s", "Their GPU, s", "Ours, s", "Thresholds", "Leaves", "Accuracy, %"
    times = "Table", "Our generation, ms", "One core, ms", "CUDA design, ms"
    return {
        "rows": table(header, runs),
        "baselines": table((*times, "Over one core", "Over the CUDA design", "Over their older card"), baselines),
        "seconds": span([np.median(each["seconds"]) for each in study["tables"]]),
        "leaves": span([each["leaves"] for each in boards], places=0),
        "accuracy": span([each["fresh_accuracy"] for each in boards], places=3),
        **{f"over-{name}": span(values) for name, values in over.items()},
    }


def _counting(study: dict[str, Any]) -> dict[str, str]:
    tables, rows, gains = study["tables"], [], []
    for each in tables:
        whole, partial = np.median(each["whole_seconds"]), np.median(each["partial_seconds"])
        nodes = (f"{np.mean(each[f'{way}_nodes']):.0f}" for way in ("whole", "partial"))
        gains.append(whole / partial)
        rows.append(
            (_name(each), *nodes, span(each["whole_seconds"]), span(each["partial_seconds"]), number(gains[-1]))
        )

    def best(kind: str) -> str:
        return ", ".join(min(each[kind], key=each[kind].get) for each in tables)

    header = "Table", "Whole: nodes a generation", "Partial: nodes", "Whole, s", "Partial, s", "Speed-up"
    return {
        "recounting": table(header, rows),
        "partial-gain": span(gains),
        "pass-share": " and ".join(f"{_shares(each)[0]:.0f}%" for each in (tables[0], tables[-1])),
        "best-launch": ", ".join(dict.fromkeys(best("cuda_ms").split(", "))),
        "best-chunks": best("chunk_ms"),
    }


def _attributes(study: dict[str, Any]) -> dict[str, str]:
    tables = study["tables"]
    gains = [each["serial_ms"] / _generation_ms(study, each) for each in tables]
    return {
        "small-seconds": span([np.median(each["seconds"]) for each in tables]),
        "small-gain": span(gains),
        "small-leaves": span([each["leaves"] for each in tables], places=0),
        "small-accuracy": f"{np.min([each['fresh_accuracy'] for each in tables]):.2f}",
    }


def texts(results: dict[str, Any]) -> dict[str, str]:
    return _rows(results["rows"]) | _counting(results["counting"]) | _attributes(results["attributes"])


def scaling(results: dict[str, Any], figure: Figure) -> None:
    """Time by the rows of the board, and the speed-up over one core by attributes"""
    by_rows, by_attributes = figure.subplots(1, 2)
    figure.set_figheight(3.5)
    study = results["rows"]
    boards = [each for each in study["tables"] if not each["planted"]]
    curves = {
        "one core: counting only": [each["serial_ms"] for each in boards],
        "the paper, on its older card": [1000 * SECONDS[each["rows"], 2][1] / study["generations"] for each in boards],
        "CUDA design: counting only": [each["cuda_ms"] for each in boards],
        "GDT.paper()": [_generation_ms(study, each) for each in boards],
    }
    for (label, times), style in zip(curves.items(), ("C7o-", "ko--", "C1o-", "C0o-"), strict=True):
        by_rows.loglog([each["rows"] for each in boards], times, style, markersize=3, label=label)
    by_rows.set(xlabel="rows", ylabel="milliseconds a generation")
    study = results["attributes"]
    for rows, colour in zip(sorted({each["rows"] for each in study["tables"]}), ("C2", "C3", "C4"), strict=True):
        tables = [each for each in study["tables"] if each["rows"] == rows]
        gains = [each["serial_ms"] / _generation_ms(study, each) for each in tables]
        widths = [each["attributes"] for each in tables]
        by_attributes.semilogy(widths, gains, f"{colour}o-", markersize=3, label=f"{rows:,} rows")
    by_attributes.set(xlabel="attributes", ylabel="speed-up over one core", xticks=widths)
    for axes in figure.axes:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1))


def shares(results: dict[str, Any], figure: Figure) -> None:
    """The share of a run that each part takes, by the rows of the board"""
    tables, axes = results["counting"]["tables"], figure.subplots()
    figure.set_figheight(2.1)
    percentages = np.transpose([_shares(each) for each in tables])
    for part, widths, ends in zip(PARTS, percentages, percentages.cumsum(axis=0), strict=True):
        bars = axes.barh([_name(each) for each in tables], widths, left=ends - widths, label=part)
        axes.bar_label(bars, [f"{width:.0f}%" for width in widths], label_type="center", color="white")
    axes.set(xlim=(0, 100), xlabel="share of the run, %")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3)


def chunks(results: dict[str, Any], figure: Figure) -> None:
    """Counting time by the CUDA kernel's launch and by our chunk size, against the best"""
    kinds = {"cuda_ms": "CUDA design: blocks x threads", "chunk_ms": "gpuevo: paths in a chunk"}
    for axes, (kind, label) in zip(figure.subplots(1, 2, sharey=True), kinds.items(), strict=True):
        for each in results["counting"]["tables"]:
            times = np.array(list(each[kind].values()))
            sizes = [size.replace(" x ", "\nx ") for size in each[kind]]
            axes.plot(sizes, times / times.min(), "o-", markersize=3, label=_name(each))
        axes.set(xlabel=label)
    figure.axes[0].set(ylabel="time against the best")
    figure.axes[0].legend()


PLOTS = {"scaling": scaling, "shares": shares, "chunks": chunks}
