"""UCB1, and what the learners that play the highest upper confidence bound share."""

import abc

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class UpperConfidence(Learner):
    """Play each of the state's arms once, and from then on one of highest index."""

    _allowed_noise = 0
    _made_for = AVERAGE_REWARD

    @abc.abstractmethod
    def index(self, means: jax.Array, pulls: jax.Array, total: jax.Array) -> jax.Array:
        """[A] from the mean reward and the pulls of each arm, and the pulls of all arms. Counts are floats from 1."""

    def act(self, memory: None, experience: Experience, key: jax.Array) -> jax.Array:
        state = experience.state
        visits = read(experience.visits, state)
        total = jnp.maximum(visits.sum(), 1).astype(float)
        indices = self.index(read(experience.reward_mean, state), read(experience.samples, state), total)
        return choose_best(key, jnp.where(visits == 0, jnp.inf, indices), read(experience.mask, state))


class UCB1(UpperConfidence):
    scale: Number

    name = "ucb1"

    def index(self, means: jax.Array, pulls: jax.Array, total: jax.Array) -> jax.Array:
        return means + self.scale * jnp.sqrt(2 * jnp.log(total) / pulls)


class SubGaussianUCB1(UCB1):
    sigma: Number

    @property
    def _allowed_noise(self) -> Number:  # type: ignore[override]
        return self.sigma

    def index(self, means: jax.Array, pulls: jax.Array, total: jax.Array) -> jax.Array:
        return UCB1(2 * self.sigma * self.scale).index(means, pulls, total)


def ucb1(*, scale: Number = 1.0, subgaussian: Number | None = None) -> Learner:
    """UCB1 (Auer, Cesa-Bianchi and Fischer, Machine Learning 47, 2002), for bandits.

    After one pull of each arm, it plays an arm that maximises r̂(a) + √(2 log t / N(a)), where t counts the pulls
    made so far. With gaps Δ, its expected regret is at most 8 Σ log T / Δ + (1 + π²/3) Σ Δ over the worse arms.

    Departures: ties are broken at random, and so is the order of the first pulls. On an MDP with several states it
    runs one bandit in each, with t = N(s). It then ignores where actions lead, and its regret is in general linear.

    Args:
        scale: multiplies the radius. The guarantee holds from 1 up.
        subgaussian: for unbounded noise, the sub-Gaussian scale σ of any arm's reward around its mean, as a share of
            the reward range. The radius is multiplied by 2 σ, and the first term of the bound by 4 σ².

    >>> import jaxregret as rg
    >>> rg.learners.ucb1(scale=0.5)
    UCB1(scale=0.5)
    """
    scale = number("scale", scale, "[0, inf)")
    return (
        UCB1(scale) if subgaussian is None else SubGaussianUCB1(scale, number("subgaussian", subgaussian, "[0, inf)"))
    )
