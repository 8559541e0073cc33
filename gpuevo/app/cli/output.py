"""Writing a command's result: columns as CSV or JSON, to standard output or to a file."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpuevo.engine.files import atomic_write, require_writable
from gpuevo.tables.frames import Factors
from gpuevo.text import csv_cell, json_value, terminal_text

Columns = Mapping[str, Factors]  # a value that many rows share is spelled only once

PIECE_ROWS = 2**14


def check_outputs(outputs: Mapping[str, Path | None], *inputs: Path | None) -> None:
    """Refuse a flag's path if it cannot be written, or would replace another's or one of the command's `inputs`."""
    taken = {os.path.realpath(path): "is also being read" for path in inputs if path is not None}
    for flag, path in outputs.items():
        if path is not None:
            require_writable(path)
            if (real := os.path.realpath(path)) in taken:
                raise ValueError(f"{flag}: {path} {taken[real]}; give another path")
            taken[real] = f"is also the path of {flag}"


def write_output(pieces: Iterable[str], output: Path | None) -> None:
    """Write text as UTF-8, whole or not at all if it goes to a file. A terminal gets no control codes."""
    if output is not None:
        with atomic_write(output) as file:
            file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
    elif sys.stdout.isatty():
        sys.stdout.writelines(map(terminal_text, pieces))
    else:
        # Not in the locale's encoding, where an escape for a letter that it lacks would change a name.
        sys.stdout.buffer.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
    sys.stdout.flush()


def csv_text(columns: Columns) -> Iterator[str]:
    """Yield a header, and then the rows, some at a time."""
    yield ",".join(map(csv_cell, columns)) + "\n"
    for rows in _joined(columns, lambda _, value: csv_cell(value), ","):
        yield "\n".join(row or '""' for row in rows) + "\n"  # readers skip an empty line


def json_text(columns: Columns) -> Iterator[str]:
    """Yield a list with one object for each row, some at a time."""
    keys, lead = {name: json_value(name) + ": " for name in columns}, "\n{"
    yield "["
    for rows in _joined(columns, lambda name, value: keys[name] + json_value(value), ", "):
        yield lead + "},\n{".join(rows) + "}"
        lead = ",\n{"
    yield "\n]\n"


def _joined(columns: Columns, spell: Callable[[str, Any], str], separator: str) -> Iterator[Iterator[str]]:
    cells = [
        (np.array([spell(name, value) for value in (*values, None)], object), places)
        for name, (values, places) in columns.items()
    ]
    for start in range(0, len(cells[0][1]), PIECE_ROWS):
        piece = (texts[places[start : start + PIECE_ROWS]].tolist() for texts, places in cells)
        yield map(separator.join, zip(*piece, strict=True))
