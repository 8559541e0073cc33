"""Patterns as one SQL query with window functions. Those do not nest, so each level is a common table expression."""

from typing import NamedTuple

import numpy as np

from gpuevo.patterns.exports import Export
from gpuevo.patterns.gaps import Gap
from gpuevo.patterns.language import Binary, Column, Constant, Expression, Lag, Rank, Unary, Window
from gpuevo.tables.sql import dialect_name, translated
from gpuevo.text import sql_name, sql_value

AGGREGATES = {"mean": "AVG", "std": "STDDEV_SAMP", "min": "MIN", "max": "MAX"}


class Term(NamedTuple):
    """SQL for a node, and the first level whose columns it can be worked out from."""

    text: str
    level: int


class Condition(NamedTuple):
    """A test, which counts only where none of its `terms` is NULL."""

    text: str
    terms: tuple[Term, ...]


def to_sql(export: Export, dialect: str | None, table: str, series: str | None, date: str) -> str:
    """Return a query that gives each row's series and date, and 1 or 0 for each pattern."""
    query = _Query(dialect_name(dialect) == "sqlite", export)
    results = [(name, query.condition(pattern)) for name, pattern in export.patterns.items()]
    keys = {"series_name": "0" if series is None else sql_name(series), "row_date": sql_name(date)}
    source = ", ".join([*(f"{column} AS {name}" for name, column in keys.items()), *query.levels[0]])
    steps = [f"level_0 AS (SELECT {source} FROM {'.'.join(map(sql_name, table.split('.')))})"]
    for level, columns in enumerate(query.levels[1:], 1):
        steps.append(f"level_{level} AS (SELECT level_{level - 1}.*, {', '.join(columns)} FROM level_{level - 1})")
    selected = [f"{name} AS {column}" for name, column in keys.items() if column != "0"]
    for name, (test, terms) in results:
        known = "".join(f" AND {term.text} IS NOT NULL" for term in terms)
        selected.append(f"CASE WHEN {test}{known} THEN 1 ELSE 0 END AS {sql_name(name)}")
    steps_text, selected_text = (",\n".join(each) for each in (steps, selected))
    return translated(f"WITH {steps_text}\nSELECT {selected_text}\nFROM level_{len(steps) - 1}", dialect)


class _Query:
    def __init__(self, is_sqlite: bool, export: Export) -> None:
        self.levels: list[list[str]] = [[]]
        self._export, max_gap = export, export.max_gap
        self._is_sqlite, self._columns = is_sqlite, dict[str, Term]()
        self._order, self._first_level = "PARTITION BY series_name ORDER BY row_date", 0
        if max_gap is not None:
            previous = self._column(f"LAG(row_date) OVER ({self._order})", 1).text
            follows_gap = f"CASE WHEN {self._gap_test(previous, max_gap)} THEN 1 ELSE 0 END"
            part, self._first_level = self._column(f"SUM({follows_gap}) OVER ({self._order})", 2)
            self._order = f"PARTITION BY series_name, {part} ORDER BY row_date"

    def _gap_test(self, previous: str, max_gap: Gap) -> str:
        if not isinstance(max_gap, np.timedelta64):
            return f"row_date - {previous} > {max_gap}"
        seconds = f"{max_gap / np.timedelta64(1, 's'):f}".rstrip("0").rstrip(".")
        if self._is_sqlite:
            return f"ROUND((JULIANDAY(row_date) - JULIANDAY({previous})) * 86400, 3) > {seconds}"
        return f"row_date > {previous} + INTERVAL '{seconds}' SECOND"

    def _column(self, text: str, level: int) -> Term:
        if text not in self._columns:
            self._columns[text] = Term(f"x{len(self._columns) + 1}", level)
            self.levels += [[] for _ in range(level + 1 - len(self.levels))]
            self.levels[level].append(f"{text} AS {self._columns[text].text}")
        return self._columns[text]

    def _windowed(self, text: str, operand: Term) -> Term:
        return self._column(text, max(operand.level, self._first_level) + 1)

    def condition(self, part: Expression) -> Condition:
        match part:
            case Unary("not", operand):
                test, terms = self.condition(operand)
                return Condition(f"NOT ({test})", terms)
            case Binary("and" | "or" as operator, left, right):
                first, second = self.condition(left), self.condition(right)
                terms = tuple(dict.fromkeys(first.terms + second.terms))
                return Condition(f"({first.text} {operator.upper()} {second.text})", terms)
            case Binary(operator, left, right) if part.is_condition:
                sides = self.number(left), self.number(right)
                terms = tuple(
                    term for term, side in zip(sides, part.operands, strict=True) if not isinstance(side, Constant)
                )
                return Condition(f"{sides[0].text} {operator.replace('==', '=')} {sides[1].text}", terms)
        flag = self.number(part)
        return Condition(f"{flag.text} = 1", (flag,))

    def number(self, part: Expression) -> Term:
        match part:
            case Constant(value):
                return Term(f"CAST({sql_value(float(value))} AS DOUBLE PRECISION)", 0)
            case Column(name):
                text = sql_name(name)
                for code in self._export.missing_codes(name):
                    text = f"NULLIF({text}, {sql_value(code)})"
                return self._column(f"CAST({text} AS DOUBLE PRECISION)", 0)
            case Lag(operand, rows):
                return self._windowed(f"LAG({(term := self.number(operand)).text}, {rows}) OVER ({self._order})", term)
            case Window(kind, operand, rows):
                return self._windowed(self._window(kind, (term := self.number(operand)).text, rows), term)
            case Rank(operand):
                return self._windowed(_rank((term := self.number(operand)).text), term)
            case Unary("negative", operand):
                return Term(f"(-{(term := self.number(operand)).text})", term.level)
            case Binary(operator, left, right) if not part.is_condition:
                (first, level), (second, other_level) = self.number(left), self.number(right)
                return Term(
                    f"({first} {operator} {f'NULLIF({second}, 0)' if operator == '/' else second})",
                    max(level, other_level),
                )
        test, terms = self.condition(part)
        missing = "".join(f" WHEN {term.text} IS NULL THEN NULL" for term in terms)
        text = f"CAST(CASE{missing} WHEN {test} THEN 1 ELSE 0 END AS DOUBLE PRECISION)"
        return Term(text, max((term.level for term in terms), default=0))

    def _window(self, kind: str, value: str, rows: int) -> str:
        def over(aggregate: str, argument: str = value) -> str:
            return f"{aggregate}({argument}) OVER ({self._order} ROWS BETWEEN {rows - 1} PRECEDING AND CURRENT ROW)"

        result = over(AGGREGATES[kind])
        if kind == "std" and self._is_sqlite:  # which has no such function
            result = f"SQRT(ABS({over('SUM', f'{value} * {value}')} - {over('SUM')} * {over('AVG')}) / {rows - 1})"
        # A window of equal values has exactly that mean and no deviation, however the database rounds its sums.
        flat = (
            f" WHEN {over('MIN')} = {over('MAX')} THEN {0 if kind == 'std' else value}"
            if kind in ("mean", "std")
            else ""
        )
        return f"CASE WHEN {over('COUNT')} < {rows} THEN NULL{flat} ELSE {result} END"


def _rank(value: str) -> str:
    """Return the mean of the first and the last place among ties, over the values of the date."""
    first = f"RANK() OVER (PARTITION BY row_date, CASE WHEN {value} IS NULL THEN 1 ELSE 0 END ORDER BY {value})"
    twice = f"CAST(2 * {first} + COUNT(*) OVER (PARTITION BY row_date, {value}) - 1 AS DOUBLE PRECISION)"
    return f"CASE WHEN {value} IS NOT NULL THEN {twice} / (2 * COUNT({value}) OVER (PARTITION BY row_date)) END"
