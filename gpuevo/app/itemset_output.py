"""Writing itemsets: as a table, CSV, JSON, or SPMF's lines."""

import csv
import json
from typing import TextIO

from gpuevo.itemsets import Itemsets
from gpuevo.itemsets.transactions import shown_utility


def write_itemsets(found: Itemsets, form: str, most: int, out: TextIO) -> None:
    """Write all of `found` to `out`; as a table, only the `most` best."""
    units, supports = found.finds.units.tolist(), found.finds.support.tolist()
    utilities = (shown_utility(each, found.decimals) if found.decimals else str(each) for each in units)
    if form == "table":
        print(found.table(most), file=out)
    elif form == "spmf":
        labels = [str(label) for label in found.ids or found.names]
        lines = zip(
            found.itemsets([json.dumps(x, ensure_ascii=False) if len(x.split()) != 1 else x for x in labels]),
            utilities,
            strict=True,
        )
        out.writelines(f"{' '.join(itemset)} #UTIL: {utility}\n" for itemset, utility in lines)
    elif form == "csv":
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["itemset", "utility", "support"])
        labels = [json.dumps(name, ensure_ascii=False) if ";" in name else name for name in map(str, found.names)]
        cells = (_as_text("; ".join(itemset)) for itemset in found.itemsets(labels))
        writer.writerows(zip(cells, utilities, supports, strict=True))
    else:
        head = {"complete": found.complete, "note": found.note, "count": len(found), "best_utility": found.best_utility}
        rows = zip(
            found.itemsets([json.dumps(name, default=str) for name in found.names]), utilities, supports, strict=True
        )
        out.write(json.dumps(head)[:-1] + ', "itemsets": [')
        for place, (itemset, utility, support) in enumerate(rows):
            out.write(",\n" if place else "\n")
            out.write(f'{{"itemset": [{", ".join(itemset)}], "utility": {utility}, "support": {support}}}')
        out.write("\n]}\n")
    out.flush()


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking `cell` for a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
