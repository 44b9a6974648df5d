"""The four MDPs that go by the name RiverSwim."""

from typing import Any, NamedTuple

import numpy as np

from jaxregret.core.checks import Number, count, is_traced, number, one_of
from jaxregret.core.limits import check_before_building
from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise

LEFT, RIGHT = 0, 1
_JUMP = 0.01


class _River(NamedTuple):
    """The probabilities (left, stay, right) of swimming right, and the rewards at the two banks."""

    first: tuple[float, float, float]
    middle: tuple[float, float, float]
    last: tuple[float, float, float]
    small_reward: float
    large_reward: float


_STRONG_CURRENT = (0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3, 0)
_VARIANTS = {
    "osband": _River((0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6, 0), 0.005, 1),
    "bourel": _River((0, 0.6, 0.4), (0.05, 0.55, 0.4), (0.05, 0.95, 0), 0.005, 1),
    "strehl-littman": _River(*_STRONG_CURRENT, 5, 10_000),
    "ergodic": _River(*_STRONG_CURRENT, 0.2, 1),
}


def riverswim(
    states: int = 6,
    *,
    variant: str = "osband",
    noise: str | Noise = "none",
    forward: Number | None = None,
    backward: Number | None = None,
) -> MDP:
    """A chain in which action 0 drifts left to a small reward and action 1 swims right, toward a large one.

    Args:
        states: the length of the chain.
        variant: "osband" (Osband, Russo and Van Roy 2013), "bourel" (the experiments of Bourel, Maillard and
            Talebi 2020), "strehl-littman" (the original, with rewards up to 10,000) or "ergodic" (Wei et al.
            2020, where any move may jump to a random state). docs/environments.md has their tables.
        noise: as in `MDP.from_arrays`.
        forward, backward: the probabilities that a swimmer between the banks moves right, and is swept left, in place
            of the variant's. Staying takes the rest. They may be traced.

    >>> import jaxregret as rg
    >>> rg.envs.riverswim(6).transitions[0, 1]
    Array([0.4, 0.6, 0. , 0. , 0. , 0. ], dtype=float32)
    """
    river = _VARIANTS[one_of("variant", variant, _VARIANTS)]
    states = count("states", states, minimum=3 if variant == "strehl-littman" else 2)
    check_before_building(states, 2, 3 + states * (variant == "ergodic"))
    neighbours = np.clip(np.arange(states)[:, None] + [-1, 0, 1], 0, states - 1)
    successors = np.stack([neighbours, neighbours], axis=1)
    probabilities = np.tile([(1.0, 0, 0), (0, 0, 0)], (states, 1, 1))
    probabilities[0, RIGHT], probabilities[-1, RIGHT] = river.first, river.last
    rewards = np.zeros(probabilities.shape)
    rewards[0, LEFT], rewards[-1, RIGHT] = river.small_reward, river.large_reward
    start = np.arange(states) == 0

    if variant == "strehl-littman":
        rewards[-1, RIGHT, 0] = 0  # a swimmer who is swept back earns nothing
        start = np.isin(np.arange(states), (1, 2)) / 2
    if variant == "ergodic":
        probabilities[:, LEFT, 0] -= _JUMP
        probabilities[:-1, RIGHT, 2] -= _JUMP
        probabilities[-1, RIGHT, 1] -= _JUMP
        anywhere = np.tile(np.arange(states), (states, 2, 1))
        successors = np.concatenate([successors, anywhere], axis=-1)
        probabilities = np.concatenate([probabilities, np.full(anywhere.shape, _JUMP / states)], axis=-1)
        rewards = rewards[..., 0]
    # Only the middle probabilities may be traced, so they are added last, without writing into a NumPy array.
    for slot, probability in enumerate(_middle_probabilities(river, backward, forward)):
        cells = np.zeros(probabilities.shape)
        cells[1:-1, RIGHT, slot] = 1
        probabilities = probabilities + cells * probability
    return MDP.from_successors(
        successors, probabilities, rewards, start=start, noise=noise, reward_range=(0, river.large_reward)
    )


def _middle_probabilities(river: _River, backward: Number | None, forward: Number | None) -> tuple[Any, Any, Any]:
    left = river.middle[0] if backward is None else number("backward", backward, "[0, 1]")
    right = river.middle[2] if forward is None else number("forward", forward, "[0, 1]")
    stay = 1 - left - right
    if is_traced(stay):
        return left, stay, right
    if (stay := round(float(stay), 12)) < 0:
        raise ValueError(f"forward + backward is a probability, so it must be at most 1, got {right:g} + {left:g}")
    return left, stay, right
