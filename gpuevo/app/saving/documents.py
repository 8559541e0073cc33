"""Reading and writing strict JSON, in bounded time and memory.

As Python objects, JSON can take forty times its size, so the text is checked against limits before it is parsed.
One member, the table of itemsets, may be far larger than the rest: it is cut out, and parsed in chunks into arrays.

The rest is parsed by `json`, and only then validated by msgspec, whose own parser would keep the last of two
members of one name, and refuse the lone surrogates that a user's names may hold.
"""

import codecs
import dataclasses
import itertools
import json
import re
import reprlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np

# Within these limits, any file loads in 2 GB of memory. All but the first apply outside the table.
MAX_MODEL_BYTES = 400_000_000
MAX_PARSED_BYTES = 32_000_000
MAX_JSON_TOKENS = 5_000_000  # commas, colons and opening brackets: about one for each name or value
MAX_OBJECTS = 250_000  # each may be a tagged value, which is slow to build
MAX_JSON_DEPTH = 64  # far below Python's recursion limit
MAX_LITERAL_DIGITS = 30  # converting digits takes quadratic time; a longer integer is written as a tagged value

TABLE_MEMBER = "itemsets"
PARSE_CHUNK_BYTES = 2**20  # read or parsed at a time
MAX_CHUNK_GROWTH = 8  # a chunk extends to the end of a row, up to this many times its size
CHUNK_ROWS = 2**14  # written at a time
INLINE_WIDTH = 100  # a value that fits stays on one line, which leaves room for its name in 120 columns

# A quote inside a string is escaped, so this can only match a member's name.
_TABLE_START = re.compile(rb'"%b"\s*:\s*\[(?=\s*\[)' % TABLE_MEMBER.encode())
_TABLE_END = re.compile(rb"\]\s*\]")
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},:'))


@dataclasses.dataclass(frozen=True)
class UnparsedRows:
    """Rows of integers that are still JSON text: the bytes of `content` from `start` to `stop`."""

    content: bytearray
    start: int
    stop: int

    def sizes(self) -> tuple[int, int]:
        """Return the number of rows and of integers, if the text is well formed."""
        return self.content.count(b"[", self.start, self.stop), self.content.count(b",", self.start, self.stop) + 1

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some rows at a time: their lengths, and their integers concatenated."""
        start = self.start
        while start < self.stop:
            stop = self.content.find(b"]", min(start + PARSE_CHUNK_BYTES, self.stop - 1)) + 1
            if stop - start > MAX_CHUNK_GROWTH * PARSE_CHUNK_BYTES:
                raise ValueError(f"{TABLE_MEMBER} has a row of more than {MAX_CHUNK_GROWTH - 1} MB")
            # Every chunk but the first starts with a comma, so a dummy row goes before it.
            opening = b"[[]," if start == self.start else b"[[]"
            try:
                rows = msgspec.json.decode(opening + self.content[start:stop] + b"]", type=list[list[int]])[1:]
                lengths = np.fromiter(map(len, rows), np.int64, len(rows))
                numbers = np.fromiter(itertools.chain.from_iterable(rows), np.int64, lengths.sum())
            except (msgspec.DecodeError, ValueError, OverflowError):
                raise ValueError(f"{TABLE_MEMBER} must be a list of lists of 64-bit integers") from None
            yield lengths, numbers
            start = stop


def read_bytes(file: BinaryIO) -> bytearray:
    """Return a file's content. Stop early if it is no JSON object, or once it has passed the size limit."""
    content = bytearray(file.read(PARSE_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8))
    if not content.lstrip().startswith(b"{"):
        raise ValueError("it is not a model that gpuevo saved, which is JSON in UTF-8" if content else "it is empty")
    while len(content) <= MAX_MODEL_BYTES and (chunk := file.read(PARSE_CHUNK_BYTES)):
        content += chunk
    return content


def parse(content: bytearray) -> dict[str, Any]:
    """Return the members of a JSON object. If the table has rows, they are `UnparsedRows`."""
    if len(content) > MAX_MODEL_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_MODEL_BYTES // 10**6} MB")
    start = stop = 0
    if (opening := _TABLE_START.search(content)) and (closing := _TABLE_END.search(content, opening.end())):
        start, stop = opening.end(), closing.start() + 1
    if len(content) - (stop - start) > MAX_PARSED_BYTES:
        raise ValueError(f"it is cut short, or larger than the limit of {MAX_PARSED_BYTES // 10**6} MB, itemsets aside")
    rest = content[:start] + content[stop:]
    _check_structure(rest)
    try:
        members = json.loads(
            rest.decode(), object_pairs_hook=_unique_members, parse_constant=_refuse_constant, parse_int=_parse_int
        )
    except UnicodeDecodeError:
        raise ValueError("it is not text in UTF-8") from None
    except json.JSONDecodeError as error:
        line = error.lineno + (content.count(b"\n", start, stop) if error.pos >= start else 0)
        raise ValueError(f"it is damaged or cut short, at line {line} ({error.msg.removesuffix(' at')})") from None
    if stop:
        if members.get(TABLE_MEMBER) != []:
            raise ValueError(f"{TABLE_MEMBER} must be a member of the outermost object")
        members[TABLE_MEMBER] = UnparsedRows(content, start, stop)
    return members


def _check_structure(text: bytearray) -> None:
    """Enforce the limits on tokens, objects and nesting, by counting the punctuation outside strings."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    punctuation = np.frombuffer(unescaped.translate(None, _NOT_PUNCTUATION), np.uint8)
    quotes = punctuation == ord('"')
    tokens = punctuation[~(np.logical_xor.accumulate(quotes) | quotes)]
    opens, closes = ((tokens == bracket) | (tokens == brace) for bracket, brace in (b"[{", b"]}"))
    if len(tokens) - np.count_nonzero(closes) > MAX_JSON_TOKENS:
        raise ValueError(f"it holds more than the limit of {MAX_JSON_TOKENS:,} names and values")
    if np.count_nonzero(tokens == ord("{")) > MAX_OBJECTS:
        raise ValueError(f"it holds more than the limit of {MAX_OBJECTS:,} columns, conditions and tagged values")
    if np.cumsum(opens.astype(np.int8) - closes, dtype=np.int32).max(initial=0) > MAX_JSON_DEPTH:
        raise ValueError(f"it is nested more deeply than the limit of {MAX_JSON_DEPTH} levels")


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"it gives {reprlib.repr(name)} twice in one object")
        members[name] = value
    return members


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds {name}, which is not JSON")


def _parse_int(digits: str) -> int:
    if len(digits) > MAX_LITERAL_DIGITS:
        raise ValueError(f"it holds a number of {len(digits):,} digits")
    return int(digits)


def serialize(members: dict[str, Any]) -> bytearray:
    """Return a JSON object, pretty-printed in UTF-8. The table is given as an iterator of its rows' texts."""
    rest = {name: value for name, value in members.items() if name != TABLE_MEMBER}
    # A lone surrogate, which UTF-8 cannot hold, becomes an escape that JSON reads back.
    content = bytearray(_pretty(rest, "", may_inline=False).encode(errors="backslashreplace"))
    if TABLE_MEMBER in members:
        content[-2:], separator = b',\n  "%b": [' % TABLE_MEMBER.encode(), "\n"  # reopens the object
        while len(content) <= MAX_MODEL_BYTES and (rows := list(itertools.islice(members[TABLE_MEMBER], CHUNK_ROWS))):
            content += (separator + ",\n".join(rows)).encode()
            separator = ",\n"
        content += b"\n  ]\n}"
    content += b"\n"
    return content


def _pretty(value: Any, indent: str, may_inline: bool = True) -> str:
    line, inner = json.dumps(value, ensure_ascii=False, allow_nan=False), indent + "  "
    if may_inline and len(indent) + len(line) <= INLINE_WIDTH:
        return line
    if isinstance(value, dict):
        entries = [f"{inner}{json.dumps(name)}: {_pretty(each, inner)}" for name, each in value.items()]
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
    if isinstance(value, list) and all(isinstance(each, dict | list) for each in value) and value:
        return "[\n" + ",\n".join(inner + _pretty(each, inner) for each in value) + f"\n{indent}]"
    return line
