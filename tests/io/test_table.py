import bz2
import datetime
import gzip
import io
import lzma
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from samples import python

import gpuevo
from gpuevo.io import sources
from gpuevo.io.formats import delimited
from gpuevo.io.names import find_column
from gpuevo.io.options import Reading
from gpuevo.io.table import load, read_columns

CLEAN = pd.DataFrame({"n": [1, 2, 3], "price": [1234.5, None, -0.25], "town": ["Köln", "São Paulo", None]})
TEXT = "n,price,town\n1,1234.5,Köln\n2,,São Paulo\n3,-0.25,\n"


def read(content, **options):
    return gpuevo.read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def column(*cells, name="x", **options):
    """The values of a column of quoted cells, beside one that says nothing of decimal marks."""
    values = read(f"{name},n\n" + "".join(f'"{cell}",1\n' for cell in cells), **options)[name]
    return [None if pd.isna(value) else value for value in values.tolist()]


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_types_missing_values_and_codes(tmp_path):
    text = "n,x,country,code,ok,day\n1,0.1,NA,007,true,2020-01-02\n2, ?,DE,7,False,\n3,NA,,8,true,2020-01-03"
    (tmp_path / "any name").write_bytes(gzip.compress(text.encode()))
    frame = gpuevo.read_table(tmp_path / "any name")
    expected = {
        "n": [1, 2, 3],
        "x": [0.1, None, None],
        "country": ["NA", "DE", None],
        "code": ["007", "7", "8"],
        "ok": [True, False, True],
        "day": ["2020-01-02", None, "2020-01-03"],
    }
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected))


SAVED_AS = {
    "semicolons": "n;price;town\n1;1.234,5;Köln\n2;;São Paulo\n3;-0,25;\n",
    "tabs and CRLF": TEXT.replace(",", "\t").replace("\n", "\r\n"),
    "bars and CR": TEXT.replace(",", "|").replace("\n", "\r"),
    "aligned": 'n    price  town\n 1  1234.5  Köln\n 2       ?  "São Paulo"\n 3   -0.25  ?  \n',
    "NumPy's comment": '# n price town\n1 1234.5 Köln\n2 nan "São Paulo"\n3 -0.25 nan\n',
    "padding": '\ufeffn , price,town \n 1, "1,234.5", Köln\n  \n2 ,NA,São Paulo \n3,(0.25),NA',
    "margins": ",,,,\n,n,price,town,\n,1,1234.5,Köln,\n,,,,\n,2,,São Paulo,\n,3,-0.25,,\n,,,,\n",
    "trailing separators": "n,price,town\n1,1234.5,Köln,\n2,,São Paulo,\n3,-0.25,,\n",
    "sep=": "sep=:\n" + TEXT.replace(",", ":"),
    "title": "Prices; by town, 2020\n\n" + TEXT,
    "padded title and details": "Prices,,\nExported,2020-01-31,\n,,\n" + TEXT,
    "comments": "# a, b\n# c\n" + TEXT.replace("2,,", "# checked\n2,,"),
    "joined files": TEXT.replace("2,,", "n,price,town\n2,,"),
    "pasted": "n,price,town\n\uff11,1\u00a0234.5,Ko\u0308ln\u200b\n2,#N/A,São\u00a0Paulo\n3,\u22120.25,\0\n\x1a",
    **{encoding: TEXT.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    **{module.__name__: module.compress(TEXT.encode()) for module in (gzip, lzma, bz2)},
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"table.csv": TEXT, "__MACOSX/._table.csv": "\0"}),
    "Parquet": CLEAN.set_index("n").to_parquet(),
    "workbook": workbook(
        cover=[["Prices"], ["See the next sheet"]],
        data=[["Prices"], [], ["n", "price", "town"], [1, 1234.5, "Köln"], [2, None, "São Paulo"], [3, "-0.25"]],
    ),
    "ARFF": "% prices\n@RELATION prices\n@attribute n integer\n@attribute 'price' real\n"
    "@attribute town {Köln,'São Paulo'}\n@data\n1,1234.5,Köln\n{0 2,1 ?,2 'São Paulo'}\n3,-0.25,?\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_table(way):
    pd.testing.assert_frame_equal(read(SAVED_AS[way]), CLEAN)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (TEXT.encode("cp1252"), "read as cp1252.*--encoding"),
        (TEXT + "\nSource: the shop\n", "from line 6, as a footer"),
        (TEXT + "Total,1234.25,\n", "from line 5, as a footer"),
        (TEXT.replace("town\n", "town\n,EUR,\n") + "4,1,\n", "line 2, 'EUR', as a second row of the header"),
        (TEXT.replace("-0.25,", "-0.25"), "line 4 has fewer than 3 cells"),
        (TEXT.replace(",", ";").replace("1;", "1,0;"), "'price' is read with a decimal point and 'n' with a"),
    ],
)
def test_what_is_guessed_or_left_out_is_warned_of(content, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        frame = read(content)
    pd.testing.assert_frame_equal(frame[frame.n != 4], CLEAN, check_dtype=False, check_index_type=False)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("encoding", "towns"), [("cp1251", "Москва Новосибирск Пермь"), ("cp949", "서울 부산 대구 인천")]
)
def test_other_code_pages_are_found_or_given(encoding, towns):
    content = ("town,n\n" + "".join(f"{town},{n}\n" for n, town in enumerate(towns.split() * 5))).encode(encoding)
    with pytest.warns(UserWarning, match=encoding):
        assert read(content).town.tolist() == read(content, encoding=encoding).town.tolist() == towns.split() * 5
    with pytest.raises(ValueError, match="line 2 is not in utf-8"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234.50", "-$2", "($3.10)"], [1234.5, -2, -3.1]),
        (["1.234,50 €", "2,5 €", "7-"], [1234.5, 2.5, -7]),
        (["1'234", "1 000 000", "+5"], [1234, 1000000, 5]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["-0.71%", "12%", "-"], [-0.0071, 0.12, None]),
        (["39.48M", "5K", "12"], [39480000, 5000, 12]),
        (["1.5k", "2B"], [1500, 2e9]),
        (["09.5", "10"], [9.5, 10]),
        (["1e3", "-inf", "#DIV/0!"], [1000, -np.inf, None]),
        ([2**53 + 1, ""], [2**53 + 1, None]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (['=""007""', '=""12""'], ["007", "12"]),
        (["red", "NA", "?"], ["red", None, None]),
        (["red", "NA", ""], ["red", "NA", None]),
        (["EMEA", "NA", "null"], ["EMEA", "NA", None]),
    ],
)
def test_cells_are_read_as_meant(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["5K", "10K"],
        ["1.8m", "2m"],
        ["1,8 m", "1,5 m"],
        ["1.5t", "2"],
        ["$1", "€2"],
        ["5%", "7"],
        ["0x1F", "0x20"],
        ["1" * 25, "2"],
        ["+", "-"],
        ["1.2.10", "1.2.11"],
        ["1,5", "2.5"],
        ["(1", "2"],
        ["31/02/2020", "30/01/2020"],
        ["2020-01-31T10:00+01:00", "2020-02-01T10:00+01:00"],
    ],
)
def test_text_that_only_resembles_a_value_stays_as_written(cells):
    assert column(*cells, header=True) == cells


def test_a_region_named_na_is_not_missing():
    assert column("Europe", "NA", name="Sales region") == ["Europe", "NA"]


def test_a_thousands_mark_is_settled_by_other_columns_or_by_the_user():
    assert read("a;b\n1,234;0,5\n").a[0] == read("a;b\n1,234;5\n", decimal=",").a[0] == 1.234
    assert read("a;b\n1,234;0.5\n").a[0] == read("a;b\n1.234;0,5\n").a[0] == column("1,234", decimal=".")[0] == 1234
    assert read("a\n1,5\n2,25\n").a.tolist() == [1.5, 2.25]
    with pytest.raises(ValueError, match=r"'1,234' in column 'x' .* --decimal"):
        column("5", "1,234")
    with pytest.warns(UserWarning, match=r"'1.234' in column 'a' .* --decimal"):
        assert read("a;b\n1.234;5\n").a[0] == 1.234


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%d 00:00:00"],
)
def test_dates_get_one_spelling(spelling):
    days = [datetime.date(1999, 3, 4), datetime.date(2020, 2, 29)]
    assert column(*(day.strftime(spelling) for day in days), "") == ["1999-03-04", "2020-02-29", None]


def test_a_date_in_doubt_is_left_as_written():
    with pytest.warns(UserWarning, match=r"'03/04/2020' .* --day-first"):
        assert column("03/04/2020") == ["03/04/2020"]
    assert column("03/04/2020 12:30 AM", day_first=True) == ["2020-04-03 00:30:00"]
    assert column("03/04/2020", day_first=False) == ["2020-03-04"]


@pytest.mark.parametrize(
    ("text", "names", "sure"),
    [
        ("5,1,x\n3,2,y\n", ["x0", "x1", "x2"], True),
        ("p,x,s\ne,x,s\np,b,y\n", ["x0", "x1", "x2"], True),
        ("yes\nno\nno\nno\nyes\n", ["x0"], True),
        ("5,,,\n1,2,3,4\n5,6,7,8\n", ["x0", "x1", "x2", "x3"], True),
        ("colour,size\nred,big\nred,small\nblue,big\nred,big\n", ["colour", "size"], True),
        ("home town\nRome\nSan Jose\nRome\nRome\n", ["home town"], True),
        ('"a" "b"\n"1" 5 "x"\n"2" 6 "y"\n', ["", "a", "b"], True),
        ("firm,2019,2020\nAcme,1.5,2\nZeta,2,3\n", ["firm", "2019", "2020"], False),
        ("0,1,2\n5,3,1\n2,2,7\n", ["0", "1", "2"], False),
        ("Ann,Rome\nBob,Oslo\nCyd,Bern\n", ["Ann", "Rome"], False),
    ],
)
def test_a_header_is_told_from_data_or_asked_about(text, names, sure):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert list(read(text)) == names
    assert ["--no-header" in str(each.message) for each in caught] == [True] * (not sure)
    if not sure:
        assert len(read(text, header=False)) == len(read(text, header=True)) + 1 == text.count("\n")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n1,"x\n2,y\n3,z\n', {}, "line 2 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', {}, "line 2 opens a quote"),
        ("title\n\na,b\n1,2\n3,4\n5,6,7\n", {}, "line 6 has 3 cells.*--separator"),
        ("a b c\n1 2 3\n4 5\n7 8 9\n", {}, "line 3 has 2 cells, not 3"),
        ("a, a\n1,2\n", {}, "more than one column is named 'a'"),
        (" \n,,\n", {}, "empty"),
        (gzip.compress(TEXT.encode())[:-9], {}, "cannot read the file"),
        (zipped(a="1", b="2"), {}, "holds 'a', 'b'"),
        (zipped(**{"[Content_Types].xml": "<"}), {}, "not a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, r"\.xls workbook"),
        ('[{"a": 1, "b": 2}]', {}, "it is JSON"),
        ("@relation r\n@attribute a {x,y}\n@data\nx\nz\n", {}, "line 5 is not valid ARFF"),
        (SAVED_AS["workbook"], {"sheet": "prices"}, "the sheets are 'cover', 'data'"),
        (TEXT, {"header": 0}, "True, False or None"),
        (TEXT, {"separator": "::"}, "one ASCII character"),
        (TEXT, {"decimal": "point"}, "decimal must be"),
        (TEXT, {"encoding": "hex"}, "no encoding 'hex'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_files_and_options_are_explained(content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_workbook_keeps_its_numbers_dates_and_codes():
    rows = [["x", "typed", "day", "code"], [1.234, "0,5", datetime.date(2020, 3, 4), 7]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(first=rows, second=[["a", "b"], [1, 2]])))
    book["first"]["D2"].number_format = "000"
    book.save(content := io.BytesIO())
    expected = [1.234, 0.5, "2020-03-04", "007"]
    with pytest.warns(UserWarning, match="read the sheet 'first', not 'second'|with a decimal comma"):
        assert read(content.getvalue()).iloc[0].tolist() == expected
    assert read(content.getvalue(), sheet="First", decimal=",").iloc[0].tolist() == expected
    assert list(read(content.getvalue(), sheet=1)) == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "name", "values"),
    [
        ("0\n1\n0\n", "label", [0, 1, 0]),
        ("kind\n0\n1\n0\n", "kind", [0, 1, 0]),
        ("class 1\nclass 2\nclass 1\n", "label", ["class 1", "class 2", "class 1"]),
        ("label\ncat\ndog\nowl\n", "label", ["cat", "dog", "owl"]),
        (",y\n0,a\n1,b\n2,a\n", "y", ["a", "b", "a"]),
    ],
)
@pytest.mark.parametrize("table", [TEXT, TEXT + ",,\n,,\n"], ids=["clean", "empty rows"])
def test_labels_from_their_own_file(table, labels, name, values):
    pd.testing.assert_frame_equal(read(table, labels=io.StringIO(labels)), CLEAN.assign(**{name: values}))


def test_a_first_label_that_looks_like_a_header_is_warned_of():
    with pytest.warns(UserWarning, match="'cat' is taken for the first label"):
        assert read(TEXT, labels=io.StringIO("cat\ndog\ndog\n")).label.tolist() == ["cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [("0\n1\n", "2 labels, but the table has 3"), ("n\n0\n1\n0\n", "column 'n' already"), (TEXT, "one column")],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT, labels=io.StringIO(labels))


@pytest.mark.parametrize("late", ["8,007,1.5", "8,9,n/a", "8,9, ?", "8,9,dear", '8,9,"1,000.5"', '8,9, "2.5"', "8,9"])
def test_a_long_file_is_read_as_a_short_one_is(monkeypatch, tmp_path, late):
    rows = "".join(f"{n},{n % 7},{n / 8}\n" for n in range(400))
    (path := tmp_path / "long.csv").write_text(f"a,b,c\n{rows}{late}\n1,2,3\n")
    with warnings.catch_warnings(action="ignore"):
        short = gpuevo.read_table(path)
        monkeypatch.setattr(delimited, "HEAD", 1000)
        monkeypatch.setattr(delimited, "ALWAYS_CHECKED", 100)
        monkeypatch.setattr(sources, "MAPPED_FROM", 1000)
        pd.testing.assert_frame_equal(gpuevo.read_table(path), short)
    assert ("007" in short.b.tolist()) == ("007" in late)


def test_a_fault_deep_in_a_long_file_has_its_line_number(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD", 100)
    monkeypatch.setattr(delimited, "ALWAYS_CHECKED", 10)
    with pytest.raises(ValueError, match="line 1202 has 3 cells"):
        read("a,b\n" + '1,x\n2,"y\nz"\n' * 400 + "3,x,x\n4,x\n")


def test_read_columns_keeps_text_as_written_and_every_row():
    frame = read_columns(io.StringIO("Code ,n\n1.10,1\n,\nNA,2\n"), text=["code", "absent"])
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"Code": ["1.10", None, "NA"], "n": [1, None, 2]}))


@pytest.mark.parametrize(
    ("labels", "warning"), [("cat\ndog\nowl\n", "'cat' .* first label"), ("pet\ncat\ndog\nowl\n", "'pet' .* name")]
)
def test_a_header_of_labels_that_only_the_count_settles_is_warned_of(labels, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(TEXT, labels=io.StringIO(labels)).iloc[:, -1].tolist() == ["cat", "dog", "owl"]


def test_a_suffix_that_was_read_is_noted():
    assert "millions, billions and trillions in 'a'" in read("a,b\n1.5M,1\n").attrs["notes"][0]


@pytest.mark.parametrize("separator", "\t| ")
def test_a_point_that_may_part_thousands_is_warned_of(separator):
    with pytest.warns(UserWarning, match=r"'1.234' in column 'a' .* --decimal"):
        assert read("a,b\n1.234,5\n950,6\n".replace(",", separator)).a.tolist() == [1.234, 950]


@pytest.mark.parametrize(
    ("cells", "first"),
    [(["24-01-10", "24-01-13", "24-02-01"], "year"), (["10/01/24", "13/01/24", "01/02/24"], "day")],
)
def test_a_short_year_is_placed_by_the_order_of_the_dates(cells, first):
    with pytest.warns(UserWarning, match=f"with the {first} first"):
        assert column(*cells) == ["2024-01-10", "2024-01-13", "2024-02-01"]
    with pytest.warns(UserWarning, match=f"with the {first} first"):
        assert gpuevo.read_panel(io.StringIO("date,x\n" + "".join(f"{c},1\n" for c in cells))).date[0].day == 10


def test_a_short_year_that_nothing_places_is_refused():
    with pytest.raises(ValueError, match=r"year first or last.*--day-first"):
        gpuevo.read_panel(io.StringIO("date,x\n20/01/10,1\n"))
    assert column("20/01/10", day_first=True) == ["2010-01-20"]


def test_categorical_columns_stay_as_written_unless_plain_integers():
    frame = load(io.StringIO("a,b,c\n1.1,12E3,1\n1.10,1-,2\n"), Reading(categorical=["a,b", "c"]))
    assert frame.to_dict("list") == {"a": ["1.1", "1.10"], "b": ["12E3", "1-"], "c": [1, 2]}


def test_padded_quantities_are_numbers_on_request():
    assert "--numeric" in read("a,b\n00202,1\n").attrs["notes"][0]
    assert read("a,b\n00202,1\n", numeric="a").attrs["notes"] == []
    assert column("00202", "?", "5K", numeric=[0]) == [202, None, 5000]
    with pytest.raises(ValueError, match="holds 'many' in row 2"):
        column("007", "many", numeric="x")


def test_a_panels_padded_prices_are_not_called_text():
    panel = gpuevo.read_panel(io.StringIO("date,close\n2020-01-02,007\n"))
    assert (panel.close.tolist(), panel.attrs["notes"]) == ([7], [])


def test_an_item_named_like_a_missing_value_is_warned_of():
    with pytest.warns(UserWarning, match=r"'\?', 'null' in column 'item'"):
        gpuevo.read_transactions(io.StringIO("order,item\n1,tea\n1,?\n2,null\n"), order="order", item="item")


def test_a_column_is_found_by_name_before_position():
    columns = ["Unit Price", "0", "age", "Age"]
    found = [find_column(columns, wanted, "x") for wanted in (" unit_price", "0", "2", -1, "first", "Age")]
    assert found == ["Unit Price", "0", "age", "Age", "Unit Price", "Age"]
    with pytest.raises(ValueError, match="could be any of 'age', 'Age'"):
        find_column(columns, "AGE", "x")


def test_standard_input_is_read_without_heavy_or_optional_libraries():
    script = f"""
import io, sys, gpuevo
for content in ({gzip.compress(TEXT.encode())!r}, {CLEAN.to_parquet()!r}):
    sys.stdin = io.TextIOWrapper(io.BytesIO(content))
    assert gpuevo.read_table("-").shape == (3, 3)
gpuevo.read_panel
assert not {{"jax", "sklearn", "openpyxl", "arff", "charset_normalizer"}} & set(sys.modules)
"""
    done = python("-W", "error", "-c", script)
    assert done.returncode == 0, done.stderr
