"""Tsallis-INF, which does well on random and on adversarial rewards without being told which it has."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number, one_of
from jaxregret.core.pytree import static
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read, write
from jaxregret.ingredients.choice import choose
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class TsallisINF(Learner):
    """Tsallis-INF. Its memory is an [S, 3, A] table.

    For each state it holds the probabilities of the next action, and then the two parts of a `RunningSum` of the
    estimated losses.
    """

    estimator: str = static()
    scale: Number = 1.0

    name = "tsallis_inf"
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    def rate(self, step: jax.Array) -> jax.Array:
        return (2 if self.estimator == "importance_weighted" else 4) / (self.scale * jnp.sqrt(step))

    def init(self, experience: Experience) -> jax.Array:
        mask = experience.mask
        return jnp.zeros((len(mask), 3, mask.shape[1])).at[:, 0].set(mask / mask.sum(-1, keepdims=True))

    def act(self, memory: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        return choose(key, read(memory, experience.state, 0))

    def observe(self, memory: jax.Array, experience: Experience, transition: Transition) -> jax.Array:
        state, action, reward, _ = transition
        (weights, total, remainder), mask = read(memory, state), read(experience.mask, state)
        step = read(experience.visits, state).sum().astype(float)
        baselines = 0.5 * (weights >= self.rate(step) ** 2) * (self.estimator == "reduced_variance")
        surprise = (1 - jnp.clip(reward, 0, 1) - read(baselines, action)) / read(weights, action)
        losses = RunningSum(total, remainder).add(amount=baselines + surprise * (jnp.arange(len(mask)) == action))
        excess = losses.total - jnp.where(mask, losses.total, jnp.inf).min() + losses.remainder
        weights = tsallis_weights(jnp.where(mask, self.rate(step + 1) / 2 * excess, jnp.inf))
        return write(memory, state, value=jnp.stack([weights, losses.total, losses.remainder]))


def tsallis_weights(losses: jax.Array) -> jax.Array:
    """[A] the weights 1 / (loss + x)² that sum to 1.

    (Σ weights)^(−1/2) is concave in x, and nearly straight, so Newton's method climbs to the root in a few steps.
    """
    losses -= losses.min()

    def climb(_: jax.Array, x: jax.Array) -> jax.Array:
        roots = 1 / (losses + x)
        total = (roots**2).sum()
        return x + total * (jnp.sqrt(total) - 1) / (roots**3).sum()

    weights = 1 / (losses + lax.fori_loop(0, 3 + len(losses).bit_length() // 3, climb, jnp.ones(()))) ** 2
    return weights / weights.sum()


def tsallis_inf(*, estimator: str = "reduced_variance", scale: Number = 1.0) -> Learner:
    """Tsallis-INF (Zimmert and Seldin, JMLR 22, 2021), for bandits with random or arbitrary rewards.

    It keeps an estimate L(a) of each arm's total loss, where a loss ℓ is 1 − the reward. At step t it plays arm a with
    probability w(a) = 4 / (η (L(a) − x))², with the x that makes these sum to 1. By default η = 4 / √t. Each arm with
    w ≥ η² has the baseline B = 1/2, and the others have 0. Every arm's L grows by its B, and the L of the pulled arm
    grows by a further (ℓ − B) / w.

    Against any rewards, as in `simulate_adversarial`, its expected regret is at most 2 √(A T) + 14 A log T + 16.
    On random rewards with one best arm it is also O(Σ log T / Δ).

    Departures: on an MDP with several states it runs one bandit in each.

    Args:
        estimator: "reduced_variance", as above, or "importance_weighted", which has no baselines and η = 2 / √t.
        scale: divides η, so a larger one explores more. The guarantees are for 1.
    """
    estimator = one_of("estimator", estimator, ("reduced_variance", "importance_weighted"))
    return TsallisINF(estimator, number("scale", scale, "[1e-3, 1e3]"))
