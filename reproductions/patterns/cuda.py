"""The paper's design in CUDA, as a baseline: a thread for each row, with a stack in local or in shared memory."""

from typing import Any

import numpy as np

from gpuevo.patterns.device.series import Series
from gpuevo.patterns.paper.postfix import ADD, AND, CONSTANT, LESS, MAX_NODES, NOT, TERM, Program
from reproductions.records import timed

THREADS, BLOCKS, STACK_DEPTH = 512, 256, 8  # the first two are the paper's

SOURCE = r"""
extern "C" __global__ void count_matches(
    const float* values, const float* outcomes, int rows, const int* sizes, const int* symbols,
    const long long* offsets, const float* constants, int* matches, float* totals
) {
    __shared__ int symbol[NODES];
    __shared__ long long offset[NODES];
    __shared__ float constant[NODES];
#if SHARED_STACK
    __shared__ float stacks[DEPTH][THREADS];
    #define AT(level) stacks[level][threadIdx.x]
#else
    float stack[DEPTH];
    #define AT(level) stack[level]
#endif
    const int pattern = blockIdx.x, size = sizes[pattern];
    if (threadIdx.x < size) {
        const int node = pattern * NODES + threadIdx.x;
        symbol[threadIdx.x] = symbols[node];
        offset[threadIdx.x] = offsets[node];
        constant[threadIdx.x] = constants[node];
    }
    __syncthreads();
    int found = 0;
    float total = 0;
    for (int row = blockIdx.y * THREADS + threadIdx.x; row < rows; row += gridDim.y * THREADS) {
        int top = -1;
        float missing = 0;
        for (int node = 0; node < size; ++node) {
            const int kind = symbol[node];
            if (kind == TERM) AT(++top) = values[offset[node] + row];
            else if (kind == CONSTANT) AT(++top) = constant[node];
            else if (kind == NOT) AT(top) = 1 - AT(top);
            else {
                const float b = AT(top--), a = AT(top);
                missing += a * 0 + b * 0;
                if (kind < LESS)
                    AT(top) = kind == ADD ? a + b : kind == ADD + 1 ? a - b : kind == ADD + 2 ? a * b : a / b;
                else if (kind < AND)  // which of <, <=, >, >= and == hold, a bit for each
                    AT(top) = (a < b ? 0b00011 : a > b ? 0b01100 : 0b11010) >> (kind - LESS) & 1;
                else AT(top) = kind == AND ? a * b : fmaxf(a, b);
            }
        }
        const float outcome = outcomes[row];
        if (AT(0) + missing == 1 && outcome == outcome) { ++found; total += outcome; }
    }
    for (int step = 16; step; step /= 2) {
        found += __shfl_down_sync(0xffffffff, found, step);
        total += __shfl_down_sync(0xffffffff, total, step);
    }
    if (threadIdx.x % 32 == 0) { atomicAdd(matches + pattern, found); atomicAdd(totals + pattern, total); }
}
"""


def time_kernel(data: Series, programs: Program, shared_stack: bool) -> tuple[np.ndarray, list[float]]:
    """Return each program's matches, and the seconds that five launches for all of them together took."""
    import cupy

    names = {"NODES": MAX_NODES, "THREADS": THREADS, "DEPTH": STACK_DEPTH, "SHARED_STACK": int(shared_stack)}
    names |= {"CONSTANT": CONSTANT, "TERM": TERM, "ADD": ADD, "LESS": LESS, "AND": AND, "NOT": NOT}
    kernel = cupy.RawKernel(SOURCE, "count_matches", tuple(f"-D{name}={value}" for name, value in names.items()))
    values, outcomes = cupy.from_dlpack(data.rows.values), cupy.from_dlpack(data.rows.outcome)
    feature = np.asarray(programs.column, np.int64) * data.views + np.asarray(programs.view)
    offsets = (feature + 1) * values.shape[1] - len(outcomes) - np.asarray(programs.lag)
    parts: Any = np.int32(programs.size), programs.symbol, offsets, programs.constant
    given = [cupy.asarray(np.asarray(part)) for part in parts]
    matches, totals = cupy.zeros(len(offsets), cupy.int32), cupy.zeros(len(offsets), cupy.float32)

    def launch() -> None:
        matches.fill(0)
        kernel((len(offsets), BLOCKS), (THREADS,), (values, outcomes, np.int32(len(outcomes)), *given, matches, totals))
        cupy.cuda.Device().synchronize()

    seconds = [timed(launch)[1] for _ in range(6)][1:]
    return matches.get(), seconds
