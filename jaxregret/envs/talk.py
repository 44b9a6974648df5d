"""The example of Auer's talk."""

from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise


def switching(*, noise: str | Noise = "none") -> MDP:
    """Two states in which action 0 stays and pays 0.5, and action 1 moves to the other state and pays 0.

    It shows why an optimist cannot change policy too often (slide 10 of Auer's 2007 talk, rebuilt from the slide's
    text). The state that was visited less always looks better, so a learner that knows the transitions and plans
    exactly at every step goes stay, stay, switch for ever, and loses 1/6 a step. docs/talk.md runs it.

    >>> import jaxregret as rg
    >>> rg.envs.switching().mean_rewards.tolist()
    [[0.5, 0.0], [0.5, 0.0]]
    """
    return MDP.from_arrays(
        [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0.5, 0], [0.5, 0]], noise=noise, layout="states-first"
    )
