import gzip

import pandas as pd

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
