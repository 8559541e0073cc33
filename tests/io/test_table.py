import gzip

import pandas as pd
import pytest

import gpuevo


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


@pytest.mark.parametrize(
    "text",
    ["a;b\n1;x\n2;y\n", "a\tb\r\n1\tx\r\n2\ty\r\n", "\ufeffa , b\n 1, x\n  \n2 ,y \n", "a,b,,\n1,x,,\n,,,\n2,y,,\n"],
)
def test_separators_padding_and_empty_rows_change_nothing(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    pd.testing.assert_frame_equal(
        gpuevo.read_table(tmp_path / "table.csv"), pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    )
