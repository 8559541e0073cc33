"""Building `Baskets`: merging equal transactions, fitting them to the memory budget, and sharding their rows."""

import zlib

import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checks import UNLIMITED
from gpuevo.engine.hosts import gather_from_hosts, host_number
from gpuevo.engine.memory import format_bytes
from gpuevo.engine.sharding import from_shards, local_devices, on_mesh, replicate
from gpuevo.engine.sizes import power_of_two, power_of_two_below, round_up
from gpuevo.itemsets.evolution.baskets import Baskets
from gpuevo.itemsets.exact.projections import Projections, merged_with_rows, renumbered, unpruned
from gpuevo.itemsets.exact.twu import sum_by_item, twu
from gpuevo.itemsets.fitness import (
    BLOCK_CELLS,
    CELL_BYTES,
    LARGEST_DEVICE_TOTAL,
    MIN_BLOCK_ITEMSETS,
    MatrixShape,
    TwoWordInt,
    build_matrix,
    digit_sizes,
    padded_rows,
)
from gpuevo.itemsets.transactions import Transactions

DENSE_CELLS = 2**20  # a matrix up to this size is dense, however empty
DENSE_SHARE = 1 / 16  # and a larger one if this share of its cells is filled
MIN_PADDED_TRANSACTIONS = 1024  # so that small databases share a compiled program


def padded_width(items: int) -> int:
    """Return the length of a genome for so many items."""
    return round_up(max(items, 1), 8)


def build_baskets(
    transactions: Transactions,
    originals: np.ndarray,
    threshold: int,
    budget: int,
    mesh: Mesh | None = None,
    dense: bool | None = None,
) -> Baskets:
    """Put this process's transactions on its devices, with item `originals[i]` as item i, and no other."""
    unmerged = renumbered(unpruned(transactions), originals, len(transactions.names))
    database, row_of = merged_with_rows(unmerged)
    width, counts = padded_width(len(originals)), gather_from_hosts(mesh, len(row_of))
    shape = _whole_shape(database, sum(counts), width, budget, mesh, dense)

    # Each device takes a range of rows, and is padded to the largest device's sizes.
    bounds = np.linspace(0, len(database.node), len(local_devices(mesh)) + 1).astype(int)
    shard_of, first_number = np.searchsorted(bounds, row_of, "right") - 1, sum(counts[: host_number(mesh)])
    own = np.diff(bounds).max(), np.diff(database.starts()[bounds]).max(), np.bincount(shard_of, minlength=1).max()
    rows, entries, shard_transactions = (max(int(size), 1) for size in np.max(gather_from_hosts(mesh, own), axis=0))
    shape = shape._replace(rows=padded_rows(rows), entries=None if shape.entries is None else entries)
    padded_transactions = power_of_two(shard_transactions, MIN_PADDED_TRANSACTIONS)

    def shard_rows(shard: int) -> Projections:
        if len(bounds) == 2:
            return database
        return database.only((database.row >= bounds[shard]) & (database.row < bounds[shard + 1]))

    def lookups(shard: int, _: object) -> tuple[np.ndarray, ...]:
        part, held = shard_rows(shard), np.flatnonzero(shard_of == shard)
        bitmaps = np.zeros((width, shape.rows // 32), np.uint32)
        np.add.at(bitmaps, (part.item, part.row >> 5), (1 << (part.row & 31)).astype(np.uint32))
        padding = 0, padded_transactions - len(held)
        numbers = np.pad(first_number + held, padding, constant_values=UNLIMITED)
        return bitmaps, np.pad(row_of[held] - bounds[shard], padding).astype(np.int32), numbers.astype(np.int32)

    item_twu = twu(unmerged, width, mesh)
    # The checksum must not depend on how the transactions are shared between processes. Its sums may wrap around.
    hashes = sum_by_item(unmerged, (first_number + unmerged.row + 1) ** 2 * (2 * unmerged.units + 1), width, mesh)
    replicated = {
        "transactions": np.int32(sum(counts)),
        "twu": item_twu.astype(np.float32),
        "turnover": sum_by_item(unmerged, np.abs(unmerged.units), width, mesh).astype(np.float32),
        "support": sum_by_item(unmerged, 1, width, mesh).astype(np.int32),
        "items": np.int32(len(originals)),
        "least": TwoWordInt.of(threshold),
        "longest": np.int32(width),
        "signature": np.uint32(zlib.crc32(np.concatenate([item_twu, hashes, [threshold]]).tobytes())),
    }
    matrix = from_shards(mesh, lambda shard, device: build_matrix(shard_rows(shard), shape, device), axis=0)
    bitmaps, local_row_of, numbers = from_shards(mesh, lookups)
    with on_mesh(mesh):
        return Baskets(matrix, bitmaps, local_row_of, numbers=numbers, mesh=mesh, **replicate(replicated, mesh))


def _whole_shape(
    database: Projections, transaction_count: int, width: int, budget: int, mesh: Mesh | None, dense: bool | None
) -> MatrixShape:
    """Return the shape of a matrix of all processes' rows, or refuse data that is too large for the `budget`."""
    magnitudes = np.abs(database.units)
    own = len(database.node), len(magnitudes), int(magnitudes.sum()), int(magnitudes.max(initial=0))
    row_counts, entry_counts, totals, maxima = zip(*gather_from_hosts(mesh, own), strict=True)
    if sum(totals) >= LARGEST_DEVICE_TOTAL:
        raise ValueError("the utilities are too large to evolve on; use method='exact', or a larger unit")
    digit_bits, digits = digit_sizes(int(sum_by_item(database, 1, width, mesh).max()), max(maxima))
    rows, entries = padded_rows(sum(row_counts)), sum(entry_counts)
    dense = rows * width <= max(DENSE_CELLS, entries / DENSE_SHARE) if dense is None else dense

    matrix_bytes = (rows * width if dense else entries) * 4 * (4 + digits)
    resident = matrix_bytes + rows * width // 8 + 16 * transaction_count  # with the bitmaps and the lookups
    # Half of what is left goes to measuring itemsets, a block at a time, and half to the search's own table.
    needed = resident + 2 * CELL_BYTES * MIN_BLOCK_ITEMSETS * (rows if dense else entries * digits)
    if needed > budget:
        raise ValueError(
            f"these transactions need a memory_budget of at least {format_bytes(needed)}, and it is "
            f"{format_bytes(budget, up=False)}; raise it, or raise the threshold"
        )
    block_cells = min(power_of_two_below((budget - resident) // (2 * CELL_BYTES)), BLOCK_CELLS)
    return MatrixShape(rows, width, None if dense else entries, digit_bits, digits, block_cells)
