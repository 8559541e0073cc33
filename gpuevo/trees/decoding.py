"""From a genome's arrays to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuevo.tables.objectives import Objective
from gpuevo.tables.schema import Schema
from gpuevo.tables.targets import STATISTICS
from gpuevo.trees.fitting import with_leaves
from gpuevo.trees.genome import LEAF, Genome
from gpuevo.trees.model import RegressionTree, Tree


def decode_heap(genome: Genome, schema: Schema, objective: Objective) -> Any:
    """Return the tree that `genome` stands for."""
    tests, counts = map(np.asarray, genome)
    inner, leaves = (np.flatnonzero(kind).tolist() for kind in (tests >= 0, tests == LEAF))
    by_node = {node: int(tests[node]) for node in inner}, {node: counts[node] for node in leaves}
    return _decode(*by_node, schema, objective)


def decode_leaves(paths: np.ndarray, counts: np.ndarray, schema: Schema, objective: Objective) -> Any:
    """Return the tree whose leaves have these `paths` and `counts`."""
    tests, leaves = nodes_of(paths)
    return _decode(tests, dict(zip(leaves, counts, strict=False)), schema, objective)


def nodes_of(paths: np.ndarray) -> tuple[dict[int, int], list[int]]:
    """Return the test of each inner node, and the leaves' numbers, from the leaves' `paths`."""
    tests, leaves = {}, []
    for path in paths.tolist():
        node = 0
        for literal in filter(None, path):
            tests[node] = literal >> 1
            node = 2 * node + 1 + (literal & 1)
        leaves.append(node)
    return dict(sorted(tests.items())), leaves


def _decode(tests: Mapping[int, int], leaves: Mapping[int, np.ndarray], schema: Schema, objective: Objective) -> Any:
    conditions = {node: schema.condition(test) for node, test in tests.items()}
    counts, classes, units = np.array(list(leaves.values()), np.int64), len(schema.classes), schema.units
    if units is None:
        rows, sums = counts[:, :classes], None
    elif schema.numeric_target:
        rows, sums = counts[:, STATISTICS:], counts[:, :STATISTICS] * units.step
    else:
        rows, sums = counts[:, counts.shape[1] // 2 :][:, :classes], counts[:, :classes] * units.step
    empty = (RegressionTree if schema.numeric_target else Tree)(conditions, {}, schema)
    return with_leaves(empty, list(leaves), rows, sums, objective, 1.0 if units is None else units.row_weight)
