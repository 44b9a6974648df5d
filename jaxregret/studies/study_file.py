"""Writes and loads the tables of a folder, which are copies of what its parts and labels hold.

study.nc has the last study, and all other runs that fit in one table with it. Runs that do not fit, such as those of
another horizon, are tables in earlier/. A table that is unchanged since it was written is a cache: the next table is
joined from it, which is faster than reading the parts of many calls. A table that is missing, damaged or edited is
derived from the parts again.
"""

import contextlib
import itertools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from jaxregret.studies import migrations
from jaxregret.studies.cautions import warn, warnings_of
from jaxregret.studies.datasets import HAS_RUN, has_run, noting_learners, unit_of
from jaxregret.studies.keys import without_code_of
from jaxregret.studies.labels import derived_tables, keep_labels, remove_from_labels
from jaxregret.studies.merging import join
from jaxregret.studies.migrations import MigratingFolder
from jaxregret.studies.netcdf import (
    DIGEST_ATTRIBUTE,
    DRAFT_PREFIX,
    STUDY_FILE,
    DamagedError,
    content_digest,
    save,
    sync_folder,
)
from jaxregret.studies.reuse import Outdated, covers, outdated_in

_EARLIER = "earlier"


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read into memory a study that `save` wrote, or all the runs of a study's output folder.

    If the calls that filled a folder had different seeds or environments, the runs that nobody asked for are NaN, and
    the coordinate `has_run` says which exist. A warning names any runs that cannot stand in the same table, such as
    those of another horizon. `load` also repeats the warnings that `study` gave of these results. A folder whose
    study.nc is missing or damaged, as after a kill, gives the cells that are finished, with a warning.

    >>> import jaxregret as rg
    >>> import tempfile
    >>> river, learner = rg.envs.riverswim(6), rg.learners.ucrl2()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     results = rg.study(river, learner, seeds=4, horizon=1000, out=folder, progress=False)
    ...     rg.load(folder).equals(results)
    True
    """
    path = Path(path).expanduser()
    try:
        dataset = migrations.read_study(path)
        others = [(f"Load {file}", migrations.read_study(file, labels_only=True)) for file in _earlier_files(path)]
    except (FileNotFoundError, DamagedError) as error:
        if not (tables := _fewest_tables(list(_derived_tables(path)))):
            raise
        dataset, others = tables[0], [("Ask for their study again", table) for table in tables[1:]]
        advice = f"The next study in this folder writes {STUDY_FILE} again."
        warn(f"These results are the finished cells in {path / 'cells'}, because {error}. {advice}")
    for advice, table in others:
        runs = f"{', '.join(map(str, np.ravel(table['learner'])))} over {table.attrs['horizon']:,} {unit_of(table)}"
        warn(f"The folder also has runs of {runs}, which do not fit in one table with these. {advice} for them.")
    warn(*warnings_of(dataset))
    return noting_learners(dataset)


def _earlier_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{_EARLIER}/study-*.nc"))


def tables_in(folder: Path, *, labels_only: bool) -> dict[Path, xr.Dataset]:
    tables = {
        file: migrations.read_if_sound(file, labels_only) for file in [folder / STUDY_FILE, *_earlier_files(folder)]
    }
    return {file: table for file, table in tables.items() if table is not None}


def _derived_tables(folder: Path, but: Path | None = None) -> Iterator[xr.Dataset]:
    return filter(None, map(_without_empty_labels, derived_tables(folder, but)))


def _fewest_tables(tables: list[xr.Dataset]) -> list[xr.Dataset]:
    """Join each table to the first newer one that it fits with. The newest comes first, also in the result."""
    kept: list[xr.Dataset] = []
    for table in tables:
        for index, whole in enumerate(kept):
            with contextlib.suppress(ValueError):  # they do not fit together
                if not _covers(whole, table, as_labelled=False):
                    kept[index] = join([table, whole], ["", ""], is_strict=False)
                break
        else:
            kept.append(table)
    return kept


def update_tables(
    folder: MigratingFolder, dataset: xr.Dataset, labels: xr.Dataset, outdated: list[Outdated], *, is_new: bool
) -> None:
    """Write a study to study.nc, and keep all earlier runs in some table unless they are outdated.

    If the study `is_new`, it has computed or replaced some runs. Otherwise a study.nc that has its runs is left alone.
    """
    main, draft = folder.path / STUDY_FILE, folder.path / f"{DRAFT_PREFIX}{uuid.uuid4().hex}.nc"
    if (
        not is_new
        and (shown := migrations.read_if_sound(main, labels_only=True)) is not None
        and _covers(shown, dataset, as_labelled=True)
    ):
        return
    own_labels = keep_labels(folder.path, labels)
    while True:
        version = _file_version(main)
        (whole, *displaced), superseded, edited = _new_tables(folder, dataset, own_labels, outdated)
        _save(whole, draft)
        if _file_version(main) == version:  # or else another process has written it meanwhile
            break
    for table in displaced:
        _save(table, folder.path / _EARLIER / f"study-{uuid.uuid4().hex[:8]}.nc")
    free = (file for n in itertools.count(1) if not (file := folder.path / f"study-edited-{n}.nc").exists())
    kept = {file: file.rename(next(free)) for file in edited}
    draft.replace(main)
    sync_folder(folder.path)
    remove_from_labels(folder.path, outdated, but=own_labels)
    for file in superseded:
        file.unlink(missing_ok=True)
    warn(*(f"{old} was edited or saved by you, so it is now {new.name}." for old, new in kept.items()))


def _new_tables(
    folder: MigratingFolder, dataset: xr.Dataset, own_labels: Path, outdated: list[Outdated]
) -> tuple[list[xr.Dataset], list[Path], list[Path]]:
    """The tables to write, with study.nc first; the files in earlier/ that they supersede; and the edited files."""
    stored = tables_in(folder.path, labels_only=False)
    edited = [file for file, table in stored.items() if migrations.is_edited(table, folder)]
    held = [table for file, table in stored.items() if file not in edited]
    if edited or folder.path / STUDY_FILE not in stored:
        held += _derived_tables(folder.path, but=own_labels)
    tables = _fewest_tables([dataset, *filter(None, (_without_outdated(x, outdated_in(x, outdated)) for x in held))])
    earlier = {id(table): file for file, table in stored.items() if file.name != STUDY_FILE}
    superseded = [earlier[each] for each in earlier.keys() - set(map(id, tables))]
    return [table for table in tables if id(table) not in earlier], superseded, edited


def _covers(whole: xr.Dataset, other: xr.Dataset, *, as_labelled: bool) -> bool:
    with contextlib.suppress(ValueError):  # an older MDP whose regret has changed then keeps its older name
        whole, other = migrations.with_todays_mdps([whole, other], ["", ""])
    return covers(whole, other, as_labelled=as_labelled)


def _file_version(file: Path) -> tuple[int, int] | None:
    with contextlib.suppress(FileNotFoundError):
        return (status := file.stat()).st_ino, status.st_mtime_ns
    return None


def _save(table: xr.Dataset, file: Path) -> None:
    save(table.assign_attrs({DIGEST_ATTRIBUTE: content_digest(table)}), file)


def _without_outdated(table: xr.Dataset, outdated: list[Outdated]) -> xr.Dataset | None:
    """A table without some learners and environments and the digests of their code, or None if nothing is left."""
    outdated = [x for x in outdated if x.label in table[x.dim] and (x.only_in is None or x.only_in in table["env"])]
    if not outdated:
        return table
    dropped = {dim: [x.label for x in outdated if x.dim == dim and x.only_in is None] for dim in ("learner", "env")}
    if pairs := {(x.label, x.only_in) for x in outdated if x.only_in is not None}:
        is_gone = sum((table["learner"] == learner) & (table["env"] == env) for learner, env in pairs) > 0
        is_left = (has_run(table) & ~is_gone).broadcast_like(table["status"]).variable
        table = table.assign_coords({HAS_RUN: is_left})
    return _without_empty_labels(table, dropped)


def _without_empty_labels(table: xr.Dataset, dropped: dict[str, list[str]] | None = None) -> xr.Dataset | None:
    """A table without the `dropped` labels, those that have no runs, and the digests of their code."""
    rest = table.drop_sel(dropped or {})
    if not rest["status"].size or not (exists := has_run(rest)).any():
        return None
    rest = rest.isel({dim: exists.any(set(exists.dims) - {dim}).to_numpy() for dim in exists.dims})
    rest = join([rest], [""], is_strict=False) if exists.dims else rest  # this drops `has_run` if no gap is left
    return without_code_of(rest, {dim: list(np.setdiff1d(table[dim], rest[dim])) for dim in ("learner", "env")})
