"""The layout of the MDP toolboxes: one S × S matrix for each action, dense or sparse."""

from typing import Any

import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.model.edges import Edges, SuccessorLists, successor_lists
from jaxregret.model.validation import floats


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocoo")


def holds_sparse(matrices: Any) -> bool:
    """Whether this is a list, or an array of objects, with a sparse matrix in it."""
    is_list = isinstance(matrices, list | tuple) or (isinstance(matrices, np.ndarray) and matrices.ndim == 1)
    return is_list and any(map(is_sparse, matrices))


def reads_differently(transitions: Any, rewards: Any) -> bool:
    """Whether concrete arrays laid out as [S, A, S] also fit this layout, and are then another MDP."""
    if len(set(transitions.shape)) > 1 or is_traced(transitions, rewards):
        return False
    return any(each.ndim == 3 and not np.array_equal(each, each.swapaxes(0, 1)) for each in (transitions, rewards))


def read_toolbox(transitions: Any, rewards: Any) -> SuccessorLists:
    """Successor lists from transitions[a][s, s'], and rewards[s], rewards[s, a] or rewards[a][s, s']."""
    if is_traced(transitions, rewards):
        raise TypeError("layout='mdptoolbox' takes concrete arrays; move the axes of traced ones to [S, A, S]")
    matrices = _per_action("transitions", transitions)
    states, actions = matrices[0].shape[0], len(matrices)
    payments = _payments(rewards, states, actions)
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


def _payments(rewards: Any, states: int, actions: int) -> Any:
    """An [S, S] matrix of rewards for each action. Those that are broadcast take no memory."""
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
