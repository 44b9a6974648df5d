"""A part holds some seeds of one cell, finished or under way. A batch produces one, and a store keeps it."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxregret.studies.keys import MAIN_OUTPUT, Key

# A part has up to three kinds of arrays. A finished part has results. A part that can be continued has the state of its
# runs, and their readings at the recorded times so far. Readings that equal the results are not stored twice.
RESULTS, READINGS, STATE = "results", "readings", "state"
CURVES = ("regret", "gap_regret", "epochs")
MAIN_RESULTS = (*CURVES, "status", "visits", "gain")

# An array is named by its output, its kind, and the suffix of its variable's name. Its first axis runs over the seeds.
ArrayName = tuple[str, str, str]
Arrays = dict[ArrayName, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """Describes a part, without its arrays.

    Attributes:
        keys: the key of the main output and of each measure that was computed with it, by name.
        names: the names of the learner and the environment in the request that it was computed for.
        time: the step or episode that its runs have reached.
        times: all the recorded times of that request, which end at its horizon.
        warnings: the warnings about its environment at that horizon, or None if they were not recorded.
    """

    keys: dict[str, Key]
    names: tuple[str, str]
    schedule: str
    seeds: np.ndarray
    time: int
    times: np.ndarray
    has_states: bool
    versions: dict[str, str]
    warnings: list[str] | None = None

    @functools.cached_property
    def origin(self) -> Key:
        return self.keys[MAIN_OUTPUT].origin

    @property
    def is_finished(self) -> bool:
        return bool(self.time == self.times[-1])

    @functools.cached_property
    def seed_range(self) -> range:
        return range(self.seeds.min(), self.seeds.max() + 1)


Piece = tuple[Part, Arrays]


def concatenated(pieces: Sequence[Piece]) -> Piece:
    """Join parts that differ only in their seeds."""
    parts, arrays = zip(*pieces, strict=True)
    joined = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    return dataclasses.replace(parts[0], seeds=np.concatenate([part.seeds for part in parts])), joined


def is_among(seeds: np.ndarray, parts: Sequence[Part]) -> np.ndarray:
    """For each seed, whether one of the parts has it."""
    return np.isin(seeds, np.concatenate([np.arange(0), *(part.seeds for part in parts)]))


def results_at(part: Part, arrays: Arrays, output: str, times: np.ndarray) -> dict[str, np.ndarray]:
    """The results of one output, at some of the part's recorded times."""
    results, rows = _of_kind(arrays, output, RESULTS), np.searchsorted(part.times, times)
    if len(times) == len(part.times):
        return results
    return {rest: x[:, rows] if output != MAIN_OUTPUT or rest in CURVES else x for rest, x in results.items()}


def states_at(part: Part, arrays: Arrays, output: str, times: np.ndarray, runs: np.ndarray) -> dict[str, dict]:
    """The state of some runs and their readings at some past times, which they need to continue one output."""
    readings, rows = _of_kind(arrays, output, READINGS), np.searchsorted(part.times, times)
    if part.is_finished and not part.keys[output].finish:
        results = _of_kind(arrays, output, RESULTS)
        readings = {rest: x for rest, x in results.items() if output != MAIN_OUTPUT or rest in CURVES}
    return {
        STATE: {rest: values[runs] for rest, values in _of_kind(arrays, output, STATE).items()},
        READINGS: {rest: values[runs][:, rows] for rest, values in readings.items()},
    }


def _of_kind(arrays: Arrays, output: str, kind: str) -> dict[str, np.ndarray]:
    return {name[2]: values for name, values in arrays.items() if name[:2] == (output, kind)}
