"""Which runs go into which panel, and into which curve, box or row there."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxregret.core.checks import one_of
from jaxregret.host.reports.labels import plain
from jaxregret.host.reports.selection import ENV_VARIABLES, case_dims, grid_dims
from jaxregret.plot.style import LABEL_WIDTH, MOST_SERIES, as_text

_OWNERS = ("env", "learner")


class Part(NamedTuple):
    """A position along some dimensions, and its label, ready to draw."""

    where: dict[str, int]
    label: str


def split(dataset: xr.Dataset, values: xr.DataArray, by: str | Sequence[str] | None) -> tuple[list[Part], list[Part]]:
    """The panels, and the series in each. By default a panel is one environment and a series is one learner."""
    dims = case_dims(dataset)
    if by is None:
        by = ["env", *(dim for dim in grid_dims(dataset) if _changes_environment(dataset, dim))]
    chosen = [one_of("dimension", dim, dims) for dim in ([by] if isinstance(by, str) else by)]
    series = parts(values, [dim for dim in dims if dim not in chosen])
    if len(series) > MOST_SERIES:
        raise ValueError(
            f"{len(series)} series in a panel are above the limit of {MOST_SERIES}: "
            "choose some with dataset.sel(...), or move a dimension to panels="
        )
    return parts(values, [dim for dim in dims if dim in chosen]), series


def parts(values: xr.DataArray, dims: Sequence[str]) -> list[Part]:
    """Each combination along `dims`. A learner or environment that ignores a parameter appears once, not repeated."""
    owners, grid = [dim for dim in dims if dim in _OWNERS], [dim for dim in dims if dim not in _OWNERS]
    found = []
    for owner in _positions({dim: values.sizes[dim] for dim in owners}):
        names = [plain(values[dim].to_numpy()[index]) for dim, index in owner.items() if dim in values.coords]
        ignored = [dim for dim in grid if values.sizes[dim] > 1 and _is_constant(values.isel(owner), dim)]
        for point in _positions({dim: 1 if dim in ignored else values.sizes[dim] for dim in grid}):
            settings = [
                f"any {dim}" if dim in ignored else f"{dim}={plain(values[dim].to_numpy()[index])}"
                for dim, index in point.items()
            ]
            found.append(Part(owner | point, as_text(", ".join(names + settings), LABEL_WIDTH)))
    return found


def _positions(sizes: dict[str, int]) -> list[dict[str, int]]:
    return [dict(zip(sizes, indices, strict=True)) for indices in itertools.product(*map(range, sizes.values()))]


def _changes_environment(dataset: xr.Dataset, dim: str) -> bool:
    facts = [dataset[name] for name in ENV_VARIABLES if name in dataset.variables]
    return any(dim in fact.dims and not _is_constant(fact, dim) for fact in facts)


def _is_constant(values: xr.DataArray, dim: str) -> bool:
    first, *others = np.moveaxis(values.to_numpy(), values.dims.index(dim), 0)
    return all(np.array_equal(first, other, equal_nan=values.dtype.kind == "f") for other in others)
