"""The generated parts of docs/papers/patterns.md."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpuevo.patterns import PatternGP
from reproductions.pages import number, span, table

# By size, from Tables 2 and 3: the mean milliseconds on the CPU, one device and eight, and one device's deviation.
PUBLISHED = {
    31: (1904.1, 33.0, 8.2, 0.32),
    33: (2278.5, 41.7, 9.2, 2.53),
    39: (2696.9, 44.2, 9.6, 1.18),
    41: (3075.4, 53.8, 10.5, 2.48),
    47: (3236.8, 56.9, 10.9, 3.23),
    55: (3943.4, 68.9, 12.0, 3.00),
}
EVALUATORS = {
    "typed": "Typed",
    "cuda_local": "CUDA, local stack",
    "cuda_shared": "CUDA, shared stack",
    "registers": "Stack in registers",
    "stack": "Stack in memory",
}


def _times(study: dict[str, Any]) -> dict[str, str]:
    rows = {size: study[str(size)] for size in PUBLISHED}
    timed = [row for row in rows.values() if "one_core" in row]

    def ratio(slow: str, fast: str, among: Any = None) -> str:
        return span([row[slow]["ms"] / row[fast]["ms"] for row in among or rows.values()])

    lines = [
        (
            size,
            *(f"{ms:,g}" for ms in PUBLISHED[size][:3]),
            number(row["one_core"]["ms"]) if "one_core" in row else "",
            *(number(row[evaluator]["ms"], 3) for evaluator in EVALUATORS),
        )
        for size, row in rows.items()
    ]
    return {
        "times": table(("Nodes", "Their CPU", "Their 1 device", "Their 8", "One core", *EVALUATORS.values()), lines),
        "cuda-over-core": ratio("one_core", "cuda_local", timed),
        "typed-over-core": ratio("one_core", "typed", timed),
        "typed-over-cuda": ratio("cuda_local", "typed"),
        "typed-over-shared": ratio("cuda_shared", "typed"),
        "registers-over-cuda": span([row["cuda_local"]["ms"] / row["registers"]["ms"] for row in rows.values()], 3),
        "shared-over-local": ratio("cuda_local", "cuda_shared"),
        "cuda-growth": number(rows[55]["cuda_local"]["ms"] / rows[31]["cuda_local"]["ms"]),
        "typed-growth": number(rows[55]["typed"]["ms"] / rows[31]["typed"]["ms"]),
        "deviation": number(
            100 * max(row[evaluator]["sd"] / row[evaluator]["ms"] for row in rows.values() for evaluator in EVALUATORS),
            1,
        ),
    }


def _runs(study: dict[str, Any]) -> dict[str, str]:
    names = {"paper": "`PatternGP.paper()`", "ours": "`PatternGP()`"}
    lines = [
        (
            label,
            span(run["seconds"], 3),
            span(run["generations"], places=0),
            span(run["mean_size"], 3),
            number(run["compile_seconds"]),
        )
        for name, label in names.items()
        for run in [study[name]]
    ]
    header = "20,000 evaluations", "Seconds", "Generations", "Mean nodes", "Compiling, s"
    paper = study["paper"]
    each = (np.array(paper["evaluations"]) - PatternGP.paper().population) / paper["generations"]
    return {"evaluations": table(header, lines), "paper-seconds": span(paper["seconds"]), "per-generation": span(each)}


def _out_of_sample(study: dict[str, Any]) -> dict[str, str]:
    def period(findings: list[Any], name: str) -> tuple[str, str]:
        gains = [100 * (each[name]["mean"] - 1) for each in findings if each[name]["matches"]]
        return span([each[name]["matches"] for each in findings], places=0), f"{span(gains, places=1)}%"

    cases = {
        "The paper's example": [study["example_from_close"]],
        "The same, from the next open": [study["example_from_next_open"]],
        "The best of five runs each, `min_matches=10`": study["at_least_10"],
        "The same with 1,000": study["at_least_1000"],
    }
    lines = [
        (
            name,
            *period(found, "train"),
            *period(found, "test"),
            f"{sum(each['significant'] for each in found)} of {len(found)}",
        )
        for name, found in cases.items()
    ]
    baselines = (f"{100 * (study['example_from_close'][name]['baseline'] - 1):.1f}%" for name in ("train", "test"))
    header = "Pattern", "Training matches", "Training return", "Test matches", "Test return", "Holding"
    return {"out-of-sample": table(header, lines), "baselines": " and ".join(baselines), "panel": study["panel"]}


def _constants(study: dict[str, Any]) -> dict[str, str]:
    names = {"start": "Untuned", "steps": "The paper's steps", "gradient": "Adam, three times"}
    lines = [
        (label, *(f"{share:.0%}" for share in study[name]["fitness"]), f"{study[name]['passes']:.0f}")
        for name, label in names.items()
    ]
    with_it, without = (
        " ± ".join(f"{each:.3f}" for each in study[name]["at_50"]) for name in ("runs_with", "runs_without")
    )
    header = "Tuning", "Fitness: lowest tenth", "Median", "Highest tenth", "Passes over all rows"
    return {"constants": table(header, lines), "whole-runs": f"{with_it} with Adam and {without} without"}


def texts(results: dict[str, Any]) -> dict[str, str]:
    makers = {"evaluators": _times, "evaluations": _runs, "out_of_sample": _out_of_sample, "constants": _constants}
    return {name: text for study, make in makers.items() for name, text in make(results[study]).items()}


def sizes(results: dict[str, Any], figure: Figure) -> None:
    """Milliseconds for one evaluation, by the pattern's size and the evaluator"""
    axes, nodes = figure.subplots(), list(PUBLISHED)
    for evaluator, label in reversed(EVALUATORS.items()):
        axes.plot(nodes, [results["evaluators"][str(size)][evaluator]["ms"] for size in nodes], marker="o", label=label)
    axes.set(xlabel="nodes", ylabel="ms for 7.4M rows", yscale="log", xticks=nodes)
    axes.set_yticks(ticks := np.array([0.1, 0.3, 1, 3, 10]), [f"{tick:g}" for tick in ticks])
    figure.legend(loc="outside right upper")


PLOTS = {"sizes": sizes}
