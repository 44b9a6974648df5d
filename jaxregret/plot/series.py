"""Splits the runs of a study into panels and series, and names their metric for an axis."""

from collections.abc import Sequence

import xarray as xr

from jaxregret.core.checks import one_of
from jaxregret.reports.cases import Case, cases, environment_dims
from jaxregret.reports.selection import case_dims, measure_behind

MOST_SERIES = 40
_FORMULAS = {"regret": "regret, t·gain − Σ rewards", "gap_regret": "gap regret, Σ N(s, a)·gap(s, a)"}
_MEASURES = {
    "ActionMistakes": "action mistakes",
    "EpisodeReturn": "return of an episode",
    "EpsilonRegret": "ε-regret",
    "OptimalActions": "share of optimal actions",
    "PairedRegret": "paired regret",
    "PolicyMistakes": "policy mistakes",
    "ValueLoss": "value loss",
}
_SYMBOLS = {"epsilon": "ε", "discount": "γ"}


def split(
    dataset: xr.Dataset, values: xr.DataArray, by: str | Sequence[str] | None, order: Sequence[str], math: bool
) -> tuple[list[Case], list[Case]]:
    """Split a study into panels, and series within a panel. By default these are the environments and the learners."""
    dims = case_dims(dataset)
    by = environment_dims(dataset) if by is None else [by] if isinstance(by, str) else by
    chosen = [one_of("dimension", dim, dims) for dim in by]
    series = few(cases(dataset, values, [dim for dim in dims if dim not in chosen], order, math))
    return cases(dataset, values, [dim for dim in dims if dim in chosen], order, math), series


def few(series: list[Case]) -> list[Case]:
    """Return the series unchanged, or raise a ValueError if there are too many for one panel."""
    if len(series) > MOST_SERIES:
        raise ValueError(
            f"{len(series)} series in a panel are above the limit of {MOST_SERIES}: "
            "choose some with dataset.sel(...), or move a dimension to panels="
        )
    return series


def caption(dataset: xr.Dataset, metric: str, *, with_formula: bool = True) -> str:
    """A metric in words, for an axis. A built-in measure shows its settings, and a user's keeps its given name."""
    measure = measure_behind(dataset, metric)
    if (words := _MEASURES.get(measure.get("type", ""))) is None:
        formula, is_setting = _FORMULAS.get(metric, metric), "gain" in dataset and dataset["gain"].isnull().any()
        return formula.partition(",")[0] if (is_setting or not with_formula) and metric in _FORMULAS else formula
    if measure["type"] == "PairedRegret" and measure["discount"] is not None:
        words = "discounted regret"
    settings = (f"{sign} = {measure[name]:.7g}" for name, sign in _SYMBOLS.items() if measure.get(name) is not None)
    return ", ".join([words, *settings])
