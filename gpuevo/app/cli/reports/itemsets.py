"""Writing itemsets: as a table, CSV, JSON, or SPMF's lines."""

import json
from typing import TextIO

from gpuevo.itemsets.model import Itemsets
from gpuevo.itemsets.transactions import format_utility
from gpuevo.text import csv_cell, json_value, terminal_text


def write_itemsets(found: Itemsets, output_format: str, table_rows: int, out: TextIO) -> None:
    """Write all of `found` to `out`; as a table, only the `table_rows` best."""
    units, supports = found.finds.units.tolist(), found.finds.support.tolist()
    utilities = (format_utility(each, found.decimals) if found.decimals else str(each) for each in units)
    if output_format == "table":
        print(found.table(table_rows), file=out)
    elif output_format == "spmf":
        labels = [_spmf_token(str(label)) for label in found.ids or found.names]
        lines = zip(found.itemsets(labels), utilities, strict=True)
        out.writelines(f"{' '.join(itemset)} #UTIL: {utility}\n" for itemset, utility in lines)
    elif output_format == "csv":
        out.write("itemset,utility,support\n")
        labels = [json.dumps(name, ensure_ascii=False) if ";" in name else name for name in map(str, found.names)]
        labels = list(map(terminal_text, labels)) if out.isatty() else labels
        cells = zip((csv_cell("; ".join(each)) for each in found.itemsets(labels)), utilities, supports, strict=True)
        out.writelines(f"{itemset},{utility},{support}\n" for itemset, utility, support in cells)
    else:
        head = {"complete": found.complete, "note": found.note, "count": len(found), "best_utility": found.best_utility}
        rows = zip(found.itemsets([json_value(name) for name in found.names]), utilities, supports, strict=True)
        out.write(json.dumps(head)[:-1] + ', "itemsets": [')
        for index, (itemset, utility, support) in enumerate(rows):
            out.write(",\n" if index else "\n")
            out.write(f'{{"itemset": [{", ".join(itemset)}], "utility": {utility}, "support": {support}}}')
        out.write("\n]}\n")
    out.flush()


def _spmf_token(name: str) -> str:
    """Return an item as one token of SPMF's lines: quoted, if it has spaces or control codes, or could be syntax."""
    if name and name.isprintable() and " " not in name and not name.startswith(("#", '"')):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())
