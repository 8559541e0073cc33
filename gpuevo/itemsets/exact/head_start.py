"""Keeping work on the host while the device's programs have yet to compile."""

import collections
import dataclasses
import itertools
from concurrent.futures import Future

import jax

from gpuevo.engine.compiling import in_background, without_source_locations
from gpuevo.engine.precision import in_32_bits
from gpuevo.itemsets.exact import dense_search, packs
from gpuevo.itemsets.exact.collecting import STEP_ENTRIES, Collector
from gpuevo.itemsets.exact.columns import Columns

WORTH_COMPILING = 2**21  # about 0.1 s of the host's work on columns


@dataclasses.dataclass
class HeadStart:
    """What the host may still spend on projections that suit the device.

    A process has one, and so has each pass for the top k. So a single quick search never waits for the compiler,
    and many searches lose this much at most.

    Attributes:
        work: What is left, as `Collector.work`.
        compiles_meanwhile: Whether a thread may get the program for packs ready, which then need not wait for the end
            of the head start. It does so only where JAX has a cache, or every quick script would wait for it to end.
    """

    work: int
    compiles_meanwhile: bool = False
    _work_on_columns: int = 0
    _compiling: Future[object] | None = None

    def keeps(self, batch: Columns, collector: Collector, budget: int) -> bool:
        """Return whether `batch` stays on the host even if it suits packs. If so, it is charged for."""
        if self._compiling is not None and (self._compiling.done() or self.work <= 0):
            self._compiling.exception()  # only waits: the search will meet any error itself
            return False
        if self.work <= 0:
            return False
        self.work -= (cost := STEP_ENTRIES + len(batch.mask))
        self._work_on_columns += cost
        due = self.compiles_meanwhile and self._compiling is None and self._work_on_columns >= WORTH_COMPILING
        if due and _has_cache() and packs.suit(batch, collector.threshold, budget):
            discarded = Collector(collector.threshold, collector.constraints)
            self._compiling = in_background(_try_out, next(packs.as_packs(batch)), discarded, budget)
        return True


def _has_cache() -> bool:
    return all(jax.config.values[name] for name in ("jax_compilation_cache_dir", "jax_enable_compilation_cache"))


@in_32_bits
def _try_out(pack: dense_search.Branches, collector: Collector, budget: int) -> None:
    """Make the first call of a search, which compiles all that later ones need."""
    with without_source_locations():
        collections.deque(itertools.islice(dense_search.search(pack, collector, budget), 2), 0)
