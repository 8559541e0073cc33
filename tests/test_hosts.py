"""Two real processes on loopback, each with only its own rows. This file is also their program."""

import json
import socket
import sys
import time

import jax
import numpy as np
import pytest

if __name__ != "__main__":  # the program must join the job before anything uses JAX
    from samples import start_python, wait_for

FAILS_WITHIN = 30  # seconds, with the heartbeat below


def work(mesh, part, folder):
    from samples import CASES, KEY, mixed_table, random_baskets, small_panel

    import gpuevo
    from gpuevo import itemsets, patterns, trees
    from gpuevo.itemsets.evolution.baskets import measure
    from gpuevo.patterns.paper import postfix, stack

    def own(rows):
        return rows if part is None else rows[: len(rows) // 3] if part == 0 else rows[len(rows) // 3 :]

    baskets, names = itemsets.prepare(
        own([{"rare": 2.5, "x": 1}, *({str(k): v for k, v in b.items()} for b in random_baskets(0))]),
        min_share=0.01,
        mesh=mesh,
    )
    utility, support = measure(baskets, np.eye(baskets.width, dtype=bool) | (np.arange(baskets.width) == 6))
    series, terms = patterns.prepare(own(small_panel()), mesh=mesh)
    evidence = stack.evaluate(series, postfix.encode_program(patterns.parse("close > mean(close, 20)[-3]"), terms))
    X, y = mixed_table()
    y.iloc[-2:] = "only here"
    data, schema = trees.prepare(own(X), own(y), mesh=mesh)
    algorithm = CASES["GDT"][1]
    result = gpuevo.run(KEY, algorithm, data, 400, checkpoint=folder and f"{folder}/checkpoint")
    return {
        "itemsets": [baskets.fingerprint(), names.least, utility.on_host().tolist(), np.asarray(support).tolist()],
        "patterns": [int(evidence.matches), round(float(evidence.mean), 5), float(np.nansum(series.sample.values))],
        "tree": [data.fingerprint(), str(algorithm.decode(result.state, schema))],
        "history": np.asarray(result.history.mean_fitness).round(5).tolist(),
    }


def launch(folder, pace):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        start_python(__file__, address, number, folder, pace, JAX_NUM_CPU_DEVICES="1", JAX_PLATFORMS="cpu")
        for number in (0, 1)
    ]


@pytest.mark.slow
def test_one_is_killed_the_other_fails_and_the_job_resumes_to_the_one_process_result(tmp_path):
    first, second = job = launch(tmp_path, pace=0.1)
    try:
        with jax.default_device(jax.devices("cpu")[0]):
            expected = work(None, None, None)
        wait_for((tmp_path / "checkpoint").exists, job)
        second.kill()
        first.communicate(timeout=FAILS_WITHIN)
        assert first.returncode != 0
        job += launch(tmp_path, pace=0)
        outputs = [process.communicate(timeout=600) for process in job[2:]]
    finally:
        for process in job:
            process.kill()
            process.communicate()
    assert [process.returncode for process in job[2:]] == [0, 0], outputs
    assert 0 < int(outputs[0][1].split("resumed at generation ")[1].split()[0]) < 400
    assert [json.loads(out.splitlines()[-1]) for out, _ in outputs] == [expected] * 2


if __name__ == "__main__":
    address, number, folder, pace = sys.argv[1:]
    jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address, heartbeat_timeout_seconds=10)
    from gpuevo.engine import driver

    chunk = driver._chunk
    driver._chunk = lambda *given: time.sleep(float(pace)) or chunk(*given)  # so that the kill comes before the end
    print(json.dumps(work(jax.make_mesh((2,), ("hosts",)), int(number), folder)))
