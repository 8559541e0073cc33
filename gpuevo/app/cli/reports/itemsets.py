"""Writing itemsets: as a table, CSV, JSON, or SPMF's lines."""

import json
from typing import TextIO

from gpuevo.itemsets import Itemsets
from gpuevo.itemsets.transactions import shown_utility
from gpuevo.text import csv_cell, json_value, terminal_text


def write_itemsets(found: Itemsets, form: str, most: int, out: TextIO) -> None:
    """Write all of `found` to `out`; as a table, only the `most` best."""
    units, supports = found.finds.units.tolist(), found.finds.support.tolist()
    utilities = (shown_utility(each, found.decimals) if found.decimals else str(each) for each in units)
    if form == "table":
        print(found.table(most), file=out)
    elif form == "spmf":
        labels = [_word(str(label)) for label in found.ids or found.names]
        lines = zip(found.itemsets(labels), utilities, strict=True)
        out.writelines(f"{' '.join(itemset)} #UTIL: {utility}\n" for itemset, utility in lines)
    elif form == "csv":
        out.write("itemset,utility,support\n")
        labels = [json.dumps(name, ensure_ascii=False) if ";" in name else name for name in map(str, found.names)]
        labels = list(map(terminal_text, labels)) if out.isatty() else labels
        cells = zip((csv_cell("; ".join(each)) for each in found.itemsets(labels)), utilities, supports, strict=True)
        out.writelines(f"{itemset},{utility},{support}\n" for itemset, utility, support in cells)
    else:
        head = {"complete": found.complete, "note": found.note, "count": len(found), "best_utility": found.best_utility}
        rows = zip(found.itemsets([json_value(name) for name in found.names]), utilities, supports, strict=True)
        out.write(json.dumps(head)[:-1] + ', "itemsets": [')
        for place, (itemset, utility, support) in enumerate(rows):
            out.write(",\n" if place else "\n")
            out.write(f'{{"itemset": [{", ".join(itemset)}], "utility": {utility}, "support": {support}}}')
        out.write("\n]}\n")
    out.flush()


def _word(name: str) -> str:
    """Return an item as one word of SPMF's lines: quoted, if it has spaces or control codes or looks like a mark."""
    if name and name.isprintable() and " " not in name and not name.startswith(("#", '"')):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())
