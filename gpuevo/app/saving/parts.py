"""Reading parsed JSON with distrust: each part is checked as it is taken, and a fault says where it is."""

import math
import reprlib
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

LARGEST_COUNT = 2**40  # sums of counts, and their products with a weight, stay finite


def brief(value: Any) -> str:
    """Return a value for an error message: short, and with no control codes."""
    return reprlib.repr(value)


def number_entry(number: float) -> Any:
    """Return what `Part.number` reads. JSON has no infinity and no NaN."""
    return float(number) if math.isfinite(number) else {"float": str(float(number))}


def float32_entries(numbers: Any) -> list[Any]:
    """Return what `Part.float32s` reads, with no more digits than a float32 has."""
    return [number_entry(float(str(number))) for number in np.asarray(numbers, np.float32)]


class Part:
    """A value in a document, and the way to it."""

    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, parent: "Part | None" = None, key: str | int = "") -> None:
        self.value, self._parent, self._key = value, parent, key

    def __str__(self) -> str:
        if self._parent is None:
            return "the file"
        if isinstance(self._key, int):
            return f"{self._parent}[{self._key}]"
        return self._key if self._parent._parent is None else f"{self._parent}.{self._key}"

    def must(self, wanted: str) -> NoReturn:
        raise ValueError(f"{self} must {wanted}, but is {brief(self.value)}")

    def members(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else self.must("be an object")

    def only(self, *names: str) -> "Part":
        """Refuse members other than `names`: a misspelt one would change the model unnoticed."""
        for name in self.members():
            if name not in names:
                raise ValueError(f"{self} has {brief(name)}, where only {', '.join(names)} belong")
        return self

    def __contains__(self, name: str) -> bool:
        return name in self.members()

    def __getitem__(self, name: str) -> "Part":
        if name not in self:
            raise ValueError(f"{self} lacks {name!r}")
        return Part(self.value[name], self, name)

    def each(self, least: int = 0, most: float = math.inf) -> Iterator["Part"]:
        """Return the entries of a list that has from `least` to `most`."""
        if not isinstance(self.value, list):
            self.must("be a list")
        if not least <= len(self.value) <= most:
            bound = f"at least {least:,}" if len(self.value) < least else f"at most {most:,}"
            raise ValueError(
                f"{self} has {len(self.value):,} entries, but must have {least if least == most else bound}"
            )
        return (Part(entry, self, place) for place, entry in enumerate(self.value))

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else self.must("be text")

    def line(self) -> str:
        """Return text of our own, which is printed as it is."""
        return self.value if self.text().isprintable() else self.must("be one line of text")

    def flag(self) -> bool:
        return self.value if isinstance(self.value, bool) else self.must("be true or false")

    def whole(self, low: int = 0, high: int = LARGEST_COUNT) -> int:
        if type(self.value) is not int or not low <= self.value <= high:
            self.must(f"be a whole number from {low:,} to {high:,}")
        return self.value

    def number(self, low: float = -math.inf, high: float = math.inf, nan: bool = False) -> float:
        if type(self.value) in (int, float):
            number = float(self.value)
        elif self.value in ({"float": "inf"}, {"float": "-inf"}, {"float": "nan"}):
            number = float(self.value["float"])
        else:
            self.must("be a number")
        if not (low <= number <= high or (nan and math.isnan(number))):
            self.must(f"be a number from {low:g} to {high:g}")
        return number

    def float32s(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array([entry.number(nan=True) for entry in self.each()], np.float32)

    def counts(self, length: int) -> np.ndarray:
        return np.array([entry.whole() for entry in self.each(length, length)], np.int64)
