"""Every constraint and every shortcut of exact search, against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples import as_dict, every_itemset, public, random_baskets

import gpuevo
from gpuevo.itemsets import Transactions, index, mining, seeding
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.exact import bounds, columns, splitting, top_k

seeds = st.integers(0, 10_000)
constraints = st.fixed_dictionaries(
    {},
    optional={
        "min_length": st.integers(1, 3),
        "max_length": st.integers(3, 5),
        "min_support": st.integers(1, 5),
        "min_bond": st.sampled_from([0.1, 0.25, 0.5]),
        "containing": st.sets(st.integers(0, 2), max_size=2),
        "excluding": st.sets(st.integers(3, 5), max_size=2),
        "closed": st.booleans(),
    },
)
# Limits that send a small database down the paths of a large one.
SMALL_LIMITS = {
    "as they are": [],
    "columns": [(columns, "MIN_ENTRIES", 1), (columns, "BATCH_CELLS", 60), (columns, "WIDTHS", (2, 5))],
    "batches and probes": [
        (splitting, "BATCH_ENTRIES", 20),
        (top_k, "FIRST_PROBE", 1),
        (top_k, "FIRST_DISTINCT_CANDIDATES", 1),
        (top_k, "CANDIDATE_GROWTH", 2),
        (seeding, "CLIMBING_ENTRIES", 0),
        (bounds, "SORTED_BITS", 4),
        (index, "TABLE_WORDS", 0),
        (index, "BLOCK_WORDS", 7),
    ],
}


def some_baskets(seed, values):
    """A few baskets, or so many that covers take several words. The first holds every item."""
    rows, density = [(6, 0.7), (14, 0.7), (20, 0.3), (150, 0.25)][seed % 4]
    return random_baskets(seed, 1, 8, 1, values) + random_baskets(seed + 1, rows, 8, density, values)


def covers(baskets, itemsets):
    return {each: {at for at, basket in enumerate(baskets) if basket.keys() >= set(each)} for each in itemsets}


def qualifying(
    baskets, min_length=1, max_length=99, min_support=1, min_bond=0, containing=(), excluding=(), closed=False
):
    baskets = [{item: value for item, value in basket.items() if item not in excluding} for basket in baskets]
    measures = every_itemset(baskets)
    cover = covers(baskets, measures)
    return {
        itemset: (utility, support)
        for itemset, (utility, support) in measures.items()
        if utility > 0 and min_length <= len(itemset) <= max_length and support >= min_support
        if set(containing) <= set(itemset)
        if support / len(set.union(*(cover[(item,)] for item in itemset))) >= min_bond
        if not closed or set.intersection(*(set(baskets[at]) for at in cover[itemset])) == set(itemset)
    }


def distinct(baskets, itemsets):
    kept, cover = {}, covers(baskets, itemsets)
    for itemset in sorted(itemsets, key=itemsets.get, reverse=True):
        if all(len(cover[itemset] & cover[other]) / len(cover[itemset] | cover[other]) < 0.8 for other in kept):
            kept[itemset] = itemsets[itemset]
    return kept


def assert_mined(baskets, expected, count, limits, **options):
    utilities = sorted((utility for utility, _ in expected.values()), reverse=True)
    threshold = utilities[:count][-1] if utilities else 1
    with pytest.MonkeyPatch.context() as patch:
        for limit in SMALL_LIMITS[limits]:
            patch.setattr(*limit)
        above, best = (
            gpuevo.mine_itemsets(baskets, **options, **each) for each in ({"min_utility": threshold}, {"top_k": count})
        )
    assert above.complete
    assert as_dict(above) == {itemset: value for itemset, value in expected.items() if value[0] >= threshold}
    assert best.complete
    assert as_dict(best).items() <= expected.items()
    assert best.finds.units.tolist() == utilities[:count]


@pytest.mark.parametrize("limits", SMALL_LIMITS)
@settings(max_examples=60)
@given(seeds, st.sampled_from([range(-5, 9), range(1, 60), [1], [2**45, -(2**44), 3]]), constraints, st.integers(1, 40))
@example(106, [2**45, -(2**44), 3], {}, 2)  # a prefix that loses in a row whose other items all earn
@example(4, range(-5, 9), {"max_length": 3}, 1)  # nothing is pruned from the root, whose rows are numbered in 32 bits
def test_constraints_equal_brute_force(limits, seed, values, options, count):
    baskets = some_baskets(seed, values)
    assert_mined(baskets, qualifying(baskets, **options), count, limits, **options)


@pytest.mark.parametrize("limits", SMALL_LIMITS)
@settings(max_examples=30)
@given(seeds, st.sampled_from([1, -(10**9) // 2]), constraints, st.integers(1, 12))
def test_distinct_equals_brute_force(limits, seed, lowest, options, count):
    baskets = some_baskets(seed, range(lowest, 10**9))  # so that no two itemsets tie
    assert_mined(baskets, distinct(baskets, qualifying(baskets, **options)), count, limits, distinct=True, **options)


@pytest.mark.parametrize(("shared", "left"), [(8, [("a",)]), (7, [("a",), ("b",)])])
def test_a_similarity_of_exactly_the_limit_is_too_much(shared, left):
    baskets = [{"a": 1, "b": 1}] * shared + [{"a": 100}] * (10 - shared)
    found = gpuevo.mine_itemsets(baskets, top_k=5, max_length=1, distinct=True)
    assert list(found.itemsets()) == left


def test_too_few_candidates_for_distinct_make_an_incomplete_answer():
    baskets = some_baskets(1, range(1, 10**9))
    found = gpuevo.mine_itemsets(baskets, top_k=10, max_length=4, distinct=True, max_itemsets=10)
    assert not found.complete
    assert 0 < len(found) < 10
    assert list(as_dict(found)) == list(distinct(baskets, qualifying(baskets, max_length=4)))[: len(found)]


def test_a_small_shops_long_orders_are_searched_under_min_bond():
    """Each order has 40 items of its own and 20 that it shares with the next, so only one more order fits the bond."""
    baskets = [dict.fromkeys(range(60 * at, 60 * at + 80), 1 + at) for at in range(6)]
    for options in ({}, {"distinct": True}):
        found = gpuevo.mine_itemsets(baskets, top_k=3, min_bond=0.5, **options)
        assert found.complete
        assert found.finds.units.tolist() == ([480, 300, 240] if options else [480, 474, 474])


def with_a_long_basket(length=400):
    rng = np.random.default_rng(0)
    sizes = [length, *rng.integers(2, 9, 500)]
    return [{int(item): int(rng.integers(1, 50)) for item in rng.choice(500, size, replace=False)} for size in sizes]


def test_the_best_subsets_of_a_long_basket_are_proved():
    long, *_ = baskets = with_a_long_basket()
    cheapest = sorted(long.values())[:30]
    losses = sorted(sum(left_out) for size in range(4) for left_out in itertools.combinations(cheapest, size))[:40]
    found = gpuevo.mine_itemsets(baskets, top_k=40)
    assert found.complete
    assert found.finds.units.tolist() == [sum(long.values()) - loss for loss in losses]


@pytest.mark.parametrize("option", ["closed", "distinct"])
def test_closed_itemsets_are_mined_directly(option):
    baskets = with_a_long_basket()
    closed = set()
    for basket in baskets:  # they are the intersections of transactions
        closed |= {each & frozenset(basket) for each in closed} | {frozenset(basket)}
    found = gpuevo.mine_itemsets(baskets, min_utility=1, **{option: True})
    assert found.complete
    mined = set(map(frozenset, found.itemsets()))
    assert mined == closed - {frozenset()} if option == "closed" else len(closed) / 2 < len(mined) and mined < closed


@pytest.mark.parametrize("method", ["exact", "evolve"])
def test_a_search_without_time_still_reports_the_largest_order(method):
    baskets = with_a_long_basket(60)
    found = gpuevo.mine_itemsets(baskets, top_k=3, method=method, time_limit=0)
    assert (len(found), found.complete) == (3, False)
    assert found.best_utility == sum(baskets[0].values())


@pytest.mark.parametrize("steps", [1, 4, 12, 30])
def test_an_interrupted_search_keeps_its_finds_and_says_what_it_proved(steps, monkeypatch):
    baskets, calls = random_baskets(3, rows=60, items=11, density=0.7), itertools.count(1)
    for limit in SMALL_LIMITS["batches and probes"][:5]:
        monkeypatch.setattr(*limit)
    monkeypatch.setattr(mining._Miner, "_reason_to_stop", lambda *_: "interrupt" if next(calls) == steps else None)
    found, truth = gpuevo.mine_itemsets(baskets, top_k=300), every_itemset(baskets)
    assert not found.complete
    assert as_dict(found).items() <= truth.items()
    bound = int(found.note.rpartition("none is missing above ")[2].replace(",", ""))
    assert {itemset for itemset, (utility, _) in truth.items() if utility > bound} <= as_dict(found).keys()


@given(seeds, constraints)
def test_seeds_are_measured_exactly_and_qualify(seed, options):
    baskets = some_baskets(seed, range(-5, 9))
    options.pop("excluding", None)
    own = options | {"containing": tuple(options.get("containing", ()))}
    transactions = Transactions.from_dicts(baskets)
    found = seeding.first_itemsets(Constraints(index.CoverIndex(transactions), **own), 10)
    assert (
        as_dict(gpuevo.itemsets.Itemsets.of(found, transactions, False, "", 0)).items()
        <= qualifying(baskets, **options).items()
    )


def test_items_are_found_by_name_text_number_or_description():
    transactions = Transactions.from_dicts([{7: 1, "tea": 2, "Tea": 4, "jam": 8}])
    transactions = gpuevo.itemsets.Transactions(**vars(transactions) | {"descriptions": ["Bun", "", "", ""]})
    for wanted, item in [("7", 7), (np.int64(7), 7), ("bun", 7), ("Tea", "Tea"), (["JAM"], "jam")]:
        assert list(gpuevo.mine_itemsets(transactions, top_k=1, max_length=1, containing=wanted).itemsets()) == [
            (item,)
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"containing": ["scones"]}, "containing: there is no item 'scones'; did you mean 'scone'"),
        ({"excluding": "TEA"}, "could be any of 'Tea', 'tea'"),
        ({"containing": "tea", "excluding": ["tea"]}, "in both"),
        ({"containing": ["tea", "scone"], "max_length": 1}, "max_length is 1"),
        ({"min_bond": 20}, "min_bond must be a number from 0 to 1"),
    ],
)
def test_bad_constraints(options, message):
    with pytest.raises(ValueError, match=message):
        gpuevo.mine_itemsets([["tea", "Tea", "scone"]], top_k=1, **options)


@pytest.mark.parametrize("method", ["exact", "evolve"])
@pytest.mark.parametrize("options", [{"excluding": "ab"}, {"containing": "ab"}], ids=str)
def test_constraints_that_leave_no_transaction(options, method):
    found = gpuevo.mine_itemsets([["a"], ["b"]], top_k=1, method=method, **{k: list(v) for k, v in options.items()})
    assert (len(found), found.complete) == (0, True)


def test_online_retail():
    transactions = public("online_retail")
    for longest, total in ((2, 2_580_022.64), (3, 2_624_922.67)):
        found = gpuevo.mine_itemsets(transactions, top_k=20, min_length=2, max_length=longest)
        assert found.complete
        assert found.to_frame().utility.sum() == pytest.approx(total, abs=1e-3)
