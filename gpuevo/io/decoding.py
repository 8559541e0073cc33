"""Transcoding text in any encoding to UTF-8."""

import codecs
import re

import chardetng_py
import numpy as np
import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.options import ReadContext

BYTE_ORDER_MARKS = {  # UTF-32's first, since one of them starts like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# chardetng uses the WHATWG names, by which these three mean Windows' supersets of Python's codecs.
WINDOWS_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
HEAD_BYTES = 4096  # enough to recognise UTF-16 and binary data
SAMPLE_BYTES = 2**16  # given to chardetng, which reads only a few megabytes a second
CONTEXT_BYTES = 32  # before a non-ASCII byte in the sample, so that its word is whole
ADVICE = "give its encoding with --encoding (encoding=), or save it as UTF-8"
NOT_TEXT = f"it is neither a workbook, Parquet nor text in a known encoding; if it is text, {ADVICE}"


def as_utf8(data: Bytes, reading: ReadContext) -> Bytes:
    """Return text as valid UTF-8. It may still start with a byte order mark: removing that would copy the file."""
    head = bytes(data[:HEAD_BYTES])
    encoding = reading.options.encoding or _unicode_encoding(head)
    if encoding is None and _is_binary(head):
        raise ValueError(NOT_TEXT)
    if encoding is None or "\n".encode(encoding).endswith(b"\n"):
        limits.check_lines(data)
    if codecs.lookup(encoding or "utf-8").name != "utf-8" or not _is_utf8(data):
        if encoding is None:
            encoding = _detect_code_page(data)
            reading.warnings.append(f"the text is not Unicode, and is read as {encoding}; if that is wrong, {ADVICE}")
        try:
            data = str(data, encoding).encode()
        except UnicodeError as error:
            line = limits.line_at(data, getattr(error, "start", 0))
            raise ValueError(f"line {line} is not in {encoding}; {ADVICE}") from None
    if _is_binary(bytes(data[:HEAD_BYTES])):
        raise ValueError(NOT_TEXT)
    limits.check_lines(data)
    if data.find(b"\0") >= 0:  # the padding of a fixed-width export
        data = bytes(data).replace(b"\0", b"")
    return data[:-1] if data[-1:] == b"\x1a" else data  # DOS's end-of-file character


def _is_binary(head: bytes) -> bool:
    """Whether over 2% of the bytes are control codes, or over a third are zeros."""
    return len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 50 or head.count(0) > len(head) / 3


def _unicode_encoding(head: bytes) -> str | None:
    """Return the encoding that a byte order mark declares, or that of UTF-16 without one.

    chardetng does not detect these, and chardet and charset-normalizer miss some small tables in UTF-16.
    """
    if declared := next((name for mark, name in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None):
        return declared
    # Each separator or digit has a zero byte, at even offsets or at odd ones.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= len(head) / 8 or min(even, odd) > max(even, odd) / 4:
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_utf8(data: Bytes) -> bool:
    """Whether `data` is valid UTF-8. Arrow checks that without making a copy, unlike `bytes.decode`."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _detect_code_page(data: Bytes) -> str:
    """Return the Python name of the encoding that chardetng detects."""
    name = chardetng_py.detect(_first_words(data))
    return codecs.lookup(WINDOWS_CODECS.get(name, name)).name


def _first_words(data: Bytes) -> bytes:
    """Return the first words that are not ASCII. chardetng is made for prose: it takes the £ of £1.50 for a letter."""
    sample, end = bytearray(), 0
    for found in re.finditer(rb"[\x80-\xff][^\r\n]*[\r\n]?", data):
        sample += data[max(found.start() - CONTEXT_BYTES, end) : found.end()]
        end = found.end()
        if len(sample) > SAMPLE_BYTES:
            break
    return b"".join(word + b" " for word in re.findall(rb"[@-\xff]{2,}", sample) if not word.isascii())
