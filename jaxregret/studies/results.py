"""Derives a study's Dataset from its parts."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.engine.schedule import NAMES
from jaxregret.studies.cautions import OF_ENV, warnings_attribute
from jaxregret.studies.configuration import is_of_fresh
from jaxregret.studies.datasets import SCHEDULE_COORDINATES, json_attribute, noting_learners, with_gaps_as_nan
from jaxregret.studies.grid import NO_MEMBER
from jaxregret.studies.keys import MAIN_OUTPUT, Cell
from jaxregret.studies.machine import joined_versions
from jaxregret.studies.parts import MAIN_RESULTS, RESULTS, Arrays, Part, results_at
from jaxregret.studies.request import NAMES_IN_USE, Request, is_storable
from jaxregret.studies.reuse import served_outputs
from jaxregret.studies.stores import Store


class Column:
    """One variable of a table of runs, filled piece by piece. Floats are padded with NaN, and integers with 0.

    Its first axes are those of `sizes`, which tell runs apart. The other axes grow to fit the largest piece.
    """

    def __init__(self, sizes: Mapping[Any, int], like: np.ndarray, own_axes: int) -> None:
        self.sizes, self.own_axes = sizes, own_axes
        self.values = np.full((*sizes.values(), *like.shape[like.ndim - own_axes :]), _padding(like), like.dtype)

    def put(self, place: Mapping[Any, Any], values: np.ndarray, where: np.ndarray | None = None) -> None:
        """Puts values at the given indices of each dimension, and repeats them along the dimensions that have none."""
        own = values.shape[values.ndim - self.own_axes :]
        self.values = self.values.astype(np.result_type(self.values, values), copy=False)
        if any(more := [max(0, a - b) for a, b in zip(own, self.values.shape[len(self.sizes) :], strict=True)]):
            widths = [(0, 0)] * len(self.sizes) + [(0, size) for size in more]
            self.values = np.pad(self.values, widths, constant_values=_padding(self.values))
        along = (np.ravel(place[dim]) if dim in place else range(size) for dim, size in self.sizes.items())
        index: Any = (*np.ix_(*along), *map(slice, own), ...)
        self.values[index] = values if where is None else np.where(where, values, self.values[index])


def _padding(values: np.ndarray) -> float | str:
    return np.nan if values.dtype.kind == "f" else NO_MEMBER if values.dtype.kind in "OU" else 0


def with_schedule_coordinate(dataset: xr.Dataset, numbers: xr.Variable) -> xr.Dataset:
    """Record each run's schedule, given as a position in `NAMES`. The coordinate has seeds only if they differ."""
    if (numbers == (first := numbers.isel(seed=0))).all():
        numbers = first
    name = SCHEDULE_COORDINATES["schedule" not in dataset.variables]
    return dataset.assign_coords({name: (numbers.dims, np.array(NAMES, object)[numbers.to_numpy(), ...])})


class Results:
    """Collects the results of some cells from their parts, which may come in any order, from a store or a batch.

    Attributes:
        warnings: the warnings that the parts record, by the digest of the environment.
    """

    def __init__(self, request: Request, cells: list[Cell], store: Store) -> None:
        self.request, self.cells, self.store, self.order = request, cells, store, np.argsort(request.seeds)
        grids = request.learners, request.envs
        sizes = {dim: size for grid in grids for dim, size in zip(grid.dims, grid.shape, strict=True)}
        self.sizes = {"learner": 0, "env": 0} | sizes | {"seed": len(request.seeds)}
        # A seed without a schedule is not part of its cell, so nothing is left to do for it.
        self.is_done = {(x, name): np.full(len(request.seeds), x.schedules == "") for x in cells for name in x.keys}
        self.schedules = Column(self.sizes, np.zeros((), np.int8), 0)
        self.columns: dict[str, tuple[str, Column]] = {}  # each with the output that it belongs to
        self.warnings: dict[str, list[str]] = {}
        self._sorted_seeds, self._versions = request.seeds[self.order], list[dict[str, str]]()
        self._by_origin = collections.defaultdict(list)
        for cell in cells:
            self._by_origin[cell.origin].append(cell)

    @property
    def is_whole(self) -> bool:
        return len(self.whole_cells) == len(self.cells)

    @property
    def whole_cells(self) -> list[Cell]:
        return [cell for cell in self.cells if all(self.is_done[cell, name].all() for name in cell.keys)]

    def take_stored(self) -> None:
        for part in (part for origin in list(self._by_origin) for part in self.store.parts(origin)):
            self.take(part)

    def take(self, part: Part, arrays: Arrays | None = None) -> None:
        """Copy from a part the results that are still missing. Arrays that are not given are read from the store."""
        found = np.minimum(np.searchsorted(self._sorted_seeds, part.seeds), len(self.order) - 1)
        rows, is_asked = self.order[found], self._sorted_seeds[found] == part.seeds
        for cell in self._by_origin.get(part.origin, ()):
            is_ours = is_asked & (np.broadcast_to(cell.schedules, self.order.shape)[rows] == part.schedule)
            for name, its_name in served_outputs(self.store, self.request, cell, part).items():
                is_new = is_ours & ~self.is_done[cell, name][rows]
                if is_new.any() and (arrays := arrays or self.store.read(part, RESULTS)):
                    results = results_at(part, arrays, its_name, self.request.times)
                    self._put(cell, name, part, rows[is_new], {rest: x[is_new] for rest, x in results.items()})

    def _put(self, cell: Cell, output: str, part: Part, rows: np.ndarray, results: dict[str, np.ndarray]) -> None:
        for learner, env in cell.places:
            place = self.request.learners.position(learner) | self.request.envs.position(env) | {"seed": rows}
            self.schedules.put(place, np.array(NAMES.index(part.schedule), np.int8))
            for rest, values in results.items():
                self._column(output, output + rest, values).put(place, values)
        self.is_done[cell, output][rows] = True
        if part.versions not in self._versions:
            self._versions.append(part.versions)
        if part.warnings is not None:
            self.warnings[cell.env.settings] = part.warnings

    def _column(self, output: str, name: str, values: np.ndarray) -> Column:
        if name not in self.columns:
            numbers = sum(np.prod(x.values.shape[len(self.sizes) :], dtype=int) for _, x in self.columns.values())
            self.request.refuse_unless_it_fits(self.sizes["seed"], numbers + values[0].size)
            self.columns[name] = output, Column(self.sizes, values, values.ndim - 1)
        owner, column = self.columns[name]
        if owner != output or (output and name in NAMES_IN_USE) or not is_storable(name):
            raise ValueError(f"a part of a measure is named {name!r}, which is taken or cannot be saved: rename it")
        if column.own_axes != values.ndim - 1:
            raise ValueError(f"the measure {name} must have one number of axes for every learner and environment")
        return column

    def dataset(self, labels: xr.Dataset) -> xr.Dataset:
        """The Dataset of these results, with the given labels and the warnings that the parts record."""
        if not self.is_whole:
            raise RuntimeError("some runs of the study are missing: a bug in jaxregret")
        of_envs = {env: {OF_ENV: texts} for env, texts in self.warnings.items()}
        dataset = labels.assign_attrs(joined_versions(self._versions))
        dataset.attrs |= warnings_attribute([of_envs, json_attribute(labels, "warnings")])
        measures = sorted(
            (x for x in self.columns if self.columns[x][0] != MAIN_OUTPUT), key=lambda x: self.columns[x][0]
        )
        for name in (*MAIN_RESULTS[:-1], *measures, "gain"):
            values = self.columns[name][1].values
            dataset[name] = (*self.sizes, *self._own_dims(name, values.shape[len(self.sizes) :])), values
        is_fresh = any(is_of_fresh(env.configuration) for env in self.request.envs.distinct)
        gain = dataset["gain"].variable.reduce(np.fmax.reduce, self.request.learners.dims)  # fmax skips gaps
        dataset = dataset.assign(gain=gain if is_fresh else gain.isel(seed=0))
        schedules = xr.Variable(list(self.sizes), self.schedules.values)  # 0 is "auto", which no run has
        return noting_learners(with_gaps_as_nan(with_schedule_coordinate(dataset, schedules), schedules > 0))

    def _own_dims(self, name: str, sizes: Sequence[int]) -> list[str]:
        if name == "visits":
            return ["state", "action"]
        times = len(self.request.times)
        return ["t" if (axis, size) == (0, times) else f"{name}_{axis}" for axis, size in enumerate(sizes)]
