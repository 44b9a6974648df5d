"""The two stores of parts: memory, which lasts for one call, and a folder."""

import collections
import contextlib
import dataclasses
import errno
import io
import json
import os
import shutil
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from jaxregret.studies import processes
from jaxregret.studies.cautions import warn
from jaxregret.studies.keys import Key
from jaxregret.studies.netcdf import (
    DRAFT_PREFIX,
    FORMAT_VERSION,
    STUDY_FILE,
    NewerFormatError,
    require_readable,
    written_whole,
)
from jaxregret.studies.parts import READINGS, RESULTS, STATE, Arrays, Part, Piece, concatenated, is_among

# Finished runs are gathered for this long, or to this size, since a cluster's file system is slow with many files.
SECONDS_PER_FILE, BYTES_PER_FILE = 5, 2**23
_SECONDS_UNTIL_ABANDONED = 3600  # a younger draft may be that of another process


class Store(Protocol):
    """Keeps parts, which never change once they are added. One thread uses it at a time.

    Attributes:
        is_lasting: whether the store outlasts the call, so that states are worth saving.
        repeats: pairs of keys. The runs that are stored under the first were found to repeat under the second.
    """

    is_lasting: bool
    repeats: set[tuple[Key, Key]]

    def parts(self, origin: Key) -> list[Part]:
        """The parts of one learner in one environment."""

    def read(self, part: Part, *kinds: str) -> Arrays | None:
        """A part's arrays of some kinds, or None if they are lost. The store then forgets the part."""

    def add(self, part: Part, arrays: Arrays) -> None:
        """Add a part. The store may hold it back until the next `flush`."""

    def flush(self, *, if_due: bool = False) -> None:
        """Store the parts that were held back. With `if_due`, do so only if they are many or have waited long."""

    def parts_of_others(self, is_enough: Callable[[], bool]) -> Iterator[Part]:
        """The parts that the other processes have added. All processes call this once their runs are done."""


class Memory(Store):
    """The store of a study without a folder. It keeps only the parts that must be sent to another process."""

    def __init__(self, *, is_for_all: bool = False) -> None:
        self.is_lasting, self.repeats, self._is_for_all = False, set(), is_for_all
        self._held: dict[Part, Arrays] = {}

    def parts(self, origin: Key) -> list[Part]:
        return [part for part in self._held if part.origin == origin]

    def read(self, part: Part, *kinds: str) -> Arrays | None:
        return self._held.get(part)

    def add(self, part: Part, arrays: Arrays) -> None:
        if processes.is_needed_elsewhere(by_all=self._is_for_all):
            self._held[part] = arrays

    def flush(self, *, if_due: bool = False) -> None:
        pass

    def parts_of_others(self, is_enough: Callable[[], bool]) -> Iterator[Part]:
        def packed(piece: Piece) -> bytes:
            write_part(file := io.BytesIO(), *piece)
            return file.getvalue()

        own, receives = map(packed, self._held.items()), self._is_for_all or processes.is_first()
        for message in processes.messages_of_others(own, receives=receives):
            self._held = dict([read_part(io.BytesIO(message), RESULTS, READINGS, STATE)])
            yield from self._held


class Folder(Store):
    """The store of a study with `out=`. It keeps a file for each part in cells/.

    A file gets its name once it is whole and on the disk, and is never changed. So a kill or a power cut damages
    nothing, any number of processes can add to one folder, and no file is ever locked.
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.path = path = Path(out).expanduser()
        if path.is_file():
            raise ValueError(f"the output must be a folder, but {path} is a file")
        if path.suffix.lower() == ".nc" and not path.exists():
            raise ValueError(f"the output is a folder, which will hold {STUDY_FILE}: name it {path.with_suffix('')}")
        path.mkdir(parents=True, exist_ok=True)
        self.is_lasting, self.repeats, self._cells = True, set(), path / "cells"
        self.files: dict[Part, Path] = {}
        self._by_origin: dict[Key, list[Part]] = collections.defaultdict(list)
        self._waiting: dict[tuple, list[Piece]] = collections.defaultdict(list)
        self._waiting_bytes, self._flushed_at = 0, time.monotonic()

    def scan(self, headers: dict[Path, Piece | None] | None = None) -> list[Part]:
        """Find the files that are new since the last scan, and return their parts.

        Several views of one folder may share `headers`, so that each file is opened only once.
        """
        known, files, headers = set(self.files.values()), [], {} if headers is None else headers
        with _unless_gone():
            files = sorted(self._cells.iterdir())
        for file in (file for file in files if file.match("repeats-*.json")):
            with _unless_gone(), contextlib.suppress(ValueError, TypeError):  # the runs are then checked again
                self.repeats.update((Key(*held), Key(*wanted)) for held, wanted in json.loads(file.read_bytes()))
        new = [file for file in files if file.match("part-*.npz") and file not in known]
        headers |= {file: self._read_if_sound(file) for file in new if file not in headers}
        return [self._enter(piece[0], file) for file in new if (piece := headers[file])]

    def parts(self, origin: Key) -> list[Part]:
        return list(self._by_origin[origin])

    def read(self, part: Part, *kinds: str) -> Arrays | None:
        if part in self.files and (piece := self._read_if_sound(self.files[part], *kinds)):
            return piece[1]
        self._forget(part)
        return None

    def add(self, part: Part, arrays: Arrays) -> None:
        if not part.is_finished:
            return self._store(part, arrays)
        alike = *part.keys.items(), *part.versions.values(), part.names, part.schedule, part.has_states
        self._waiting[*alike, part.times.tobytes()].append((part, arrays))
        self._waiting_bytes += sum(values.nbytes for values in arrays.values())
        return self.flush(if_due=True)

    def flush(self, *, if_due: bool = False) -> None:
        if if_due and self._waiting_bytes < BYTES_PER_FILE and time.monotonic() < self._flushed_at + SECONDS_PER_FILE:
            return
        while self._waiting:
            self._store(*concatenated(self._waiting.popitem()[1]))
        self._waiting_bytes, self._flushed_at = 0, time.monotonic()

    def parts_of_others(self, is_enough: Callable[[], bool]) -> Iterator[Part]:
        deadline = time.monotonic() + processes.SECONDS_TO_APPEAR
        while not is_enough():
            if time.monotonic() > deadline:
                raise OSError(f"some runs of the other processes have not appeared in {self.path}: run the study again")
            time.sleep(0 if (new := self.scan()) else 1)
            yield from new

    def note_repeats(self, pairs: list[tuple[Key, Key]]) -> None:
        self.repeats.update(pairs)
        if lasting := [(held, wanted) for held, wanted in pairs if wanted.is_complete]:
            self._write("repeats-{}.json", lambda file: file.write(json.dumps(lasting).encode()))

    def remove(self, part: Part) -> None:
        if file := self._forget(part):
            with _unless_gone():
                file.unlink()

    def remove_abandoned_drafts(self) -> None:
        """Deletes the drafts of a process that was killed while it saved."""
        with contextlib.suppress(OSError):
            for draft in (*self.path.glob(f"{DRAFT_PREFIX}*"), *self._cells.glob(f"{DRAFT_PREFIX}*")):
                if time.time() - draft.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                    shutil.rmtree(draft) if draft.is_dir() else draft.unlink()

    def _store(self, part: Part, arrays: Arrays) -> None:
        entered = self._enter(part, self._write("part-{}.npz", lambda file: write_part(file, part, arrays)))
        parts = self.parts(entered.origin)
        for earlier in (each for each in parts if not each.is_finished and _is_overtaken(each, parts)):
            self.remove(earlier)

    def _enter(self, part: Part, file: Path) -> Part:
        self.files[part] = file
        self._by_origin[part.origin].append(part)
        return part

    def _forget(self, part: Part) -> Path | None:
        if part in self.files:
            self._by_origin[part.origin].remove(part)
        return self.files.pop(part, None)

    @staticmethod
    def part_fields(header: dict[str, Any]) -> dict[str, Any]:
        """The fields of a `Part` that the header of its file holds."""
        return {name: value for name, value in header.items() if name not in ("format", "arrays")}

    def _read_if_sound(self, file: Path, *kinds: str) -> Piece | None:
        with _unless_gone():
            try:
                return read_part(file, *kinds, fields_of=self.part_fields)
            except NewerFormatError:
                raise
            except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError) as error:
                if isinstance(error.__context__, OSError) and error.__context__.errno == errno.ESTALE:
                    raise error.__context__ from None  # zipfile takes a failed read for damage
                file.replace(file.with_suffix(".damaged"))
                warn(f"{file} is damaged, so its runs are computed again.")
        return None

    def _write(self, pattern: str, write: Callable[[IO[bytes]], object]) -> Path:
        try:
            self._cells.mkdir(exist_ok=True)
            with written_whole(path := self._cells / pattern.format(uuid.uuid4().hex)) as file:
                write(file)
        except OSError as error:
            kept = ". What it holds is kept, and the same call goes on from there" * bool(self.files)
            raise OSError(f"cannot write to {self._cells}: {error.strerror}{kept}") from None
        return path


def _is_overtaken(part: Part, others: list[Part]) -> bool:
    """Whether other parts have all the runs and outputs of an unfinished part, at a later time."""
    later = [x for x in others if x.time > part.time and x.schedule == part.schedule]
    later = [x for x in later if np.array_equal(x.times, part.times)]
    return all(is_among(part.seeds, [x for x in later if key in x.keys.values()]).all() for key in part.keys.values())


def write_part(file: IO[bytes], part: Part, arrays: Arrays) -> None:
    header = {x.name: getattr(part, x.name) for x in dataclasses.fields(part) if x.name not in ("times", "seeds")}
    text = np.frombuffer(json.dumps(header | {"format": FORMAT_VERSION, "arrays": list(arrays)}).encode(), np.uint8)
    numbered = {str(number): values for number, values in enumerate(arrays.values())}
    np.savez(file, allow_pickle=False, header=text, times=part.times, seeds=part.seeds, **numbered)


def read_part(file: Path | IO[bytes], *kinds: str, fields_of: Callable[[dict], dict] = Folder.part_fields) -> Piece:
    """A part, with its arrays of some kinds."""
    with file.open("rb") if isinstance(file, Path) else file as opened, np.load(opened, allow_pickle=False) as stored:
        header = json.loads(stored["header"].tobytes())
        require_readable(file, header["format"])
        names, header = header["arrays"], fields_of(header)
        header |= {"keys": {name: Key(*key) for name, key in header["keys"].items()}, "names": tuple(header["names"])}
        arrays = {tuple(name): stored[str(number)] for number, name in enumerate(names) if name[1] in kinds}
        return Part(**header, times=stored["times"], seeds=stored["seeds"]), arrays


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    """Skips a file that another process has deleted. NFS reports that as a stale handle."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
