"""What exact search gives to a GPU, run on whatever device there is, against brute force and the host's search."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import as_dict, every_itemset, random_baskets, some_threshold

import gpuevo
from gpuevo.itemsets import Itemsets, Transactions
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.exact import bounds, columns, dense_loop, dense_search, packs, pairs, projections, splitting
from gpuevo.itemsets.exact import search as exact
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.exact.twu import root_projection
from gpuevo.itemsets.index import CoverIndex

seeds = st.integers(0, 10_000)
VALUES = {
    "small": range(1, 20),
    "negative": range(-15, 20),
    "past 2**32": [2**31 + 1, 2**40 + 3, 7],
    "past 2**32, negative": [2**31 + 1, 2**40 + 3, 7, -(2**39)],
}
values = st.sampled_from(list(VALUES.values()))

# Limits so low that small data takes each route, and fills the stack, the output, the packs and the calls.
LOOP = {(dense_search, "batch_size"): lambda *_: 2, (dense_loop, "LAST_ITEMS"): 3, (splitting, "BATCH_ENTRIES"): 50}
WHOLE = LOOP | {(dense_search, "MIN_ENTRIES"): 8, (packs, "will_serve"): lambda *_: False}
ROUTES = {
    "whole": WHOLE,
    "under a prefix": WHOLE | {(dense_search, "MIN_BRANCH_ENTRIES"): 8, (dense_loop, "MAX_WIDTH"): 6},
    "packs": LOOP
    | {(columns, "MIN_ENTRIES"): 4, (packs, "ROWS"): 16, (packs, "MIN_ITEMS"): 2, (packs, "MIN_SURPLUS"): 0},
    "pairs": {(splitting, "BATCH_ENTRIES"): 30, (dense_loop, "MAX_WIDTH"): 1}
    | {(pairs, "MIN_ROOT_PAIRS"): 1, (pairs, "MIN_PAIRS"): 1, (pairs, "MIN_ENTRIES"): 512}
    | {(pairs, "PAIRS"): 96, (pairs, "HEADS"): 32, (pairs, "CELLS"): 16},
}


@contextlib.contextmanager
def taking(route):
    """Lower the limits for `route`, and give the mock that counts its calls to the device."""
    module, name = (pairs, "_prune") if route == "pairs" else (dense_search, "search")
    with pytest.MonkeyPatch.context() as patch:
        for (owner, constant), value in ROUTES[route].items():
            patch.setattr(owner, constant, value)
        patch.setattr(module, name, calls := mock.Mock(wraps=getattr(module, name)))
        yield calls


def as_on_a_gpu(monkeypatch, head_start):
    monkeypatch.setattr(exact, "jax", mock.Mock(default_backend=lambda: "gpu"))
    monkeypatch.setattr(exact, "HEAD_START", exact.HeadStart(head_start))
    monkeypatch.setattr(exact, "HEAD_START_WORK", head_start)


def listed(collector):
    """Return its itemsets with their measures, in a list, which shows any that it holds twice."""
    found = Itemsets.of(collector.itemsets(), collector.constraints.index.transactions, True, "", 0)
    return sorted((itemset, (utility, support)) for itemset, utility, support in found)


def start(transactions, threshold, position=None, use_device=True, **constraints):
    found = Collector(threshold, Constraints(CoverIndex(transactions), **constraints))
    return found, exact.search(*root_projection(transactions, threshold), found, 2**30, use_device, position)


def searched(transactions, threshold, **options):
    found, steps = start(transactions, threshold, **options)
    list(steps)
    return listed(found)


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_equals_brute_force(route):
    @given(seeds, values, st.sampled_from([2, 3, 5, 99, 99]), st.integers(1, 5))
    def check(seed, values, longest, support):
        baskets = random_baskets(seed, rows=40, density=0.5 if route == "pairs" else 0.8, values=values)
        measures = every_itemset(baskets)
        threshold = some_threshold(measures, seed)
        assert searched(Transactions.from_dicts(baskets), threshold, max_length=longest, min_support=support) == [
            (itemset, (utility, count))
            for itemset, (utility, count) in sorted(measures.items())
            if utility >= threshold and len(itemset) <= longest and count >= support
        ]

    with taking(route) as calls:
        check()
    assert calls.call_count >= 10


@settings(max_examples=15)
@given(seeds, values, st.sampled_from([{"min_bond": 0.3}, {"closed": True}, {"containing": (2,), "max_length": 4}]))
def test_pruning_pairs_keeps_what_the_constraints_allow(seed, values, constraints):
    baskets = random_baskets(seed, rows=40, items=9, density=0.6, values=values)
    transactions, threshold = Transactions.from_dicts(baskets), some_threshold(every_itemset(baskets), seed)
    with taking("pairs"):
        on_device = searched(transactions, threshold, **constraints)
    assert on_device == searched(transactions, threshold, use_device=False, **constraints)


def test_the_device_drops_the_pairs_that_the_host_would():
    transactions = Transactions.from_dicts(random_baskets(0, rows=60, items=16, density=0.25))
    root, originals = root_projection(transactions, 200)
    collector, extended = Collector(200, Constraints(CoverIndex(transactions))), projections.extensions(root)
    everything, rows = np.ones(len(extended.node), bool), bounds.row_bounds(root, 99)
    [expected] = projections.children(root, extended, everything, 10**6)
    before = len(expected.item)
    for _ in range(pairs.ROUNDS):
        own = projections.extensions(expected)
        expected = expected.only((own.sum(bounds.row_bounds(expected, 99).with_item(expected)) >= 200)[own.of_entry])

    def entries(batches):
        return sorted(
            entry
            for each in batches
            for entry in zip(each.prefixes[each.node[each.row], 0], each.item, each.units, strict=True)
        )

    with taking("pairs"):
        pruned = list(pairs.PairPruning().children(root, extended, everything, rows, originals, collector, 30))
    assert 0 < len(expected.item) < before / 2
    assert entries(pruned) == entries([expected])


def test_a_pack_holds_as_many_branches_as_there_are_tags(monkeypatch):
    baskets = [{3 * first + item: 1 + item + first % 7 for item in range(3)} for first in range(500)]
    expected = sorted(each for basket in baskets for each in every_itemset([basket]).items())
    with taking("packs") as calls:
        monkeypatch.setattr(packs, "ROWS", 512)
        monkeypatch.setattr(splitting, "BATCH_ENTRIES", 10**6)
        monkeypatch.setattr(dense_search, "batch_size", lambda *_: 64)
        assert searched(Transactions.from_dicts(baskets), 1) == expected
        monkeypatch.undo()
    assert max(len(call.args[0].origins.items) for call in calls.call_args_list) == 462


def test_negative_utilities_tighten_the_loops_bounds():
    """Each pair of the ten costly items has a positive bound unless their losses count."""
    baskets = [{0: 100} | {item: -40 - row for item in range(1, 11) if item != row} for row in range(1, 11)]
    transactions = Transactions.from_dicts(baskets)
    root, originals = root_projection(transactions, 400)
    found = Collector(400, Constraints(CoverIndex(transactions)))
    with taking("whole"):
        list(dense_search.search(dense_search.as_branches(root, np.arange(11), originals), found, 2**30))
    assert dict(listed(found)) == {key: value for key, value in every_itemset(baskets).items() if value[0] >= 400}
    assert found.work < 40 * exact.STEP_ENTRIES  # 2**10 prefixes would take 500 steps


@pytest.mark.parametrize("route", ROUTES)
def test_a_search_goes_on_from_any_position_without_a_gap_or_a_repeat(route):
    transactions = Transactions.from_dicts(random_baskets(1, rows=40, density=0.5 if route == "pairs" else 0.8))
    with taking(route) as calls:
        found, steps = start(transactions, 150)
        stops = [(position, listed(found)) for position in steps if position]
        assert calls.called
        for position, so_far in stops:
            assert sorted(so_far + searched(transactions, 150, position=position)) == listed(found)


@pytest.mark.parametrize("route", ["whole", "packs"])
@pytest.mark.parametrize("work", [2**30, 1], ids=["enough", "too short"])
def test_the_device_compiles_only_once_the_hosts_head_start_is_spent(monkeypatch, route, work):
    baskets = random_baskets(3, rows=40, density=0.8)
    as_on_a_gpu(monkeypatch, work)
    with taking(route) as calls:
        found = gpuevo.mine_itemsets(baskets, min_utility=500)
    expected = {key: value for key, value in every_itemset(baskets).items() if value[0] >= 500}
    assert (as_dict(found), len(found)) == (expected, len(expected))
    assert calls.called == (work == 1)
    assert exact.HEAD_START.work < work


@pytest.mark.parametrize("route", ["whole", "packs"])
@pytest.mark.parametrize("work", [2**30, 1], ids=["enough", "too short"])
def test_each_search_for_the_top_k_has_a_head_start_of_its_own(monkeypatch, route, work):
    baskets = random_baskets(3, rows=40, density=0.8)
    as_on_a_gpu(monkeypatch, work)
    exact.HEAD_START.work = 0
    with taking(route) as calls:
        found = gpuevo.mine_itemsets(baskets, top_k=30)
    assert (
        found.finds.units.tolist() == sorted((each for each, _ in every_itemset(baskets).values()), reverse=True)[:30]
    )
    assert calls.called == (work == 1)


def test_a_later_search_takes_the_program_that_compiled_during_the_head_start(monkeypatch):
    baskets = random_baskets(3, rows=40, density=0.8)
    expected = {key: value for key, value in every_itemset(baskets).items() if value[0] >= 500}
    as_on_a_gpu(monkeypatch, 2**30)
    monkeypatch.setattr("gpuevo.itemsets.exact.head_start.WORTH_COMPILING", 1)
    monkeypatch.setattr("gpuevo.itemsets.exact.head_start._has_cache", lambda: True)
    exact.HEAD_START.compiles_meanwhile = True
    with taking("packs") as calls:
        first = gpuevo.mine_itemsets(baskets, min_utility=500)
        exact.HEAD_START._compiling.result()
        calls.reset_mock()
        second = gpuevo.mine_itemsets(baskets, min_utility=500)
    assert calls.called
    assert exact.HEAD_START.work > 0
    assert [(as_dict(found), len(found)) for found in (first, second)] == [(expected, len(expected))] * 2


def test_a_search_that_is_given_up_during_the_head_start_keeps_its_finds(monkeypatch):
    baskets = random_baskets(3, rows=40, density=0.8)
    as_on_a_gpu(monkeypatch, 2**30)
    with taking("whole"):
        found, steps = start(Transactions.from_dicts(baskets), 1, use_device=None)
        assert [next(steps) for _ in range(4)] == [None] * 4
        steps.close()
    assert set() < set(listed(found)) < every_itemset(baskets).items()
