"""Finding a public data set on this machine or at its publisher, checking it, and reading it."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from gpuevo.datasets.entries import ENTRIES, Entry
from gpuevo.io.panel import read_panel
from gpuevo.io.sources import blaming, read_bytes
from gpuevo.io.table import read_table
from gpuevo.io.transactions import read_transactions

Folder = str | os.PathLike[str] | None
ENDINGS = ("", ".gz", ".xz")


class Dataset(NamedTuple):
    """A public data set.

    Attributes:
        data: A table's attributes as a DataFrame, or what `read_transactions` or `read_panel` returns.
        target: A table's classes; otherwise `None`.
        credit: Whose it is, and on what terms. Cite it with your results.
    """

    data: Any
    target: Any
    credit: str


def catalogue() -> pd.DataFrame:
    """Return the sets that `fetch` knows, by name: their kind, rows, credit and address."""
    rows = {name: (entry.kind, entry.shape[0], entry.credit, entry.url) for name, entry in ENTRIES.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "rows", "credit", "url"])


def fetch(name: str, *, folder: Folder = None, download: bool = True) -> Dataset:
    """Return a public data set: from `folder`, or else from the user's cache, or else from its publisher.

    Every copy is checked, by the published file's checksum where that is known, and by its shape.

    Args:
        name: One of the names in `catalogue()`.
        folder: Where to look first; by default, the folder that the environment variable GPUEVO_DATA names.
        download: Whether to ask the publisher for a set that is not on this machine.

    Raises:
        FileNotFoundError: The set is not here and cannot be downloaded. The message says which file to put where.
        ValueError: The name is unknown, or a copy on this machine is not the published set.
    """
    paths = locate(name, folder, download)
    try:
        return _read(ENTRIES[name], paths)
    except ValueError as error:
        raise ValueError(f"{error}; replace or delete this copy of {name!r}") from None


def locate(name: str, folder: Folder = None, download: bool = True) -> list[Path]:
    """Return the paths of a set's files. The arguments are those of `fetch`."""
    if not isinstance(name, str) or name not in ENTRIES:
        raise ValueError(f"there is no data set {name!r}; choose from {', '.join(ENTRIES)}")
    entry, given = ENTRIES[name], folder or os.environ.get("GPUEVO_DATA")
    own = Path(given).expanduser() if given else None
    if own and (paths := _found(entry, own / entry.kind) or _found(entry, own)):
        return paths

    def missing(why: str) -> FileNotFoundError:
        place = f"in {own}" if own else "in a folder, and name that folder in the environment variable GPUEVO_DATA"
        origin = f"It is published at {entry.url}" if entry.url else entry.otherwise
        return FileNotFoundError(
            f"{name!r} is not on this machine{why}. Put {', '.join(entry.files)} {place}. {origin}"
        )

    if entry.url is None:
        raise missing(", and has no address to download it from")
    try:
        import pooch
    except ImportError:
        raise missing(", and downloading needs the package pooch") from None
    cache = pooch.os_cache("gpuevo") / entry.kind
    if paths := _found(entry, cache):
        return paths
    if not download:
        raise missing("")
    try:
        return [_download(entry, entry.url, cache)]
    except OSError as error:  # as are all the errors of the requests package
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else error.strerror or type(error).__name__
        raise missing(f", and downloading it failed ({cause})") from error
    except (ValueError, zipfile.BadZipFile) as error:
        raise missing(f", and the download is not the expected file ({error})") from error


def _found(entry: Entry, folder: Path) -> list[Path]:
    """Return the entry's files in `folder`, plain or compressed, if all are there."""
    copies = [[path for ending in ENDINGS if (path := folder / (file + ending)).is_file()] for file in entry.files]
    return [each[0] for each in copies] if all(copies) else []


def _download(entry: Entry, url: str, cache: Path) -> Path:
    """Bring the entry's file into `cache`, where it arrives only once it has passed its checks."""
    import pooch

    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        path = Path(scratch, entry.files[0])
        pooch.get_logger().info("Downloading %s. %s", url, entry.credit)
        pooch.HTTPDownloader(chunk_size=2**16)(url, str(path), None)
        if url.endswith(".zip"):
            path.write_bytes(_member(path))
        _read(entry, [path])
        return path.replace(cache / path.name)


def _member(path: Path) -> bytes:
    """Return the content of the file that has the same name as the archive that holds it."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if PurePosixPath(name).name == path.name:
                return archive.read(name)
    raise ValueError(f"the archive holds no {path.name}")


def _read(entry: Entry, paths: Sequence[Path]) -> Dataset:
    if entry.sha256:
        with blaming(paths[0]):
            if hashlib.sha256(read_bytes(paths[0])).hexdigest() != entry.sha256:
                raise ValueError("its checksum is not that of the published file")
    data: Any
    if entry.kind == "transactions":
        data = read_transactions(paths[0])
        shape = len(data), len(data.names)
    else:
        data = read_panel(paths[0]) if entry.kind == "series" else _table(paths)
        shape = data.shape
    if shape != entry.shape:
        raise ValueError(f"{paths[0]}: its shape is {shape}, and should be {entry.shape}")
    if entry.kind != "tables":
        return Dataset(data, None, entry.credit)
    table = data.set_axis(entry.columns.split() or data.columns, axis=1).drop(columns="id", errors="ignore")
    target = table.columns[entry.target]
    return Dataset(table.drop(columns=target), table[target], entry.credit)


def _table(paths: Sequence[Path]) -> pd.DataFrame:
    if len(paths) == 1:
        return read_table(paths[0])
    parts = [read_table(rows, labels=labels) for rows, labels in zip(paths[::2], paths[1::2], strict=True)]
    return pd.concat(parts, ignore_index=True)
