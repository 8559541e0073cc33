"""`gpuevo itemsets` on a shop's order lines."""

import io
import json

import pandas as pd
import pytest

COLUMNS = ["--order", "invoice", "--item", "code", "--utility", "total", "--name", "text", "--no-progress"]
TEXTS = {"P": "Postage", "T": "Tea", "S": "Scone", "J": "=Jam, red", "B": "Bun", "C": "Cake"}


@pytest.fixture
def shop(tmp_path):
    """Sixty orders in two months, each with postage. Tea goes with scones, but only in January."""
    orders = [{"P": 9, **[{"T": 3, "S": 2 if at < 30 else 0}, {"J": 2}, {"B": 1, "C": 1}][at % 3]} for at in range(60)]
    rows = [
        (at, code, TEXTS[code], total, f"2021-0{1 + at // 30}-{1 + at % 28:02} 10:{at:02}")
        for at, order in enumerate(orders)
        for code, total in order.items()
        if total
    ]
    pd.DataFrame(rows, columns=["invoice", "code", "text", "total", "date"]).to_csv(tmp_path / "shop.csv", index=False)
    return tmp_path / "shop.csv"


def test_the_table_shows_lift_and_names_and_the_advice_helps(gpuevo_command, shop, tmp_path):
    _, _, err = gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 6)
    assert (
        "6 of the best 6 hold Postage (P); --excluding P leaves it out, and with --min-support 4 and --min-bond" in err
    )
    flags = "--excluding", "postage", "--min-length", 2, "--plot", tmp_path / "best.png"
    status, out, err = gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 6, *flags)
    assert (status, "note:" in err) == (0, False)
    assert out.splitlines()[2:] == [
        "utility  support  lift  itemset",
        "     50       10  3.00  Scone (S), Tea (T)",
        "     40       20  3.00  Bun (B), Cake (C)",
    ]
    assert (tmp_path / "best.png").read_bytes().startswith(b"\x89PNG")


def test_an_item_that_was_asked_for_gets_no_note(gpuevo_command, shop):
    assert "note:" not in gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 6, "--containing", "P")[2]


def test_the_parts_of_one_large_order_get_a_note(gpuevo_command, shop):
    shop.write_text(shop.read_text() + "".join(f"99,X{at},Sofa {at},500,2021-02-01\n" for at in range(8)))
    _, _, err = gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 8)
    assert (
        "8 of the best 8 get most of their utility from 3 orders or fewer; give --min-support 4 and --min-bond" in err
    )
    assert "--distinct" in err
    assert "3 orders" not in gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 8, "--distinct")[2]


def test_measures_and_names_in_csv_and_json(gpuevo_command, shop):
    command = "itemsets", shop, *COLUMNS, "--top-k", 1, "--containing", "=Jam, red", "--excluding", "P,T", "--measures"
    assert gpuevo_command(*command, "--format", "csv")[1].splitlines() == [
        "itemset,utility,support,lift,bond,utility_share,names",
        'J,40,20,1,1,0.0571429,"\'=Jam, red"',
    ]
    measures = {"utility": 40, "support": 20, "lift": 1, "bond": 1, "utility_share": 0.0571429}
    assert json.loads(gpuevo_command(*command, "--json")[1])["itemsets"] == [
        {"itemset": ["J"], **measures, "names": ["=Jam, red"]}
    ]


def test_months_side_by_side(gpuevo_command, shop, tmp_path):
    command = "itemsets", shop, *COLUMNS, "--top-k", 1, "--excluding", "P", "--by", "date"
    status, out, _ = gpuevo_command(*command, "--plot", tmp_path / "months.svg")
    assert status == 0
    assert out.splitlines()[2:] == [
        "2021-01   2021-02   itemset",
        "     30        30*  Tea (T)",
        "     50*        -   Scone (S), Tea (T)",
    ]
    assert "<svg" in (tmp_path / "months.svg").read_text()
    frame = pd.read_csv(io.StringIO(gpuevo_command(*command, "--format", "csv")[1]))
    assert frame.iloc[:, :3].to_numpy().tolist() == [["2021-01", "S; T", 50], ["2021-02", "T", 30]]
    groups = json.loads(gpuevo_command(*command, "--json")[1])["groups"]
    assert [(each["group"], each["complete"], each["itemsets"][0]["utility"]) for each in groups] == [
        ("2021-01", True, 50),
        ("2021-02", True, 30),
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "date", "--save", "model.json"], "--by gives several answers"),
        (["--excluding", "Postge"], "--excluding: there is no item 'Postge'; did you mean 'Postage'?"),
        (["--plot", "best.txt"], "--plot: the name"),
        (["--by", "date", "--min-bond", 2], "min_bond must be"),
    ],
)
def test_mistakes_get_one_line(gpuevo_command, shop, flags, message):
    status, out, err = gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 1, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_groups_without_an_itemset_share_one_line(gpuevo_command, shop):
    err = gpuevo_command("itemsets", shop, *COLUMNS, "--top-k", 1, "--min-support", 50, "--by", "date")[2]
    assert "no itemset qualifies in 2 groups: '2021-01', '2021-02'; a small group may need a lower --min-support" in err
