"""Any table comes back as it was written, and any damage ends in a table or a ValueError."""

import csv
import gzip
import io
import warnings

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuevo

CELLS = {
    "count": st.integers(-(2**53), 2**53),
    "amount": st.floats(allow_nan=False, allow_infinity=False),
    "word": st.text('aé日 ,;|\t"\n.1#', max_size=6).map(lambda text: f"w{text}w"),
    "day": st.dates().filter(lambda day: day.year > 999).map(str),
}
SAMPLES = [
    b"Prices\n\nsymbol;date;close;n\r\nA;31.01.2020;1.234,5;1\r\nA;01.02.2020;?;2\r\nB;01.02.2020;(7,5);3\r\n",
    b'date,symbol,"Adj Close",close,n\n2020-01-02 00:00-05:00,"A, b",$1.5,2,1\n2020-01-03 00:00-05:00,NA,39.4M,3,2\n',
    b"Price,Close,Close\nTicker,A,B\nDate,,\n2020-01-02,1,2\n2020-01-03,,3\n",
    b"year month day n symbol\n2020 1  2 5 a\n2020 1 13 6 a\n",
    b"@relation r\n@attribute date date\n@attribute symbol {a,'b c'}\n@attribute n real\n@data\n2020-01,a,1\n{2 3}\n",
    b"@ITEM=1=tea\n1 2:7:4.5 2.5\n1:4:4\n",
    gzip.compress(b"date,symbol,n\n1,a,2\n2,a,3\n", mtime=0),
    pd.DataFrame({"date": [1, 2], "symbol": "a", "n": [0.5, 2]}).to_parquet(compression=None),
]
PIECES = [b"", *(bytes([byte]) for byte in b"\0\n\r\t \"',;:.-#?09e\xff"), b"9" * 30, b"NA", b"\xef\xbb\xbf", b"sep="]


@st.composite
def tables(draw):
    kinds = ["count", *draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))]
    first, later = [CELLS[kind] for kind in kinds], [CELLS["count"], *(st.none() | CELLS[k] for k in kinds[1:])]
    rows = [draw(st.tuples(*first)), *draw(st.lists(st.tuples(*later), max_size=6))]
    return [f"{kind} {position}" for position, kind in enumerate(kinds)], rows


@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "Report of the year\n\n"]),
)
@settings(max_examples=60)
def test_a_table_comes_back_in_any_dialect(table, separator, decimal, ending, quoting, encoding, title):
    names, rows = table
    text = io.StringIO()
    spelled = [[repr(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row] for row in rows]
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows([names, *spelled])
    frame = gpuevo.read_table(io.BytesIO((title + text.getvalue()).encode(encoding)), decimal=decimal)
    assert list(frame) == names
    assert [tuple(None if pd.isna(cell) else cell for cell in row) for row in frame.itertuples(index=False)] == rows


def read_every_way(content):
    readers = (
        gpuevo.read_table,
        gpuevo.read_panel,
        gpuevo.read_transactions,
        lambda file: gpuevo.read_transactions(file, order=0, item="symbol", quantity="n"),
    )
    for reader in readers:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                reader(io.BytesIO(content))
            except ValueError as error:
                assert "the file" in str(error) or "column" in str(error) or "utilit" in str(error), error


@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(PIECES)), min_size=1, max_size=4),
)
@settings(max_examples=60)
def test_damage_gives_an_answer_or_an_error_that_says_where(content, edits):
    for share, length, piece in edits:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    read_every_way(content)
