"""What ranks cost on a large panel: preparing it, evaluating a pattern, and a generation. Give each case a process."""

from typing import Any

import jax
import jax.numpy as jnp

import gpuevo
from gpuevo import patterns
from gpuevo.datasets import generated
from gpuevo.patterns.device import typed
from reproductions.measuring import milliseconds
from reproductions.records import arguments, record, timed

POPULATION, GENERATIONS = 64, 200
# Each has four conditions on the same things. A rank stands alone in its condition, so it reads fewer terms.
PATTERNS = {
    "plain": "close < 1 and close[-{lag}] < 2 and volume > 3 and mean(volume, 20) > 4",
    "ratios": "close / close[-5] < 0.95 and close[-{lag}] / mean(close, 10) < 0.97 and volume / mean(volume, 20) > 1.5"
    " and std(volume, 20) / volume > 0.2",
    "ranks": "rank(close / close[-5]) < 0.1 and rank(close / mean(close, 10))[-{lag}] < 0.2"
    " and rank(volume / mean(volume, 20)) > 0.8 and rank(std(volume, 20) / volume) > 0.5",
}


def time_case(series: int, ranks: bool) -> dict[str, Any]:
    frame = generated.panel(series, 3700, planted=generated.PLANTED, noise_columns=11)
    jax.block_until_ready(jax.device_put(0))  # starts the device
    first = timed(patterns.prepare, frame, ranks=ranks)[1]
    (data, schema), second = timed(patterns.prepare, frame, ranks=ranks)
    figures = {"rows": len(frame), "ranked": len(schema.ranked), "prepare_seconds": [first, second]}
    for name, text in PATTERNS.items():
        if ranks or name != "ranks":
            each = (patterns.encode(text.format(lag=1 + index % 20), schema) for index in range(POPULATION))
            genomes = jax.tree.map(lambda *parts: jnp.stack(parts), *each)
            figures[f"{name}_ms"] = round(milliseconds(jax.jit(typed.evaluate), data, genomes) / POPULATION, 4)
    runs = [timed(gpuevo.run, jax.random.key(seed), patterns.PatternGP(), data, GENERATIONS) for seed in range(4)][1:]
    figures["generation_ms"] = [round(1000 * seconds / GENERATIONS, 3) for _, seconds in runs]
    figures["evaluations"] = [int(result.state.evaluations) for result, _ in runs]
    return figures


def main() -> None:
    parser = arguments(__doc__, "patterns_ranks", ["without ranks", "with ranks"])
    parser.add_argument("--series", type=int, default=2000, help="of 3,700 rows each")
    options = parser.parse_args()
    for name in options.only:
        record(options.output, name, time_case(options.series, name == "with ranks"))


if __name__ == "__main__":
    main()
