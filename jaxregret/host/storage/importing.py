"""Runs that a folder holds outside cells/: in study.nc, or in the SQLite journal of a killed study of format 1.

They become parts whose traces are not known, so some of their runs are repeated before they are used.
"""

import contextlib
import io
import json
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.host.setup import versions
from jaxregret.host.setup.cells import RUN, Origin, Output
from jaxregret.host.setup.configuration import as_json, digest, settings_digest
from jaxregret.host.setup.grid import Grid, Member
from jaxregret.host.setup.request import Request
from jaxregret.host.storage.folder import Folder
from jaxregret.host.storage.netcdf import load, require_readable
from jaxregret.host.storage.parts import RESULTS, RUN_RESULTS, Part


def import_study(folder: Folder, labels: xr.Dataset) -> None:
    """Add the runs of study.nc, whose labels are given, that no part has."""
    if not {"learner", "env", "seed", "t"} <= set(labels.dims) or labels["t"][-1] != labels.attrs["horizon"]:
        return  # a selection that a user saved there
    learners, envs = (Grid.of_results(labels, dim, str) for dim in ("learner", "env"))
    seeds, times, dataset = labels["seed"].to_numpy(), labels["t"].to_numpy(), None
    for learner in learners.distinct:
        for env in envs.distinct:
            parts = folder.parts(Origin(labels.attrs["precision"], learner.settings, env.settings))
            held = [part.seeds for part in parts if part.is_finished and part.steps == times[-1]]
            if not len(lacking := np.flatnonzero(~np.isin(seeds, np.concatenate([[], *held]).astype(int)))):
                continue
            dataset = load(folder.path) if dataset is None else dataset
            if not set(RUN_RESULTS) <= set(dataset.data_vars):
                return
            cell = dataset.isel(_place(learners, learner) | _place(envs, env) | {"seed": lacking})
            cell = cell.isel(state=slice(int(cell["num_states"])), action=slice(int(cell["num_actions"])))
            cell["gain"] = cell["gain"].broadcast_like(cell["status"])
            variables = {str(name): x.transpose("seed", ...).to_numpy() for name, x in cell.items() if "seed" in x.dims}
            _add(folder, learner, env, labels.attrs, times, seeds[lacking], variables)
    folder.flush()


def import_journals(folder: Folder, request: Request, labels: xr.Dataset | None, *, overwrite: bool) -> None:
    """A journal has only digests of its study, so it can be read only beside that study: the request, or study.nc."""
    for file in sorted(folder.path.glob("unfinished-*.sqlite")):
        try:
            fingerprint, rows = _read_journal(file)
            if rows:
                _import_journal(folder, fingerprint, rows, request, labels, overwrite)
        except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
            raise ValueError(f"{file} is damaged ({error}): delete it, and its runs will be computed again") from None
        for each in sorted(folder.path.glob(f"{file.name}*")):
            each.unlink()


def _read_journal(file: Path) -> tuple[dict[str, str], list[tuple[int, int, bytes]]]:
    # A copy, since SQLite needs file locks and the folder may not have them.
    with tempfile.TemporaryDirectory() as private:
        for each in file.parent.glob(f"{file.name}*"):
            shutil.copyfile(each, Path(private, each.name))
        with contextlib.closing(sqlite3.connect(Path(private, file.name))) as journal:
            require_readable(file, *journal.execute("PRAGMA user_version").fetchone())
            if not journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'parts'").fetchone():
                return {}, []
            rows = journal.execute("SELECT learner, env, arrays FROM parts").fetchall()
            return json.loads(*journal.execute("SELECT fingerprint FROM design").fetchone()) if rows else {}, rows


def _import_journal(
    folder: Folder, fingerprint: dict[str, str], rows: list, request: Request, held: xr.Dataset | None, overwrite: bool
) -> None:
    # The digest of a user's configuration covered the bytecode, and cannot be compared.
    unknown = {
        f"{grid.dim}_config" for grid in (request.learners, request.envs) if any(x.is_users for x in grid.distinct)
    }
    if held is not None and _matches(fingerprint, held, set()):
        labels = held
    elif not _matches(fingerprint, labels := request.skeleton(), unknown):
        if overwrite:
            return
        raise ValueError(
            f"{folder.path} holds a different study, which an earlier version of jaxregret left unfinished. Run that "
            "study once more before you change it, or give up its runs with overwrite=True or --overwrite"
        )
    learners, envs = (
        {place: member for member in Grid.of_results(labels, dim, str).distinct for place in member.places}
        for dim in ("learner", "env")
    )
    attributes = labels.attrs | {"jaxregret_version": fingerprint["jaxregret_version"]}
    if labels is not held:
        attributes |= {"jax_version": "unknown", "backend": "unknown"}
    for learner, env, blob in rows:
        variables = dict(np.load(io.BytesIO(blob), allow_pickle=False))
        _add(folder, learners[learner], envs[env], attributes, labels["t"].to_numpy(), variables.pop("seed"), variables)
    folder.flush()


def _matches(fingerprint: dict[str, str], labels: xr.Dataset, unknown: set[str]) -> bool:
    names = {str(name) for name in labels.coords} - {"seed", "state", "action"} - unknown
    return (
        all(fingerprint.get(name) == digest(as_json(labels[name].to_numpy())) for name in names)
        and fingerprint.keys() - names - unknown == {"horizon", "measures", "precision", "jaxregret_version"}
        and settings_digest(fingerprint["measures"]) == settings_digest(labels.attrs["measures"])
        and fingerprint["precision"] == labels.attrs["precision"]
    )


def _place(grid: Grid, member: Member) -> dict[str, Any]:
    return dict(zip(grid.dims, np.unravel_index(member.places[0], grid.shape), strict=True))


def _add(
    folder: Folder,
    learner: Member,
    env: Member,
    attributes: Mapping[Any, Any],
    times: np.ndarray,
    seeds: np.ndarray,
    variables: dict[str, np.ndarray],
) -> None:
    measures = {name: Output(settings_digest(as_json(x))) for name, x in json.loads(attributes["measures"]).items()}
    owners = {name: RUN if name in RUN_RESULTS else _measure_of(name, measures) for name in variables}
    arrays = {
        (owner, RESULTS, name[len(owner) :]): variables[name] for name, owner in owners.items() if owner is not None
    }
    outputs = {RUN: Output()} | {name: output for name, output in measures.items() if name in owners.values()}
    origin, made_by = Origin(attributes["precision"], learner.settings, env.settings), versions.joined([attributes])
    folder.add(Part(origin, (learner.name, env.name), outputs, made_by, False, int(times[-1]), times, seeds), arrays)


def _measure_of(variable: str, measures: Iterable[str]) -> str | None:
    """A measure's variables are named after it, with the keys of its result behind an underscore."""
    return max((name for name in measures if f"{variable}_".startswith(f"{name}_")), key=len, default=None)
