"""Writing a file so that a reader, or a crash, only ever meets the old one or the whole new one."""

import contextlib
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathName = str | os.PathLike[str]


def _write_error(path: PathName, error: OSError) -> OSError:
    return OSError(error.errno, f"cannot write it ({error.strerror or error})", os.fspath(path))


def _partial_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


def remove_partial_files(path: PathName) -> None:
    """Remove what writers of `path` left behind when they were killed."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.part"):
        with contextlib.suppress(OSError):
            partial.unlink()


def require_writable(path: PathName) -> None:
    """Refuse a path that `atomic_write` could not write, so that the user hears of it before a search."""
    target = Path(os.path.realpath(path))
    if Path(path).exists() and not target.is_file():  # a pipe has no real path
        kind = "a folder" if target.is_dir() else "not an ordinary file, but a pipe or a device"
        raise ValueError(f"cannot write {path}: it is {kind}")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"cannot write {path}: it is read-only")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {Path(path).parent}")
    try:
        (partial := _partial_path(target)).touch()
        partial.unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def atomic_write(path: PathName) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once it is whole and on the disk."""
    require_writable(path)
    target = Path(os.path.realpath(path))  # a link stays a link
    partial = _partial_path(target)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        raise _write_error(path, error) from None
    finally:
        partial.unlink(missing_ok=True)
