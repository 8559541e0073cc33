"""Seconds for 64 trees x 1,000 generations at depth 8, with the accuracy and size that they reach."""

import statistics
from typing import Any

import jax
import numpy as np

import gpuevo
from gpuevo import trees
from gpuevo.bitmaps.devices import budget_bytes
from gpuevo.io.generated import board, planted_tree
from reproductions.records import arguments, record, timed

GENERATIONS, FRESH_ROWS = 1000, 1_000_000
CASES: dict[str, Any] = {
    "board-1M": (1_000_000, board),
    "board-20M": (20_000_000, board),
    "susy-shape": (5_000_000, lambda rows, seed: planted_tree(rows, 18, seed=seed)),
    "higgs-shape": (11_000_000, lambda rows, seed: planted_tree(rows, 28, seed=seed)),
    "board-100M": (100_000_000, board),
}
ALGORITHMS = {"ours": trees.GDT(), "paper": trees.GDT.paper()}

# Listing 1 of the paper: a launch for each tree, whose blocks count into shared memory.
PAPER_KERNEL = r"""
extern "C" __global__ void count_leaves(
    const float* values, const int* labels, int rows, const int* columns, const float* thresholds, int* counts
) {
    const int INNER = 15, CELLS = 2 * (INNER + 1);
    __shared__ int column[INNER], cells[CELLS];
    __shared__ float threshold[INNER];
    int own = threadIdx.x;
    if (own < INNER) { column[own] = columns[own]; threshold[own] = thresholds[own]; }
    if (own < CELLS) cells[own] = 0;
    __syncthreads();
    for (int row = blockIdx.x * blockDim.x + own; row < rows; row += gridDim.x * blockDim.x) {
        int node = 0;
        #pragma unroll
        for (int level = 0; level < 4; ++level)
            node = 2 * node + (values[(size_t)column[node] * rows + row] <= threshold[node] ? 1 : 2);
        atomicAdd(&cells[2 * (node - INNER) + labels[row]], 1);
    }
    __syncthreads();
    if (own < CELLS) atomicAdd(&counts[own], cells[own]);
}
"""


def paper_design_in_cuda(X: np.ndarray, y: np.ndarray) -> float:
    """Return the milliseconds in which that kernel counts 64 random trees of depth 4."""
    import cupy

    rng = np.random.default_rng(0)
    kernel = cupy.RawKernel(PAPER_KERNEL, "count_leaves")
    table = cupy.asarray(np.ascontiguousarray(X.T)), cupy.asarray(y, cupy.int32), np.int32(len(y))
    columns = cupy.asarray(rng.integers(X.shape[1], size=(64, 15)), cupy.int32)
    thresholds, counts = cupy.asarray(rng.random((64, 15), np.float32)), cupy.zeros((64, 32), cupy.int32)

    def evaluate() -> None:
        for tree in zip(columns, thresholds, counts, strict=True):
            kernel((1024,), (1024,), (*table, *tree))
        cupy.cuda.Device().synchronize()

    seconds = min(timed(evaluate)[1] for _ in range(5))
    if int(counts.sum()) != 5 * 64 * len(y):
        raise RuntimeError("the CUDA kernel lost rows")
    return 1000 * seconds


def compile_run(algorithm: trees.GDT, data: Any, keys: jax.Array) -> Any:
    def run(key: jax.Array, data: Any) -> gpuevo.Result:
        return gpuevo.evolve(key, algorithm, data, GENERATIONS)

    return jax.jit(jax.vmap(run, (0, None)) if keys.ndim else run).lower(keys, data).compile()


def time_case(name: str, seeds: int) -> dict[str, Any]:
    rows, make = CASES[name]
    (X, y), (fresh, truth) = make(rows, seed=0), make(FRESH_ROWS, seed=1)
    (data, schema), preparing = timed(trees.prepare, X, y)
    figures: dict[str, Any] = {"rows": rows, "tests": int(schema.first_tests[-1]), "prepare_seconds": preparing}
    for label, algorithm in ALGORITHMS.items():
        compiled, compiling = timed(compile_run, algorithm, data, jax.random.key(0))
        runs = [timed(compiled, jax.random.key(seed), data) for seed in range(seeds)]
        models = [algorithm.decode(result.state, schema) for result, _ in runs]
        figures[label] = {
            "compile_seconds": compiling,
            "seconds_by_seed": [seconds for _, seconds in runs],
            "leaves": [model.n_leaves for model in models],
            "fresh_accuracy": [float(np.mean(model.predict(fresh) == truth)) for model in models],
        }
    if name == "board-20M" and jax.default_backend() == "gpu":
        figures["cuda_evaluation_ms"] = paper_design_in_cuda(X, y)
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return figures | {"memory_budget": budget_bytes(None), "peak_bytes_so_far": peak}


def time_seeds() -> dict[str, Any]:
    """Time one seed beside 32 under `vmap`, on 20,000 rows."""
    data, _ = trees.prepare(*planted_tree(20_000, 10))
    figures = {}
    for label, keys in {"one": jax.random.key(0), "32": jax.random.split(jax.random.key(0), 32)}.items():
        compiled = compile_run(ALGORITHMS["ours"], data, keys)
        figures[f"seconds_for_{label}"] = statistics.median(timed(compiled, keys, data)[1] for _ in range(3))
    return figures


def main() -> None:
    parser = arguments(__doc__, "trees_speed", [*CASES, "seeds"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        record(options.output, name, time_seeds() if name == "seeds" else time_case(name, options.seeds))


if __name__ == "__main__":
    main()
