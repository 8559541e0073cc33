"""A whole generation of each family under the profiler: its kernel launches, and where the device's time goes."""

import collections
import tempfile
from pathlib import Path
from typing import Any

import jax

from reproductions.records import arguments, record, timed
from reproductions.scaling.jobs import ALGORITHMS, compiled_together, prepared

SIZES = {"trees": (1_000_000, 28), "rules": (1_000_000, 30), "itemsets": (67_000, 100), "patterns": (1_000_000, 8)}
GENERATIONS = 100


def microseconds(program: Any, *given: Any) -> int:
    """Return the time of a generation, in the best of three runs."""
    return round(1e6 * min(timed(program, *given)[1] for _ in range(3)) / GENERATIONS)


def profile(program: Any, *given: Any) -> dict[str, Any]:
    unprofiled = microseconds(program, *given)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(program(*given))
        planes = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))).planes
        streams = (line for plane in planes if "GPU" in plane.name for line in plane.lines if "Stream" in line.name)
        events = [(event.name, event.duration_ns) for line in streams for event in line.events]
    if not events:
        raise RuntimeError("the profiler saw no kernel; this benchmark needs a GPU")
    spent: collections.Counter[str] = collections.Counter()
    for name, nanoseconds in events:
        spent[name[:50]] += nanoseconds / 1000 / GENERATIONS
    return {
        "microseconds": unprofiled,
        "launches": round(len(events) / GENERATIONS, 1),
        "copies_to_host": round(sum("D2H" in name for name, _ in events) / GENERATIONS, 1),
        "in_kernels": round(spent.total()),
        "largest": {name: round(own, 1) for name, own in spent.most_common(8)},
    }


def main() -> None:
    options = arguments(__doc__, "scaling_profile", list(SIZES)).parse_args()
    runs = [(ALGORITHMS[family], prepared(family, *SIZES[family])[0]) for family in options.only]
    plain, in_graphs = compiled_together(runs, GENERATIONS), compiled_together(runs, GENERATIONS, in_graph=True)
    for family, run, program, in_graph in zip(options.only, runs, plain, in_graphs, strict=True):
        given = jax.random.key(0), *run
        figures = {"size": SIZES[family], "microseconds_in_graph": microseconds(in_graph, *given)}
        record(options.output, family, figures | profile(program, *given))


if __name__ == "__main__":
    main()
