"""Writing a file so that a reader, or a crash, only ever meets the old one or the whole new one."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathName = str | os.PathLike[str]


def _refusal(path: PathName, error: OSError) -> OSError:
    return OSError(error.errno, f"cannot write it ({error.strerror or error})", os.fspath(path))


def _draft(target: Path, name: str | None = None) -> Path:
    return target.with_name(f".{target.name[:100]}.{name or secrets.token_hex(4)}.part")


def require_writable(path: PathName, draft_name: str | None = None) -> None:
    """Refuse a path that `replacing` could not write, so that the user hears of it before a search."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not an ordinary file'}")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"cannot write {path}: it is read-only")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {Path(path).parent}")
    try:
        (draft := _draft(target, draft_name)).touch()
        draft.unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def replacing(path: PathName, draft_name: str | None = None) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once it is whole and on the disk.

    A sole writer that may be killed gives a `draft_name`, so that its next write clears what was left.
    """
    require_writable(path, draft_name)
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = _draft(target, draft_name)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise _refusal(path, error) from None
    finally:
        draft.unlink(missing_ok=True)
