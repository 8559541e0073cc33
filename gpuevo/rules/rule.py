"""One rule of a decoded list."""

import dataclasses

import numpy as np

from gpuevo.tables.conditions import Condition


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """One rule. The last of a list has no conditions, and gives the default class.

    Attributes:
        conditions: What a row must meet, one condition a column.
        label: The index of its class in `schema.classes`.
        counts: The training rows of each class that it decides.
    """

    conditions: tuple[Condition, ...]
    label: int
    counts: np.ndarray

    @property
    def support(self) -> int:
        """The training rows that it decides."""
        return int(self.counts.sum())

    @property
    def precision(self) -> float:
        """The share of its rows that are of its class; NaN if it has none."""
        return float(self.counts[self.label] / self.support) if self.support else float("nan")

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "otherwise"
