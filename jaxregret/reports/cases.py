"""Lists and names the cases of a study, which are the panels and curves of a plot, or a table's rows and columns."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxregret.core.checks import one_of
from jaxregret.reports.labels import GREEK_NAMES, plain
from jaxregret.reports.selection import ENV_VARIABLES, existing_runs, grid_dims
from jaxregret.studies.datasets import labels_ignoring

_OWNERS = ("env", "learner")


class Case(NamedTuple):
    """One case: its position along some dimensions, its name, and the name of its learner if it has one.

    `shown` is the name for a reader, in which a parameter may have become its Greek letter.
    """

    where: dict[str, int]
    name: str
    shown: str
    learner: str | None


def cases(
    dataset: xr.Dataset, values: xr.DataArray, dims: Sequence[str], order: Sequence[str] = (), math: bool = False
) -> list[Case]:
    """Each combination along `dims` that has runs. One that ignores a parameter of the grid appears only once."""
    owners, grid = [dim for dim in dims if dim in _OWNERS], [dim for dim in dims if dim not in _OWNERS]
    indices = {dim: range(values.sizes[dim]) for dim in values.dims} | {"learner": learner_order(values, order)}
    exists, found = existing_runs(dataset).any("seed"), []
    ignoring = {dim: {(_owner_of(dataset, dim), label) for label in labels_ignoring(dataset, dim)} for dim in grid}
    for owner in _positions({dim: indices[dim] for dim in owners}):
        names = {dim: plain(values[dim].to_numpy()[index]) for dim, index in owner.items() if dim in values.coords}
        may_be_ignored = [dim for dim in grid if values.sizes[dim] > 1 or ignoring[dim] & {*names.items()}]
        ignored = [dim for dim in may_be_ignored if is_constant(values.isel(owner), dim)]
        for point in _positions({dim: [0] if dim in ignored else indices[dim] for dim in grid}):
            settings = {dim: None if dim in ignored else values[dim].to_numpy()[index] for dim, index in point.items()}
            name, shown = (
                ", ".join([*names.values(), *(_setting(*setting, as_math) for setting in settings.items())])
                for as_math in (False, math)
            )
            found.append(Case(owner | point, name, shown, names.get("learner")))
    return found if exists.all() else [case for case in found if exists.isel(case.where).any()]


def _owner_of(dataset: xr.Dataset, parameter: str) -> str:
    return "env" if "env_config" in dataset.coords and parameter in dataset["env_config"].dims else "learner"


def learner_order(values: xr.DataArray, order: Sequence[str]) -> list[int]:
    """The positions of the learners: first those that are named, and then the rest."""
    names = [plain(label) for label in values["learner"].to_numpy()]
    first = [
        names.index(one_of("learner", plain(name), names)) for name in ([order] if isinstance(order, str) else order)
    ]
    return list(dict.fromkeys([*first, *range(len(names))]))


def environment_dims(dataset: xr.Dataset) -> list[str]:
    """`env`, and the parameters of the grid that change the environment."""
    facts = [dataset[name] for name in ENV_VARIABLES if name in dataset.variables]
    changing = [dim for dim in grid_dims(dataset) if any(dim in x.dims and not is_constant(x, dim) for x in facts)]
    return ["env", *changing]


def is_constant(values: xr.DataArray, dim: str) -> bool:
    first, *others = np.moveaxis(values.to_numpy(), values.dims.index(dim), 0)
    return all(np.array_equal(first, other, equal_nan=values.dtype.kind == "f") for other in others)


def symbol(parameter: str, math: bool) -> str:
    return rf"$\{parameter}$" if math and parameter in GREEK_NAMES else parameter


def _setting(name: str, value: object, math: bool) -> str:
    if value is None:
        return f"any {symbol(name, math)}"
    is_symbol = math and name in GREEK_NAMES
    return rf"$\{name} = {plain(value)}$" if is_symbol and not isinstance(value, str) else f"{name}={plain(value)}"


def _positions(indices: dict[str, Sequence[int]]) -> list[dict[str, int]]:
    return [dict(zip(indices, each, strict=True)) for each in itertools.product(*indices.values())]
