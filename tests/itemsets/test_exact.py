"""Exact search, against brute force and against SPMF's answers."""

import lzma
import pickle
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import as_dict, every_itemset, public, random_baskets, some_threshold

import gpuevo
from gpuevo.itemsets import Transactions
from gpuevo.itemsets.arrays import ItemsetArrays
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.deferred import DeferredItemsets
from gpuevo.itemsets.exact import projections
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.index import CoverIndex

seeds = st.integers(0, 10_000)
VALUES = {
    "small": range(1, 20),
    "with zeros": range(3),
    "negative": range(-15, 20),
    "past 2**32": [2**31 + 1, 2**40 + 3, 7],
    "past 2**53": [2**53 + 1, 1, -(2**52)],
    "prices": [Decimal(text) for text in ("0.1", "0.2", "19.99", "-0.35")],
}


def reaching(measures, threshold):
    return {key: (float(u) if isinstance(u, Decimal) else u, s) for key, (u, s) in measures.items() if u >= threshold}


@pytest.mark.parametrize("values", VALUES)
@given(seeds, st.sampled_from([0.2, 0.5, 0.9]))
def test_every_figure_equals_brute_force(values, seed, density):
    baskets = random_baskets(seed, density=density, values=VALUES[values])
    measures = every_itemset(baskets)
    threshold = some_threshold(measures, seed)
    found = gpuevo.mine_itemsets(baskets, min_utility=threshold, method="exact")
    assert found.complete
    assert as_dict(found) == reaching(measures, threshold)
    assert (np.diff(found.finds.units) <= 0).all()


@settings(max_examples=200)
@given(seeds, st.integers(1, 6))
def test_top_k_among_many_ties(seed, top_k):
    baskets = random_baskets(seed, rows=5, items=9, density=0.4, values=[1])
    best = sorted((utility for utility, _ in every_itemset(baskets).values()), reverse=True)[:top_k]
    assert gpuevo.mine_itemsets(baskets, top_k=top_k).finds.units.tolist() == best


def test_a_tie_that_returns_raises_the_threshold_only_once():
    found = Collector(1, Constraints(CoverIndex(Transactions.from_dicts([{0: 1}]))), top_k=2)
    tied = ItemsetArrays(np.ones(4, np.int32), np.arange(4, dtype=np.int32), np.full(4, 4), np.ones(4, int))
    for _ in range(2):
        found.add(tied)
    assert found.threshold == 5


@pytest.mark.parametrize("count", [0, 1, 7, 40, 10**6])
def test_the_best_few_are_read_without_decoding_the_rest(count):
    baskets = [dict.fromkeys(basket, 1) for basket in random_baskets(1, rows=30, density=0.8)]  # with many ties
    found, whole = (gpuevo.mine_itemsets(baskets, min_utility=1) for _ in range(2))
    expected = list(whole)
    assert (list(found.head(count)), len(found)) == (expected[:count], len(expected))
    assert isinstance(vars(found)["finds"], DeferredItemsets)
    assert list(pickle.loads(pickle.dumps(found))) == expected


def test_rows_whose_hashes_collide_are_not_merged(monkeypatch):
    monkeypatch.setattr(projections, "_hash", lambda values: np.zeros(len(values), np.uint64))
    baskets = [{0: 1, 1: 2}, {1: 3, 2: 4}, {0: 5, 2: 6}]
    assert as_dict(gpuevo.mine_itemsets(baskets, min_utility=1)) == every_itemset(baskets)


def test_a_share_is_of_the_total_as_written():
    baskets = [{"a": 7}, {"b": 93}]
    assert len(gpuevo.mine_itemsets(baskets, min_share=0.07)) == 2  # in floats, 0.07 * 100 is above 7


def test_a_threshold_too_high_names_the_best_utility():
    baskets = random_baskets(0, density=0.9)
    best = max(utility for utility, _ in every_itemset(baskets).values())
    found = gpuevo.mine_itemsets(baskets, min_utility=1e30)
    assert (len(found), found.complete, found.best_utility) == (0, True, best)
    assert f"{best:,}" in str(found)
    assert found.to_frame().shape == (0, 3)


def test_an_answer_that_explodes_keeps_the_best_and_says_so():
    found = gpuevo.mine_itemsets([{item: 2**item for item in range(40)}], min_utility=1, max_itemsets=500)
    assert not found.complete
    assert "the 500 best" in found.note
    assert found.finds.units.tolist() == list(range(2**40 - 1, 2**40 - 501, -1))


def test_fewer_are_kept_of_long_itemsets(monkeypatch):
    monkeypatch.setattr("gpuevo.itemsets.mining.MAX_TOTAL_LENGTH", 4000)
    found = gpuevo.mine_itemsets([{item: 2**item for item in range(40)}], min_utility=1)
    assert not found.complete
    assert 0 < len(found) < 1000
    assert found.finds.units.tolist() == list(range(2**40 - 1, 2**40 - 1 - len(found), -1))


def test_a_time_limit_gives_an_incomplete_answer():
    found = gpuevo.mine_itemsets(random_baskets(0), min_utility=1, method="exact", time_limit=0)
    assert (found.complete, found.note) == (False, "the time limit was reached")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top_k": 0},
        {"min_utility": 0},
        {"min_share": 2},
        {"top_k": 1, "min_utility": 1},
        {"top_k": 1, "method": "x"},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"must be|give exactly one|share of the total"):
        gpuevo.mine_itemsets([{"a": 1}], **options)


@pytest.mark.parametrize(("name", "threshold"), [("chess", 560_000), ("mushroom", 420_000), ("connect", 15_600_000)])
def test_every_itemset_of_spmfs_full_answers(name, threshold):
    with lzma.open(public("data_file", f"transactions/exact_{name}_{threshold}.txt.xz"), "rt") as file:
        lines = [line.split("#UTIL:") for line in file]
    found = gpuevo.mine_itemsets(gpuevo.read_transactions(public("database_file", name)), min_utility=threshold)
    expected = {tuple(sorted(map(int, items.split()))): int(utility) for items, utility in lines}
    assert {itemset: utility for itemset, utility, _ in found} == expected


@pytest.mark.parametrize("case", ["foodmart-6005", "ecommerce-2485068", "bms-3998000", "mushroom_negative-200000"])
def test_spmfs_counts_on_sparse_and_negative_data(case):
    known = public("exact_counts")[case]
    transactions = gpuevo.read_transactions(public("database_file", known.dataset))
    found = gpuevo.mine_itemsets(transactions, min_utility=known.min_utility, method="exact")
    assert (len(found), found.finds.units.sum()) == (known.hui_count, known.sum_of_utilities)


def test_the_command_describes_its_input_only_after_every_check(gpuevo_command, tmp_path):
    (path := tmp_path / "data.txt").write_text("1 2:7:3 4\n")
    status, _, err = gpuevo_command("itemsets", path, "--top-k", 1, "--no-progress")
    assert status == 0
    assert err.startswith("1 transaction, 2 items, total utility 7; read in")
    for refused in (["--time-limit", -1], ["--min-support", 0]):
        status, _, err = gpuevo_command("itemsets", path, "--top-k", 1, *refused)
        assert (status, err[:6], err.count("\n")) == (2, "error:", 1)


@pytest.mark.parametrize(("highest_item", "highest_utility"), [(9, 3), (2**20, 2**60)], ids=["one key", "several"])
def test_ranking_equals_a_plain_sort(highest_item, highest_utility):
    rng = np.random.default_rng(0)
    rows = [(int(rng.integers(highest_utility)), rng.choice(highest_item, 1 + at % 4, False)) for at in range(5000)]
    lengths, items = np.array([len(own) for _, own in rows]), np.concatenate([own for _, own in rows])
    ranked = ItemsetArrays.unmeasured(lengths, items)._replace(units=np.array([units for units, _ in rows])).ranked()
    rows.sort(key=lambda row: (-row[0], len(row[1]), min(row[1]), sum(row[1] ** 3)))
    assert ranked.items.tolist() == [item for _, own in rows for item in sorted(own)]
