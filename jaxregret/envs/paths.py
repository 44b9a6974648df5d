"""The shortest-path problems of the literature."""

import numpy as np

from jaxregret.core.checks import Number, count, flag, number
from jaxregret.envs.episodic import grid_neighbours
from jaxregret.model.mdp import MDP
from jaxregret.noise import gaussian
from jaxregret.settings.shortest_path import ShortestPath

_SHAPE, _START, _GOAL, _PIT = (3, 4), 8, 3, 5


def shortest_path_grid(*, cost: Number = 1.0, slip: Number = 0.05) -> ShortestPath:
    """The grid of 3 rows and 4 columns of the UC-SSP paper, from its bottom left to its top right.

    The actions are left, right, up and down. One that aims at an edge stays put.

    Args:
        cost: the cost of a step, which the paper calls β. In the second cell of the second row a step costs 1.
        slip: the probability that a move takes one of the other three directions, and stays put if that is an edge.

    >>> import jaxregret as rg
    >>> rg.envs.shortest_path_grid(cost=0.5)
    ShortestPath(states=12, actions=4)
    """
    cost, slip, neighbours = number("cost", cost, "[0, 1]"), number("slip", slip, "[0, 1]"), grid_neighbours(_SHAPE)
    can_move, is_aim = (neighbours != np.arange(len(neighbours))[:, None])[..., None], np.eye(4)[None]
    probabilities = is_aim + slip * (can_move * ((1 - is_aim) / 3 - is_aim))
    is_pit = np.tile(np.arange(len(neighbours))[:, None] == _PIT, 4)
    successors, rewards = np.tile(neighbours[:, None], (1, 4, 1)), -(cost * ~is_pit + is_pit)
    return ShortestPath(
        MDP.from_successors(successors, probabilities, rewards, start=_START, reward_range=(-1, 0)), goal=_GOAL
    )


def cliff_walking() -> ShortestPath:
    """The cliff of Sutton and Barto (2018, example 6.6): 4 rows and 12 columns, from one bottom corner to the other.

    The actions are left, right, up and down, and one that aims at an edge stays put. A step pays −1. The ten cells
    between the start and the goal are the cliff: a step into one pays −100 and leads to the start, in the same episode.
    The states are the cells in reading order.

    >>> import jaxregret as rg
    >>> float(rg.solve(rg.envs.cliff_walking()).value)
    -13.0
    """
    neighbours, start, goal = grid_neighbours((4, 12)), 36, 47
    falls = (start < neighbours) & (neighbours < goal)
    successors, rewards = np.where(falls, start, neighbours)[..., None], np.where(falls, -100, -1)
    mdp = MDP.from_successors(successors, np.ones(successors.shape), rewards, start=start, reward_range=(-100, 0))
    return ShortestPath(mdp, goal=goal)


def windy_grid(*, diagonals: bool = False, gusts: bool = False) -> ShortestPath:
    """The windy grid of Sutton and Barto (2018, example 6.5): 7 rows and 10 columns, with a wind that blows upward.

    The actions are left, right, up and down. The wind of the column that a step leaves adds 0, 0, 0, 1, 1, 1, 2, 2, 1
    or 0 cells upward, and the step ends at the nearest cell of the grid. It pays −1. The start and the goal are in the
    middle row, in columns 0 and 7. The states are the cells in reading order.

    Args:
        diagonals: whether there are four more actions, which move diagonally (their exercise 6.9).
        gusts: whether a wind is one cell stronger or weaker, each with probability 1/3 (their exercise 6.10).

    >>> import jaxregret as rg
    >>> float(rg.solve(rg.envs.windy_grid()).value), float(rg.solve(rg.envs.windy_grid(diagonals=True)).value)
    (-15.0, -7.0)
    """
    moves = [(0, -1), (0, 1), (-1, 0), (1, 0)] + [(-1, -1), (-1, 1), (1, -1), (1, 1)] * flag("diagonals", diagonals)
    (down, right), (rows, columns) = np.transpose(moves)[:, None, :, None], np.divmod(np.arange(70), 10)
    wind = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0])[columns, None, None]
    lift = wind + (wind > 0) * np.array([[[-1, 0, 1] if flag("gusts", gusts) else [0]]])
    ends = np.broadcast_arrays(rows[:, None, None] + down - lift, columns[:, None, None] + right)
    successors = np.ravel_multi_index(tuple(ends), (7, 10), mode="clip")
    probabilities, rewards = np.ones(successors.shape) / successors.shape[-1], -np.ones(successors.shape[:2])
    mdp = MDP.from_successors(successors, probabilities, rewards, start=30, reward_range=(-1, 0))
    return ShortestPath(mdp, goal=37)


def maximization_bias(actions: int = 10) -> ShortestPath:
    """The MDP of Sutton and Barto (2018, example 6.7) in which a maximum of noisy values misleads Q-learning.

    From the start, A, action 1 goes right and ends the episode. Action 0 goes left, to B. Both pay 0. Each action of B
    ends the episode with a reward from Normal(−0.1, 1), so going left loses 0.1.

    Args:
        actions: the number of actions in state B.
    """
    successors = np.full((3, count("actions", actions, minimum=2), 1), 2)
    successors[0, 0] = 1
    is_b = np.broadcast_to(np.arange(3)[:, None] == 1, successors.shape[:2])
    mdp = MDP.from_successors(
        successors,
        np.ones(successors.shape),
        np.where(is_b, -0.1, 0),
        mask=np.arange(is_b.shape[1]) < np.array([[2], [is_b.shape[1]], [1]]),
        noise=gaussian(is_b.astype(float)),
        reward_range=(-1, 0),
        state_labels=("A", "B", "end"),
    )
    return ShortestPath(mdp, goal="end")
