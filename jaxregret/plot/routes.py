"""Computes the curves of a diagram's arrows, and the places of their labels. A point is a complex number."""

import collections

import numpy as np

_ALONG = np.linspace(0, 1, 81)
_BULGES = np.arange(0.12, 1.4, 0.08)
_LANE = 0.15
_LOOP_LENGTH = 0.24
_START_LENGTH = 0.25


def route(centres: np.ndarray, ends: list[tuple[int | None, int]], radius: float) -> list[np.ndarray]:
    """The points of a curve for each (source, target). A source of None gives an arrow that marks a start state."""
    curves: dict[int, np.ndarray] = {}
    lanes: collections.Counter = collections.Counter()
    taken, waiting = collections.defaultdict(list), collections.defaultdict(list)
    for index, (source, target) in enumerate(ends):
        if source is None or source == target:
            waiting[target].append(index)
            continue
        curves[index] = curve = _arc(centres, source, target, lanes[source, target], radius)
        lanes[source, target] += 1
        taken[source].append(np.angle(curve[0] - centres[source]))
        taken[target].append(np.angle(curve[-1] - centres[target]))
    for state, indices in waiting.items():
        free = _free_directions(taken[state], len(indices))
        for index in sorted(indices, key=lambda index: ends[index][0] is not None):
            is_start = ends[index][0] is None
            # A start comes from the left if it can, and the first loop goes on top.
            angle, room = max(free, key=lambda way: np.cos(way[0] - (np.pi - 0.01 if is_start else np.pi / 2)))
            free.remove((angle, room))
            shape = radius + _START_LENGTH * (1 - _ALONG) if is_start else _loop(radius, room)
            curves[index] = centres[state] + np.exp(1j * angle) * shape
    return [curves[index] for index in range(len(ends))]


def label_places(curves: list[np.ndarray], sizes: list[complex], centres: np.ndarray, radius: float) -> list[complex]:
    """The position of each curve's label: just beyond a loop, or as near the middle as states and labels allow."""
    places, extents = list(centres), [2 * radius * (1 + 1j)] * len(centres)
    for curve, size in zip(curves, sizes, strict=True):
        options = curve[(len(curve) * np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2])).astype(int)]
        if abs(curve[-1] - curve[0]) < radius:
            outward = np.exp(1j * np.angle(options[0] - (curve[0] + curve[-1]) / 2))
            options = options[:1] + 0.65 * complex(outward.real * size.real, outward.imag * size.imag)
        apart, needed = options[:, None] - np.array(places)[None], (np.array(extents)[None] + size) / 2
        clearance = np.maximum(abs(apart.real) / needed.real, abs(apart.imag) / needed.imag).min(1)
        places.append(options[np.minimum(clearance, 1).argmax()])
        extents.append(size)
    return places[len(centres) :]


def _arc(centres: np.ndarray, source: int, target: int, lane: int, radius: float) -> np.ndarray:
    """A parabola that bends to its left, and further if it would cross another state."""
    first, last, others = centres[source], centres[target], np.delete(centres, [source, target])
    sideways = 1j * (last - first) / abs(last - first)
    bulges = _BULGES[:, None] + _LANE * lane
    arcs = first + (last - first) * _ALONG + 4 * bulges * _ALONG * (1 - _ALONG) * sideways
    best = max(arcs, key=lambda arc: abs(arc[:, None] - others).min(initial=radius + 0.08))
    return best[(abs(best - first) >= radius) & (abs(best - last) >= radius)]


def _loop(radius: float, room: float) -> np.ndarray:
    """The points of a self-loop that points to the right, within an angle of `room`."""
    opening = min(0.4, 0.25 * room)
    foot, reach = radius * np.exp(1j * opening), radius + 4 / 3 * _LOOP_LENGTH + 1j * min(0.3, 0.33 * room)
    done, left = _ALONG, 1 - _ALONG
    return left**3 * foot + 3 * left * done * (left * reach + done * np.conj(reach)) + done**3 * np.conj(foot)


def _free_directions(taken: list[float], number: int) -> list[tuple[float, float]]:
    """Spread `number` angles over the widest gaps between the taken ones, and give the room that each has."""
    if not taken:
        return [(np.pi + 2 * np.pi * index / number, 2 * np.pi / number) for index in range(number)]
    edges = np.sort(taken)
    gaps, shares = np.diff(edges, append=edges[0] + 2 * np.pi), np.zeros(len(edges), int)
    favour = 1 + 0.1 * np.sin(edges + gaps / 2)  # prefer the upper of two similar gaps
    for _ in range(number):
        shares[(favour * gaps / (shares + 1)).argmax()] += 1
    return [
        (edge + gap * (index + 1) / (share + 1), gap / (share + 1))
        for edge, gap, share in zip(edges, gaps, shares, strict=True)
        for index in range(share)
    ]
