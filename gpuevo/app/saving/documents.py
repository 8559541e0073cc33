"""Strict JSON, in bounded time and memory.

As Python objects, JSON can take forty times its size, so the text is measured before it is parsed. One member,
the table of itemsets, may be far larger than the rest: it is cut out, and parsed piece by piece into arrays.
"""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gpuevo.app.saving.parts import brief

MOST_BYTES = 400_000_000
MOST_OTHER_BYTES = 32_000_000  # outside the table
MOST_MARKS = 5_000_000  # commas, colons and opening brackets outside the table: about one for each name or value
MOST_OBJECTS = 250_000  # each may be a typed value, which is slow to build
DEEPEST = 64
TABLE = "itemsets"
PIECE_BYTES = 2**20
LINE_LETTERS = 120

# A quote inside a string is escaped, so this can only match a member's name.
_TABLE_START = re.compile(rb'"%b"\s*:\s*\[(?=\s*\[)' % TABLE.encode())
_TABLE_END = re.compile(rb"\]\s*\]")
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{},:'))


class Table(NamedTuple):
    """Rows of whole numbers, not yet parsed: the bytes of `content` from `start` to `stop`."""

    content: bytearray
    start: int
    stop: int

    def sizes(self) -> tuple[int, int]:
        """Return how many rows and how many numbers there are, if it is well formed."""
        return self.content.count(b"[", self.start, self.stop), self.content.count(b",", self.start, self.stop) + 1

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some rows at a time: their lengths, and their numbers end to end."""
        start = self.start
        while start < self.stop:
            stop = self.content.find(b"]", min(start + PIECE_BYTES, self.stop - 1)) + 1
            if stop - start > 8 * PIECE_BYTES:
                raise ValueError(f"{TABLE} has a row of more than 7 MB")
            piece = self.content[start:stop]
            brackets = piece.translate(None, b"-0123456789, \t\r\n")
            try:
                if brackets != b"[]" * (len(brackets) // 2):
                    raise ValueError
                rows = json.loads((b"[0," if start == self.start else b"[0 ") + piece + b"]")[1:]
                lengths = np.fromiter(map(len, rows), np.int64, len(rows))
                numbers = np.fromiter(itertools.chain.from_iterable(rows), np.int64, lengths.sum())
            except (ValueError, TypeError, OverflowError):
                raise ValueError(f"{TABLE} must be a list of lists of whole numbers of 64 bits") from None
            yield lengths, numbers
            start = stop


def read(file: BinaryIO) -> bytearray:
    """Return a file's content, unless it is plainly no model or has no end."""
    content = bytearray(file.read(PIECE_BYTES).removeprefix(codecs.BOM_UTF8))
    if not content.lstrip().startswith(b"{"):
        raise ValueError("it is not a model that gpuevo saved, which is JSON in UTF-8" if content else "it is empty")
    while len(content) <= MOST_BYTES and (piece := file.read(PIECE_BYTES)):
        content += piece
    return content


def parsed(content: bytearray) -> dict[str, Any]:
    """Return the members of a JSON object. If the table has rows, it comes as a `Table`."""
    if len(content) > MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_BYTES // 10**6} MB")
    start = stop = 0
    if (opening := _TABLE_START.search(content)) and (closing := _TABLE_END.search(content, opening.end())):
        start, stop = opening.end(), closing.start() + 1
    if len(content) - (stop - start) > MOST_OTHER_BYTES:
        raise ValueError(f"it is cut short, or larger than the limit of {MOST_OTHER_BYTES // 10**6} MB, itemsets aside")
    rest = content[:start] + content[stop:]
    _measure(rest)
    try:
        members = json.loads(rest.decode(), object_pairs_hook=_object, parse_constant=_constant, parse_int=_whole)
    except UnicodeDecodeError:
        raise ValueError("it is not text in UTF-8") from None
    except json.JSONDecodeError as error:
        line = error.lineno + (content.count(b"\n", start, stop) if error.pos >= start else 0)
        raise ValueError(f"it is damaged or cut short, at line {line} ({error.msg.removesuffix(' at')})") from None
    if stop:
        if members.get(TABLE) != []:
            raise ValueError(f"{TABLE} is out of place")
        members[TABLE] = Table(content, start, stop)
    return members


def _measure(text: bytearray) -> None:
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_MARKS), np.uint8)
    quotes = marks == ord('"')
    marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    opens, closes = ((marks == pair[0]) | (marks == pair[1]) for pair in (b"[{", b"]}"))
    if len(marks) - np.count_nonzero(closes) > MOST_MARKS:
        raise ValueError(f"it holds more than the limit of {MOST_MARKS:,} names and values")
    if np.count_nonzero(marks == ord("{")) > MOST_OBJECTS:
        raise ValueError(f"it holds more than the limit of {MOST_OBJECTS:,} columns, conditions and typed values")
    if np.cumsum(opens.astype(np.int8) - closes, dtype=np.int32).max(initial=0) > DEEPEST:
        raise ValueError(f"it is nested more deeply than the limit of {DEEPEST} levels")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"it gives {brief(name)} twice in one object")
        members[name] = value
    return members


def _constant(name: str) -> None:
    raise ValueError(f"it holds {name}, which is not JSON")


def _whole(digits: str) -> int:
    if len(digits) > 30:
        raise ValueError(f"it holds a number of {len(digits):,} digits")
    return int(digits)


def written(members: dict[str, Any]) -> bytearray:
    """Return a JSON object, laid out for reading. The table is given as an iterator of its rows' texts."""
    rest = {name: value for name, value in members.items() if name != TABLE}
    # A lone surrogate, which UTF-8 cannot hold, becomes an escape that JSON reads back.
    content = bytearray(_laid_out(rest, "", whole=False).encode(errors="backslashreplace"))
    if TABLE in members:
        content[-2:], lead = b',\n  "%b": [' % TABLE.encode(), "\n"
        while len(content) <= MOST_BYTES and (rows := list(itertools.islice(members[TABLE], 2**14))):
            content += (lead + ",\n".join(rows)).encode()
            lead = ",\n"
        content += b"\n  ]\n}"
    content += b"\n"
    return content


def _laid_out(value: Any, indent: str, whole: bool = True) -> str:
    line, inner = json.dumps(value, ensure_ascii=False, allow_nan=False), indent + "  "
    if whole and len(indent) + len(line) <= LINE_LETTERS - 20:  # a name stands before it
        return line
    if isinstance(value, dict):
        entries = [f"{inner}{json.dumps(name)}: {_laid_out(each, inner)}" for name, each in value.items()]
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
    if isinstance(value, list) and all(isinstance(each, dict | list) for each in value) and value:
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{indent}]"
    return line
