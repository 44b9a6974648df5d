"""A study's output folder: the finished seeds in study.nc, and a journal of the work done since."""

import contextlib
import io
import json
import os
import shutil
import sqlite3
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from jaxregret.host.running.execution import Case, Part
from jaxregret.host.setup.fingerprint import differences, fingerprint
from jaxregret.host.storage.netcdf import DRAFT_PREFIX, FORMAT_VERSION, STUDY_FILE, load, require_readable, save


class Folder:
    """The journal is an SQLite file, which makes each write atomic and keeps a second process out."""

    def __init__(self, path: Path, journal: sqlite3.Connection, stored: xr.Dataset | None) -> None:
        self.path, self.journal, self.stored = path, journal, stored

    def parts(self) -> Iterator[Part]:
        for learner, env, blob in self.journal.execute("SELECT learner, env, arrays FROM parts"):
            arrays = dict(np.load(io.BytesIO(blob), allow_pickle=False))
            yield Part(Case(learner, env), arrays.pop("seed"), arrays)

    def add(self, part: Part) -> None:
        blob = io.BytesIO()
        np.savez(blob, allow_pickle=False, seed=part.seeds, **part.variables)
        self.journal.execute("INSERT INTO parts VALUES (?, ?, ?)", (*part.case, blob.getvalue()))
        self.journal.commit()

    def store(self, dataset: xr.Dataset) -> None:
        for draft in self.path.glob(f"{DRAFT_PREFIX}*"):  # left by a process that was killed while it saved
            shutil.rmtree(draft)
        save(dataset, self.path / STUDY_FILE)

    def forget(self, seeds: np.ndarray) -> None:
        """Drop the parts that study.nc now covers. Those of a larger study that was cut short stay."""
        ordered = np.sort(seeds)
        for row, blob in self.journal.execute("SELECT rowid, arrays FROM parts"):
            theirs = np.load(io.BytesIO(blob), allow_pickle=False)["seed"]
            if (ordered[np.minimum(np.searchsorted(ordered, theirs), len(ordered) - 1)] == theirs).all():
                self.journal.execute("DELETE FROM parts WHERE rowid = ?", (row,))


@contextlib.contextmanager
def claim(out: str | os.PathLike[str], planned: xr.Dataset, *, overwrite: bool, process: int) -> Iterator[Folder]:
    """Open a folder for a study, which must be the one that it holds unless it is to be overwritten."""
    path = Path(out).expanduser()
    if path.is_file():
        raise ValueError(f"the output must be a folder, but {path} is a file")
    if path.suffix.lower() == ".nc" and not path.exists():
        raise ValueError(f"the output is a folder, which will hold {STUDY_FILE}: name it {path.with_suffix('')}")
    path.mkdir(parents=True, exist_ok=True)
    file = path / f"unfinished-{process}.sqlite"
    try:
        with _journal(file) as journal:
            yield Folder(path, journal, _settle(path, journal, fingerprint(planned), overwrite))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OSError(f"another study is writing to {path}: give each its own folder, and merge them") from None
        raise OSError(f"cannot write {file}: {error}. Finished work is kept, and the same call resumes it") from None
    except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is damaged ({error}): delete it, and its runs will be computed again") from None


@contextlib.contextmanager
def _journal(file: Path) -> Iterator[sqlite3.Connection]:
    """The journal, locked until it is closed. It is removed if nothing is left in it."""
    with contextlib.closing(sqlite3.connect(file, timeout=0)) as journal:
        journal.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        require_readable(file, *journal.execute("PRAGMA user_version").fetchone())
        # With a write-ahead log, a commit survives a kill without waiting for the disk.
        journal.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            PRAGMA user_version = {FORMAT_VERSION};
            CREATE TABLE IF NOT EXISTS design (fingerprint TEXT);
            CREATE TABLE IF NOT EXISTS parts (learner INTEGER, env INTEGER, arrays BLOB);
        """)
        try:
            yield journal
        finally:
            journal.commit()
            if not journal.execute("SELECT 1 FROM parts").fetchone():
                journal.close()
                file.unlink()


def _settle(path: Path, journal: sqlite3.Connection, planned: dict[str, str], overwrite: bool) -> xr.Dataset | None:
    """Make the journal that of the planned study, and return that study's finished seeds, if there are any."""

    def is_ours(held: dict[str, str]) -> bool:
        if (differing := differences(held, planned)) and not overwrite:
            raise ValueError(
                f"{path} holds a different study. The two differ in {differing}: choose another folder, or replace "
                "it with overwrite=True or --overwrite"
            )
        return not differing

    stored = load(path) if (path / STUDY_FILE).exists() else None
    if stored is not None and not is_ours(fingerprint(stored)):
        stored = None  # the file stays until the new study is whole
    journalled = journal.execute("SELECT fingerprint FROM design WHERE EXISTS (SELECT 1 FROM parts)").fetchone()
    if journalled and not is_ours(json.loads(journalled[0])):
        journal.execute("DELETE FROM parts")
    journal.execute("DELETE FROM design")
    journal.execute("INSERT INTO design VALUES (?)", (json.dumps(planned),))
    journal.commit()
    return stored
