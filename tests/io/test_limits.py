import gzip
import io

import pandas as pd
import pytest
from table_files import zipped

import gpuevo
from gpuevo.io import limits, sources

ROWS = b"a,b\n" + b"1,2\n" * 5000
WIDE = b",".join(b"c%d" % position for position in range(200)) + b"\n"


def workbook():
    pd.DataFrame({"a": range(30), "b": 2}).to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MAX_FILE_BYTES", 1000, ROWS, "more than the limit"),
        ("MAX_FILE_BYTES", 1000, gzip.compress(ROWS), "more than the limit"),
        ("RATIO_CHECK_BYTES", 1000, gzip.compress(ROWS), "unpacks to more than"),
        ("RATIO_CHECK_BYTES", 1000, zipped(table=ROWS * 10), "unpacks to more than"),
        ("RATIO_CHECK_BYTES", 1000, pd.DataFrame({"a": [True] * 10**6}).to_parquet(), "unpacks to more than"),
        ("RATIO_CHECK_BYTES", 1000, WIDE + b"1,2\n" * 400, "line 2 and many more have far fewer"),
        ("MAX_LINE_BYTES", 1000, ROWS + b"3," + b"x" * 999 + b"\n", "line 5002 is longer than"),
        ("MAX_COLUMNS", 1, ROWS, "2 columns, and the limit is 1"),
        ("MAX_COLUMNS", 1, pd.DataFrame({"a": [1], "b": [2]}).to_parquet(), "2 columns, and the limit is 1"),
        ("MAX_PYTHON_CELLS", 50, workbook(), "limit of 50 cells"),
        ("MAX_PYTHON_CELLS", 50, b"@relation r\n@attribute a real\n@data\n" + b"{0 1}\n" * 60, "limit of 50 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:line 2 has fewer")
def test_a_file_is_read_within_a_limit_and_refused_past_it(monkeypatch, tmp_path, limit, value, content, message):
    (tmp_path / "file").write_bytes(content)
    assert len(gpuevo.read_table(tmp_path / "file"))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=message):
        gpuevo.read_table(tmp_path / "file")


def test_an_endless_line_is_refused_at_its_start():
    class Endless:
        given = 0

        def read(self, size):
            self.given += size
            assert self.given <= limits.MAX_LINE_BYTES + sources.CHUNK_BYTES
            return b"x" * size

    with pytest.raises(ValueError, match="line 1 is longer than the limit of 4 MiB"):
        gpuevo.read_table(Endless())
