"""Reads an MDP from arrays: dense ones, a matrix for each action as in the MDP toolboxes, or a row for each pair."""

import warnings
from typing import Any

import numpy as np

from jaxregret.core.checks import floats, is_traced, one_of
from jaxregret.readers.edges import Edges, SuccessorLists, successor_lists

LAYOUTS = ("states-first", "mdptoolbox")


def read_arrays(transitions: Any, rewards: Any, ends: Any, layout: str | None) -> tuple[SuccessorLists, Any]:
    """The successor lists and the ends that the arguments of `MDP.from_arrays` describe."""
    if layout is not None and one_of("layout", layout, LAYOUTS) == "mdptoolbox":
        if ends is not None and (holds_sparse(ends) or np.ndim(ends) == 3):
            ends = read_toolbox(transitions, ends).rewards
        return read_toolbox(transitions, rewards), ends
    if holds_sparse(transitions):
        raise ValueError("transitions holds sparse matrices: if there is one for each action, set layout='mdptoolbox'")
    if is_sparse(transitions):
        raise ValueError("transitions is one sparse matrix: if it has a row for each pair, use MDP.from_pairs")
    dense = floats("transitions", transitions)
    if dense.ndim != 3 or dense.shape[0] != dense.shape[2] or not dense.size:
        is_square = dense.ndim == 3 and dense.shape[1] == dense.shape[2]
        hint = "; for [actions, states, states] set layout='mdptoolbox'" if is_square else ""
        hint = "; for [pairs, states] use MDP.from_pairs" if dense.ndim == 2 else hint
        raise ValueError(f"transitions must have shape [states, actions, states], got {dense.shape}{hint}")
    return SuccessorLists(np.broadcast_to(np.arange(len(dense)), dense.shape), dense, rewards), ends


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocoo")


def holds_sparse(matrices: Any) -> bool:
    """Whether this is a list, or an array of objects, with a sparse matrix in it."""
    is_list = isinstance(matrices, list | tuple) or (isinstance(matrices, np.ndarray) and matrices.ndim == 1)
    return is_list and any(map(is_sparse, matrices))


def warn_if_ambiguous(transitions: Any, rewards: Any) -> None:
    """Warn if arrays that were read as [S, A, S] also fit the toolboxes' layout, and would then be another MDP."""
    if len(set(transitions.shape)) > 1 or is_traced(transitions, rewards):
        return
    tables = transitions, floats("rewards", rewards)
    if any(table.ndim == 3 and not np.array_equal(table, table.swapaxes(0, 1)) for table in tables):
        warnings.warn(
            f"transitions of shape {transitions.shape} are read as [states, actions, states]. As [actions, states, "
            "states] they would be another MDP. Say which they are with layout='states-first' or 'mdptoolbox'.",
            stacklevel=3,
        )


def read_toolbox(transitions: Any, rewards: Any) -> SuccessorLists:
    """Successor lists from transitions[a][s, s'], and rewards[s], rewards[s, a] or rewards[a][s, s']."""
    if is_traced(transitions, rewards):
        raise TypeError("layout='mdptoolbox' takes concrete arrays; move the axes of traced ones to [S, A, S]")
    matrices = _per_action("transitions", transitions)
    states, actions = matrices[0].shape[0], len(matrices)
    payments = _reward_matrices(rewards, states, actions)
    parts = []
    for action, (matrix, payment) in enumerate(zip(matrices, payments, strict=True)):
        here, there = matrix.nonzero()
        parts.append(
            (here, np.full(len(here), action), there, entries_at(matrix, here, there), entries_at(payment, here, there))
        )
    return successor_lists(Edges(*map(np.concatenate, zip(*parts, strict=True))), states, actions)[0]


def _per_action(name: str, given: Any) -> list[Any]:
    if is_sparse(given) or not np.iterable(given):
        raise ValueError(f"with layout='mdptoolbox', {name} must hold one matrix for each action, got {given!r}")
    matrices = [matrix.tocsr() if is_sparse(matrix) else floats(name, matrix) for matrix in given]
    shapes = [matrix.shape for matrix in matrices]
    if len(set(shapes)) != 1 or len(shapes[0]) != 2 or not 0 < shapes[0][0] == shapes[0][1]:
        raise ValueError(
            f"with layout='mdptoolbox', {name} must hold one [states, states] matrix for each action, "
            f"got {len(shapes)} of shape {' and '.join(map(str, dict.fromkeys(shapes))) or 'none'}"
        )
    return matrices


def _reward_matrices(rewards: Any, states: int, actions: int) -> Any:
    """An [S, S] matrix of rewards for each action. Rewards by state or by pair are broadcast, and take no memory."""
    if holds_sparse(rewards):
        payments = _per_action("rewards", rewards)
        shape = (len(payments), *payments[0].shape)
    else:
        payments = floats("rewards", rewards.toarray() if is_sparse(rewards) else rewards)
        shape = payments.shape
        if shape in ((states,), (states, actions)):
            return np.broadcast_to(payments.T[..., None], (actions, states, states))
    if shape != (actions, states, states):
        raise ValueError(
            f"with layout='mdptoolbox', rewards must have shape {(states,)}, {(states, actions)} or "
            f"{(actions, states, states)}, got {shape}"
        )
    return payments


def entries_at(matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # Given no indices, SciPy returns a sparse matrix in place of an array.
    return np.asarray(matrix[rows, columns], float).ravel() if len(rows) else np.zeros(0)


def read_pairs(transitions: Any, rewards: Any, states: Any, actions: Any) -> tuple[SuccessorLists, np.ndarray]:
    """Successor lists, and [S, A] which pairs exist."""
    if is_traced(transitions, rewards, states, actions):
        raise TypeError("from_pairs takes concrete arrays; from_successors takes traced ones")
    matrix = transitions.tocsr() if is_sparse(transitions) else floats("transitions", transitions)
    if len(matrix.shape) != 2 or not all(matrix.shape):
        raise ValueError(f"transitions must have shape [pairs, states], got {matrix.shape}")
    (pairs, size), rewards = matrix.shape, floats("rewards", rewards)
    states, actions = np.asarray(states), np.asarray(actions)
    for name, array in (("rewards", rewards), ("states", states), ("actions", actions)):
        if array.shape != (pairs,):
            raise ValueError(f"{name} must have one entry for each of the {pairs} pairs, got shape {array.shape}")
        if name != "rewards" and (array.dtype.kind not in "iu" or array.min() < 0):
            raise ValueError(f"{name} must be integers from 0 on, got {array}")
    if states.max() >= size:
        raise ValueError(f"pair {states.argmax()} has the state {states.max()}, but the states are 0 to {size - 1}")
    listed, times = np.unique(np.stack([states, actions], -1), axis=0, return_counts=True)
    if times.max() > 1:
        raise ValueError("state {}, action {} is listed more than once".format(*listed[times.argmax()]))

    exists = rewards != -np.inf
    rows, columns = matrix.nonzero()
    rows, columns = rows[exists[rows]], columns[exists[rows]]
    edges = Edges(states[rows], actions[rows], columns, entries_at(matrix, rows, columns), rewards[rows])
    lists, mask = successor_lists(edges, size, int(actions.max()) + 1)
    mask[states[exists], actions[exists]] = True  # so that a row of zeros is refused, and not masked
    return lists, mask


def by_pair(ends: Any, states: Any, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    """[S, A] the marks of the listed pairs."""
    marks, table = floats("ends", ends), np.zeros(shape)
    if marks.shape != np.shape(states):
        raise ValueError(f"ends must have one entry for each of the {len(states)} pairs, got shape {marks.shape}")
    table[np.asarray(states), np.asarray(actions)] = marks
    return table
