"""Reading Weka's ARFF format, dense or sparse."""

import re

import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.frames import ArrowColumn
from gpuevo.io.limits import Bytes
from gpuevo.io.names import check_distinct

MAX_PREAMBLE_BYTES = 2**20  # of comments above @relation

_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*+@attribute[ \t]++('[^'\n]*+'|"[^"\n]*+"|[^\s{]++)[ \t]*+(.*)""")


def is_arff(data: Bytes) -> bool:
    """Whether the text starts with @relation, after any comments."""
    return bool(_START.match(data[:MAX_PREAMBLE_BYTES]))


def read_arff(data: Bytes) -> dict[str, ArrowColumn]:
    """Return the Arrow columns of an ARFF file in UTF-8. Nominal ones are text, even if their values are digits."""
    import arff

    def redeclare(attribute: re.Match[str]) -> str:
        """Rewrite a declaration for liac-arff, which has no dates and truncates values declared as integers."""
        kind = re.sub(r"(?i)^(?:integer|real|numeric)\b.*", "numeric", re.sub(r"(?i)^date\b.*", "string", attribute[2]))
        return f"@attribute {attribute[1]} {kind}"

    text = str(data, "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    text, count = _ATTRIBUTE.subn(redeclare, re.sub(r"(?im)^[ \t]*+@relation\b.*", "@relation table", text, count=1))
    limits.check_columns(count)
    limits.check_python_cells(count * (text.count("\n") - count))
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
    for position, (name, kind) in enumerate(content["attributes"]):
        cells = [row[position] for row in content["data"]]
        if kind != "NUMERIC":
            columns[name.strip()] = pa.array([cell if cell is None else str(cell) for cell in cells], pa.string())
        else:
            integral = all(cell is None or (abs(cell) < 2**53 and cell == int(cell)) for cell in cells)
            columns[name.strip()] = pa.array(cells, pa.float64()).cast(pa.int64() if integral else pa.float64())
    return columns
