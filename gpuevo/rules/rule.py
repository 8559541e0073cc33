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
        weights: The sum of their sample weights in each class, or `None` if there were none.
    """

    conditions: tuple[Condition, ...]
    label: int
    counts: np.ndarray
    weights: np.ndarray | None = None

    @property
    def support(self) -> int:
        """The training rows that it decides."""
        return int(self.counts.sum())

    @property
    def precision(self) -> float:
        """The observed share of its rows that are of its class; NaN if it has none."""
        return float(self.counts[self.label] / self.support) if self.support else float("nan")

    @property
    def sums(self) -> np.ndarray:
        """Its `weights`, or if there are none its `counts`."""
        return self.counts if self.weights is None else self.weights

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "otherwise"
