"""Checkpoints: one zip file of a JSON header and NumPy arrays, replaced whole. Nothing in it is pickled."""

import io
import json
import os
import sys
import time
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.files import PathName, discard_drafts, replacing, require_writable
from gpuevo.engine.hosts import failing_together, from_every_host, host_number
from gpuevo.engine.identity import on_host

FORMAT, VERSION = "gpuevo checkpoint", 1
HEADER = "checkpoint.json"
INTERVAL = 2.0  # seconds between writes
WRITING_SHARE = 0.1  # of the time; a large state is written less often


class Checkpoint:
    """What a search needs to go on. In a job of several processes, the first alone reads and writes the file.

    Attributes:
        notes: What the next `save` writes, at first what the file held: JSON values and arrays, by name.
        found: Whether there was a file.
    """

    def __init__(self, path: PathName, mesh: Mesh | None = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be the name of a file, not {path!r}")
        self.path, self._writes = path, host_number(mesh) == 0
        stored = None
        with failing_together(mesh):
            if self._writes:
                stored = _read(path) if Path(path).is_file() else None
                require_writable(path)
                discard_drafts(path)
        stored = from_every_host(mesh, stored)[0]
        self.found, self.notes = stored is not None, stored or {}
        self._due, self._announced, self._failing = 0.0, False, False

    def refusal(self, cause: str) -> ValueError:
        return _refusal(self.path, cause)

    def require_settings(self, settings: Mapping[str, Any]) -> None:
        """Refuse a file that was made with other `settings`. One that it does not know came with a later release."""
        ours = json.loads(json.dumps(settings))
        for name, theirs in self.notes.setdefault("settings", ours).items():
            if ours.get(name) != theirs:
                raise self.refusal(f"was made with other settings: {name} was {theirs}, and is {ours.get(name)}")

    def require_data(self, fingerprint: list[Any], aspect: str = "data") -> None:
        if self.notes.setdefault(aspect, fingerprint) != fingerprint:
            raise self.refusal("was made from other data")

    def keep(self, name: str, tree: Any) -> None:
        """Note a pytree of arrays. They stay on the device until they are written."""
        self.notes = {key: note for key, note in self.notes.items() if not key.startswith(f"{name}/")}
        self.notes |= {_leaf_name(name, path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}

    def recall(self, name: str, like: Any) -> Any:
        """Return the pytree that was kept as `name`. It has the shapes of `like`, where a size of 0 stands for any."""

        def leaf(path: Any, like: Any) -> Any:
            stored = self.notes.get(_leaf_name(name, path))
            if isinstance(stored, np.ndarray) and jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
                stored = jax.random.wrap_key_data(jax.numpy.asarray(stored), impl=like.dtype._impl)
            elif isinstance(stored, np.ndarray) and stored.dtype.kind == "V":  # how NumPy writes bfloat16
                stored = stored.view(like.dtype)
            sizes = zip(getattr(stored, "shape", ()), like.shape, strict=False)
            if getattr(stored, "ndim", None) != like.ndim or any(wanted not in (0, size) for size, wanted in sizes):
                raise self.refusal(f"does not suit this run: its {_leaf_name(name, path)} has another shape")
            return stored

        return jax.tree.map_with_path(leaf, like)

    def announce(self, generation: int) -> None:
        """Say, once, that the run goes on from the file."""
        if self.found and self._writes and not self._announced:
            print(f"resumed at generation {generation}", file=sys.stderr, flush=True)
        self._announced = True

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self._due

    def close(self) -> None:
        """Write no more. What follows an interrupt is no part of the unbroken run."""
        self._writes = False

    def save(self) -> None:
        """Write the notes. If that fails, as on a full disk, the last file stays, and the search goes on."""
        began = time.perf_counter()
        try:
            if self._writes:
                _write(self.path, self.notes)
            self._failing = False
        except (OSError, ValueError) as error:
            if not self._failing:
                warnings.warn(f"the checkpoint is not up to date, and any earlier one is kept: {error}", stacklevel=2)
            self._failing = True
        self._due = time.perf_counter() + max(INTERVAL, (time.perf_counter() - began) / WRITING_SHARE)


def _leaf_name(name: str, path: Any) -> str:
    return f"{name}/{jax.tree_util.keystr(path, simple=True, separator='.')}"


def _refusal(path: PathName, cause: str) -> ValueError:
    return ValueError(f"the checkpoint {path} {cause}. It is left as it is; to start afresh, remove it or name another")


def _write(path: PathName, notes: Mapping[str, Any]) -> None:
    arrays = {name: note for name, note in notes.items() if hasattr(note, "dtype")}
    plain = {name: note for name, note in notes.items() if name not in arrays}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(
            HEADER, json.dumps({"format": FORMAT, "version": VERSION, "notes": plain, "arrays": [*arrays]})
        )
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, on_host(array), allow_pickle=False)


def _read(path: PathName) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            if not b"PK\x03\x04".startswith(file.read(4)):
                cause = "is some other kind of file"
            else:
                with zipfile.ZipFile(file) as archive:
                    header = json.loads(archive.read(HEADER)) if HEADER in archive.namelist() else {}
                    if header.get("format") != FORMAT:
                        cause = "is some other kind of file"
                    elif header["version"] > VERSION:
                        cause = f"has format version {header['version']}, from a newer gpuevo; this one reads {VERSION}"
                    else:
                        # Each member is read whole first, which checks its CRC.
                        members = {name: io.BytesIO(archive.read(f"{name}.npy")) for name in header["arrays"]}
                        return header["notes"] | {
                            name: np.load(each, allow_pickle=False) for name, each in members.items()
                        }
    except PermissionError as error:
        cause = f"cannot be read ({error.strerror})"
    except Exception:  # zipfile alone has a dozen ways to say so
        cause = "is cut off or damaged"
    raise _refusal(path, cause)
