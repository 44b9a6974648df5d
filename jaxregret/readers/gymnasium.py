"""Reads Gymnasium's tables, as continuing tasks or as episodes. Gymnasium itself is never imported."""

import itertools
import operator
import reprlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jaxregret.core.checks import distribution
from jaxregret.core.limits import check_slots
from jaxregret.readers.edges import END, Edges, reachable, successor_lists

# These wrappers leave states, actions and rewards as they are.
_TRANSPARENT_WRAPPERS = (
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
)


class _Outcome(NamedTuple):
    action: int
    probability: float
    next_state: int
    reward: float
    terminated: bool


def read_gymnasium(env: Any, start: Any, reward_range: Any, *, restarts: bool = True) -> dict[str, Any]:
    """Read an environment's table as the arguments of `MDP.from_successors`.

    With `restarts`, a step that terminates leads to the start distribution. `ends` then marks those slots, and
    `end_labels` has the states that they led to. Otherwise such a step leads to one extra state.
    """
    layers = _layers(env)
    table = [_outcomes(layers[0], state) for state in range(len(layers[0].P))]
    start = distribution(_own_start(layers) if start is None else start, len(table))
    if not (start >= 0).all() or not start.any():
        raise ValueError(f"start must be probabilities that sum to 1, got {start}")
    kept = _states_in_use(table, start > 0)
    actions = 1 + max((outcome.action for outcomes in table for outcome in outcomes), default=0)
    labels, start = (kept, start[kept]) if restarts else ([*kept, END], np.append(start[kept], 0))
    after_the_end = start if restarts else np.equal(labels, END).astype(float)
    rows = [table[state] for state in kept]
    if reward_range is None:
        rewards = [outcome.reward for outcomes in table for outcome in outcomes]
        reward_range = min(rewards, default=0), max(rewards, default=0)
        if reward_range[0] == reward_range[1]:
            raise ValueError(f"every reward in the table is {reward_range[0]:g}: set reward_range=(low, high)")
    if not restarts:
        rows.append([_Outcome(0, 1.0, END, np.clip(0, *reward_range), True)])
    edges, marks = _edges(rows, labels, after_the_end, actions)
    lists, mask = successor_lists(edges, len(labels), actions)
    read = {**lists._asdict(), "mask": mask, "start": start, "reward_range": reward_range, "state_labels": labels}
    if not restarts:
        return read
    ends = successor_lists(edges._replace(rewards=marks), len(labels), actions)[0].rewards
    return read | {
        "ends": ends,
        "end_labels": tuple(sorted({x.next_state for row in rows for x in row if x.terminated})),
    }


def _layers(env: Any) -> list[Any]:
    """The wrapper or environment that holds the table, and those inside it."""
    if isinstance(env, Mapping | list | tuple):
        return [SimpleNamespace(P=env)]
    layers, core = [env], getattr(env, "unwrapped", env)
    while layers[-1] is not core:
        layers.append(layers[-1].env)
    if not (tables := [layer.P for layer in layers if hasattr(layer, "P")]):
        raise TypeError(
            "expected a table P of transitions, or an environment that has one, such as "
            f"gymnasium.make('FrozenLake-v1'), got {reprlib.repr(env)}"
        )
    # A wrapper that only passes on the table from inside does not hold it.
    holder = max(index for index, layer in enumerate(layers) if getattr(layer, "P", None) is tables[0])
    for wrapper in layers[:holder]:
        if type(wrapper).__name__ not in _TRANSPARENT_WRAPPERS:
            raise ValueError(
                f"the table does not show what the wrapper {type(wrapper).__name__} changes: "
                "pass env.unwrapped to read the environment without it"
            )
    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1) > 0:
        raise ValueError("a fickle passenger's change of mind is not in Taxi's table: set fickle_passenger=False")
    return layers[holder:]


def _own_start(layers: list[Any]) -> Any:
    for layer, name in itertools.product(layers, ("initial_state_distrib", "isd")):
        if (start := getattr(layer, name, None)) is not None:
            return start
    raise ValueError("the table comes with no initial_state_distrib or isd: pass start=, a state or probabilities")


def _outcome(holder: Any, state: int, action: Any, entry: Any) -> _Outcome:
    if len(entry) == 3 and hasattr(holder, "R") and entry[2] in (True, False):
        law = holder.R[state][action]
        reward = law.mean() if hasattr(law, "mean") and not np.ndim(law) else law
        entry = entry[0], entry[1], reward, entry[2]
    probability, to, reward, terminated = entry
    return _Outcome(operator.index(action), float(probability), operator.index(to), float(reward), bool(terminated))


def _outcomes(holder: Any, state: int) -> list[_Outcome]:
    """The outcomes of all actions in one state, without those of probability 0."""
    try:
        row = holder.P[state]
        by_action = row.items() if hasattr(row, "items") else enumerate(row)
        outcomes = [_outcome(holder, state, action, entry) for action, listed in by_action for entry in listed]
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"P[{state}][action] must list (probability, next state, reward, terminated), with states and actions "
            "numbered from 0; or (probability, next state, terminated), if the environment has in R[state][action] "
            f"a reward or a law with a mean(): {error!r}"
        ) from None
    for outcome in outcomes:
        if outcome.action < 0:
            raise ValueError(f"state {state}: action {outcome.action} is negative")
        if not outcome.terminated and outcome.next_state not in range(len(holder.P)):
            raise ValueError(f"state {state}, action {outcome.action}: next state {outcome.next_state} is not in P")
    return [outcome for outcome in outcomes if outcome.probability != 0]


def _states_in_use(table: list[list[_Outcome]], is_start: np.ndarray) -> list[int]:
    """The states in which an episode can have to act. The rows of terminal states are never followed."""
    moves = [(state, move.next_state) for state, row in enumerate(table) for move in row if not move.terminated]
    return np.flatnonzero(reachable(is_start, *np.reshape(moves, (-1, 2)).T)).tolist()


def _edges(
    rows: list[list[_Outcome]], kept: list[int], after_the_end: np.ndarray, actions: int
) -> tuple[Edges, np.ndarray]:
    """The edges among the kept states, renumbered, and which of them terminate and so lead to `after_the_end`."""
    numbers = {state: number for number, state in enumerate(kept)}
    restart = [(number, share) for number, share in enumerate(after_the_end.tolist()) if share]
    edges = []
    for state, outcomes in zip(kept, rows, strict=True):
        for action, probability, next_state, reward, terminated in outcomes:
            targets = restart if terminated else [(numbers[next_state], 1.0)]
            check_slots(len(kept), actions, len(targets))
            edges += [(numbers[state], action, to, probability * share, reward, terminated) for to, share in targets]
    columns = np.array(edges).reshape(-1, 6).T
    return Edges(*columns[:3].astype(int), *columns[3:5]), columns[5]
