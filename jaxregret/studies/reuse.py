"""Decides whether a stored run is reused. No other file does.

A request reuses the results of a part if the key, the schedule, the horizon and the recorded times are those that it
asks for. It continues from the part's states if the same program saved them, at or before the horizon. The runs that
are left become tasks.

A part is outdated if it has the names of a cell, but other settings or code. The study is then refused, unless the user
allows the part to be replaced. If only the trace differs, the cause may be a new version of jax or of jaxregret, and
not an edit. A few of the runs are then repeated, and the part is reused if they come out the same.

Saved studies hold their keys as coordinates and attributes, and `covers` and `differences` compare those.
"""

import collections
import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxregret.studies.cautions import warn
from jaxregret.studies.configuration import as_json, as_rounded, settings_digest
from jaxregret.studies.datasets import CONFIGURATIONS, cells_in, has_leapt, json_attribute, unit_of
from jaxregret.studies.grid import NO_MEMBER, Grid, Member
from jaxregret.studies.keys import MAIN_OUTPUT, Cell
from jaxregret.studies.machine import precision, version_changes, versions
from jaxregret.studies.migrations import has_bytecode_digest
from jaxregret.studies.parts import RESULTS, Arrays, Part, is_among, results_at
from jaxregret.studies.request import Request
from jaxregret.studies.stores import Folder, Store
from jaxregret.studies.traces import Signature

REPEATED_SEEDS = 4  # of each cell
_SETTINGS_CHANGED = {"learner": "the learner {} has other settings", "env": "the MDP {} differs"}
_CODE_CHANGED = "the code of {}, or something that it calls or reads, has changed"
_USERS_NAME = re.compile(r'"(type|factory)": ?"(function"|[^"]*\.)')  # only a user's classes are stored with a module


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """Some seeds of a cell to run to the horizon.

    Attributes:
        outputs: the names of the outputs to compute, with the main output first.
        time: the time at which the saved states were taken, or 0 if the runs start afresh.
        saved: for each output, the parts with those states. Each maps to the name that it uses for the output.
    """

    cell: Cell
    schedule: str
    seeds: np.ndarray
    outputs: tuple[str, ...]
    time: int = 0
    saved: dict[str, dict[Part, str]] = dataclasses.field(default_factory=dict)


def served_outputs(store: Store, request: Request, cell: Cell, part: Part) -> dict[str, str]:
    """The outputs of a cell that a part has results for. Each maps to the name that the part uses for it."""
    names = {
        name: _name_in(part, store, cell, name) for name in cell.keys if _has_results_for(part, request, cell, name)
    }
    return {name: its_name for name, its_name in names.items() if its_name is not None}


def _name_in(part: Part, store: Store, cell: Cell, name: str) -> str | None:
    key = cell.keys[name]
    return next((x for x, held in part.keys.items() if held == key or (held, key) in store.repeats), None)


def _has_results_for(part: Part, request: Request, cell: Cell, name: str) -> bool:
    """Whether a part is finished at the horizon and the times asked for, under one of the cell's schedules."""
    has_times = np.array_equal(part.times, request.times) if cell.keys[name].finish else _has_times(part, request)
    return part.is_finished and part.time == request.horizon and has_times and part.schedule in cell.schedules


def _has_times(part: Part, request: Request) -> bool:
    """Whether a part has recorded every wanted time so far. Runs that leap must also have recorded no other time."""
    wanted, recorded = request.times[request.times <= part.time], part.times[part.times <= part.time]
    return np.array_equal(wanted, recorded) if request.clock.depends_on_times else bool(np.isin(wanted, recorded).all())


def _states_for(parts: list[Part], request: Request, cell: Cell, name: str) -> dict[Part, str]:
    """The parts from which an output can be continued. Only the program that saved a state can read it."""
    return {
        part: its_name
        for part in parts
        if part.has_states and part.time <= request.horizon and _has_times(part, request)
        if part.times[-1] == request.horizon or not cell.knows_horizon
        for its_name, held in part.keys.items()
        if held._replace(finish="") == cell.keys[name]._replace(finish="")
    }


def missing_tasks(store: Store, request: Request, cell: Cell, is_ours: Any = True) -> Iterator[Task]:
    """The tasks that complete a cell, for some of the seeds. Each computes only the measures that its seeds lack."""
    for schedule in np.unique(cell.schedules).tolist():
        parts = [part for part in store.parts(cell.origin) if part.schedule == schedule]
        served = {part: served_outputs(store, request, cell, part) for part in parts}
        groups: dict[tuple[str, ...], np.ndarray] = {(): is_ours & (cell.schedules == schedule)}
        for name in cell.keys:
            has_it = is_among(request.seeds, [part for part in parts if name in served[part]])
            halves = ((((*names, name), seeds & ~has_it), (names, seeds & has_it)) for names, seeds in groups.items())
            groups = {names: seeds for half in halves for names, seeds in half if seeds.any()}
        for names, is_left in (group for group in groups.items() if group[0]):
            outputs = tuple(dict.fromkeys((MAIN_OUTPUT, *names)))
            states = {name: _states_for(parts, request, cell, name) for name in outputs}
            for time in sorted({part.time for part in states[MAIN_OUTPUT]}, reverse=True):
                saved = {name: {x: its for x, its in states[name].items() if x.time == time} for name in outputs}
                goes_on = is_left & np.all([is_among(request.seeds, list(each)) for each in saved.values()], 0)
                if goes_on.any():
                    yield Task(cell, schedule, request.seeds[goes_on], outputs, time, saved)
                is_left = is_left & ~goes_on
            if is_left.any():
                yield Task(cell, schedule, request.seeds[is_left], outputs)


def reuse_in_words(folder: Folder, request: Request, cells: list[Cell]) -> Iterator[str]:
    """Lines that say how many runs are reused, and why any stored runs must start again."""
    tasks = [task for cell in cells for task in missing_tasks(folder, request, cell)]
    runs, more = len(cells) * len(request.seeds), sum(len(task.seeds) for task in tasks if task.time)
    if (reused := runs - sum(len(task.seeds) for task in tasks)) or more:
        done = sum(task.time * len(task.seeds) for task in tasks)
        continued = f", and {done:,} of the {more * request.horizon:,} {request.clock.unit} of {more:,} more"
        yield f"Reusing {reused:,} of {runs:,} runs from {folder.path}{continued if more else ''}"
    again = collections.Counter[str]()
    for task in (task for task in tasks if not task.time):
        seeds = task.seeds
        for part in sorted(folder.parts(task.cell.origin), key=lambda part: -part.time):
            is_in = np.isin(seeds, part.seeds)
            again[_reason_to_restart(part, request, task)] += int(is_in.sum())
            seeds = seeds[~is_in]
    yield from (f"{count:,} runs start again from step 0, since {why}" for why, count in again.items() if count)


def _reason_to_restart(part: Part, request: Request, task: Task) -> str:
    if part.schedule != task.schedule:
        return f'they ran under the schedule "{part.schedule}"'
    if not _has_times(part, request):
        lacking = np.setdiff1d(request.times[request.times <= part.time], part.times)
        cause = f"they did not record t = {lacking[0]:,}" if len(lacking) else "runs that leap depend on their times"
        return f"{cause}. To go on, give `times` that add only later ones"
    if task.cell.knows_horizon and part.times[-1] != request.horizon:
        return "their learner is told the horizon"
    if part.time > request.horizon:
        return "they did not stop at this horizon"
    if new := [name for name in task.outputs[1:] if task.cell.keys[name] not in part.keys.values()]:
        return f"they lack the measure {new[0]}"
    return "their states were not kept, or were saved by other code"


def own_parts(store: Store, cells: list[Cell]) -> dict[Cell, list[Part]]:
    """For each cell, the parts that hold its runs, and those that do so if a few of their runs repeat."""
    claimed = _parts_with_matching_keys(store, cells)

    def may_hold(part: Part, cell: Cell) -> bool:
        is_open = part not in claimed and not _is_edit(part, cell, MAIN_OUTPUT)
        return is_open or _name_in(part, store, cell, MAIN_OUTPUT) is not None

    return {cell: [part for part in store.parts(cell.origin) if may_hold(part, cell)] for cell in cells}


def _parts_with_matching_keys(store: Store, cells: list[Cell]) -> set[Part]:
    return {x for cell in cells for x in store.parts(cell.origin) if _name_in(x, store, cell, MAIN_OUTPUT) is not None}


def _is_edit(part: Part, cell: Cell, name: str) -> bool:
    """Whether nothing but a user's edit can have made an output's trace differ."""
    is_visible = part.keys[name].is_complete and cell.keys[name].is_complete
    return name in cell.users_outputs and is_visible and not version_changes(part.versions, versions())


class Outdated(NamedTuple):
    """A learner or an environment that is to be removed from a folder's tables, with the parts to delete.

    Attributes:
        only_in: the label of the one environment from which a learner is removed, or None for all of them.
        settings: the digest of the settings that are replaced, if other settings are the cause.
    """

    dim: str
    label: str
    parts: list[Part]
    reason: str = ""
    only_in: str | None = None
    settings: str | None = None

    @classmethod
    def of(cls, cell: Cell, parts: list[Part], reason: str = "") -> "Outdated":
        dim = "env" if cell.env.is_users and not cell.learner.is_users else "learner"
        return cls(dim, getattr(cell, dim).label, parts, reason.format(repr(getattr(cell, dim).name)))

    def has(self, learner: str, env: str) -> bool:
        """Whether the runs with these labels are among those to remove."""
        return self.label == (learner if self.dim == "learner" else env) and self.only_in in (None, env)


def outdated_in(table: xr.Dataset, outdated: list[Outdated]) -> list[Outdated]:
    """The learners and environments to remove from one table. A label stays if it has none of the replaced settings."""
    grids = (Grid.of_results(table, dim, str) for dim in {each.dim for each in outdated})
    held = {(member.label, member.settings) for grid in grids for member in grid.distinct}
    return [each for each in outdated if each.settings is None or (each.label, each.settings) in held]


def _refuse_unless(
    overwrite: bool, folder: Folder, outdated: list[Outdated], advice: str = "Give what is new a label of its own"
) -> list[Outdated]:
    if not overwrite and (reasons := list(dict.fromkeys(each.reason for each in outdated if each.parts))):
        listed = "; ".join(reasons[:3]) + f"; and {len(reasons) - 3} more" * (len(reasons) > 3)
        raise ValueError(
            f"{folder.path} holds a different study: {listed}. {advice}, or compute it in "
            "place of the old with overwrite=True or --overwrite, which keeps the rest"
        )
    return outdated


def changed_parts(
    folder: Folder, request: Request, cells: list[Cell], tables: list[xr.Dataset], *, overwrite: bool
) -> list[Outdated]:
    """The parts that plainly have other settings or code than their labels have now. `tables` describe the folder."""
    outdated = []
    for index, grid in enumerate((request.learners, request.envs)):
        wanted, held = {x.settings for x in grid.distinct}, {getattr(x.origin, grid.dim) for x in folder.files}
        # A member that the folder has under another name is not new: a default label such as mdp[0] can shift.
        new = {member.name: member for member in grid.distinct if member.settings not in held}
        for part in folder.files:
            if (member := new.get(part.names[index])) and (replaced := getattr(part.origin, grid.dim)) not in wanted:
                reason = _SETTINGS_CHANGED[grid.dim].format(repr(member.name))
                hint = _sampler_hint(part.versions, versions()) * index
                if part.origin.precision != precision():
                    hint = f" (its runs are in {part.origin.precision}, and these in {precision()}; leaps need float64)"
                outdated.append(Outdated(grid.dim, member.label, [part], reason + hint, None, replaced))
        for table in (x for x in tables if grid.axes and grid.entries and _is_of_same_kind(x, request)):
            outdated += _changed_beyond_grid(folder, request, cells, grid, Grid.of_results(table, grid.dim, str))
    claimed = _parts_with_matching_keys(folder, cells)
    for cell in cells:
        namesakes = [part for part in folder.parts(cell.origin) if part not in claimed and part.names == cell.names]
        if edited := [part for part in namesakes if _is_edit(part, cell, MAIN_OUTPUT)]:
            outdated.append(Outdated.of(cell, edited, _CODE_CHANGED))
    return _refuse_unless(overwrite, folder, outdated)


def _is_of_same_kind(table: xr.Dataset, request: Request) -> bool:
    is_study = set(CONFIGURATIONS) <= table.coords.keys() and "precision" in table.attrs
    return is_study and table.attrs["precision"] == precision() and has_leapt(table) == request.clock.leap


def _changed_beyond_grid(
    folder: Folder, request: Request, cells: list[Cell], grid: Grid, stored: Grid
) -> Iterator[Outdated]:
    """The labels that would now be something else at the points that a folder has and a request does not ask for.

    Their runs would otherwise pass for points of one grid. For each label that adds something to the stored grid, its
    function is called at two of those points.
    """
    index, wanted = ("learner", "env").index(grid.dim), {member.settings for member in grid.distinct}
    held = {(member.name, member.settings) for member in stored.distinct}
    growing = {member.label for member in grid.distinct if (member.name, member.settings) not in held}
    rows = {label: row for row, label in enumerate(grid.labels) if label in growing}
    by_label = collections.defaultdict[str, list[tuple[Member, dict]]](list)
    for member in (member for member in stored.distinct if member.label in rows):
        by_label[member.label] += [(member, stored.point(place)) for place in member.places]
    for label, places in by_label.items():
        asked = {axis: set(values) for axis, values in (grid.axes | grid.entries[rows[label]].axes).items()}
        beyond = [
            (member, point) for member, point in places if any(point[x] not in asked[x] for x in asked.keys() & point)
        ]
        built = (
            (old, grid.member_beyond(rows[label], point, request.clock)) for old, point in beyond[:1] + beyond[1:][-1:]
        )
        reasons = (_change_in_words(folder, request, cells, grid.dim, old, new) for old, new in built if new)
        if reason := next(filter(None, reasons), None):
            parts: dict[str, list[Part]] = {member.settings: [] for member, _ in beyond}
            for part in (part for part in folder.files if f"{part.names[index]}, ".startswith(f"{label}, ")):
                if (settings := getattr(part.origin, grid.dim)) in parts and settings not in wanted:
                    parts[settings].append(part)
            yield from (Outdated(grid.dim, label, own, reason, None, settings) for settings, own in parts.items())


def _change_in_words(folder: Folder, request: Request, cells: list[Cell], dim: str, old: Member, new: Member) -> str:
    """How a stored member differs from what its label now gives at the same point, or nothing if they agree."""
    if not _has_equal_numbers(old.configuration, new.configuration):
        return _SETTINGS_CHANGED[dim].format(repr(old.name))
    is_edited = dim == "learner" and new.is_users and _is_edited_beyond_grid(folder, request, cells, new)
    return _CODE_CHANGED.format(repr(old.name)) if is_edited else ""


def _has_equal_numbers(stored: str, built: str) -> bool:
    """Whether two configurations agree, although a table may hold the point 1 as 1.0, or an MDP in float32."""
    return any(_is_same(stored, x) or json.loads(stored) == json.loads(x) for x in (built, as_rounded(built)))


def _is_edited_beyond_grid(folder: Folder, request: Request, cells: list[Cell], learner: Member) -> bool:
    """Whether a learner's stored trace differs from that of a cell with the same label, class and shapes."""

    def signature(cell: Cell, member: Member) -> Signature:
        return Signature.of(cell.env.value, member.value, request.clock, None)

    return any(
        part.keys[MAIN_OUTPUT].trace != cell.keys[MAIN_OUTPUT].trace and _is_edit(part, cell, MAIN_OUTPUT)
        for cell in cells
        if cell.learner.label == learner.label and signature(cell, cell.learner) == signature(cell, learner)
        for part in folder.parts(cell.origin._replace(learner=learner.settings))
        if part.names[0].startswith(f"{learner.label}, ")
    )


def parts_under_other_schedules(folder: Folder, cells: list[Cell], *, overwrite: bool) -> list[Outdated]:
    """The parts under another schedule than the one that the user has named."""
    outdated = [
        Outdated(
            "learner",
            cell.learner.label,
            [part],
            f'the runs of {cell.learner.name!r} are under the schedule "{part.schedule}", not "{cell.schedules[0]}"',
            cell.env.label,
        )
        for cell, parts in own_parts(folder, cells).items()
        for part in parts
        if part.schedule not in cell.schedules
    ]
    advice = 'Leave the schedule at "auto" to go on with theirs, or use a new folder'
    return _refuse_unless(overwrite, folder, outdated, advice)


def parts_that_do_not_repeat(
    folder: Folder, request: Request, cells: list[Cell], run: Callable, *, overwrite: bool
) -> list[Outdated]:
    """The parts with another trace whose runs come out differently now. The folder notes the traces that agree.

    `run(tasks, keep)` repeats a few runs of each part. If only a measure differs, no part is deleted and the measure is
    computed again. The learner is still removed from the tables, since they may hold the measure's old values.
    """
    own, claimed = own_parts(folder, cells), _parts_with_matching_keys(folder, cells)
    samples = dict(sample for cell in cells for sample in _repeat_tasks(folder, request, cell, own[cell]))
    differing, outdated, repeats = {task: set[str]() for task in samples}, [], []

    def compare(task: Task, new: Part, arrays: Arrays) -> None:
        old, width = samples[task][0], np.ptp(np.asarray(request.examples[task.cell.env.places[0]].reward_range))
        stored, rows = folder.read(old, RESULTS) or {}, np.argmax(old.seeds == new.seeds[:, None], axis=1)
        for name in task.outputs:
            before = {rest: values[rows] for rest, values in results_at(old, stored, name, request.times).items()}
            if not _results_agree(before, results_at(new, arrays, name, request.times), name, request.times * width):
                differing[task].add(name)

    run(list(samples), compare)
    for task, parts in samples.items():
        cell, changes = task.cell, version_changes(parts[0].versions, versions())
        if MAIN_OUTPUT not in differing[task]:
            repeats += [(parts[0].keys[x], cell.keys[x]) for x in task.outputs if x not in differing[task]]
            outdated += [Outdated.of(cell, [])] * bool(differing[task])
        elif stale := [part for part in parts if part not in claimed and part.names == cell.names]:
            cause = f" ({changes})" if changes else ", so its code has changed"
            outdated.append(Outdated.of(cell, stale, "the runs of {} do not repeat" + cause))
    folder.note_repeats(repeats)
    if any(task.cell.users_outputs.intersection(task.outputs) and not differing[task] for task in samples):
        warn(
            f"The traces in {folder.path} cannot tell whether your own code has changed: they are from another "
            f"version, or the code has a callback. Up to {REPEATED_SEEDS} runs of each cell were repeated and agree, "
            "so all are used. If you have made an edit that changes only some runs, use a new folder."
        )
    return _refuse_unless(overwrite, folder, outdated)


def _repeat_tasks(folder: Folder, request: Request, cell: Cell, own: list[Part]) -> Iterator[tuple[Task, list[Part]]]:
    """Group the parts that only their trace keeps from being reused, and give each group a task with a few seeds."""
    kinds = collections.defaultdict[Any, list[Part]](list)
    for part in sorted(own, key=lambda part: -len(part.seeds)) if any(missing_tasks(folder, request, cell)) else ():
        useful = [
            name
            for name, key in cell.keys.items()
            if name in part.keys and part.keys[name].measure == key.measure and not _is_edit(part, cell, name)
            if _name_in(part, folder, cell, name) is None and _has_results_for(part, request, cell, name)
        ]
        if useful:
            kinds[tuple(dict.fromkeys((MAIN_OUTPUT, *useful))), part.schedule, *part.keys.values()].append(part)
    for (outputs, schedule, *_), parts in kinds.items():
        yield Task(cell, schedule, parts[0].seeds[:REPEATED_SEEDS], outputs), parts


def _results_agree(
    before: dict[str, np.ndarray], now: dict[str, np.ndarray], name: str, most_regret: np.ndarray
) -> bool:
    """Whether repeated runs equal stored ones. Floats may differ by rounding, which regret adds up over the steps."""

    def is_close(rest: str) -> bool:
        old, new = before[rest], now[rest]
        if old.shape != new.shape or new.dtype.kind != "f":
            return np.array_equal(old, new)
        slack = 1e-3 + 1e-7 * most_regret if name == MAIN_OUTPUT and rest != "gain" else 1e-6
        return np.allclose(old, new, rtol=1e-4, atol=slack, equal_nan=True)

    return before.keys() == now.keys() and all(map(is_close, now))


def covers(whole: xr.Dataset, other: xr.Dataset, *, as_labelled: bool) -> bool:
    """Whether one saved study has all the runs and measures of another, perhaps to a later horizon.

    If `as_labelled`, the runs must also have the same labels and traces. Otherwise only the labels of a user's own code
    are compared, and `whole` may have a later edit of that code.
    """

    def places_by_cell(table: xr.Dataset) -> dict[tuple, list[dict]]:
        found = collections.defaultdict(list)
        for learner, env, where in cells_in(table):
            labels = (x.label for x in (learner, env) if as_labelled or _USERS_NAME.search(x.configuration))
            found[learner.settings, env.settings, *labels].append(where)
        return found

    def has_seeds(ours: list[dict], theirs: list[dict]) -> bool:
        held, wanted = (
            [x["seed"].to_numpy()[where["seed"]] for where in y] for x, y in ((whole, ours), (other, theirs))
        )
        return bool(held) and bool(np.isin(np.hstack(wanted), np.hstack(held)).all())

    def went_on(ours: dict, theirs: dict) -> bool:
        """Whether the longer runs continue the shorter. Those of a learner that is told the horizon do not."""
        times = np.intersect1d(whole["t"], other["t"])
        before = other["regret"].isel(theirs).sel(t=times)
        after = whole["regret"].isel(ours).sel(t=times).reindex(seed=before["seed"])
        return 2 * times.max(initial=0) >= other.attrs["horizon"] and np.allclose(after, before, 1e-6, 1e-5, True)

    held, wanted, measures = places_by_cell(whole), places_by_cell(other), json_attribute(whole, "measures")
    is_shorter = other.attrs["horizon"] < whole.attrs["horizon"]
    return bool(
        (whole.attrs["precision"], unit_of(whole)) == (other.attrs["precision"], unit_of(other))
        and all(has_seeds(held[x], places) for x, places in wanted.items())
        and (is_shorter or np.isin(other["t"], whole["t"]).all())
        and all(
            _is_same(as_json(measures.get(x)), as_json(its)) for x, its in json_attribute(other, "measures").items()
        )
        and not (as_labelled and _disagree(whole, other, "traces"))
        and not (
            is_shorter
            and "regret" in whole
            and not all(any(went_on(ours, theirs) for ours in held[x]) for x in wanted for theirs in wanted[x])
        )
    )


def differences(one: xr.Dataset, other: xr.Dataset) -> list[str]:
    """The differences, in words, that keep two saved studies out of one table."""
    found = ["the recorded times"] * (not np.array_equal(one.get("t", []), other.get("t", [])))
    found += ["whether their runs leapt"] * (("leap" in one.attrs) != ("leap" in other.attrs))
    found += ["whether they count steps or episodes"] * (unit_of(one) != unit_of(other))
    for name in (name for name in ("horizon", "precision") if one.attrs[name] != other.attrs[name]):
        found.append(f"the {name} ({one.attrs[name]} and {other.attrs[name]})")
    is_same = set(one) == set(other) and _is_same(one.attrs["measures"], other.attrs["measures"])
    return found + ["the measures"] * (not is_same) + differences_in_cells(one, other)


def differences_in_cells(one: xr.Dataset, other: xr.Dataset) -> list[str]:
    """The differences, in words, between the learners and environments that have one label in two saved studies."""
    found, words = [], ["the learners' settings or code", "the MDPs" + _sampler_hint(one.attrs, other.attrs)]
    for name, what in zip(CONFIGURATIONS, words, strict=True):
        shared = xr.broadcast(*xr.align(*(each[name].reset_coords(drop=True) for each in (one, other))))
        pairs = zip(*(each.to_numpy().ravel() for each in shared), strict=True)
        found += [what] * (not all(NO_MEMBER in pair or _is_same(*pair) for pair in pairs))  # a gap fits anything
    return found + ["your own code"] * _disagree(one, other, "traces")


def require_one_version(studies: list[tuple[str, xr.Dataset]]) -> None:
    """Refuse studies that may have different versions of a user's code, although no common trace shows it."""
    kinds = {(x.attrs.get("traces"), x.attrs.get("definitions"), _users_labels(x)): (name, x) for name, x in studies}
    for (its_name, one), (name, other) in itertools.combinations((x for (*_, own), x in kinds.items() if own), 2):
        traces, others = (json_attribute(each, "traces").keys() for each in (one, other))
        if (traces and traces == others) or all(has_bytecode_digest(str(_configurations(x))) for x in (one, other)):
            continue
        if "definitions" in one.attrs and "definitions" in other.attrs:
            if _disagree(one, other, "definitions"):
                raise ValueError(f"cannot merge {name} with {its_name}: they differ in your own code")
        elif not traces & others and (shared := _users_labels(one) & _users_labels(other)):
            raise ValueError(
                f"cannot merge {name} with {its_name}: one is from an earlier release, and nothing in it shows that "
                f"{min(shared)!r} is the same code of yours in both. Run that one again, or give it another label"
            )


def _disagree(one: xr.Dataset, other: xr.Dataset, attribute: str) -> bool:
    ours, theirs = json_attribute(one, attribute), json_attribute(other, attribute)
    return any(ours[slot] != theirs[slot] for slot in ours.keys() & theirs)


def _is_same(one: str, other: str) -> bool:
    """Whether two configurations agree. Digests of bytecode count only if both have them."""
    both_have_code = has_bytecode_digest(one) and has_bytecode_digest(other)
    return one == other or (not both_have_code and settings_digest(one) == settings_digest(other))


def _configurations(dataset: xr.Dataset) -> list[tuple[Any, str]]:
    """The label and the JSON of each measure, learner and environment."""
    labelled = [(name, json.dumps(each)) for name, each in json_attribute(dataset, "measures").items()]
    for dim in ("learner", "env"):
        labelled += zip(*map(np.ravel, xr.broadcast(dataset[dim], dataset[f"{dim}_config"])), strict=True)
    return labelled


def _users_labels(dataset: xr.Dataset) -> frozenset[str]:
    return frozenset(str(label) for label, text in _configurations(dataset) if _USERS_NAME.search(text))


def _sampler_hint(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> str:
    changes = version_changes({name: before[name] for name in ("jax_version", "sampler") if name in before}, after)
    return f" (if it is drawn at random, jax's sampler has changed: {changes})" if changes else ""
