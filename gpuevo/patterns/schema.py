"""The terms that a search may use: each column, its windows, and their lags."""

import dataclasses
import functools
import zlib
from collections.abc import Container, Mapping
from typing import Any

from gpuevo.patterns.language import WINDOWS, Column, Expression, Lag, Window
from gpuevo.patterns.question import Question

PRICES = ("open", "high", "low", "close")


@dataclasses.dataclass(frozen=True)
class Schema:
    """The part of a prepared panel that stays on the host.

    A column has several views: view 0 is itself, and view `1 + kind * len(windows) + w` is `WINDOWS[kind]` over
    `windows[w]` rows.

    Attributes:
        columns: The names of the columns that vary.
        units: For each, the index of its unit.
        booleans: The names of those whose type is Boolean.
        windows: The lengths of the windows.
        max_lag: The longest lag.
        question: The prediction target.
    """

    columns: tuple[str, ...]
    units: tuple[int, ...]
    booleans: tuple[str, ...]
    windows: tuple[int, ...]
    max_lag: int
    question: Question

    @property
    def views(self) -> int:
        """The number of views of each column."""
        return 1 + len(WINDOWS) * len(self.windows)

    @functools.cached_property
    def signature(self) -> int:
        """A checksum by which a state is matched with its data and its schema. Checkpoints store it."""
        # Any change to this text orphans stored checkpoints. Append a new field only where it is not at its default.
        question = self.question
        text = (
            f"Schema(columns={self.columns!r}, units={self.units!r}, booleans={self.booleans!r}, "
            f"windows={self.windows!r}, max_lag={self.max_lag!r}, question=Question(measure={question.measure!r}, "
            f"subject={question.subject!s}, horizon={question.horizon!r}, where={question.where!s}, "
            f"direction={question.direction!r}, entry={question.entry!r}, cost={question.cost!r}))"
        )
        return zlib.crc32(text.encode("ascii", "backslashreplace"))

    def term(self, column: int, view: int, lag: int) -> Expression:
        """Return the expression that a genome's column, view and lag stand for."""
        term: Expression = Column(self.columns[column])
        if view:
            kind, window = divmod(view - 1, len(self.windows))
            term = Window(WINDOWS[kind], term, self.windows[window])
        return Lag(term, lag) if lag else term

    def numbers(self, term: Expression) -> tuple[int, int, int]:
        """The inverse of `term`."""
        inner, lag = (term.operand, term.rows) if isinstance(term, Lag) else (term, 0)
        view = 0
        if isinstance(inner, Window) and inner.rows in self.windows:
            view = 1 + WINDOWS.index(inner.kind) * len(self.windows) + self.windows.index(inner.rows)
            inner = inner.operand
        if not isinstance(inner, Column) or inner.name not in self.columns or lag > self.max_lag:
            raise ValueError(f"{term} is not among the prepared terms; see the windows and max_lag of prepare")
        return self.columns.index(inner.name), view, lag


def unit_indices(
    columns: tuple[str, ...], all_columns: Container[str], units: Mapping[str, Any] | None
) -> tuple[int, ...]:
    """Return the index of each column's unit. By default the four prices share one, and the rest have their own."""
    if units is not None and not isinstance(units, Mapping):
        raise ValueError(f"units must be a dict from column to unit, like {{'temp': 'C', 'dewp': 'C'}}, not {units!r}")
    if unknown := [name for name in units or () if name not in all_columns]:
        raise ValueError(f"units names {unknown[0]!r}, which is not a column of the panel")
    default = {name: "price" if name.lower() in PRICES else (name,) for name in columns}
    given = [(units or {}).get(name, default[name]) for name in columns]
    return tuple(given.index(unit) for unit in given)
