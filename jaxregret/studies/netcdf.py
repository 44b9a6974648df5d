"""Writes a study to a netCDF file and reads it back."""

import contextlib
import errno
import hashlib
import io
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.studies.configuration import as_json, digest

FORMAT_VERSION = 4
STUDY_FILE, DRAFT_PREFIX = "study.nc", ".saving-"
LABELS = "cells/labels-{time}-{digest}.nc"  # a copy of a folder may lose the times of its files, so the name has it
_FORMAT_ATTRIBUTE, DIGEST_ATTRIBUTE = "jaxregret_format", "jaxregret_digest"
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".toml", ".tex", ".npy", ".npz", ".pkl", ".parquet")


class NewerFormatError(ValueError):
    pass


class DamagedError(ValueError):
    pass


def save(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a study to a netCDF-4 file, making its folder if need be. A failed write leaves an older file whole.

    >>> import jaxregret as rg
    >>> import tempfile
    >>> results = rg.study(rg.envs.riverswim(6), rg.learners.ucrl2(), seeds=4, horizon=1000, progress=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.save(results, f"{folder}/river.nc")
    ...     rg.load(f"{folder}/river.nc").equals(results)
    True
    """
    if not isinstance(dataset, xr.Dataset):
        raise TypeError(f"save takes the Dataset that study returns and then a path, got {type(dataset).__name__}")
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file, such as {path / STUDY_FILE}")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"a study is saved as netCDF, so name it {path.with_suffix('.nc')}; to_csv exports a table")
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder's table keeps the digest that it was loaded with, so that the folder notices an edit in between.
    loaded = {DIGEST_ATTRIBUTE: held} if (held := dataset.encoding.get("digest")) else {}
    stamped = dataset.drop_encoding().assign_attrs(loaded | dataset.attrs | {_FORMAT_ATTRIBUTE: FORMAT_VERSION})
    # HDF5 checks only its metadata by default, so damaged numbers would be read as results.
    checksums = {name: {"fletcher32": True} for name, each in stamped.variables.items() if _holds_numbers(each)}
    with written_whole(path) as draft:
        stamped.to_netcdf(file := _FileThatFailsLate(draft.raw), engine="h5netcdf", encoding=checksums)
        if file.error:
            raise file.error


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[io.BufferedRandom]:
    """Open a draft, which is renamed to `path` once it is complete and on the disk, so that it survives a power cut."""
    draft = path.with_name(DRAFT_PREFIX + uuid.uuid4().hex)
    try:
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Puts a folder's new names on the disk, on the systems that can do that."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path, os.O_RDONLY))
        os.fsync(folder)


class _FileThatFailsLate(io.RawIOBase):
    """A file that continues in memory once a write fails, and keeps the error, since a full disk can crash HDF5."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.error: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self.file.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        return self.file.readinto(buffer)

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[self._on_disk_or_in_memory("write", rest) :]
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        return self._on_disk_or_in_memory("truncate", size)

    def _on_disk_or_in_memory(self, method: str, argument: Any) -> int:
        try:
            return getattr(self.file, method)(argument)
        except OSError as error:
            position = self.tell()
            self.seek(0)
            self.file, self.error = io.BytesIO(self.file.read()), error
            self.seek(position)
            return getattr(self.file, method)(argument)


def content_digest(table: xr.Dataset) -> str:
    described: list = sorted(table.attrs.items())
    for name, each in sorted(table.variables.items(), key=lambda item: str(item[0])):
        values = np.ascontiguousarray(each)
        content = values if values.dtype.kind in "OU" else hashlib.sha256(values.data).hexdigest()
        described.append([name, each.dims, sorted(each.attrs.items()), content])
    return digest(as_json(described))


def _holds_numbers(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "iuf" and variable.ndim > 0 and variable.size > 0


def read(path: str | os.PathLike[str], *, labels_only: bool = False) -> xr.Dataset:
    """A study as it is stored, or only its coordinates and attributes. Its `encoding` has its format and digest."""
    path = Path(path).expanduser()
    if path.is_dir():
        path /= STUDY_FILE
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    # Given a path, HDF5 would lock the file, which a cluster's file system may not allow.
    with path.open("rb") as file:
        try:
            with xr.open_dataset(file, engine="h5netcdf") as stored:
                dataset = (stored.drop_vars(stored.data_vars) if labels_only else stored).load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            if getattr(error, "errno", None) == errno.ESTALE:
                raise FileNotFoundError(f"{path} was replaced or deleted while it was read") from None
            raise DamagedError(f"{path} is damaged or is not a netCDF-4 file: {error}") from None
    version = dataset.attrs.pop(_FORMAT_ATTRIBUTE, None)
    if version is None and "jaxregret_version" in dataset.attrs:
        raise ValueError(
            f"{path} holds a study but no format version, as after Dataset.to_netcdf: "
            "read it with xarray.load_dataset, and write it again with jaxregret.save"
        )
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not a study saved by jaxregret")
    require_readable(path, version)
    dataset.encoding |= {"format": int(version), "digest": dataset.attrs.pop(DIGEST_ATTRIBUTE, None)}
    return dataset


def require_readable(path: object, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}, but this jaxregret reads up to {FORMAT_VERSION}: upgrade it"
        )
