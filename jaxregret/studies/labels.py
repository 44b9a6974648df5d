"""The labels of a call, which a folder keeps beside its parts, so that its tables can be derived from the parts alone.

A part knows its learner and its environment only by their digests. The labels have the coordinates and attributes of
the call's Dataset, and the keys of each of its cells.
"""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from jaxregret.engine.times import Clock
from jaxregret.studies import migrations
from jaxregret.studies.configuration import as_json
from jaxregret.studies.datasets import has_leapt, unit_of
from jaxregret.studies.grid import Grid
from jaxregret.studies.keys import CELLS, Cell, Key, StoredCell
from jaxregret.studies.netcdf import LABELS, content_digest, save
from jaxregret.studies.parts import Piece
from jaxregret.studies.request import Request
from jaxregret.studies.results import Results
from jaxregret.studies.reuse import Outdated, outdated_in


def with_cells(labels: xr.Dataset, cells: list[Cell]) -> xr.Dataset:
    return labels.assign_attrs({CELLS: as_json([StoredCell(x.keys, x.places, x.schedules) for x in cells])})


def keep_labels(folder: Path, labels: xr.Dataset) -> Path:
    """Store the labels of a call as the newest ones in a folder, and return their file."""
    file = folder / LABELS.format(time=time.time_ns(), digest=(digest := content_digest(labels)))
    with contextlib.suppress(OSError):  # the call then fails at its first part or at its table, and says why
        same = next(folder.glob(LABELS.format(time="*", digest=digest)), None)
        same.rename(file) if same else save(labels, file)
    return file


def stored_labels(folder: Path, but: Path | None = None) -> Iterator[tuple[Path, xr.Dataset]]:
    for file in sorted(folder.glob(LABELS.format(time="*", digest="*")), reverse=True):
        if file != but and (labels := migrations.read_if_sound(file)) is not None:
            yield file, labels


def remove_from_labels(folder: Path, outdated: list[Outdated], but: Path) -> None:
    """Takes the learners and environments that a call replaces out of the labels of the other calls."""
    for file, labels in stored_labels(folder, but) if outdated else ():
        learners, envs = (Grid.of_results(labels, dim, str).member_at for dim in ("learner", "env"))
        cells, removed = json.loads(labels.attrs[CELLS]), outdated_in(labels, outdated)
        for _, places, _ in cells:
            places[:] = [(i, j) for i, j in places if not any(x.has(learners[i].label, envs[j].label) for x in removed)]
        if (left := as_json([cell for cell in cells if cell[1]])) != labels.attrs[CELLS]:
            labels = labels.assign_attrs({CELLS: left})
            save(labels, folder / LABELS.format(time=file.stem.split("-")[1], digest=content_digest(labels)))
            file.unlink(missing_ok=True)


def derived_tables(folder: Path, but: Path | None = None) -> Iterator[xr.Dataset]:
    """A table for each call that has finished cells in a folder, with the newest call first."""
    headers: dict[Path, Piece | None] = {}
    return filter(None, (_table_of(labels, folder, headers) for _, labels in stored_labels(folder, but)))


def _table_of(labels: xr.Dataset, path: Path, headers: dict[Path, Piece | None]) -> xr.Dataset | None:
    """The Dataset of a call, with the cells whose runs a folder has in full, or None if it has none.

    No learner is built and nothing is traced, so this needs none of a user's code.
    """
    learners, envs = (Grid.of_results(labels, dim, str) for dim in ("learner", "env"))
    clock = Clock(labels["t"].to_numpy(), unit_of(labels), has_leapt(labels))
    request = Request(envs, learners, labels["seed"].to_numpy(), clock, {})
    cells = []
    for stored, places, schedules in json.loads(labels.attrs.pop(CELLS)):
        learner, env = learners.member_at[places[0][0]], envs.member_at[places[0][1]]
        keys = {name: Key(*key)._replace(learner=learner.settings, env=env.settings) for name, key in stored.items()}
        cells.append(Cell(learner, env, keys, set(), places, np.array(schedules)))
    first, *others = {name for cell in cells for name in cell.schedules.tolist() if name} or [None]
    (folder := migrations.MigratingFolder(path, request, None if others else first)).scan(headers)
    results = Results(request, cells, folder)
    results.take_stored()
    # A cell that was cut short is left out, since its finished runs are the quickest, and so a biased sample.
    if len(whole := results.whole_cells) < len(cells):
        (results := Results(request, whole, folder)).take_stored()
    return migrations.as_first_stored(results.dataset(labels)) if whole else None
