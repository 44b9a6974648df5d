"""Small MDPs from the literature, each of which is hard for one kind of learner."""

import numpy as np

from jaxregret.core.checks import Number, number
from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise

_ENTRY_CHANCES = (1, 0.15, 0.1, 0.05, 0.03, 0.01)
_PAYMENTS = (50, 133, 300, 800, 1660, 6000)


def six_arms(*, noise: str | Noise = "none") -> MDP:
    """SixArms (Strehl and Littman 2008): the richer a room, the harder it is to enter. Rewards go up to 6,000.

    From the hub, state 0, action i enters room i + 1 with probability (1, .15, .1, .05, .03, .01)[i]. There it stays
    and pays (50, 133, 300, 800, 1660, 6000)[i], and the other actions return to the hub. In room 1, only action 4
    returns, and all the others stay and pay 50.
    """
    transitions, rewards = np.zeros((7, 6, 7)), np.zeros((7, 6))
    for arm, (chance, payment) in enumerate(zip(_ENTRY_CHANCES, _PAYMENTS, strict=True)):
        room = arm + 1
        stays = np.arange(6) != 4 if room == 1 else np.arange(6) == arm
        transitions[0, arm, [0, room]] = 1 - chance, chance
        transitions[room, stays, room], transitions[room, ~stays, 0], rewards[room, stays] = 1, 1, payment
    return MDP.from_arrays(transitions, rewards, noise=noise, reward_range=(0, max(_PAYMENTS)))


def three_state(delta: Number = 0.005, *, noise: str | Noise = "none") -> MDP:
    """An MDP with diameter 1/δ whose bias has a span of only 1/(1 − δ) (Fruit, Pirotta, Lazaric and Ortner 2018).

    State 0 pays 0 and leads to state 1 with probability δ, else to 2. State 1 pays 1/3 and leads to 0. State 2
    pays 2/3 and alone has two actions: action 0 leads to state 1 with probability δ, else to 0, and action 1 stays.

    Args:
        delta: δ. At 0, state 1 cannot be reached and the diameter is infinite.
        noise: as in `MDP.from_arrays`.
    """
    delta = number("delta", delta, "[0, 1]")
    successors = [[[1, 2], [0, 0]], [[0, 0], [1, 1]], [[0, 1], [2, 2]]]
    surely = [1, 0]
    probabilities = [[[delta, 1 - delta], surely], [surely, surely], [[1 - delta, delta], surely]]
    rewards = [[0, 0], [1 / 3, 0], [2 / 3, 2 / 3]]
    mask = [[True, False], [True, False], [True, True]]
    return MDP.from_successors(successors, probabilities, rewards, mask=mask, noise=noise)


def switching(*, noise: str | Noise = "none") -> MDP:
    """Two states in which action 0 stays and pays 0.5, and action 1 moves to the other state and pays 0.

    It shows why an optimistic learner must not change its policy too often (slide 10 of Auer's 2007 talk, rebuilt from
    the slide's text). The state that was visited less always looks better, so a learner that knows the transitions and
    plans exactly at every step repeats "stay, stay, switch" for ever, and loses 1/6 a step. docs/talk.md runs it.
    """
    return MDP.from_arrays(
        [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0.5, 0], [0.5, 0]], noise=noise, layout="states-first"
    )
