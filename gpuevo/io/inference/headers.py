"""Whether a row names the columns under it."""

import collections
import functools
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.inference.cells import MISSING_NUMBERS
from gpuevo.io.inference.dates import looks_like_dates
from gpuevo.io.inference.numbers import looks_like_numbers
from gpuevo.io.names import folded

USUAL_NAMES = {"id", "name", "label", "class", "target", "category", "type", "item", "order", "date", "country"}
STUDIED_COLUMNS = 500
MISSING = frozenset(MISSING_NUMBERS)

Row = Sequence[str]


class Verdict(NamedTuple):
    is_header: bool
    sure: bool


def values_among(rows: Sequence[Row]) -> set[str]:
    """Return the cells that are a number, a date or a Boolean, which a column's name seldom is."""
    cells = pa.array({cell for row in rows for cell in row[:STUDIED_COLUMNS] if len(cell) < 60}, pa.string())
    booleans = pc.is_in(pc.ascii_lower(cells), pa.array(["true", "false"]))
    kinds = (looks_like_numbers(cells), looks_like_dates(cells), booleans)
    return set(cells.filter(functools.reduce(pc.or_, kinds)).to_pylist())


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Return each cell of `row` with the cells under it that are not missing."""
    others = [each for each in below if each != row or len(row) == 1]  # joined files repeat their header
    rows = [each[:STUDIED_COLUMNS] for each in (row, *others)]
    columns = itertools.zip_longest(*rows, fillvalue="")
    return [(top, [cell for cell in cells if cell not in MISSING]) for top, *cells in columns]


def _mostly(cells: list[str], values: set[str]) -> bool:
    return sum(cell in values for cell in cells) > len(cells) / 2


def judge(row: Row, below: Sequence[Row], values: set[str], expected: Collection[str] = ()) -> Verdict:
    """Say whether `row` is a header. `values` is from `values_among`, and `expected` are folded names."""
    signs: collections.Counter[str] = collections.Counter()
    for top, cells in _columns(row, below):
        if top in MISSING:
            continue
        if top in values:
            signs["value" if not cells or _mostly(cells, values) else "nothing"] += 1
        elif _mostly(cells, values):
            signs["name over values"] += 1
        elif top in cells:
            signs["recurs"] += 1
        elif folded(top) in expected or folded(top) in USUAL_NAMES:
            signs["known name"] += 1
        else:
            signs["stands out" if not cells or _stands_out(top, cells) else "nothing"] += 1

    names, like_data = signs["name over values"] + signs["known name"], signs["value"] + signs["recurs"]
    if names:
        return Verdict(True, sure=like_data <= names or (_counts_up(row) and not signs["recurs"]))
    if signs["value"]:
        if _counts_up(row) and not any(_counts_up(each) for each in below[:5]):  # years, or pandas' 0, 1, 2
            return Verdict(True, sure=False)
        return Verdict(False, sure=signs["stands out"] <= signs["recurs"])
    if signs["recurs"]:
        return Verdict(signs["recurs"] <= signs["stands out"], sure=signs["recurs"] > max(2 * signs["stands out"], 0))
    return Verdict(True, sure=signs["stands out"] > 0)


def _stands_out(top: str, cells: list[str]) -> bool:
    """Whether `top`, which is none of `cells`, is unlikely to be another of their kind."""
    if len(set(cells)) <= len(cells) / 2:
        return True
    traits = (len, str.isupper, str.islower, lambda cell: bool(re.search(r"\d", cell)))
    return any(len(alike := set(map(trait, cells))) == 1 and trait(top) not in alike for trait in traits)


def _counts_up(row: Row) -> bool:
    """Whether a row's whole numbers are 0, 1, 2, ... or 1, 2, 3, ..., or years in even steps."""
    numbers = [int(cell) for cell in row if re.fullmatch(r"[0-9]{1,4}", cell)]
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    if len(steps) != 1 or any(re.fullmatch(r"-?[\d.,]+", cell) and not cell.isdigit() for cell in row):
        return False
    return (steps == {1} and numbers[0] <= 1 and len(numbers) > 2) or (min(numbers) >= 1800 and max(numbers) <= 2200)


def holds_units(row: Row, below: Sequence[Row], values: set[str]) -> bool:
    """Whether a row under the header has no number, but words like `kg` over columns of numbers."""
    tops = [(top, len(cells) > 2 and set(cells) <= values) for top, cells in _columns(row, below) if top not in MISSING]
    units = {top for top, over_values in tops if over_values}
    only_units = len(row) > 1 and all(over_values for _, over_values in tops)
    return len(units) > (not only_units) and values.isdisjoint(row[:STUDIED_COLUMNS])
