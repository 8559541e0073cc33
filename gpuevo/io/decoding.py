"""From bytes in any encoding to UTF-8."""

import codecs
import itertools
import re

import numpy as np
import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.options import Reading

MARKS = {  # UTF-32's first, since one of them starts like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"]
CODE_PAGES += ["cp932", "gb18030", "cp949", "cp950"]
TIE = 0.1  # of charset-normalizer's chaos and coherence, which run from 0 to 1
HEAD = 4096
ADVICE = "give its encoding with --encoding (encoding=), or save it as UTF-8"
NOT_TEXT = f"it is neither a workbook, Parquet nor text in a known encoding; if it is text, {ADVICE}"


def as_utf8(data: Bytes, reading: Reading) -> Bytes:
    """Return text as valid UTF-8. It may still start with a byte order mark: cutting that off would be a copy."""
    head = bytes(data[:HEAD])
    encoding = reading.options.encoding or next((name for mark, name in MARKS.items() if head.startswith(mark)), None)
    encoding = encoding or _utf16_order(head)
    if encoding is None and _is_binary(head):
        raise ValueError(NOT_TEXT)
    if encoding is None or "\n".encode(encoding).endswith(b"\n"):
        limits.check_lines(data)
    if codecs.lookup(encoding or "utf-8").name != "utf-8" or not _is_utf8(data):
        if encoding is None:
            encoding = _likeliest_code_page(data)
            reading.doubts.append(f"the text is not Unicode, and is read as {encoding}; if that is wrong, {ADVICE}")
        try:
            data = str(data, encoding).encode()
        except UnicodeError as error:
            line = limits.line_at(data, getattr(error, "start", 0))
            raise ValueError(f"line {line} is not in {encoding}; {ADVICE}") from None
    if _is_binary(bytes(data[:HEAD])):
        raise ValueError(NOT_TEXT)
    limits.check_lines(data)
    if data.find(b"\0") >= 0:  # the padding of a fixed-width export
        data = bytes(data).replace(b"\0", b"")
    return data[:-1] if data[-1:] == b"\x1a" else data  # the mark with which DOS ends a file


def _is_binary(head: bytes) -> bool:
    return len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 50 or head.count(0) > len(head) / 3


def _utf16_order(head: bytes) -> str | None:
    """Return the encoding of UTF-16 that has no mark: separators and digits put a zero at every other place."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= len(head) / 8 or min(even, odd) > max(even, odd) / 4:
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_utf8(data: Bytes) -> bool:
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _likeliest_code_page(data: Bytes) -> str:
    import charset_normalizer

    # A table is mostly digits and separators, which say nothing, so only the words near other bytes are judged.
    stretches = itertools.islice(re.finditer(rb"(?:[\x80-\xff]{1,2000}[\0-\x7f]{0,20}){1,20}", data), 500)
    near, end = b"", 0
    for stretch in stretches:
        near, end = near + data[max(stretch.start() - 20, end) : stretch.end()], stretch.end()
    words = list(dict.fromkeys(re.findall(rb"[@-\xff]+", near)))
    sample = b" ".join(words)
    matches = list(charset_normalizer.from_bytes(sample, cp_isolation=CODE_PAGES, preemptive_behaviour=False))
    for match in matches:
        tied = match.chaos <= matches[0].chaos + TIE and match.coherence >= matches[0].coherence - TIE
        if tied and "cp1252" in match.could_be_from_charset:
            return "cp1252"
    return matches[0].encoding if matches else "cp1252"
