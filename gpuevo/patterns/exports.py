"""What exported code must know about some patterns."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gpuevo.patterns.gaps import Gap
from gpuevo.patterns.language import Expression
from gpuevo.tables.conventions import Conventions, numeric_codes


class Export(NamedTuple):
    """Patterns by the names of their results, and how their training panel was cut and read."""

    patterns: Mapping[str, Expression]
    max_gap: Gap | None
    conventions: Conventions | None

    def missing_codes(self, column: str) -> list[float]:
        """Return the numbers that stood for a missing value in `column`. The reader may have changed a name's case."""
        pairs = self.conventions.missing if self.conventions else ()
        codes = numeric_codes(code for name, code in pairs if name is None or name.lower() == column.lower())
        return list(filter(math.isfinite, codes))
