"""The bytes of a path, of standard input or of an open file, decompressed."""

import bz2
import contextlib
import gzip
import io
import lzma
import mmap
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.options import Source
from gpuevo.text import format_list

CHUNK_BYTES = 2**22  # read from a stream between two checks of the limits
MIN_MMAP_BYTES = 2**26  # a larger file is memory-mapped, which saves a copy
ZIP_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda compressed: pa.CompressedInputStream(compressed, "zstd"),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
# What the libraries raise for a corrupt file. RuntimeError is zipfile's for a password or an unknown method.
READ_ERRORS = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def source_name(source: Source) -> str:
    """Return the name of `source` for messages."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else os.fsdecode(source)
    return name if isinstance(name := getattr(source, "name", None), str) else "the file"


@contextlib.contextmanager
def prefix_errors(source: Source) -> Iterator[None]:
    """Re-raise any failure to read `source` as a ValueError that starts with its name."""
    name = source_name(source)
    try:
        yield
    except MemoryError:
        raise ValueError(f"cannot read {name}: it does not fit in memory; give a sample of its rows") from None
    except READ_ERRORS as error:
        raise ValueError(f"cannot read {name}: {getattr(error, 'strerror', None) or str(error)[:200]!s}") from None
    except ValueError as error:
        raise ValueError(f"{name}{', ' if str(error).startswith('line ') else ': '}{error}") from None


def read_bytes(source: Source) -> Bytes:
    """Return the content of `source`, decompressed if it is gzip, xz, bzip2, Zstandard, or a zip file of one table."""
    data = _raw_bytes(source)
    for magic, decompressor in DECOMPRESSORS.items():
        if data[: len(magic)] == magic:
            compressed = pa.BufferReader(data)
            with decompressor(compressed) as stream:
                return _read_stream(stream, compressed.tell)
    return _only_member(data) if data[:4] == ZIP_MAGIC else data


def _raw_bytes(source: Source) -> Bytes:
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "read"):
            raise ValueError(f"give a path or an open file, not {type(source).__name__}")
        return _read_stream(source)
    if os.fspath(source) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("nothing is piped in; pipe a file into the command, or give its path")
        return _read_stream(getattr(sys.stdin, "buffer", sys.stdin))
    with Path(os.path.expanduser(source)).open("rb") as file:  # noqa: PTH111  (Path's raises for an unknown user)
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            return _read_stream(file)
        limits.check_size(status.st_size)
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size >= MIN_MMAP_BYTES else file.read()


def _read_stream(stream: Any, consumed: Callable[[], int] | None = None) -> bytearray:
    """Return the rest of a stream. `consumed` says how many compressed bytes it has read so far."""
    data, checked = bytearray(), False
    while chunk := stream.read(CHUNK_BYTES):
        data += chunk.encode() if isinstance(chunk, str) else chunk
        limits.check_size(len(data), consumed and consumed())
        if not checked and len(data) > limits.MAX_LINE_BYTES:
            checked = True  # so that an endless stream without line breaks is refused early
            if not data.startswith((ZIP_MAGIC, PARQUET_MAGIC, *DECOMPRESSORS)):
                limits.check_lines(data)
    return data


def _only_member(data: Bytes) -> Bytes:
    """Return the one file in a zip archive; or the archive, if it is a workbook."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        limits.check_size(sum(member.file_size for member in members), len(data))
        names = [member.filename for member in members if member.filename and not member.is_dir()]
        if "[Content_Types].xml" in names:
            return data
        if "mimetype" in names:
            raise ValueError("it is an OpenDocument file; save it as .xlsx or CSV")
        names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
        if len(names) != 1:
            raise ValueError(f"the archive holds {format_list(names, 5) or 'no file'}; unpack it, and give one file")
        with archive.open(names[0]) as stream:
            return _read_stream(stream)
