"""The options that every reader takes."""

import codecs
import dataclasses
import os
import warnings
from collections.abc import Collection
from typing import IO, Any

Source = str | os.PathLike[str] | IO[Any]

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", "comma": ",", "semicolon": ";"}


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user has settled about a file. `None` leaves it to the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    day_first: bool | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)  # which refuses codecs that are not for text, too
                codecs.getincrementaldecoder(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise ValueError(f"there is no encoding {self.encoding!r}; give one like 'cp1252' or 'utf-8'") from None
        if self.separator is not None:
            mark = SEPARATOR_NAMES.get(str(self.separator).lower(), self.separator)
            if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()) or mark in '"\r\n\0':
                raise ValueError(f"separator must be one ASCII character, 'tab' or 'space', not {self.separator!r}")
            object.__setattr__(self, "separator", mark)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        for name in ("header", "day_first"):
            # Not 0 or 1: to pandas, header=0 means that there is one.
            if not isinstance(value := getattr(self, name), bool | None):
                raise ValueError(f"{name} must be True, False or None, not {value!r}")
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | int | None):
            raise ValueError(f"sheet must be a name or a position, not {self.sheet!r}")


@dataclasses.dataclass
class Reading:
    """What a caller asks of one file, and what the reader has to say about it.

    Attributes:
        text: Columns to leave as they are written.
        numbers: The only columns whose numbers matter, if not all do. The rest raise no doubt.
        expected: Names that the caller will look for. A first row that has one is a header.
        iso_dates: Whether to respell dates as 2020-01-31.
        empty_rows: Whether to keep the rows that have no value at all.
        every_row: Whether to keep whatever could be a row of data, though it looks like a title, units or a total.
        categorical: Columns whose numbers are codes. Unless all are plain integers, they stay as they are written.
        numeric: Columns that must be numbers, if the caller lets the user name any.
        named: Whether the file names its columns.
        decimal: The decimal mark that the user gave or the file shows.
        coded: The columns that only their leading zeros make text.
        notes: What was understood.
        doubts: What was guessed or left out, which the user is warned of.
        heads: The field and the ticker of each column, if a header of several rows names more than one ticker.
    """

    options: Options = dataclasses.field(default_factory=Options)
    text: Collection[str | int] = ()
    numbers: Collection[str | int] | None = None
    expected: Collection[str | int] = ()
    iso_dates: bool = True
    empty_rows: bool = False
    every_row: bool = False
    categorical: Collection[str | int] = ()
    numeric: Collection[str | int] | None = None
    named: bool = True
    decimal: str | None = None
    coded: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)
    heads: dict[str, tuple[str, str]] = dataclasses.field(default_factory=dict)

    def warn(self) -> None:
        """Warn of each doubt, as from the line that called the caller."""
        for doubt in dict.fromkeys(self.doubts):
            warnings.warn(doubt, stacklevel=3)
