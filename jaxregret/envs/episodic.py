"""The episodic problems of the literature."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core import bits
from jaxregret.core.checks import Number, count, flag, number
from jaxregret.core.limits import check_before_building
from jaxregret.envs.river import riverswim
from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise, gaussian
from jaxregret.settings.episodic import Episodic
from jaxregret.settings.phases import require_few_slots


def episodic_riverswim(states: int = 6, *, length: int = 20, noise: str | Noise = "none") -> Episodic:
    """RiverSwim in episodes, as in Osband, Russo and Van Roy (2013)."""
    return Episodic(riverswim(states, noise=noise), length=length)


def chain(states: int = 10, *, noisy: bool = True) -> Episodic:
    """The chain of Osband and Van Roy (2017), with as many steps as states. Only going right every time earns anything.

    Action 0 goes left. Action 1 goes right with probability 1 − 1/n, and otherwise left. In the last state it pays 1.

    Args:
        states: n.
        noisy: whether that reward, and the 0 for going left in the first state, have standard normal noise.
    """
    states = count("states", states, minimum=2)
    require_few_slots(4 * states**2)
    neighbours = np.clip(np.arange(states)[:, None, None] + np.array([[[-1, 1]] * 2]), 0, states - 1)
    probabilities = np.broadcast_to([[1, 0], [1 / states, 1 - 1 / states]], neighbours.shape)
    rewards, deviations = np.zeros((2, states, 2))
    rewards[-1, 1] = deviations[-1, 1] = deviations[0, 0] = 1
    noise = gaussian(deviations) if flag("noisy", noisy) else "none"
    return Episodic(MDP.from_successors(neighbours, probabilities, rewards, noise=noise), length=states)


def deep_sea(key: jax.Array, size: int = 10, *, windy: bool = False) -> Episodic:
    """DeepSea (Osband et al. 2020): each of n steps goes one row down, and one column left or right.

    Right costs 0.01 / n, and pays 1 in the last column, so the best return is 0.99. A coin decides for each cell which
    action goes right. The states are the cells in reading order, and the last row leads back to the first.

    Args:
        key: the random key that tosses the coins.
        size: n.
        windy: whether right stays in its column with probability 1/n, and the two bottom corners have normal noise.
    """
    size = count("size", size, minimum=2)
    require_few_slots(4 * size**3)
    rows, columns = np.divmod(np.arange(size**2), size)
    below, wind = (rows + 1) % size * size, flag("windy", windy) / size
    left, right = below + np.maximum(columns - 1, 0), below + np.minimum(columns + 1, size - 1)
    coins = bits.bits_at(bits.as_words(key), jnp.arange(size**2))[0] & 1
    is_right = coins[:, None] == jnp.arange(2)[None]
    successors = np.broadcast_to(np.stack([left, below + columns, right], -1)[:, None], (size**2, 2, 3))
    probabilities = jnp.where(is_right[..., None], jnp.array([[[0, wind, 1 - wind]]]), jnp.array([[[1.0, 0, 0]]]))
    rewards = jnp.where(is_right, (columns == size - 1)[:, None] - 0.01 / size, 0)
    is_corner = (rows == size - 1) & np.isin(columns, (0, size - 1))
    noise = gaussian(np.tile(is_corner[:, None] * 1.0, 2)) if windy else "none"
    mdp = MDP.from_successors(successors, probabilities, rewards, noise=noise, reward_range=(-0.01 / size, 1))
    return Episodic(mdp, length=size)


def episodic_grid(
    rows: int = 10, columns: int = 10, *, success: Number = 0.8, length: int = 50, ends: bool = False
) -> Episodic:
    """The grid of the experiments of Tiapkin et al. (2022) and, with other arguments, Ménard et al. (2021).

    The actions are left, right, up and down. Episodes start at the top left, and acting at the bottom right pays 1.

    Args:
        rows, columns: its size. The states are the cells in reading order.
        success: the probability of the intended move. The other neighbours share the rest. A move off the grid stays.
        length: H.
        ends: whether the step that pays ends the episode. It then leads to one more state, which is terminal.

    >>> import jaxregret as rg
    >>> rg.envs.episodic_grid(10, 5, success=0.85, length=100, ends=True)  # the grid of Ménard et al.
    Episodic(states=51, actions=4, length=100)
    """
    shape, success = (
        (count("rows", rows, minimum=2), count("columns", columns, minimum=2)),
        number("success", success, "[0, 1]"),
    )
    cells = math.prod(shape)
    check_before_building(cells, 4, 4)
    neighbours = grid_neighbours(shape)
    is_inside, is_aim = neighbours != np.arange(cells)[:, None], np.eye(4)[None]
    others = is_inside[:, None] * (1 - is_aim) * is_inside[..., None] / (is_inside.sum(-1) - 1)[:, None, None]
    aimed, rewards = np.broadcast_to(is_aim, others.shape) * 1.0, np.zeros((cells, 4))
    successors, rewards[-1] = np.tile(neighbours[:, None], (1, 4, 1)), 1
    if flag("ends", ends):
        successors[-1] = cells
        successors, aimed, others, rewards = (np.concatenate([x, x[-1:]]) for x in (successors, aimed, others, rewards))
        rewards[-1] = 0
    slips = others.sum(-1, keepdims=True)  # 0 for a move off the grid
    mdp = MDP.from_successors(successors, aimed + (1 - success) * (others - slips * aimed), rewards)
    return Episodic(mdp, length=length, terminal=cells if ends else None)


def grid_neighbours(shape: tuple[int, int]) -> np.ndarray:
    """[S, 4] the cells to the left of, to the right of, above and below each cell. At an edge it is the cell itself."""
    places = np.argwhere(np.ones(shape))[:, None] + np.array([[(0, -1), (0, 1), (-1, 0), (1, 0)]])
    return np.ravel_multi_index(np.moveaxis(places, -1, 0), shape, mode="clip")


def episodic_lower_bound(
    depth: int = 2, *, actions: int = 2, length: int = 12, epsilon: Number = 0.1, best: int = 0
) -> Episodic:
    """The hard instance of Domingues, Ménard, Kaufmann and Valko (ALT 2021), whose model differs by stage.

    In state 0, action 0 waits, for fewer than G = ⌊H / 3⌋ steps, and the others enter a tree with L = A^(depth − 1)
    leaves. A leaf leads to a good or a bad state with probability 1/2 each, and neither is ever left. For one stage,
    leaf and action, the good state has the probability 1/2 + ε. It pays 1 in each of the last H − G − depth steps, so
    V* = (H − G − depth) (1/2 + ε).

    On average over the M = G L A instances, with ε = (1 − 1/M) √(M / (8 K)), every learner has at least the regret of
    `bounds.episodic_minimax`.

    Args:
        depth: the levels of the tree.
        actions: A.
        length: H, at least 3 × depth.
        epsilon: ε.
        best: which of the M instances to make: the index of the better action, by stage, then leaf, then action.
    """
    depth, actions = count("depth", depth), count("actions", actions, minimum=2)
    length, epsilon = count("length", length, minimum=3 * depth), number("epsilon", epsilon, "[0, 0.5]")
    require_few_slots(length * 2 * actions ** min(depth + 1, 64))
    waits, leaves, nodes = length // 3, actions ** (depth - 1), (actions**depth - 1) // (actions - 1)
    if count("best", best, minimum=0) >= waits * leaves * actions:
        raise ValueError(f"best must be below {waits * leaves * actions}, the number of instances, got {best}")
    good, first_leaf = nodes + 1, nodes - leaves + 1  # state 0 waits, states 1 to `nodes` are the tree
    successors, (is_best, rewards) = (
        np.zeros((length, good + 2, actions, 2), int),
        np.zeros((2, length, good + 2, actions)),
    )
    successors[:, 0] = 1
    successors[: waits - 1, 0, 0] = 0
    successors[:, 1:first_leaf] = np.arange(2, good).reshape(1, -1, actions, 1)
    successors[:, first_leaf:good] = good, good + 1
    successors[:, good], successors[:, good + 1], rewards[waits + depth :, good] = good, good + 1, 1
    stage, leaf, action = np.unravel_index(int(best), (waits, leaves, actions))
    is_best[depth + stage, first_leaf + leaf, action] = 1
    chances = 0.5 + epsilon * np.stack([is_best, -is_best], -1)
    return Episodic([MDP.from_successors(*each) for each in zip(successors, chances, rewards, strict=True)])
