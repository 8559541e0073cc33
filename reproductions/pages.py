"""Remake the figures, tables and plots of docs/papers/*.md from the result files.

In a page, what stands between `<!-- NAME -->` and `<!-- end -->` is made, and all else is left alone. The makers are
in `reproductions/<family>/page.py`, and each is given the experiments of `paper_<family>_full.json`:

- `texts(results)` returns Markdown by name. A text of one line may stand in a sentence or a table cell.
- `PLOTS` maps names to `plot(results, figure)`, whose docstring is the picture's alternative text.

Every page also has `runs`, which says where the results came from.
"""

import argparse
import importlib
import io
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from reproductions.records import RESULTS

PAGES = Path(__file__).parents[1] / "docs" / "papers"
MADE = re.compile(r"<!-- (?!end )([\w-]+) -->((?:(?!<!--).)*)<!-- end -->", re.DOTALL)
STYLE: Any = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Return a Markdown table."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def number(value: float, digits: int = 2) -> str:
    """Return `value` to so many significant digits, with no exponent."""
    places = digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{round(value, places):,.{max(places, 0)}f}"


def span(values: Any, digits: int = 2, places: int | None = None) -> str:
    """Return the lowest to the highest of `values`, to significant `digits` or else to decimal `places`."""
    ends = [number(end, digits) if places is None else f"{end:,.{places}f}" for end in (np.min(values), np.max(values))]
    return " to ".join(dict.fromkeys(ends))


def spread(values: Any, places: int = 1) -> str:
    """Return the mean and the standard deviation."""
    return f"{np.mean(values):.{places}f} ± {np.std(values):.{places}f}"


def families() -> list[str]:
    """Return the families that have a page."""
    return sorted(path.parent.name for path in Path(__file__).parent.glob("*/page.py"))


def results(family: str, size: str = "full") -> dict[str, Any]:
    return json.loads((RESULTS / f"paper_{family}_{size}.json").read_text())


def runs(family: str) -> str:
    """Return the commands, each with the hardware and versions of its committed results."""
    rows = []
    for size in ("full", "quick"):
        for place in {
            str(each["environment"]): each["environment"] for each in results(family, size).values()
        }.values():
            device = "" if place["device"] == "cpu" else f"{place['device']}; "
            hardware = f"{device}{place['cores']} core{'s' * (place['cores'] > 1)}, {place['processor']}"
            rows.append((f"`python -m reproductions.{family} --size {size}`", hardware, place["jax"], place["commit"]))
    return table(("Command", "Hardware", "JAX", "Commit"), rows)


def picture(family: str, name: str) -> Path:
    return PAGES / "pictures" / f"{family}-{name}.png"


def stamp(family: str) -> str:
    """Return a checksum of the results. Pictures carry it, since their pixels differ between machines."""
    return f"{zlib.crc32(json.dumps(results(family)).encode()):08x}"


def _makers(family: str) -> Any:
    return importlib.import_module(f"reproductions.{family}.page")


def remade(family: str, page: str) -> str:
    """Return the text of a page with its made parts up to date."""
    makers = _makers(family)
    parts = {"runs": runs(family), **makers.texts(results(family))}
    for name, plot in makers.PLOTS.items():
        parts[name] = f"![{plot.__doc__}]({picture(family, name).relative_to(PAGES).as_posix()})"
    if unmatched := {found[1] for found in MADE.finditer(page)} ^ set(parts):
        raise ValueError(f"{family}.md and its page.py must both have {', '.join(sorted(unmatched))}")

    def filled(found: re.Match[str]) -> str:
        gap = "\n\n" if "\n" in parts[found[1]] or found[1] in makers.PLOTS else ""
        return f"<!-- {found[1]} -->{gap}{parts[found[1]]}{gap}<!-- end -->"

    return MADE.sub(filled, page)


def draw(family: str) -> None:
    """Draw a page's pictures, in few colours to keep them small."""
    for name, plot in _makers(family).PLOTS.items():
        with matplotlib.rc_context(STYLE):
            figure, pixels = Figure(figsize=(8, 2.9), dpi=110, layout="constrained"), io.BytesIO()
            plot(results(family), figure)
            figure.savefig(pixels, format="png")
        notes = PngImagePlugin.PngInfo()
        notes.add_text("results", stamp(family))
        picture(family, name).parent.mkdir(exist_ok=True)
        Image.open(pixels).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
            picture(family, name), pnginfo=notes, optimize=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=families(), default=families())
    for family in parser.parse_args().only:
        path = PAGES / f"{family}.md"
        path.write_text(remade(family, path.read_text("utf-8")), "utf-8")
        draw(family)


if __name__ == "__main__":
    main()
