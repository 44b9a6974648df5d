"""The MDPs behind the √(D S A T) lower bound of Jaksch, Ortner and Auer (JMLR 11, 2010, section 6)."""

import numpy as np

from jaxregret.core.checks import Number, count, is_traced, number
from jaxregret.core.limits import check_before_building
from jaxregret.model.mdp import MDP
from jaxregret.model.validation import namespace
from jaxregret.noise import Noise


def gadget(delta: Number = 0.1, epsilon: Number = 0.05, *, actions: int = 2, noise: str | Noise = "none") -> MDP:
    """Two states, of which state 0 pays 0 and state 1 pays 1. Every action changes state with probability δ.

    The exception is the last action in state 0, which does so with probability δ + ε. The optimal gain is
    (δ + ε) / (2δ + ε), the other actions in state 0 have the gap ε / (2δ + ε), and the diameter is 1/δ.

    >>> import jaxregret as rg
    >>> rg.envs.gadget(0.25, 0.25).transitions[0].tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    actions = count("actions", actions)
    return _linked_gadgets(1, actions, actions, delta, epsilon, noise)


def lower_bound(
    states: int = 10, actions: int = 10, delta: Number = 0.1, epsilon: Number = 0.05, *, noise: str | Noise = "none"
) -> MDP:
    """k = S/2 copies of `gadget`, linked in a tree, of which only the last has the better action.

    Copy i has the states 2i, which pays 0, and 2i + 1. With A' = ⌊(A − 1)/2⌋, the first A' actions are the gadget's.
    From state 2i, action A' leads to the parent copy and the next A' actions to the children. These pay 0, and stay
    put where there is no such copy and in the odd states. The better action is A' − 1 in state S − 2.

    The diameter is at most 2/δ plus twice the depth of the tree. The gain and the better action's advantage are the
    gadget's. For a horizon T, an ε of the order of √(δ k A' / T) is the hardest: too small to detect in time.

    Args:
        states: S, which must be even.
        actions: A, at least 3.
        delta: δ. The paper takes 4/D for an MDP of diameter at most D.
        epsilon: ε.
        noise: as in `MDP.from_arrays`.
    """
    states, actions = count("states", states, minimum=2), count("actions", actions, minimum=3)
    if states % 2:
        raise ValueError(f"states must be even, since each copy of the gadget has two, got {states}")
    return _linked_gadgets(states // 2, actions, (actions - 1) // 2, delta, epsilon, noise)


def _linked_gadgets(copies: int, actions: int, arms: int, delta: Number, epsilon: Number, noise: str | Noise) -> MDP:
    """Copies of the gadget in a tree with `arms` branches at each node.

    The first `arms` actions act within a copy, and the others move along the tree.
    """
    delta, epsilon = number("delta", delta, "(0, 1]"), number("epsilon", epsilon, "[0, 1)")
    if not is_traced(delta, epsilon) and delta + epsilon > 1:
        raise ValueError(f"delta + epsilon is a probability, so it must be at most 1, got {delta} + {epsilon}")
    check_before_building(2 * copies, actions, 2)
    state, action = np.indices((2 * copies, actions))
    copy, paying, is_arm = state // 2, state % 2 == 1, action < arms
    linked = np.where(action == arms, (copy - 1) // arms, copy * arms + action - arms)
    is_link = ~paying & (action <= 2 * arms) & (linked >= 0) & (linked < copies)
    away = np.where(is_arm, state ^ 1, np.where(is_link, 2 * linked, state))
    is_better = (state == 2 * copies - 2) & (action == arms - 1)
    leaving = delta * is_arm + epsilon * is_better + ~is_arm
    probabilities = namespace(leaving).stack([leaving, 1 - leaving], axis=-1)
    return MDP.from_successors(np.stack([away, state], axis=-1), probabilities, paying & is_arm, noise=noise)
