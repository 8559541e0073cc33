"""Reading Weka's ARFF format, dense or sparse."""

import re
from typing import Any

import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.names import check_distinct

_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*+@attribute[ \t]++('[^'\n]*+'|"[^"\n]*+"|[^\s{]++)[ \t]*+(.*)""")


def is_arff(data: Bytes) -> bool:
    return bool(_START.match(data[: 2**20]))


def read_arff(data: Bytes) -> dict[str, Any]:
    """Return the Arrow columns of an ARFF file in UTF-8. Nominal ones are text, even if their values are digits."""
    import arff

    def declared(attribute: re.Match[str]) -> str:
        """liac-arff knows no dates, and would cut the fraction off a value that is declared an integer."""
        kind = re.sub(r"(?i)^(?:integer|real|numeric)\b.*", "numeric", re.sub(r"(?i)^date\b.*", "string", attribute[2]))
        return f"@attribute {attribute[1]} {kind}"

    text = str(data, "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    text, count = _ATTRIBUTE.subn(declared, re.sub(r"(?im)^[ \t]*+@relation\b.*", "@relation table", text, count=1))
    limits.check_columns(count)
    limits.check_slow_cells(count * (text.count("\n") - count))
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        problem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        raise ValueError(
            f"line {error.line} is not valid ARFF ({problem}); correct it, or save the table as CSV"
        ) from None
    except (ValueError, IndexError, TypeError, StopIteration):
        raise ValueError("it is not valid ARFF; correct it, or save the table as CSV") from None

    check_distinct(name.strip() for name, _ in content["attributes"])
    columns = {}
    for place, (name, kind) in enumerate(content["attributes"]):
        cells = [row[place] for row in content["data"]]
        if kind != "NUMERIC":
            columns[name.strip()] = pa.array([cell if cell is None else str(cell) for cell in cells], pa.string())
        else:
            whole = all(cell is None or (abs(cell) < 2**53 and cell == int(cell)) for cell in cells)
            columns[name.strip()] = pa.array(cells, pa.float64()).cast(pa.int64() if whole else pa.float64())
    return columns
