"""Edge lists, which are the form that tables and sparse matrices take before they become successor lists."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxregret.core.limits import check_slots

END = -1  # the label of the extra state to which a setting leads the moves that end an episode


class Edges(NamedTuple):
    """[E] possible moves, in any order. States and actions are numbered from 0."""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray


class SuccessorLists(NamedTuple):
    """[S, A, W] the arguments of `MDP.from_successors`."""

    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray


def successor_lists(edges: Edges, states: int, actions: int) -> tuple[SuccessorLists, np.ndarray]:
    """The edges grouped by pair, and [S, A] which pairs have any. Repeated successors keep a slot each."""
    pairs = edges.states.astype(np.int64) * actions + edges.actions
    order = np.argsort(pairs, stable=True)
    listed, firsts, sizes = np.unique(pairs[order], return_index=True, return_counts=True)
    width = int(sizes.max(initial=1))
    check_slots(states, actions, width)

    # Padding repeats the pair's last edge with probability 0, so it adds no new state and no new reward.
    slots = np.arange(width)[None]
    chosen = order[firsts[:, None] + np.minimum(slots, sizes[:, None] - 1)]

    def table(rows: np.ndarray) -> np.ndarray:
        full = np.zeros((states * actions, *rows.shape[1:]), rows.dtype)
        full[listed] = rows
        return full.reshape(states, actions, *rows.shape[1:])

    probabilities = np.where(slots < sizes[:, None], edges.probabilities[chosen], 0)
    lists = SuccessorLists(table(edges.next_states[chosen]), table(probabilities), table(edges.rewards[chosen]))
    return lists, table(sizes > 0)


def reachable(is_source: np.ndarray, states: ArrayLike, next_states: ArrayLike) -> np.ndarray:
    """[S] whether some path along the edges from `states` to `next_states` leads from a source to each state."""
    from scipy.sparse import csgraph, csr_array  # which takes 0.4 s to import, and most MDPs need no search

    ends = np.asarray(states, np.int32), np.asarray(next_states, np.int32)
    graph = csr_array((np.ones(len(ends[0])), ends), shape=(len(is_source),) * 2)
    return np.isfinite(csgraph.dijkstra(graph, indices=np.flatnonzero(is_source), min_only=True))
