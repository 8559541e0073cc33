"""A basket a line, lists of items, one-hot tables and pivots all give the transactions that dicts do."""

import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from samples import as_dict, every_itemset

import gpuevo
from gpuevo.itemsets import Transactions

BASKETS = [["tea", "scone", "jam"], ["tea", "scone"], ["jam"], ["tea", "scone", "cream"], ["coffee", "scone"]]
EXPECTED = every_itemset([dict.fromkeys(basket, 1) for basket in BASKETS])
ONE_HOT = pd.DataFrame([dict.fromkeys(basket, True) for basket in BASKETS]).notna()
PIVOT = pd.DataFrame({"tea": [4, 0, 2.5], "jam": [0, 3, 1], "bun": [np.nan, 1, 0]})
PURCHASES = every_itemset([{"tea": 4}, {"jam": 3, "bun": 1}, {"tea": 2.5, "jam": 1}])


def everything(transactions):
    return as_dict(gpuevo.mine_itemsets(transactions, top_k=100))


def read(text, **options):
    return gpuevo.read_transactions(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


def lines(separator=",", end="\n", width=0, quote=""):
    rows = ([quote + item + quote for item in basket] + [""] * (width - len(basket)) for basket in BASKETS)
    return "".join(separator.join(row) + end for row in rows)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lines(), {}),
        (lines(", ", "\r\n\r\n"), {}),
        (lines(";", width=3).encode("utf-8-sig"), {}),
        (lines("\t", quote='"').encode("utf-16"), {}),
        ("sep=;\n" + lines(";"), {}),
        (lines(" "), {"separator": "space"}),
        ("Item 1,Item 2,Item 3\n" + lines(), {"header": True}),
        (
            "".join(f"{at},{line}" for at, line in enumerate(lines().splitlines(True))),
            {"layout": "baskets", "order": 0},
        ),
        (
            "id,items\n" + "".join(f"7,{line}" for line in lines().splitlines(True)),
            {"layout": "baskets", "order": "id"},
        ),
        (ONE_HOT.to_csv(index=False), {}),
        (ONE_HOT.astype(int).to_csv(index=False, sep=";"), {}),
        (ONE_HOT.to_parquet(), {}),
        (ONE_HOT.to_csv(index=False, lineterminator="\n").replace("\n", ",\n"), {}),
        (ONE_HOT.map(lambda held: "Yes" if held else "No").to_csv(index=False), {}),
        (ONE_HOT.map(lambda held: "x" if held else "").to_csv(index=False), {}),
        (ONE_HOT.rename_axis("id").to_csv(), {"layout": "wide", "order": "id"}),
    ],
    ids=range(16),
)
def test_files(text, options):
    transactions = read(text, **options)
    assert (len(transactions), everything(transactions)) == (5, EXPECTED)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for basket in BASKETS:
        book.active.append(basket)
    book.save(tmp_path / "baskets.xlsx")
    assert everything(gpuevo.read_transactions(tmp_path / "baskets.xlsx")) == EXPECTED


def test_numbers_parted_by_spaces_and_a_repeated_item():
    assert everything(read("1 2 2\n2\n1 2 3 4 \n"))["1", "2"] == (5, 2)


@pytest.mark.parametrize(
    "given",
    [
        BASKETS,
        tuple(map(set, BASKETS)),
        pd.Series(BASKETS),
        [[*basket, None, np.nan, ""] for basket in BASKETS],
        ONE_HOT,
        ONE_HOT.astype("Int8").replace(0, None),
        ONE_HOT.astype(pd.SparseDtype(bool, False)),
        pl.from_pandas(ONE_HOT),
    ],
    ids=range(8),
)
def test_lists_and_one_hot_frames(given):
    assert everything(given) == everything(gpuevo.read_transactions(given)) == EXPECTED


def test_a_zero_or_a_gap_in_a_pivot_is_no_purchase():
    assert everything(PIVOT) == everything(read(PIVOT.to_csv(index=False), layout="wide")) == PURCHASES


def test_a_pivot_as_dicts_or_as_lines_is_warned_of():
    melted = PIVOT.fillna(0).reset_index().melt("index")
    with pytest.warns(UserWarning, match="zero is no purchase.*without_zeros"):
        dicts = Transactions.from_dicts(PIVOT.fillna(0).to_dict("records"))
    with pytest.warns(UserWarning, match="zero is no purchase.*--no-zeros"):
        order_lines = gpuevo.read_transactions(melted, order="index", item="variable", utility="value")
    for transactions in (dicts, order_lines):
        assert everything(transactions)["jam", "tea"] == (10.5, 3)
        assert everything(transactions.without_zeros()) == PURCHASES


@pytest.mark.parametrize("names", [[101, 102, 103, 104, 105], list("abcde")])
def test_a_first_column_of_orders_is_left_out_with_a_warning(names):
    with pytest.warns(UserWarning, match="left out column 'id'"):
        assert everything(read(ONE_HOT.set_axis(names).rename_axis("id").to_csv())) == EXPECTED


def test_a_first_line_that_may_be_a_header_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="line 1.*--header"):
        assert len(read("Item 1,Item 2,Item 3\n" + lines())) == 6
    assert len(read("Item 1,Item 2,Item 3\n" + lines(), header=False)) == 6


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("order,item\nA,tea\nA,jam\nB,tea\n", "looks like a table"),
        ("order,item,note\nA,tea,\nA,jam,gift\nB,tea,\n", "looks like a table"),
        ("Sales\n\norder,item,price\n1,tea,2\n1,jam,3\n2,tea,2\n3,jam\n", "looks like a table"),
        ("1,tea,jam\n2,jam\n3,tea,jam,bun\n", "looks like a table"),
        ("1 2 3\n1 2 4\n", "looks like a table"),
        (PIVOT.to_csv(index=False), "looks like a table.*wide"),
        (lines(" "), "--separator"),
        ('[{"tea": 1}]', "it is JSON"),
        (pd.DataFrame({"order": [1, 1], "item": ["tea", "jam"]}), "'item' holds neither.*order and item columns"),
        (pd.DataFrame({"order": [1, 1], "item": [7, 8]}), "hardly a cell is zero"),
        (["tea", "jam"], "all lists of items"),
        ([["tea"], {"jam": 1}], "all lists of items"),
        ([[0, 1, 1], [1, 0, 1]], "only zeros and ones"),
        ([[["tea"]]], "nested"),
        ([[], [None]], "no transactions with items"),
        ("['tea', 'jam']\n['tea']\n", "lists in brackets"),
        (ONE_HOT.map(lambda held: "WAHR" if held else "FALSCH").to_csv(index=False), "neither numbers nor true"),
    ],
    ids=range(17),
)
def test_what_is_ambiguous_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        read(given) if isinstance(given, str) else gpuevo.read_transactions(given)


def test_a_padded_frame_of_baskets_and_items_that_are_named_by_numbers():
    frame = pd.DataFrame([[101, 102, None], [102, 101, 103], [103, None, None]])
    assert everything(gpuevo.read_transactions(frame, layout="baskets"))[101, 102] == (4, 2)
    assert everything(read("101,102,103\n1,1,0\n1,1,1\n0,0,1\n"))["101", "102"] == (4, 2)


def test_words_for_a_missing_value_are_padding():
    padded = "".join(",".join([*basket, "NA", "NA"][:3]) + "\n" for basket in BASKETS)
    with pytest.warns(UserWarning, match="left out 'NA' at the ends"):
        assert everything(read(padded)) == EXPECTED
    assert "NA" in read(padded, tidy=False).names


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ("Store,tea,jam,cake\n12,1,1,0\n12,1,0,1\n14,0,1,1\n", {}, "'Store': a column with a number in every row"),
        (PIVOT.assign(Total=PIVOT.sum(axis=1)), {}, "'Total': a column"),
        (pd.DataFrame({"order": [1, 1, 2], "item": [7, 8, 7], "discount": [0, 0, 5]}), {}, "'order': a column"),
        ([{"order": 1, "item": 7}, {"order": 1, "item": 8}], {}, "'order' is in every dict"),
        ("".join(f"T{at},{line}" for at, line in enumerate(lines().splitlines(True))), {}, "'T4'.*--order 0"),
        ('order,items\n1,"tea,jam"\n2,"jam,tea"\n', {"order": "order", "item": "items"}, "no transaction has two"),
        (lines(" "), {"layout": "baskets"}, "no transaction has two items.*--separator"),
    ],
    ids=range(7),
)
def test_what_may_be_no_item_is_warned_of(given, options, message):
    with pytest.warns(UserWarning, match=message):
        read(given, **options) if isinstance(given, str) else gpuevo.read_transactions(given, **options)
