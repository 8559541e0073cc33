"""The bytes that cross between devices in a generation, read from the compiled program. Needs two devices, which
may be a CPU's: set JAX_NUM_CPU_DEVICES=2."""

import math
import re
from typing import Any

import jax

from reproductions.records import arguments, record
from reproductions.scaling.jobs import ALGORITHMS, prepared

SIZES = {"trees": (50_000, 8), "rules": (50_000, 8), "itemsets": (50_000, 100), "patterns": (50_000, 16)}


def exchange(family: str) -> dict[str, Any]:
    algorithm, key = ALGORITHMS[family], jax.random.key(0)
    data, _ = prepared(family, *SIZES[family], mesh=jax.make_mesh((2,), ("rows",)))
    step = jax.jit(lambda state, data: algorithm.step(key, state, data))
    program = step.lower(jax.eval_shape(algorithm.init, key, data), data).compile().as_text()
    found = re.findall(r"= (.*?) (all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\(", program)
    shapes = [re.findall(r"[a-z](\d+)\[(.*?)\]", text) for text, _ in found]
    sizes = [
        sum(int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in each) for each in shapes
    ]
    return {"columns": SIZES[family][1], "kinds": sorted({kind for _, kind in found}), "bytes_of_each": sizes}


def main() -> None:
    options = arguments(__doc__, "scaling_exchange", list(SIZES)).parse_args()
    for family in options.only:
        record(options.output, family, exchange(family))


if __name__ == "__main__":
    main()
