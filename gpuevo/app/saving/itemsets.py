"""The kind `itemsets`."""

from typing import Any

import numpy as np

from gpuevo.app.saving.documents import TABLE, Table
from gpuevo.app.saving.parts import Part, number_entry
from gpuevo.app.saving.values import distinct_values, value_entry
from gpuevo.itemsets.model import Finds, Itemsets, joined
from gpuevo.itemsets.transactions import LARGEST_TOTAL, MOST_DECIMALS
from gpuevo.text import python_scalar

MOST_ITEMS = 2_000_000
MOST_ITEMSETS = 10_000_000
MOST_ENTRIES = 64_000_000  # items in all itemsets together


def describe(found: Itemsets) -> dict[str, Any]:
    places = found.itemsets([str(place) for place in range(len(found.names))])
    rows = zip(found.finds.units.tolist(), found.finds.support.tolist(), places, strict=True)
    return {
        "complete": bool(found.complete),
        "note": found.note,
        "best_utility": python_scalar(found.best_utility),
        "timeline": [[number_entry(seconds), int(count)] for seconds, count in found.timeline.tolist()],
        "decimals": int(found.decimals),
        "items": [value_entry(name) for name in found.names],
        **({} if found.ids is None else {"ids": [int(each) for each in found.ids]}),
        TABLE: (f"[{units},{support},{','.join(items)}]" for units, support, items in rows),
    }


def restore(document: Part, bare: bool) -> Itemsets:
    document.only("complete", "note", "best_utility", "timeline", "decimals", "items", "ids", TABLE)
    names = list(distinct_values(document["items"], 0, MOST_ITEMS).values())
    ids = None
    if "ids" in document:
        ids = [each.whole(-(2**63), 2**64) for each in document["ids"].each(len(names), len(names))]
    decimals, best = document["decimals"].whole(0, MOST_DECIMALS), document["best_utility"]
    bounds = -LARGEST_TOTAL, LARGEST_TOTAL
    moments = [each.number(0, 1e18) for pair in document["timeline"].each() for each in pair.each(2, 2)]
    return Itemsets(
        names=names,
        ids=ids,
        decimals=decimals,
        complete=document["complete"].flag(),
        note=document["note"].line(),
        best_utility=best.number(*bounds) if decimals else best.whole(*bounds),
        timeline=np.reshape(moments, (-1, 2)),
        finds=_finds(document[TABLE], len(names)),
    )


def _finds(part: Part, item_count: int) -> Finds:
    table = part.value
    if not isinstance(table, Table):
        return joined([]) if table == [] else part.must("be a list of lists of whole numbers")
    rows, numbers = table.sizes()
    if rows > MOST_ITEMSETS or numbers - 2 * rows > MOST_ENTRIES:
        raise ValueError(f"it passes the limit of {MOST_ITEMSETS:,} itemsets, with {MOST_ENTRIES:,} items among them")
    pieces: list[Finds] = []
    for lengths, entries in table.pieces():
        pieces.append(_piece(lengths, entries, item_count, pieces))
    return joined(pieces)


def _piece(lengths: np.ndarray, numbers: np.ndarray, item_count: int, earlier: list[Finds]) -> Finds:
    def require(good: np.ndarray, wanted: str) -> None:
        if not good.all():
            raise ValueError(f"{TABLE}[{sum(len(each.units) for each in earlier) + good.argmin()}] must {wanted}")

    require(lengths > 2, "hold a utility, a support and at least one item")
    starts = np.cumsum(lengths) - lengths
    units, support, items = numbers[starts], numbers[starts + 1], np.delete(numbers, np.append(starts, starts + 1))
    before = np.append(earlier[-1].units[-1] if earlier else units[0], units[:-1])
    require(units <= before, "not be worth more than the one before")
    require(support >= 0, "have a support of at least 0")
    firsts = starts - 2 * np.arange(len(starts))
    rising = np.append(True, items[1:] > items[:-1])
    rising[firsts] = True
    fitting = np.logical_and.reduceat(rising & (items >= 0) & (items < item_count), firsts)
    require(fitting, f"give places among the {item_count:,} items, from 0 and in rising order")
    return Finds((lengths - 2).astype(np.int32), items.astype(np.int32), units, support)
