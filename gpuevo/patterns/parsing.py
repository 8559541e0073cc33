"""Reading a pattern from text, by precedence climbing. Nothing here evaluates anything."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from gpuevo.patterns.language import (
    BINDING,
    COMPARISONS,
    KEYWORDS,
    WINDOWS,
    Binary,
    Column,
    Constant,
    Expression,
    Lag,
    Unary,
    Window,
)

LONGEST_TEXT = 20_000
MOST_TOKENS = 2_000
DEEPEST = 100
MOST_ROWS = 1_000_000  # in a lag or a window
SHOWN_AROUND = 40  # characters on each side of an error

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
TOKEN = re.compile(rf"(?P<number>{NUMBER})|(?P<quoted>`(?:[^`\\]|\\.)*`)|(?P<symbol>[<>=]=|[-+*/<>()\[\],])", re.DOTALL)
HINTS = {
    "=": "write == to compare",
    "!": "write not a == b",
    "&": "write and",
    "|": "write or",
    "~": "write not",
    "`": "this name has no closing `",
    "%": "write a share, like 0.05",
    **dict.fromkeys("\"'", "put an unusual column name in backticks, like `Adj Close`"),
}


class Token(NamedTuple):
    kind: str  # "number", "name", "quoted", "end", or the symbol or keyword itself
    text: str
    place: int


def parse(text: "str | Expression") -> Expression:
    """Return the pattern that `text` spells, such as `close > 1.1 * mean(close, 20)[-1] and not halted`.

    A mistake raises a `ValueError` that points at its place.
    """
    pattern = parse_expression(text)
    if not _may_be_condition(pattern):
        raise ValueError(f"the pattern {str(pattern)!r} is a number, not a condition; compare it with something")
    return pattern


def parse_expression(text: "str | Expression") -> Expression:
    """Return the condition or the number that `text` spells."""
    if isinstance(text, Expression):
        return text
    if not isinstance(text, str):
        raise ValueError(f"a pattern must be text, like 'close > open', not a {type(text).__name__}")
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"a pattern may have {LONGEST_TEXT:,} characters, and this one has {len(text):,}")
    parser = _Parser(text)
    expression, _ = parser.expression(0, 0)
    parser.expect("end", "an operator, or the end (put a name with spaces in backticks)")
    return expression


def _may_be_condition(expression: Expression) -> bool:
    if isinstance(expression, Lag):
        return _may_be_condition(expression.operand)
    return expression.is_condition or isinstance(expression, Column)


Parsed = tuple[Expression, int]  # an expression and its height


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(self._scan())[::-1]
        if len(self.tokens) > MOST_TOKENS:
            self.fail(self.tokens[-MOST_TOKENS].place, f"a pattern may have {MOST_TOKENS:,} names and symbols")

    def fail(self, place: int, problem: str) -> NoReturn:
        before, after = self.text[max(place - SHOWN_AROUND, 0) : place], self.text[place : place + SHOWN_AROUND]
        marked = "".join(each if each.isprintable() else " " for each in f"{before}<HERE>{after}")
        raise ValueError(f"cannot read the pattern at character {place + 1}: {problem}: {marked}")

    def _scan(self) -> Iterator[Token]:
        place, text = 0, self.text
        while place < len(text):
            stop = place + 1
            if found := TOKEN.match(text, place):
                stop = found.end()
                yield Token(found[0] if found["symbol"] else str(found.lastgroup), found[0], place)
            elif text[place].isidentifier():
                while stop < len(text) and f"_{text[stop]}".isidentifier():
                    stop += 1
                word = text[place:stop]
                yield Token(word.lower() if word.lower() in KEYWORDS else "name", word, place)
            elif not text[place].isspace():
                self.fail(place, HINTS.get(text[place], f"{text[place]!r} means nothing here"))
            place = stop
        yield Token("end", "", len(text))

    def take(self, *kinds: str) -> Token | None:
        return self.tokens.pop() if self.tokens[-1].kind in kinds else None

    def expect(self, kind: str, wanted: str) -> Token:
        return self.take(kind) or self.fail(self.tokens[-1].place, f"expected {wanted}")

    def checked(self, token: Token, expression: Expression, *heights: int) -> Parsed:
        """Return a new node with its height, unless it is too deep or its operands are of the wrong kind."""
        if max(heights) >= DEEPEST:
            self.fail(token.place, f"a pattern may be nested {DEEPEST} deep")
        if token.kind in KEYWORDS and not all(map(_may_be_condition, expression.operands)):
            self.fail(token.place, f"'{token.kind}' takes conditions, not numbers")
        if BINDING.get(token.kind, 0) > BINDING["not"] and any(part.is_condition for part in expression.operands):
            self.fail(token.place, f"'{token.kind}' takes numbers, not conditions; join conditions with 'and' or 'or'")
        return expression, max(heights) + 1

    def expression(self, binding: int, depth: int) -> Parsed:
        """Read as far as operators bind at least so tightly."""
        if depth > 2 * DEEPEST:  # a level may take a pair of brackets too
            self.fail(self.tokens[-1].place, f"a pattern may be nested {DEEPEST} deep")
        left, height = self.operand(depth)
        while (kind := self.tokens[-1].kind) != "not" and BINDING.get(kind, -1) >= binding:
            token = self.tokens.pop()
            right, other = self.expression(BINDING[kind] + 1, depth + 1)
            left, height = self.checked(token, Binary(kind, left, right), height, other)
            if kind in COMPARISONS and self.tokens[-1].kind in COMPARISONS:
                self.fail(self.tokens[-1].place, "comparisons do not chain; write a < b and b < c")
        return left, height

    def operand(self, depth: int) -> Parsed:
        if token := self.take("not", "-", "+"):
            operator = "not" if token.kind == "not" else "negative"
            operand, height = self.expression(BINDING[operator], depth + 1)
            if isinstance(operand, Constant) and token.kind != "not":
                return Constant(-operand.value if token.kind == "-" else operand.value), height
            signed = self.checked(token, Unary(operator, operand), height)
            return (operand, height) if token.kind == "+" else signed
        operand, height = self.atom(depth)
        while token := self.take("["):
            back = self.take("-")
            rows = self.whole("a number of rows back, as in close[-5]", 0)
            if rows and not back:
                self.fail(token.place, f"[{rows}] would look ahead; write [-{rows}] to look back")
            self.expect("]", "']'")
            operand, height = self.checked(token, Lag(operand, rows), height) if rows else (operand, height)
        return operand, height

    def atom(self, depth: int) -> Parsed:
        if token := self.take("number"):
            if not math.isfinite(value := float(token.text)):
                self.fail(token.place, "this number is too large")
            return Constant(value), 1
        if self.take("("):
            inner = self.expression(0, depth + 1)
            self.expect(")", "')'")
            return inner
        if token := self.take("quoted"):
            return Column(re.sub(r"\\u\{(10[0-9a-f]{4}|[0-9a-f]{1,5})\}|\\([`\\])", _unescape, token.text[1:-1])), 1
        token = self.expect("name", "a column, a number or '('")
        if not self.take("("):
            return Column(token.text), 1
        if (kind := token.text.lower()) not in WINDOWS:
            self.fail(token.place, f"the functions are {', '.join(WINDOWS)}")
        operand, height = self.expression(0, depth + 1)
        self.expect(",", f"a comma and a number of rows, as in {kind}(close, 20)")
        rows = self.whole("a number of rows", 2 if kind == "std" else 1)
        self.expect(")", "')'")
        return self.checked(token, Window(kind, operand, rows), height)

    def whole(self, wanted: str, least: int) -> int:
        token = self.expect("number", wanted)
        if not token.text.isdigit() or not least <= float(token.text) <= MOST_ROWS:
            self.fail(token.place, f"expected a whole number from {least} to {MOST_ROWS:,}")
        return int(float(token.text))


def _unescape(found: re.Match[str]) -> str:
    return found[2] or chr(int(found[1], 16))
