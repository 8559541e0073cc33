"""The paper's two ways to evaluate a population, written anew: row by row on one core, and the same in CUDA.

Both count 64 random trees of depth 4 on a table of two classes whose values lie between 0 and 1.
"""

import functools
from typing import Any

import numpy as np

from reproductions.measuring import in_c

TREES, INNER = 64, 15
SERIAL_ROUTES = 2e7  # serial time is in proportion to the trees, so only as many as make this many routes are timed

SERIAL = """
void count_leaves(const float* values, const int* labels, long rows, const int* column, const float* threshold,
                  int* counts) {
    for (long row = 0; row < rows; ++row) {
        int node = 0;
        for (int level = 0; level < 4; ++level)
            node = 2 * node + 1 + (values[column[node] * rows + row] > threshold[node]);
        ++counts[2 * (node - 15) + labels[row]];
    }
}
"""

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

_serial = functools.cache(lambda: in_c(SERIAL))


class Routing:
    """A table laid out by column, and the trees to route it through."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        self.values, self.labels = np.ascontiguousarray(X.T, np.float32), y.astype(np.int32)
        self.columns = rng.integers(X.shape[1], size=(TREES, INNER), dtype=np.int32)
        self.thresholds = rng.random((TREES, INNER), np.float32)

    def serially(self, tree: int) -> tuple[np.ndarray, float]:
        """Return the rows of each class in each leaf of one tree, and the seconds that one core took."""
        counts = np.zeros(2 * (INNER + 1), np.int32)
        table = self.values, self.labels, len(self.labels)
        return counts, _serial()("count_leaves", *table, self.columns[tree], self.thresholds[tree], counts)

    def serial_ms(self) -> float:
        """Return the milliseconds in which one core counts all the trees."""
        timed = int(np.clip(SERIAL_ROUTES / len(self.labels), 1, TREES))
        return round(1000 * TREES * float(np.median([self.serially(tree)[1] for tree in range(timed)])), 4)

    def cuda_ms(self, blocks: int = 1024, threads: int = 1024) -> float:
        """Return the milliseconds in which the paper's kernel counts them. Needs CuPy."""
        import cupy
        from cupyx.profiler import benchmark

        kernel, rows = cupy.RawKernel(PAPER_KERNEL, "count_leaves"), len(self.labels)
        table = cupy.asarray(self.values), cupy.asarray(self.labels), np.int32(rows)
        counts = cupy.zeros((TREES, 2 * (INNER + 1)), np.int32)
        trees: list[Any] = list(zip(cupy.asarray(self.columns), cupy.asarray(self.thresholds), counts, strict=True))

        def evaluate() -> None:
            for tree in trees:
                kernel((blocks,), (threads,), (*table, *tree))

        evaluate()
        if (counts.get().sum(axis=1) != rows).any():
            raise RuntimeError("the CUDA kernel lost rows")
        return round(1000 * float(np.median(benchmark(evaluate, n_repeat=5, n_warmup=0).gpu_times)), 4)
