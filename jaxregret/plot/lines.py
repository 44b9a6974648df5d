"""The colour, dashes and marker of each series. A name keeps its own from one figure to the next."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import matplotlib.colors

from jaxregret.core.checks import one_of
from jaxregret.host.reports.cases import Case

BySeries: TypeAlias = Mapping[str, Any] | Sequence[Any] | str | None

_COLOURS = (*(f"C{index}" for index in range(10)), "navy", "black")
_MARKERS = "os^Dv*PX<>hp"
_DASHES = ("-", "--", "-.", ":")
_MOST_BY_COLOUR_ALONE = 4

_numbers: dict[str, int] = {}  # of the styles that this process has given to names, from the least recently drawn on


def style_numbers(names: Sequence[str]) -> list[int]:
    """A distinct style for each name: the one that it had, or else the colour that has gone unused the longest."""
    numbers: dict[int, int] = {}
    for index, name in enumerate(names):
        if name in _numbers and _numbers[name] not in numbers.values():
            numbers[index] = _numbers[name]
    last_use = {number: time for time, number in enumerate(_numbers.values())}
    by_age = sorted(range(len(_COLOURS)), key=lambda number: last_use.get(number, -1))
    free = (
        number for number in itertools.chain(by_age, itertools.count(len(by_age))) if number not in numbers.values()
    )
    for index, name in enumerate(names):
        if index not in numbers:
            numbers[index] = next(free)
        _numbers[name] = _numbers.pop(name, numbers[index])
    return [numbers[index] for index in range(len(names))]


def style_names(series: list[Case]) -> list[str]:
    """A learner that is drawn once has its own style, whatever else its label says."""
    learners = [each.learner for each in series]
    return [each.learner if each.learner and learners.count(each.learner) == 1 else each.name for each in series]


def line_styles(series: list[Case], colors: BySeries, linestyles: BySeries, *, for_print: bool) -> list[dict[str, Any]]:
    """Arguments of `Axes.plot`. In print, or among many, lines also differ in dashes and markers."""
    numbers = style_numbers(style_names(series))
    is_marked = for_print or len(series) > _MOST_BY_COLOUR_ALONE or max(numbers) >= len(_COLOURS)
    given = zip(_for_each("colors", colors, series), _for_each("linestyles", linestyles, series), strict=True)
    styles = []
    for index, (number, (colour, dashes)) in enumerate(zip(numbers, given, strict=True)):
        if colour is not None and not matplotlib.colors.is_color_like(colour):
            raise ValueError(f"{colour!r} is not a colour, as 'red' and '#1f77b4' are")
        rounds, place = divmod(number, len(_COLOURS))
        style: dict[str, Any] = {"color": _COLOURS[place] if colour is None else colour}
        style["linestyle"] = dashes or _DASHES[(number + rounds) % len(_DASHES) * is_marked]
        if is_marked:  # staggered, so that the markers of lines that coincide can all be seen
            style |= {"marker": _MARKERS[place], "markersize": 4, "markevery": (0.2 * (index + 0.5) / len(series), 0.2)}
        styles.append(style)
    return styles


def _for_each(argument: str, given: BySeries, series: list[Case]) -> list[Any]:
    if given is None or isinstance(given, str):
        return [given] * len(series)
    if not isinstance(given, Mapping):
        if len(given) < len(series):
            raise ValueError(f"{argument} has {len(given)} entries, but there are {len(series)} series")
        return list(given[: len(series)])
    # One mapping may serve all the figures of a paper, so it may hold more names. With none of these, it is a slip.
    names = [name for each in series for name in (each.shown, each.name, each.learner) if name is not None]
    if given and given.keys().isdisjoint(names):
        one_of(f"key of {argument}", next(iter(given)), list(dict.fromkeys(names)))
    return [
        next((given[x] for x in (each.shown, each.name, each.learner) if x and x in given), None) for each in series
    ]
