"""Brings what earlier formats stored into today's form. The rest of the package knows only format 4.

Format 1 kept a killed study in an SQLite journal. Formats 1 and 2 recorded no schedule, and knew an MDP by its numbers
rounded to float32. Formats 1 to 3 spread a count of times otherwise. A folder of any format may have lost its parts and
kept only study.nc.
"""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import json
import os
import shutil
import sqlite3
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from jaxregret.engine.times import spread_times
from jaxregret.settings.solving import solve
from jaxregret.studies.cautions import environment_warnings_in, warn
from jaxregret.studies.configuration import (
    DIGEST_LENGTH,
    DROPPED_FIELD,
    as_json,
    as_rounded,
    digest,
    from_json,
    settings_digest,
)
from jaxregret.studies.datasets import (
    HAS_RUN,
    RECORDED_NAMES,
    cells_in,
    json_attribute,
    schedule_coordinate,
    unit_of,
    with_gaps_as_zeros,
)
from jaxregret.studies.families import Fresh
from jaxregret.studies.grid import Grid, Member
from jaxregret.studies.keys import CELLS, INCOMPLETE, MAIN_OUTPUT, Cell, Key, StoredCell, trace_slots
from jaxregret.studies.machine import joined_versions
from jaxregret.studies.netcdf import LABELS, STUDY_FILE, DamagedError, content_digest, read, require_readable
from jaxregret.studies.parts import MAIN_RESULTS, RESULTS, Arrays, Part, Piece, is_among, results_at
from jaxregret.studies.request import Request
from jaxregret.studies.stores import Folder

_JOURNALS = "unfinished-*.sqlite"
_NO_SCHEDULES = "schedules_unrecorded"  # an attribute of the labels that were taken from a table without schedules
_Runs = tuple[Member, Member, dict[str, Any]]  # a learner, an environment, and the indices of some runs in a table
_COARSE = 1e-4  # float32 gives a gap below this share of the values fewer than three digits


class Replacement(NamedTuple):
    """How a class of a learner that no longer exists is written today. Both functions map one object of the JSON.

    Attributes:
        today: is given an object of the former class, and returns what builds the same learner now.
        former: is given any object of today, and returns the former one that it stands for, or else the same object.
    """

    today: Callable[[dict[str, Any]], dict[str, Any]]
    former: Callable[[dict[str, Any]], dict[str, Any]]


# By the name of the former class. Saved results then rebuild, and a folder finds its runs under their former digest.
REPLACED_CLASSES = {
    "SubGaussianUCB1": Replacement(
        today=lambda plain: plain | {"type": "UCB1"},
        former=lambda plain: (
            plain | {"type": "SubGaussianUCB1"} if plain.get("type") == "UCB1" and "sigma" in plain else plain
        ),
    )
}


def read_study(path: Any, *, labels_only: bool = False) -> xr.Dataset:
    """A saved study, with its learners written as they are today."""
    dataset = read(path, labels_only=labels_only)
    # Up to format 3, UCB1 took σ for 1/2 under any noise. It is now told the scale of one that is unbounded.
    was_untold = dataset.encoding["format"] < 4 and any(
        '"noise":{' in x for x in np.ravel(dataset.get("env_config", []))
    )

    def today(plain: dict[str, Any]) -> dict[str, Any]:
        if was_untold and plain.get("type") == "UCB1":
            return plain | {"sigma": 0.5}
        return REPLACED_CLASSES[plain["type"]].today(plain) if str(plain.get("type")) in REPLACED_CLASSES else plain

    names, texts = [*REPLACED_CLASSES, *["UCB1"] * was_untold], np.ravel(dataset.get("learner_config", []))
    if not any(f'"{name}"' in text for text in texts for name in names):
        return dataset
    migrated = _rewrite_coordinate(dataset, "learner_config", lambda text: as_json(json.loads(text, object_hook=today)))
    # The digest follows the migration, which would otherwise pass for a user's edit.
    if (held := dataset.encoding["digest"]) and held == content_digest(dataset):
        migrated.encoding = dataset.encoding | {"digest": content_digest(migrated)}
    return migrated


def read_if_sound(file: Path, labels_only: bool = False) -> xr.Dataset | None:
    """A folder's table or labels, or None if the file is gone. A damaged one is set aside."""
    with contextlib.suppress(FileNotFoundError):
        try:
            return read_study(file, labels_only=labels_only)
        except DamagedError:
            kept = file.rename(file.with_suffix(f".{uuid.uuid4().hex[:8]}.damaged"))
            warn(f"{file} is damaged, so it is now {kept.name}. No run that cells/ has is lost.")
    return None


def _rewrite_coordinate(dataset: xr.Dataset, name: str, rewrite: Callable[[str], str]) -> xr.Dataset:
    stored = dataset[name].variable
    return dataset.assign_coords({name: stored.copy(data=np.vectorize(rewrite, [object])(stored.to_numpy()))})


def is_edited(table: xr.Dataset, folder: "MigratingFolder") -> bool:
    """Whether a user has changed or saved a folder's table. Formats 1 to 3 have no digest that would show it."""
    if table.encoding["format"] >= 4:
        return table.encoding["digest"] != content_digest(table)
    cells, is_whole = _stored_cells(table, folder)
    return not (cells and is_whole and table.identical(_without_additions(table)))


def schedules_in(dataset: xr.Dataset, sizes: dict[Any, int]) -> xr.Variable:
    """The recorded or presumed schedules of a study's runs, repeated along the given dimensions that they lack."""
    name = schedule_coordinate(dataset)
    found = dataset[name].variable if name else xr.Variable((), _presumed_schedule(dataset.attrs["backend"]))
    return found.astype(str).set_dims(sizes)


def _presumed_schedule(backend: str) -> str:
    """The default schedule of formats 1 and 2, which recorded none. A journal does not even name its backend."""
    return "map" if (jax.default_backend() if backend == "unknown" else backend) == "cpu" else "vmap"


def has_bytecode_digest(configuration: str) -> bool:
    """Whether a configuration is of format 1 and names a user's code, whose bytecode it then has a digest of."""
    return f'"{DROPPED_FIELD}"' in configuration


class MigratingFolder(Folder):
    """A folder that also reads older parts, and gives them the keys and the schedule that a request would ask for.

    The trace in such a key stays an older one, so the part is used only if its runs repeat.

    Args:
        named_schedule: the schedule that the user names now, and so may well have named for runs without a record.
    """

    def __init__(self, out: str | os.PathLike[str], request: Request, named_schedule: str | None) -> None:
        super().__init__(out)
        self._request, self._named_schedule = request, named_schedule
        self._envs = {member.settings for member in request.envs.distinct}
        self._learners = {member.settings: member.settings for member in request.learners.distinct}
        for member, replacement in itertools.product(request.learners.distinct, REPLACED_CLASSES.values()):
            former = as_json(json.loads(member.configuration, object_hook=replacement.former))
            self._learners.setdefault(settings_digest(former), member.settings)
        self._todays_origins: dict[Key, Key] = {}  # an older table still asks by the origin as it was stored
        self._trusts_named_schedule = False

    @staticmethod
    def part_fields(header: dict[str, Any]) -> dict[str, Any]:
        fields = Folder.part_fields(header)
        if header["format"] < 4:
            (precision, *members), outputs = fields.pop("origin"), fields.pop("outputs")
            fields["keys"] = {name: (precision, "steps", *members, *output) for name, output in outputs.items()}
            fields |= {"time": fields.pop("steps"), "schedule": fields.get("schedule", "")}
        return fields

    def parts(self, origin: Key) -> list[Part]:
        return super().parts(origin) or super().parts(self._todays_origins.get(origin, origin))

    def warn_of_trusted_schedule(self) -> None:
        if self._trusts_named_schedule:
            warn(
                "Some runs in the folder are from a version that did not record their schedule. They are taken to be "
                f'under "{self._named_schedule}", as you say. If they ran by default, leave the schedule at "auto".'
            )

    def _enter(self, part: Part, file: Path) -> Part:
        learner, env, schedule = self._learners.get(part.origin.learner), part.origin.env, part.schedule
        if not schedule:
            if part.origin.precision == "float32" and env not in self._envs:
                env = self._envs_by_rounded_digest.get(env, env)
            presumed = _presumed_schedule(part.versions["backend"])
            schedule = self._named_schedule or presumed
            self._trusts_named_schedule |= bool(learner) and env in self._envs and schedule != presumed
        keys = {name: key._replace(learner=learner or key.learner, env=env) for name, key in part.keys.items()}
        self._todays_origins[part.origin] = keys[MAIN_OUTPUT].origin
        return super()._enter(dataclasses.replace(part, keys=keys, schedule=schedule), file)

    @functools.cached_property
    def _envs_by_rounded_digest(self) -> dict[str, str]:
        return {settings_digest(as_rounded(x.configuration)): x.settings for x in self._request.envs.distinct}


def stored_times(request: Request, folder: Path, parts: list[Part], tables: list[xr.Dataset]) -> np.ndarray:
    """The times that a request records. A count of times keeps its former spacing in a folder that has runs with it."""
    if not request.counts_times or request.clock.unit != "steps":
        return request.times
    former = spread_times(request.horizon, len(request.times))
    held = [*(part.times for part in parts), *(table.get("t", ()) for table in tables)]
    return former if any(folder.glob(_JOURNALS)) or any(np.array_equal(x, former) for x in held) else request.times


def take_in(
    folder: MigratingFolder, tables: dict[Path, xr.Dataset], request: Request, cells: list[Cell], *, overwrite: bool
) -> list[xr.Dataset]:
    """Make parts of the runs that a folder has only in a table or a journal, and return the labels that it lacks.

    `tables` has the coordinates and attributes of each table, with study.nc first. In the result it comes last.
    """
    has_labels, taken = any(folder.path.glob(LABELS.format(time="*", digest="*"))), []
    for file, labels in tables.items():
        if (has_labels and not any(_lacking_runs(labels, folder))) or (table := read_if_sound(file)) is None:
            continue
        if table.encoding["digest"] and is_edited(table, folder):
            warn(f"{file} was edited or saved by you, so no run is taken from it. Any that cells/ lacks are computed.")
            continue
        for piece in _parts_in_table(table, list(_lacking_runs(table, folder)), cells):
            folder.add(*piece)
        folder.flush()
        if stored := _stored_cells(table, folder)[0]:
            taken.append(_labels_of(table).assign_attrs({CELLS: as_json(stored)}))
    for file in sorted(folder.path.glob(_JOURNALS)):
        for piece in _parts_in_journal(file, request, tables.get(folder.path / STUDY_FILE), overwrite=overwrite):
            folder.add(*piece)
        folder.flush()
        for each in sorted(folder.path.glob(f"{file.name}*")):
            each.unlink()
    return taken[::-1]


def _labels_of(table: xr.Dataset) -> xr.Dataset:
    schedules = schedule_coordinate(table)
    labels = _without_additions(table).drop_vars([*table, HAS_RUN, *filter(None, [schedules])], errors="ignore")
    return labels.drop_encoding().assign_attrs({} if schedules else {_NO_SCHEDULES: 1})


def as_first_stored(derived: xr.Dataset) -> xr.Dataset:
    """A table that was derived from parts, without the schedules if the table that it stands for recorded none."""
    return derived.drop_vars(str(schedule_coordinate(derived))) if derived.attrs.pop(_NO_SCHEDULES, 0) else derived


def _without_additions(table: xr.Dataset) -> xr.Dataset:
    """A table without the variables and attributes that a user has added."""
    measures = json_attribute(table, "measures")
    known = {*RECORDED_NAMES, *table.dims, *(name for name in table if _output_of(str(name), measures) is not None)}
    table = table.drop_vars(table.variables.keys() - known).copy()
    table.attrs = {name: value for name, value in table.attrs.items() if name in known}
    for variable in table.variables.values():
        variable.attrs = {name: value for name, value in variable.attrs.items() if name == "whole_type"}
    return table


def _stored_cells(table: xr.Dataset, folder: Folder) -> tuple[list[StoredCell], bool]:
    """The keys under which a folder's parts have the very numbers of a table, and whether they have them all."""
    cells, is_whole, seeds = [], True, np.ravel(table.coords.get("seed", []))
    for learner, env, where in cells_in(table):
        places = list(itertools.product(learner.places, env.places))
        for part, arrays in _parts_in_table(table, [(learner, env, where)], []):
            for keys, schedule, found in _keys_of_equal_runs(part, arrays, folder):
                is_among_seeds, is_whole = np.isin(seeds, found), is_whole and bool(keys)
                schedules = np.array([schedule]) if is_among_seeds.all() else np.where(is_among_seeds, schedule, "")
                cells += [StoredCell(keys, places, schedules)] if keys else []
    return cells, is_whole


def _keys_of_equal_runs(part: Part, arrays: Arrays, folder: Folder) -> Iterator[tuple[dict[str, Key], str, np.ndarray]]:
    """Group the seeds of a part by the keys and the schedule of the stored runs that equal theirs, if any do."""
    wanted = {name: results_at(part, arrays, name, part.times) for name in part.keys}
    sources: dict[tuple[Key, str], int] = {}
    found = {name: np.full(len(part.seeds), -1) for name in wanted}  # each seed's position in `sources`
    for other in folder.parts(part.origin):
        _, ours, theirs = np.intersect1d(part.seeds, other.seeds, return_indices=True)
        if len(ours) and other.is_finished and other.time == part.time and np.isin(part.times, other.times).all():
            stored = folder.read(other, RESULTS) or {}
            for name, (its_name, key) in itertools.product(wanted, other.keys.items()):
                own, its = wanted[name], results_at(other, stored, its_name, part.times)
                is_alike = key.measure == part.keys[name].measure and own.keys() == its.keys()
                if is_alike and all(_is_equal_but_for_padding(own[x][ours], its[x][theirs]) for x in own):
                    found[name][ours] = sources.setdefault((key, other.schedule), len(sources))
    # A learner that never stops has no part for its stopping time and its answer, which are NaN in a table.
    needed = {name for name, results in wanted.items() if not all(np.isnan(x).all() for x in results.values())}
    listed, (groups, group_of) = list(sources), np.unique(list(found.values()), axis=1, return_inverse=True)
    for number, group in enumerate(groups.T):
        own = {name: listed[source] for name, source in zip(found, group, strict=True) if source >= 0}
        keys = {name: key for name, (key, _) in own.items()} if needed <= own.keys() else {}
        yield keys, own[MAIN_OUTPUT][1] if keys else "", part.seeds[group_of.ravel() == number]


def _is_equal_but_for_padding(padded: np.ndarray, stored: np.ndarray) -> bool:
    """A table pads a measure to its largest environment."""
    return padded.ndim == stored.ndim and np.array_equal(padded[*map(slice, stored.shape)], stored, equal_nan=True)


def _lacking_runs(table: xr.Dataset, folder: Folder) -> Iterator[_Runs]:
    """The runs of a table that no part has."""
    cells, seeds = list(cells_in(table)), np.ravel(table.coords.get("seed", []))
    repeats = collections.Counter((learner.settings, env.settings) for learner, env, _ in cells)
    for learner, env, where in cells:
        # Two cells with equal settings may differ in a user's code, and only their names tell them apart.
        is_ambiguous = repeats[learner.settings, env.settings] > 1
        held = [
            part
            for part in folder.parts(Key(table.attrs["precision"], unit_of(table), learner.settings, env.settings))
            if part.is_finished and part.time == table.attrs["horizon"]
            if not is_ambiguous or part.keys[MAIN_OUTPUT].is_complete or part.names == (learner.name, env.name)
        ]
        if len(lacking := where["seed"][~is_among(seeds[where["seed"]], held)]):
            yield learner, env, where | {"seed": lacking}


def _parts_in_table(table: xr.Dataset, wanted: list[_Runs], cells: list[Cell]) -> Iterator[Piece]:
    """Some runs of a saved study as parts. The trace of a user's code is known only if that code is in `cells`."""
    if not set(MAIN_RESULTS) <= set(table):
        return
    traces, slots = json_attribute(table, "traces"), {cell.names: trace_slots(cell) for cell in cells}
    for learner, env, where in wanted:
        runs = with_gaps_as_zeros(table.isel(where))
        runs = runs.isel(state=slice(int(runs["num_states"])), action=slice(int(runs["num_actions"])))
        runs["gain"] = runs["gain"].broadcast_like(runs["status"])
        known = {name: traces[x] for name, x in slots.get((learner.name, env.name), {}).items() if x in traces}
        schedules = schedules_in(runs, {"seed": runs.sizes["seed"]}).to_numpy()
        warnings = environment_warnings_in(table, env.settings) if table.encoding["format"] >= 3 else None
        for name in np.unique(schedules).tolist():
            some = runs.isel(seed=schedules == name).transpose("seed", ...)
            variables = {str(x): some[x].to_numpy() for x in (*some, "seed") if "seed" in some[x].dims}
            part, arrays = _as_part(table, learner, env, variables, known)
            schedule = name if schedule_coordinate(table) else ""
            yield dataclasses.replace(part, schedule=schedule, warnings=warnings), arrays


def _parts_in_journal(file: Path, request: Request, held: xr.Dataset | None, *, overwrite: bool) -> list[Piece]:
    """The runs in a journal. Its labels are only digests, which must match those of study.nc or the request."""
    try:
        fingerprint, rows = _read_journal(file)
        rows = [(learner, env, dict(np.load(io.BytesIO(x), allow_pickle=False))) for learner, env, x in rows]
    except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is damaged ({error}): delete it, and its runs will be computed again") from None
    if not rows:
        return []
    asked = request.skeleton().assign_attrs(jax_version="unknown", backend="unknown")
    asked = _rewrite_coordinate(asked, "env_config", as_rounded) if asked.attrs["precision"] == "float32" else asked
    # The digest of a user's configuration covered the bytecode, and cannot be compared.
    unknown = {f"{x.dim}_config" for x in (request.learners, request.envs) if any(y.is_users for y in x.distinct)}
    labels = held if held is not None and _fingerprint_matches(fingerprint, held, set()) else asked
    if labels is asked and not _fingerprint_matches(fingerprint, asked, unknown):
        if overwrite:
            return []
        raise ValueError(
            f"{file.parent} holds a different study, which an earlier version of jaxregret left unfinished. Run that "
            "study once more before you change it, or give up its runs with overwrite=True or --overwrite"
        )
    labels = labels.assign_attrs(jaxregret_version=fingerprint["jaxregret_version"])
    learners, envs = (Grid.of_results(labels, dim, str).member_at for dim in ("learner", "env"))
    return [_as_part(labels, learners[learner], envs[env], variables, {}) for learner, env, variables in rows]


def _read_journal(file: Path) -> tuple[dict[str, str], list[tuple[int, int, Any]]]:
    # It reads a copy, since SQLite needs file locks and the folder may not have them.
    with tempfile.TemporaryDirectory() as private:
        for each in file.parent.glob(f"{file.name}*"):
            shutil.copyfile(each, Path(private, each.name))
        with contextlib.closing(sqlite3.connect(Path(private, file.name))) as journal:
            require_readable(file, *journal.execute("PRAGMA user_version").fetchone())
            if not journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'parts'").fetchone():
                return {}, []
            rows = journal.execute("SELECT learner, env, arrays FROM parts").fetchall()
            return json.loads(*journal.execute("SELECT fingerprint FROM design").fetchone()) if rows else {}, rows


def _fingerprint_matches(fingerprint: dict[str, str], labels: xr.Dataset, unknown: set[str]) -> bool:
    names = {str(name) for name in labels.coords} - {"seed", "state", "action", schedule_coordinate(labels)} - unknown
    return (
        all(fingerprint.get(name) == digest(as_json(labels[name].to_numpy())) for name in names)
        and fingerprint.keys() - names - unknown == {"horizon", "measures", "precision", "jaxregret_version"}
        and settings_digest(fingerprint["measures"]) == settings_digest(labels.attrs["measures"])
        and fingerprint["precision"] == labels.attrs["precision"]
    )


def _as_part(labels: xr.Dataset, learner: Member, env: Member, variables: dict, traces: dict[str, str]) -> Piece:
    """A part with these variables. Each known trace in `traces` is followed by the digest of its `finish`."""
    measures = {name: settings_digest(as_json(x)) for name, x in json_attribute(labels, "measures").items()}
    origin, times = (labels.attrs["precision"], unit_of(labels), learner.settings, env.settings), labels["t"].to_numpy()
    source = learner.name, env.name, labels.attrs["horizon"], labels.encoding.get("digest")
    seeds, keys, arrays = variables.pop("seed"), {}, {}
    for name, values in variables.items():
        if (output := _output_of(name, measures)) is not None:
            trace = traces.get(output, "")[:DIGEST_LENGTH] or INCOMPLETE + as_json([*source, output])
            keys[output] = Key(*origin, measures.get(output, ""), trace, traces.get(output, "")[DIGEST_LENGTH:])
            arrays[output, RESULTS, name[len(output) :]] = values
    versions = joined_versions([labels.attrs])
    return Part(keys, (learner.name, env.name), "", seeds, int(times[-1]), times, False, versions), arrays


def _output_of(variable: str, measures: dict[str, Any]) -> str | None:
    """The output that a variable belongs to. A measure's variables are named after it, with an underscore and a key."""
    owners = [name for name in measures if f"{variable}_".startswith(f"{name}_")]
    return MAIN_OUTPUT if variable in MAIN_RESULTS else max(owners, key=len, default=None)


def with_todays_mdps(datasets: Sequence[xr.Dataset], names: Sequence[str]) -> list[xr.Dataset]:
    """The studies, with the rounded MDPs of formats 1 and 2 named as the newer studies name them.

    A study of those formats is known by its lack of a schedule. It is refused if today's version would give another
    regret in such an MDP.
    """
    if all(map(schedule_coordinate, datasets)):
        return list(datasets)
    newer = {text for each in datasets if schedule_coordinate(each) for text in np.ravel(each["env_config"])}
    today = {as_rounded(text): text for text in sorted(newer)} | {text: text for text in newer}

    def renamed(dataset: xr.Dataset, name: str) -> xr.Dataset:
        for text in today.keys() & set(np.ravel(dataset["env_config"])):
            if cause := _change_of_regret(today[text], np.ravel(dataset["seed"])):
                raise ValueError(
                    f"cannot merge {name} with newer studies: the version that computed it {cause}. "
                    "Compute its runs again, and merge those"
                )
        return _rewrite_coordinate(dataset, "env_config", lambda text: today.get(text, text))

    return [x if schedule_coordinate(x) else renamed(x, name) for x, name in zip(datasets, names, strict=True)]


def _change_of_regret(configuration: str, seeds: np.ndarray) -> str:
    if '"type":"ShortestPath"' in configuration:
        return "left a path's unfinished episode out of its regret"
    try:
        problem = from_json(configuration)
    except ValueError:  # it has a user's function, whose edits `merge` looks for
        return ""
    is_fresh = isinstance(problem, Fresh)
    drawn = jax.vmap(problem)(jax.vmap(jax.random.key)(seeds.astype(np.uint32))) if is_fresh else problem
    solution = jax.device_get(solve(drawn))
    if hasattr(solution, "gains") and np.ptp(solution.gains, axis=-1).any():
        return "measured all runs against one gain, which here differs by state"
    values = solution.gains if hasattr(solution, "gains") else solution.values
    is_coarse = ((solution.gaps > 0) & (solution.gaps < _COARSE * abs(values)[..., None])).any()
    # Among many drawn MDPs some gap is always small, but its rounding hardly changes their mean regret.
    return "solved this MDP in float32, which rounds its small gaps" if is_coarse and not is_fresh else ""
