"""Table 11: the paper's two designs of reduction kernel, written anew in CUDA, beside XLA's own sum."""

from typing import Any

import jax
import numpy as np

from gpuevo.engine.sizes import ceil_div, power_of_two
from reproductions.measuring import listed, milliseconds
from reproductions.rules.setting import TABLES, populations, table

BLOCK_ROWS = 32

# In both, as in the paper, a thread has one cell: its row along x, and its attribute along y.
KERNELS = r"""
// Listing 1: pairs at doubling distances, in place in global memory, with the distance from powf.
extern "C" __global__ void interleaved(int* cells, int rows, int width, int* sums) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, own = threadIdx.y;
    for (int level = 0; level <= log2f(width); ++level) {
        int gap = __float2int_rn(powf(2, level)), at = 2 * gap * own;
        if (row < rows && at + gap < width) cells[row * width + at] += cells[row * width + at + gap];
        __syncthreads();
    }
    if (row < rows && own == 0) sums[row] = cells[row * width];
}

// Listing 2: halves folded onto each other in shared memory.
extern "C" __global__ void folded(int* cells, int rows, int width, int* sums) {
    __shared__ int part[32][32];
    int row = blockIdx.x * blockDim.x + threadIdx.x, own = threadIdx.y;
    part[own][threadIdx.x] = row < rows && own < width ? cells[row * width + own] : 0;
    __syncthreads();
    for (int span = blockDim.y / 2; span > 0; span /= 2) {
        if (own < span) part[own][threadIdx.x] += part[own + span][threadIdx.x];
        __syncthreads();
    }
    if (row < rows && own == 0) sums[row] = part[0][threadIdx.x];
}
"""


def _time_kernels(module: Any, rows: int, width: int) -> dict[str, float]:
    import cupy
    from cupyx.profiler import benchmark

    cells = (cupy.arange(rows * width, dtype=np.int32) % 13 % 2).reshape(rows, width)
    expected, figures = cells.sum(axis=1), {}
    launch = (ceil_div(rows, BLOCK_ROWS),), (BLOCK_ROWS, power_of_two(width))
    for name in ("interleaved", "folded"):
        kernel, sums = module.get_function(name), cupy.zeros(rows, np.int32)
        arguments = cells.copy(), np.int32(rows), np.int32(width), sums
        kernel(*launch, arguments)
        if not (sums == expected).all():
            raise RuntimeError(f"the {name} kernel gave wrong sums")
        seconds = benchmark(kernel, (*launch, arguments), n_repeat=20, name=name, n_warmup=2).gpu_times
        figures[f"{name}_ms"] = listed(1000 * np.median(seconds), 5)
    return figures | {"xla_ms": milliseconds(jax.jit(lambda cells: cells.sum(axis=1)), jax.numpy.from_dlpack(cells))}


def reductions(full: bool) -> dict[str, Any]:
    """Reduce the coverage matrices of one class's rules on 70% of the rows, as 32-bit cells. Needs CuPy."""
    import cupy

    module, figures = cupy.RawModule(code=KERNELS), {}
    for name in TABLES:
        rows, width = table(name, full)[0].shape
        figures[name] = {str(size): _time_kernels(module, size * (7 * rows // 10), width) for size in populations(full)}
    return {"tables": figures}
