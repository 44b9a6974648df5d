"""Bandits, as MDPs with one state."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.checks import Number, count, is_traced, number
from jaxregret.model.mdp import MDP
from jaxregret.model.validation import floats, namespace
from jaxregret.noise import Noise, gaussian

_WIDEST_DRAW = 7.0  # no draw of `noise.gaussian(1)` is further from 0


def bandit(
    means: ArrayLike | Sequence[Number] = (0.9, 0.8),
    *,
    noise: str | Noise = "bernoulli",
    reward_range: ArrayLike | Sequence[Number] | None = None,
) -> MDP:
    """A bandit with one arm for each mean. By default arm a pays 1 with probability means[a], and otherwise 0.

    Args:
        means: [A] the mean reward of each arm.
        noise: as in `MDP.from_arrays`.
        reward_range: (low, high). Bernoulli and uniform rewards depend on it, and their default is (0, 1). With any
            other noise the means can be any numbers, and the default is the smallest range that holds the means and
            [0, 1].

    >>> import jaxregret as rg
    >>> rg.envs.bandit([0.9, 0.8, 0.5])
    MDP(states=1, actions=3, noise='bernoulli')
    >>> rg.envs.bandit([-2, 3.5], noise=rg.noise.gaussian(1)).reward_range.tolist()
    [-2.0, 3.5]
    """
    arms = floats("means", means)
    if arms.ndim != 1 or not arms.size:
        raise ValueError(f"means must list one number for each arm, such as [0.9, 0.8], got shape {arms.shape}")
    if reward_range is None and noise in ("bernoulli", "uniform"):
        reward_range = (0.0, 1.0)
        for arm, mean in enumerate(() if is_traced(arms) else arms):
            if not 0 <= mean <= 1:
                raise ValueError(
                    f"the mean of arm {arm} must lie in [0, 1], got {mean}. For other means, pass a reward_range, or "
                    "a noise such as noise.gaussian(1)"
                )
    elif reward_range is None:
        xp = namespace(arms)
        reward_range = xp.stack([xp.where(arms < 0, arms, 0).min(), xp.where(arms > 1, arms, 1).max()])
    return MDP.from_arrays(np.ones((1, len(arms), 1)), arms[None], noise=noise, reward_range=reward_range)


def testbed(key: jax.Array, arms: int = 10, *, mean: Number = 0.0) -> MDP:  # noqa: PT028
    """The ten-armed testbed of Sutton and Barto (2018, section 2.3). With `fresh`, each seed draws its own.

    Each arm's mean is drawn from Normal(mean, 1), and each reward from Normal(the arm's mean, 1). The reward range is
    mean ± 7 whatever is drawn, so that it tells a learner nothing of the best arm.

    Args:
        key: the random key that draws the arms' means.
        arms: the number of arms.
        mean: the mean of those means. The book's figure for the gradient bandit uses 4.

    >>> import jaxregret as rg
    >>> import jax
    >>> rg.envs.testbed(jax.random.key(0))
    MDP(states=1, actions=10, noise=Gaussian)
    """
    mean, noise = number("mean", mean, "(-inf, inf)"), gaussian(1.0)
    means = mean + jax.vmap(noise.draw)(bits.as_key(bits.streams(bits.as_words(key), count("arms", arms))))
    return bandit(means, noise=noise, reward_range=[mean - _WIDEST_DRAW, mean + _WIDEST_DRAW])
