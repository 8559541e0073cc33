"""Pruning transactions, numbering their items, and laying their rows out on the devices."""

import zlib
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checks import UNLIMITED
from gpuevo.engine.hosts import gather_from_hosts, host_number
from gpuevo.engine.memory import format_bytes
from gpuevo.engine.sharding import from_shards, local_devices, on_mesh, replicate
from gpuevo.engine.sizes import power_of_two, round_up
from gpuevo.itemsets.evolution.baskets import Baskets
from gpuevo.itemsets.layers import (
    BLOCK_CELLS,
    CELL_BYTES,
    FEWEST_IN_BLOCK,
    LARGEST_TOTAL,
    Form,
    build_layers,
    digit_form,
    padded_rows,
    wide,
)
from gpuevo.itemsets.projections import Projections, merged_with_rows, renumbered, unpruned
from gpuevo.itemsets.transactions import Transactions, sums

DENSE_CELLS = 2**20  # a matrix up to this size is held whole, however empty
DENSE_SHARE = 1 / 16


def _summed(mesh: Mesh | None, groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.sum(gather_from_hosts(mesh, sums(groups, values, count)), axis=0)


def _twu(whole: Projections, count: int, mesh: Mesh | None) -> np.ndarray:
    return _summed(mesh, whole.item, sums(whole.row, np.maximum(whole.units, 0), len(whole.node))[whole.row], count)


def promising_items(transactions: Transactions, least: int, min_support: int, mesh: Mesh | None) -> np.ndarray:
    """Return the items that can be in a find, by rising transaction-weighted utility, those that never gain last."""
    whole, count = unpruned(transactions), len(transactions.names)
    support = _summed(mesh, whole.item, np.ones(len(whole.item), np.int64), count)
    kept = support >= min_support
    while True:  # dropping an item lowers the others' TWU
        whole = whole.only(kept[whole.item])
        twu = _twu(whole, count, mesh)
        if not (kept & (twu < least)).any():
            break
        kept &= twu >= least
    gains, present = _summed(mesh, whole.item, np.maximum(whole.units, 0), count), np.flatnonzero(kept)
    return present[np.lexsort((twu[present], gains[present] == 0))]


def build_baskets(
    transactions: Transactions,
    originals: np.ndarray,
    least: int,
    budget: int,
    mesh: Mesh | None = None,
    dense: bool | None = None,
) -> Baskets:
    """Put this process's transactions on its devices, with item `originals[i]` as item i, and no other."""
    plain = renumbered(unpruned(transactions), originals, len(transactions.names))
    whole, row_of = merged_with_rows(plain)
    width, sizes = round_up(max(len(originals), 1), 8), np.abs(whole.units)
    own = len(row_of), len(whole.node), len(sizes), int(sizes.sum()), int(sizes.max(initial=0))
    lengths, rows, entries, totals, largest = zip(*gather_from_hosts(mesh, own), strict=True)
    if sum(totals) >= LARGEST_TOTAL:
        raise ValueError("the utilities are too large to evolve on; use method='exact', or a larger unit")
    most_rows = int(_summed(mesh, whole.item, np.ones(len(sizes), np.int64), width).max())
    digit_bits, digits = digit_form(most_rows, max(largest))
    cells = padded_rows(sum(rows)) * width
    dense = cells <= max(DENSE_CELLS, sum(entries) / DENSE_SHARE) if dense is None else dense
    held = (cells if dense else sum(entries)) * 4 * (4 + digits) + cells // 8 + 16 * sum(lengths)
    # Half of what is left goes to measuring itemsets, a block at a time, and half to the search's own table.
    if (
        needed := held + 2 * CELL_BYTES * FEWEST_IN_BLOCK * (cells // width if dense else sum(entries) * digits)
    ) > budget:
        raise ValueError(
            f"these transactions need a memory_budget of at least {format_bytes(needed)}, and it is "
            f"{format_bytes(budget, up=False)}; raise it, or raise the threshold"
        )

    bounds = np.linspace(0, len(whole.node), len(local_devices(mesh)) + 1).astype(int)
    holder, first = np.searchsorted(bounds, row_of, "right") - 1, sum(lengths[: host_number(mesh)])
    needs = np.diff(bounds).max(), np.diff(whole.starts()[bounds]).max(), np.bincount(holder, minlength=1).max()
    most_rows, most_entries, most_held = (max(int(each), 1) for each in np.max(gather_from_hosts(mesh, needs), axis=0))
    block_cells = min(power_of_two((budget - held) // (2 * CELL_BYTES) + 1) // 2, BLOCK_CELLS)
    form = Form(padded_rows(most_rows), width, None if dense else most_entries, digit_bits, digits, block_cells)
    room = power_of_two(most_held, 1024)

    def part(number: int) -> Projections:
        return (
            whole if len(bounds) == 2 else whole.only((whole.row >= bounds[number]) & (whole.row < bounds[number + 1]))
        )

    def lookups(number: int, _: Any) -> tuple[np.ndarray, ...]:
        own, held = part(number), np.flatnonzero(holder == number)
        bitmaps = np.zeros((width, form.rows // 32), np.uint32)
        np.add.at(bitmaps, (own.item, own.row >> 5), (1 << (own.row & 31)).astype(np.uint32))
        numbers = np.pad(first + held, (0, room - len(held)), constant_values=UNLIMITED)
        return (
            bitmaps,
            np.pad(row_of[held] - bounds[number], (0, room - len(held))).astype(np.int32),
            numbers.astype(np.int32),
        )

    twu, support = _twu(plain, width, mesh), _summed(mesh, plain.item, np.ones(len(plain.item), np.int64), width)
    marks = _summed(mesh, plain.item, (first + plain.row + 1) ** 2 * (2 * plain.units + 1), width)  # these may wrap
    arrays = {
        "transactions": np.int32(sum(lengths)),
        "twu": twu.astype(np.float32),
        "turnover": _summed(mesh, plain.item, np.abs(plain.units), width).astype(np.float32),
        "support": support.astype(np.int32),
        "items": np.int32(len(originals)),
        "least": wide(least),
        "longest": np.int32(width),
        "signature": np.uint32(zlib.crc32(np.concatenate([twu, marks, [least]]).tobytes())),
    }
    layers = from_shards(mesh, lambda number, device: build_layers(part(number), form, device), axis=0)
    bitmaps, rows_held, numbers = from_shards(mesh, lookups)
    with on_mesh(mesh):
        return Baskets(layers, bitmaps, rows_held, numbers=numbers, mesh=mesh, **replicate(arrays, mesh))
