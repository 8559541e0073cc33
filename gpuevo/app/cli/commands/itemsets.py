"""`gpuevo itemsets`."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuevo.app.cli.jax_setup import set_up_jax
from gpuevo.app.cli.options import (
    Checkpoint,
    Devices,
    Generations,
    Json,
    MemoryBudget,
    Patience,
    Progress,
    Save,
    Seed,
)
from gpuevo.app.cli.reading_options import DayFirst, Decimal, Encoding, Header, Separator, Sheet, Tidy


class Method(enum.StrEnum):
    auto = "auto"
    exact = "exact"
    evolve = "evolve"


class Format(enum.StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    spmf = "spmf"


class Layout(enum.StrEnum):
    spmf = "spmf"
    baskets = "baskets"
    wide = "wide"


class Period(enum.StrEnum):
    day = "day"
    week = "week"
    month = "month"
    quarter = "quarter"
    year = "year"


def itemsets(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="Order lines, a basket a line, a one-hot table or SPMF's format; - for stdin."),
    ],
    min_utility: Annotated[float | None, Option(help="The minimum utility of an itemset.")] = None,
    min_share: Annotated[float | None, Option(help="The same, as a share of the total utility.")] = None,
    top_k: Annotated[int | None, Option(help="Find this many of the best instead.")] = None,
    method: Annotated[Method, Option(help="auto tries exact for half of the time limit, then evolves.")] = Method.auto,
    order: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: the order that a line is in.")] = None,
    item: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: the item.")] = None,
    quantity: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: how many; 1 by default.")] = None,
    price: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: unit price; 1 by default.")] = None,
    utility: Annotated[
        str | None, Option(metavar="COLUMN", help="Order lines: the line's total or margin, in place of --price.")
    ] = None,
    name: Annotated[str | None, Option(metavar="COLUMN", help="Order lines: the item's description.")] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Order lines: mine each shop or period, and compare.")
    ] = None,
    period: Annotated[
        Period | None, Option(help="What --by cuts dates into; for many dates, month by default.")
    ] = None,
    layout: Annotated[
        Layout | None, Option(help="Without --item: baskets is one a line, wide an item a column.")
    ] = None,
    zeros: Annotated[bool, Option(help="Whether an item of utility 0 counts as bought.")] = True,
    returns: Annotated[bool, Option(help="Whether to keep orders in which nothing earns, like credit notes.")] = True,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    tidy: Tidy = True,
    min_length: Annotated[int, Option(help="The fewest items in an itemset.")] = 1,
    max_length: Annotated[int | None, Option(help="The most items in an itemset.")] = None,
    min_support: Annotated[int, Option(help="The fewest transactions that must hold it.")] = 1,
    min_bond: Annotated[float, Option(help="The least share of orders with any of its items that hold all.")] = 0.0,
    containing: Annotated[list[str] | None, Option(metavar="ITEM", help="Items that every itemset must have.")] = None,
    excluding: Annotated[list[str] | None, Option(metavar="ITEM", help="Items to leave out, such as postage.")] = None,
    distinct: Annotated[
        bool, Option("--distinct", help="Leave out an itemset with nearly the same orders as a better one.")
    ] = False,
    closed: Annotated[bool, Option("--closed", help="Only closed itemsets: no superset has equal support.")] = False,
    max_itemsets: Annotated[int, Option(help="If more qualify, keep only this many of the best.")] = 3_000_000,
    output_format: Annotated[Format, Option("--format", help="How to write the result.")] = Format.table,
    show: Annotated[int, Option(min=0, help="The rows of the table. Other formats give every itemset.")] = 20,
    measures: Annotated[bool, Option("--measures", help="Add lift, bond and utility_share to CSV and JSON.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the best in a .png, .svg or .pdf file.")] = None,
    save: Save = None,
    generations: Generations = None,
    patience: Patience = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The most time to mine, compiling included. A short limit may be overrun."),
    ] = None,
    memory_budget: MemoryBudget = None,
    devices: Devices = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    progress: Progress = True,
    as_json: Json = False,
) -> None:
    """Mine high-utility itemsets: the sets of items that earn the most together."""
    flags = dict(locals())
    if [min_utility, min_share, top_k].count(None) != 2:
        raise ValueError("give exactly one of --min-utility, --min-share and --top-k")
    set_up_jax()
    from gpuevo.app.cli.reports.itemset_formats import Output
    from gpuevo.app.cli.reports.itemsets import report_itemsets
    from gpuevo.itemsets.exact.search import HEAD_START

    HEAD_START.compiles_meanwhile = False  # no later search would gain, and the command would wait for it as it exits
    report_itemsets(output=Output(Format.json if as_json else output_format, show, measures), **flags)
