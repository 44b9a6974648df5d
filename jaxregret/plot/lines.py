"""Chooses the colour, dashes and marker of each series, so that a learner looks the same in all plots of a study."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import matplotlib.colors
import xarray as xr

from jaxregret.core.checks import one_of
from jaxregret.reports.cases import Case
from jaxregret.reports.labels import plain
from jaxregret.studies.datasets import learners_of_study

BySeries: TypeAlias = Mapping[str, Any] | Sequence[Any] | str | None

_COLOURS = (*(f"C{index}" for index in range(10)), "navy", "black")
_MARKERS = "os^Dv*PX<>hp"
_DASHES = ("-", "--", "-.", ":")
_MOST_BY_COLOUR_ALONE = 4


def style_numbers(dataset: xr.Dataset, series: list[Case]) -> list[int]:
    """A distinct style number for each series, which does not depend on the order of the series.

    A learner's first series gets the learner's position in the study. Further series get the numbers after those.
    """
    learners = [plain(label) for label in learners_of_study(dataset)] if any(x.learner for x in series) else []
    numbers, later = dict[int, int](), itertools.count(len(learners))
    for index, each in sorted(enumerate(series), key=lambda pair: tuple(pair[1].where.values())):
        own = learners.index(each.learner) if each.learner in learners else None
        numbers[index] = next(later) if own is None or own in numbers.values() else own
    return [numbers[index] for index in range(len(series))]


def line_styles(
    dataset: xr.Dataset, series: list[Case], colors: BySeries, linestyles: BySeries, *, for_print: bool
) -> list[dict[str, Any]]:
    """The arguments of `Axes.plot` for each series. In print, or if there are many, dashes and markers differ too."""
    numbers = style_numbers(dataset, series)
    is_marked = for_print or len(series) > _MOST_BY_COLOUR_ALONE or max(numbers) >= len(_COLOURS)
    given = zip(_per_series("colors", colors, series), _per_series("linestyles", linestyles, series), strict=True)
    styles = []
    for index, (number, (colour, dashes)) in enumerate(zip(numbers, given, strict=True)):
        if colour is not None and not matplotlib.colors.is_color_like(colour):
            raise ValueError(f"{colour!r} is not a colour: use one such as 'red' or '#1f77b4'")
        rounds, place = divmod(number, len(_COLOURS))
        style: dict[str, Any] = {"color": _COLOURS[place] if colour is None else colour}
        style["linestyle"] = dashes or _DASHES[(number + rounds) % len(_DASHES) * is_marked]
        if is_marked:  # staggered, so that the markers of lines that coincide can all be seen
            style |= {"marker": _MARKERS[place], "markersize": 4, "markevery": (0.2 * (index + 0.5) / len(series), 0.2)}
        styles.append(style)
    return styles


def _per_series(argument: str, given: BySeries, series: list[Case]) -> list[Any]:
    if given is None or isinstance(given, str):
        return [given] * len(series)
    if not isinstance(given, Mapping):
        if len(given) < len(series):
            raise ValueError(f"{argument} has {len(given)} entries, but there are {len(series)} series")
        return list(given[: len(series)])
    # One mapping may serve all the figures of a paper, so it may hold other names too. But a mapping with none of this
    # plot's names is a mistake.
    names = [name for each in series for name in (each.shown, each.name, each.learner) if name is not None]
    if given and given.keys().isdisjoint(names):
        one_of(f"key of {argument}", next(iter(given)), list(dict.fromkeys(names)))
    return [
        next((given[x] for x in (each.shown, each.name, each.learner) if x and x in given), None) for each in series
    ]
