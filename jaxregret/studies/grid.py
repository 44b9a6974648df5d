"""The learners of a study, or its environments: labelled, and laid out over their grid."""

import collections
import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.core.limits import require_solvable
from jaxregret.core.own_code import has_users_code
from jaxregret.engine.times import Clock
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model.mdp import MDP, require_valid
from jaxregret.settings.setting import Problem, Setting, mdp_of, require_problem
from jaxregret.studies.configuration import as_json, digest, from_json, marked_as_leaping, settings_digest
from jaxregret.studies.families import Fresh, Varied

MOST_MEMBERS = 10**5
NO_MEMBER = as_json(None)  # the configuration at a point that is not in a learner's own grid
IGNORED = "ignored"  # the attribute that lists, for each parameter of a grid, the labels that do not vary it


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    """A learner or an environment of a grid, which is run once for all its places.

    Attributes:
        name: its label, and its point along the axes that it varies in.
        configuration: its JSON.
    """

    value: Any
    label: str
    name: str
    configuration: str
    places: list[int]

    @functools.cached_property
    def settings(self) -> str:
        return settings_digest(self.configuration)

    @functools.cached_property
    def is_users(self) -> bool:
        return has_users_code(self.value)


@dataclasses.dataclass(frozen=True)
class Grid:
    """One member for each label and point of the grid, in row-major order.

    Along an axis that a label does not vary in, its member is one and the same object, and is run once.
    Learners may give an axis different values. It then has them all, and a learner's member is None at the others'.

    Attributes:
        ignored: for each axis, the labels that do not vary it. An axis with one value could not show that.
        entries: what the user gave for each label. A grid that was read from results has none.
    """

    dim: str
    labels: list[str]
    axes: dict[str, list[Any]]
    members: list[Any]
    ignored: dict[str, list[str]]
    entries: list[Varied]
    leap: bool = False

    @classmethod
    def of_envs(cls, envs: Any) -> "Grid":
        if isinstance(envs, Mapping):
            named = list(envs.items())
        elif isinstance(envs, list | tuple):
            named = [(f"mdp[{index}]", env) for index, env in enumerate(envs)]
        else:
            named = [("mdp", envs)]
        return cls._lay_out("env", [each for label, env in named for each in _unbatched(label, env)], _require_env)

    @classmethod
    def of_learners(cls, learners: Any) -> "Grid":
        if isinstance(learners, Mapping):
            return cls._lay_out("learner", list(learners.items()), require_learner)
        listed = list(learners) if isinstance(learners, list | tuple) else [learners]
        numbered = cls._lay_out("learner", list(enumerate(listed)), require_learner)
        points = len(numbered.members) // len(listed)
        labels = _distinct_labels(
            [numbered.members[first : first + points] for first in range(0, len(numbered.members), points)]
        )
        refuse_repeats("learner", labels)
        ignored = {axis: [labels[int(number)] for number in numbers] for axis, numbers in numbered.ignored.items()}
        return dataclasses.replace(numbered, labels=labels, ignored=ignored)

    @classmethod
    def of_results(cls, dataset: xr.Dataset, dim: str, build: Callable[[str], Any] = from_json) -> "Grid":
        stored = dataset[f"{dim}_config"]
        stored = (stored if dim in stored.dims else stored.expand_dims(dim)).transpose(dim, ...)
        axes = {str(name): stored[name].to_numpy().tolist() for name in stored.dims}
        built = functools.cache(lambda text: None if text == NO_MEMBER else build(text))
        labels, recorded = axes.pop(dim), json.loads(dataset.attrs.get(IGNORED, "{}"))
        ignored = {axis: sorted(set(labels).intersection(recorded.get(axis, ()))) for axis in axes}
        return cls(dim, labels, axes, list(map(built, stored.to_numpy().ravel())), ignored, [])

    @classmethod
    def _lay_out(cls, dim: str, named: list[tuple[Any, Any]], require: Callable[[Any], Any]) -> "Grid":
        if not named:
            raise ValueError(f"a study needs at least one {dim}")
        labels = [str(label) for label, _ in named]
        refuse_repeats(dim, labels)
        entries = [Varied.of(entry) for _, entry in named]
        axes: dict[str, list[Any]] = {}
        for name, values in (axis for entry in entries for axis in entry.axes.items()):
            axes[name] = _united_axis(dim, name, axes.get(name, values), values)
        if (size := len(labels) * math.prod(map(len, axes.values()))) > MOST_MEMBERS:
            raise ValueError(f"the grid has {size:,} points for {dim}, above the limit of {MOST_MEMBERS:,}")
        members = [member for entry in entries for member in _members_over_grid(entry, axes, require)]
        ignored = {
            axis: [x for x, entry in zip(labels, entries, strict=True) if axis not in entry.axes] for axis in axes
        }
        return cls(dim, labels, axes, members, ignored, entries)

    def member_beyond(self, row: int, point: dict[str, Any], clock: Clock) -> Member | None:
        """The member that the label in a row would have at another point, or None if its function fails there."""
        entry = self.entries[row]
        try:
            there = Varied(entry.factory, {axis: [point[axis]] for axis in entry.axes})
            return self._lay_out(self.dim, [(self.labels[row], there)], lambda x: x).with_clock(clock).distinct[0]
        except Exception:  # a user's function need not take values that it was not given
            return None

    def with_clock(self, clock: Clock) -> "Grid":
        """The grid in the precision of a clock. A fresh MDP is copied, so that it draws its example anew."""
        if not clock.leap:
            return self
        distinct = {id(member): member for member in self.members}
        wide = {
            at: dataclasses.replace(x) if isinstance(x, Fresh) else clock.in_precision(x) for at, x in distinct.items()
        }
        return dataclasses.replace(self, members=[wide[id(member)] for member in self.members], leap=True)

    @property
    def dims(self) -> tuple[str, ...]:
        return self.dim, *self.axes

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.labels), *map(len, self.axes.values())

    def position(self, place: int) -> dict[str, Any]:
        """The index along each dimension of the member at a place."""
        return dict(zip(self.dims, np.unravel_index(place, self.shape), strict=True))

    def point(self, place: int) -> dict[str, Any]:
        """The value of each parameter at a place."""
        return {axis: self.axes[axis][index] for axis, index in self.position(place).items() if axis != self.dim}

    @functools.cached_property
    def distinct(self) -> list[Member]:
        points, places = len(self.members) // len(self.labels), collections.defaultdict(list)
        for position, member in enumerate(self.members):
            if member is not None:
                places[position // points, id(member)].append(position)
        return list(map(self._member, places.values()))

    @functools.cached_property
    def member_at(self) -> dict[int, Member]:
        return {place: member for member in self.distinct for place in member.places}

    def _member(self, places: list[int]) -> Member:
        rows, *along = np.unravel_index(places, self.shape)
        point = [
            f"{name}={values[indices[0]]}".removesuffix(".0")
            for (name, values), indices in zip(self.axes.items(), along, strict=True)
            if not np.ptp(indices)
        ]
        value, label = self.members[places[0]], self.labels[rows[0]]
        configuration = value if isinstance(value, str) else as_json(value)
        if self.leap and self.dim == "learner":
            configuration = marked_as_leaping(configuration)
        return Member(value, label, ", ".join([label, *sorted(point)]), configuration, places)

    @functools.cached_property
    def coords(self) -> dict[str, Any]:
        configs = np.full(len(self.members), NO_MEMBER, object)
        for member in self.distinct:
            configs[member.places] = member.configuration
        return {self.dim: self.labels, **self.axes, f"{self.dim}_config": (self.dims, configs.reshape(self.shape))}


def ignored_attribute(ignored: Mapping[str, Iterable[str]]) -> dict[str, str]:
    listed = {axis: sorted(labels) for axis, labels in ignored.items() if labels}
    return {IGNORED: json.dumps(listed, sort_keys=True)} if listed else {}


def refuse_repeats(kind: str, values: list[Any]) -> None:
    [(value, times)] = collections.Counter(values).most_common(1)
    if times > 1:
        raise ValueError(f"{kind} {value!r} is given {times} times")


def _united_axis(dim: str, name: str, held: list[Any], values: list[Any]) -> list[Any]:
    """The values of an axis that two entries of a study both vary."""
    if set(held) == set(values):
        return held
    if dim == "env" or isinstance(held[0], str) != isinstance(values[0], str):
        rule = "environments must share its values" if dim == "env" else "its values must be all numbers or all strings"
        raise ValueError(f"{name} is one dimension, so {rule}, but it is given {held} and {values}")
    union = list(dict.fromkeys(held + values))
    return union if isinstance(values[0], str) else sorted(union)


def _members_over_grid(varied: Varied, axes: dict[str, list[Any]], require: Callable[[Any], Any]) -> list[Any]:
    built = {
        values: require(varied.factory(**dict(zip(varied.axes, values, strict=True))))
        for values in itertools.product(*varied.axes.values())
    }
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [built.get(tuple(point[name] for name in varied.axes)) for point in points]


def _require_env(env: Any) -> Problem | Fresh:
    if isinstance(env, Fresh):  # a copy, which draws its example anew: the function may have been edited
        env = dataclasses.replace(env)
    mdp = env.example if isinstance(env, Fresh) else require_problem(env)
    if mdp.batch_shape:
        raise ValueError("a function given to vary or fresh must return one MDP, not a batch")
    require_solvable(mdp.num_states)
    if not (model := mdp_of(mdp)).batch_shape:  # the phases of a setting report a fault in their runs' status
        require_valid(model)
    return env


def _unbatched(label: str, env: Any) -> list[tuple[str, Any]]:
    if not isinstance(env, MDP | Setting) or not env.batch_shape:
        return [(label, env)]
    return [each for index, part in enumerate(env.unstack()) for each in _unbatched(f"{label}[{index}]", part)]


def _distinct_labels(grids: list[list[Learner]]) -> list[str]:
    """Each learner's name, with the settings that tell it from others of that name and hold all over its grid."""
    grids = [[learner for learner in grid if learner is not None] for grid in grids]
    names = [grid[0].name for grid in grids]
    fixed = [_common_settings(grid) if names.count(name) > 1 else [] for name, grid in zip(names, grids, strict=True)]
    labels = []
    for name, own in zip(names, fixed, strict=True):
        namesakes = [settings for other, settings in zip(names, fixed, strict=True) if other == name]
        differing = ["=".join(setting) for setting in own if any(setting not in other for other in namesakes)]
        labels.append(f"{name}({', '.join(differing)})" if differing else name)
    return labels


def _common_settings(grid: list[Learner]) -> list[tuple[str, str]]:
    first, *others = map(_settings, grid)
    return [setting for setting in first if all(setting in other for other in others)]


def _settings(part: Any) -> dict[tuple[str, str], None]:
    """The (field, value) pairs of a learner and of its ingredients, as an ordered set."""
    settings: dict[tuple[str, str], None] = {}
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        if dataclasses.is_dataclass(value):
            settings |= {(field.name, type(value).__name__): None} | _settings(value)
        elif np.ndim(value) > 2:  # such as features, which would fill a whole legend
            settings[field.name, f"{list(np.shape(value))}#{digest(as_json(value))[:6]}"] = None
        else:
            is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind == "f"
            settings[field.name, f"{float(value):.7g}" if is_number else as_json(value).strip('"')] = None
    return settings
