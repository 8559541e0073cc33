"""Four devices give the one-device run. The device count is fixed at start-up, so this runs in a new process."""

import contextlib

import jax
import numpy as np
from samples import KEY, assert_same, mixed_table, python

import gpuevo
from gpuevo import rules, trees


def compare(family, algorithm, as_context):
    X, y = mixed_table(rows=403)
    y.iloc[:2] = "rare"  # fewer rows than devices
    mask = np.arange(len(y)) % 5 > 0
    mesh = jax.make_mesh((4,), ("anything",), axis_types=(jax.sharding.AxisType.Explicit,))
    results = []
    for where in (None, mesh):
        with jax.set_mesh(where) if where and as_context else contextlib.nullcontext():
            data, schema = family.prepare(X, y, mesh=where)
            result = gpuevo.run(KEY, algorithm, gpuevo.subset(data, mask), 25)
            results.append((result, algorithm.score(result.state, gpuevo.subset(data, ~mask))))
    assert_same(*results)
    assert str(algorithm.decode(result.state, schema))
    assert {shard.data.shape[1] for shard in data.rows.index.addressable_shards} == {data.rows.index.shape[1] // 4}
    program = jax.jit(algorithm.recount).lower(result.state, data).compile().as_text()
    assert "all-reduce" in program
    assert "all-gather" not in program


def test_four_devices_give_the_one_device_run():
    done = python("-W", "error", __file__, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    compare(trees, trees.GDT(population=8, max_depth=2), as_context=True)
    compare(rules, rules.Covering(population=2), as_context=False)
