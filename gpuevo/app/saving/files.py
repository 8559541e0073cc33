"""`save` and `load`."""

import os
import re
from pathlib import Path
from typing import Any

import gpuevo
from gpuevo.app.saving import documents
from gpuevo.app.saving.kinds import FORMAT, KINDS, MIGRATIONS, VERSION, kind_of, module_of
from gpuevo.app.saving.parts import Part, brief
from gpuevo.engine.files import PathName, atomic_write, require_writable
from gpuevo.text import format_text

_HEADER = re.compile(rb'\s*\{\s*"format"\s*:\s*"gpuevo"\s*,\s*"version"\s*:\s*(\d{1,9})\s*,')


def save(model: Any, path: PathName) -> None:
    """Write a model to a JSON file. If anything fails, a file that was there stays whole.

    Args:
        model: A fitted `TreeClassifier` or `RuleClassifier`, a decoded `Tree` or `RuleList`, mined `Itemsets` or
            `Patterns`, or a scored pattern.
            A parameter that is not data, such as a `fitness` function, is left out with a warning.
        path: Where to write.
    """
    require_writable(_checked(path))
    try:
        kind = kind_of(model)
        header = {"format": FORMAT, "version": VERSION, "kind": kind}
        content = documents.written(header | module_of(kind).describe(model))
        _restored(content, bare=True)  # a file that would not load is found now, while the model still exists
    except ValueError as error:
        raise ValueError(f"cannot save the model to {format_text(path)}: {error}") from None
    with atomic_write(path) as file:
        file.write(content)


def load(path: PathName) -> Any:
    """Return the model that `save` wrote. No code in the file is run, and any fault in it raises `ValueError`."""
    return _read(path, bare=False)


def load_bare(path: PathName) -> Any:
    """Return a saved model without the estimator around it, which would import scikit-learn."""
    return _read(path, bare=True)


def _checked(path: PathName) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ValueError(f"path must be the name of a file, not {brief(path)}")
    return Path(path)


def _read(path: PathName, bare: bool) -> Any:
    source = _checked(path)
    try:
        with source.open("rb") as file:
            content = documents.read(file)
        return _restored(content, bare)
    except OSError as error:
        raise ValueError(f"cannot load {format_text(path)}: {error.strerror or error}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {format_text(path)}: {error}") from None


def _restored(content: bytearray, bare: bool) -> Any:
    if header := _HEADER.match(content):  # before parsing, since a later version may have other limits
        _require_known(int(header[1]))
    members = documents.parsed(content)
    if members.get("format") != FORMAT:
        raise ValueError("it is JSON, but not a model that gpuevo saved")
    version = Part(members)["version"].whole(1)
    _require_known(version)
    for older in range(version, VERSION):
        members = MIGRATIONS[older](members)
    if (kind := Part(members)["kind"].text()) not in KINDS:
        raise ValueError(f"gpuevo {gpuevo.__version__} does not know models of the kind {brief(kind)}; upgrade gpuevo")
    body = {name: value for name, value in members.items() if name not in ("format", "version", "kind")}
    return module_of(kind).restore(Part(body), bare)


def _require_known(version: int) -> None:
    if version > VERSION:
        raise ValueError(
            f"a newer gpuevo saved it, in version {version} of the format, and gpuevo {gpuevo.__version__} "
            f"reads up to version {VERSION}; upgrade gpuevo"
        )
