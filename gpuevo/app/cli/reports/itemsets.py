"""What `gpuevo itemsets` does with its flags, and what it says beside the answer."""

import dataclasses
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from gpuevo.app.cli.console import print_status
from gpuevo.app.cli.output import check_outputs, check_picture, save_figure
from gpuevo.app.cli.reading_options import pop_reading_options
from gpuevo.app.cli.reports.itemset_formats import Output, write_groups, write_itemsets
from gpuevo.app.mining.itemsets import MiningArguments, check_and_mine
from gpuevo.io.transactions import read_transactions
from gpuevo.itemsets.comparing import compared
from gpuevo.itemsets.index import CoverIndex
from gpuevo.itemsets.mining import NOTES
from gpuevo.itemsets.model import SHOWN_ITEMSETS, Itemsets
from gpuevo.itemsets.naming import find_items, item_labels
from gpuevo.itemsets.transactions import Transactions
from gpuevo.text import format_count, format_list, format_text

READING_FLAGS = ("order", "item", "quantity", "price", "utility", "name", "by", "period", "layout")
FEW_ORDERS = 3  # an itemset rests on few orders if so many give over half of its utility
MIN_ORDERS = 30  # in fewer than this, every itemset does
FEW_ORDERS_SHARE, ONE_ITEM_SHARE = 0.25, 0.5  # of the best itemsets; beyond these, the command says so
MIN_SHARING = 3  # itemsets with one item, for that to be worth a word
ADVISED_SUPPORT, ORDERS_PER_SUPPORT = 20, 30  # the --min-support to try; for a small shop, one for so many orders
PLOTTED_ROWS = 40  # of a comparison


def report_itemsets(file: Path, output: Output, plot: Path | None, save: Path | None, **flags: Any) -> None:
    """Run the command. Its other `flags` are named after arguments of `read_transactions` and `mine_itemsets`."""
    check_outputs({"--plot": plot, "--save": save, "--checkpoint": flags["checkpoint"]}, file)
    check_picture(plot)
    if flags["by"] is not None and (save or flags["checkpoint"] or output.format == "spmf"):
        raise ValueError("--by gives several answers, and --save, --checkpoint and --format spmf each hold only one")
    began = time.perf_counter()
    options = {name: flags[name] for name in READING_FLAGS} | pop_reading_options(flags)
    transactions = read_transactions(file, **options)
    transactions = transactions if flags["zeros"] else transactions.without_zeros()
    transactions = transactions if flags["returns"] else transactions.without_returns()
    description = f"{transactions}; read in {time.perf_counter() - began:.1f} s"
    flags |= {name: _split_items(transactions, flags[name] or [], name) for name in ("containing", "excluding")}
    arguments = MiningArguments(**{field.name: flags[field.name] for field in dataclasses.fields(MiningArguments)})
    if transactions.groups is None:
        _report_one(transactions, arguments, description, output, plot, save)
    else:
        _report_groups(transactions, arguments, description, output, plot)


def _split_items(transactions: Transactions, given: list[str], flag: str) -> list[Any]:
    """Return the names of the items that a flag gives, singly or in comma-separated lists."""
    whole = {str(each).casefold() for each in (*transactions.names, *(transactions.descriptions or ()))}
    parts = [part for each in given for part in ([each] if each.casefold() in whole else each.split(","))]
    return [transactions.names[item] for item in find_items(transactions, parts, f"--{flag}")]


def _report_one(
    transactions: Transactions,
    arguments: MiningArguments,
    description: str,
    output: Output,
    plot: Path | None,
    save: Path | None,
) -> None:
    began = time.perf_counter()
    found = check_and_mine(transactions, arguments, on_start=lambda: print_status(description))
    print_status(f"mined in {time.perf_counter() - began:.1f} s")
    if output.format != "table":
        print_status(found.summary())
    try:
        if save is not None:
            from gpuevo.app.saving.files import save as save_model

            save_model(found, save)
    finally:
        write_itemsets(found, output, sys.stdout)
    if note := concentration_note([found], arguments):
        print_status(f"note: {note}")
    if plot is not None and _has_itemsets([found]):
        from matplotlib.figure import Figure  # slow to import

        save_figure(found.plot_best(figure=Figure(layout="constrained")), plot)


def _report_groups(
    transactions: Transactions, arguments: MiningArguments, description: str, output: Output, plot: Path | None
) -> None:
    groups, began = transactions.by_group(), time.perf_counter()
    answers: dict[Any, Itemsets] = {}

    def describe() -> None:
        if not answers:
            print_status(f"{description}; {len(groups):,} groups")

    for name, own in groups.items():
        if arguments.min_share is not None and own.total_utility <= 0:
            print_status(
                f"warning: {format_text(name)} is left out, since a share of its total utility is no threshold"
            )
            continue
        answers[name] = check_and_mine(own, dataclasses.replace(arguments, progress=False), on_start=describe)
        if not answers[name].complete:
            print_status(f"{format_text(name)}: {answers[name].summary()}")
        if answers[name].note.startswith(NOTES["interrupt"]):
            print_status(f"{len(groups) - len(answers):,} later groups were not mined")
            break
    if not answers:
        raise ValueError("no group's total utility is positive; give --min-utility or --top-k")
    if empty := [name for name, found in answers.items() if found.complete and not found]:
        cause = "; a small group may need a lower --min-support" if arguments.min_support > 1 else ""
        print_status(f"no itemset qualifies in {format_count(len(empty), 'group')}: {format_list(empty)}{cause}")
    print_status(f"mined in {time.perf_counter() - began:.1f} s")
    write_groups(answers, output, sys.stdout)
    if note := concentration_note(list(answers.values()), arguments):
        print_status(f"note: {note}")
    if plot is not None and _has_itemsets(list(answers.values())):
        _plot_groups(answers, plot)


def _has_itemsets(answers: list[Itemsets]) -> bool:
    if not any(answers):
        print_status("warning: there is no itemset to plot")
    return any(answers)


def _plot_groups(answers: dict[Any, Itemsets], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    from gpuevo.itemsets.plotting import plot_comparison

    comparison, first = compared(answers, SHOWN_ITEMSETS), next(iter(answers.values()))
    labels = item_labels(first.names, first.descriptions)
    rows = [[labels[item] for item in items] for items in comparison.itemsets[:PLOTTED_ROWS]]
    totals = np.array([each.require_transactions().units.sum() for each in answers.values()])
    shares = comparison.units[:PLOTTED_ROWS] / np.where(totals > 0, totals, np.nan)
    save_figure(plot_comparison(shares, rows, list(map(format_text, answers)), Figure(layout="constrained")), path)


def concentration_note(answers: list[Itemsets], arguments: MiningArguments) -> str | None:
    """Return a note if the best itemsets of the `answers` rest on a few orders, or else if they share one item."""
    best = [answer.head(SHOWN_ITEMSETS) for answer in answers]
    count, first = sum(map(len, best)), answers[0]
    orders = np.median([len(answer.require_transactions()) for answer in answers])
    support = int(np.clip(orders // ORDERS_PER_SUPPORT, FEW_ORDERS + 1, ADVISED_SUPPORT))
    recur = "a higher --min-support" if arguments.min_support >= support else f"--min-support {support}"
    together = "a higher --min-bond" if arguments.min_bond else "--min-bond 0.2"
    if (narrow := sum(map(_count_on_few_orders, best))) > FEW_ORDERS_SHARE * count:
        distinct = "" if arguments.distinct else "; --distinct keeps one itemset from the same orders"
        return (
            f"{narrow} of the best {count} get most of their utility from {FEW_ORDERS} orders or fewer; "
            f"give {recur} and {together} for items that go together again and again{distinct}"
        )
    uses = np.bincount(np.concatenate([each.finds.items for each in best]), minlength=len(first.names))
    uses[find_items(first.require_transactions(), arguments.containing, "containing")] = 0
    if uses[item := int(uses.argmax())] > max(ONE_ITEM_SHARE * count, MIN_SHARING):
        label, name = item_labels(first.names, first.descriptions)[item], shlex.quote(str(first.names[item]))
        others = together if arguments.min_support >= support else f"{recur} and {together}"
        return (
            f"{uses[item]} of the best {count} hold {label}; --excluding {name} leaves it out, "
            f"and with {others} the rest are items that go together"
        )
    return None


def _count_on_few_orders(found: Itemsets) -> int:
    index, count = CoverIndex(found.require_transactions()), 0
    if len(index.transactions) < MIN_ORDERS:
        return 0
    for items, units in zip(found.itemsets(range(len(found.names))), found.finds.units, strict=True):
        entries = index.covered_entries(np.array(items))
        by_order = np.bincount(entries.row[entries.own], entries.units[entries.own])
        count += 2 * np.sort(by_order)[-FEW_ORDERS:].sum() > units and entries.support <= len(index.transactions) / 2
    return int(count)
