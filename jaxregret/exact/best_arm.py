"""How many pulls it takes to identify a bandit's best arm, and how they are best shared among the arms."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.checks import Number, is_traced, number
from jaxregret.core.pytree import PyTree
from jaxregret.core.text import aligned
from jaxregret.exact.batching import for_analysis, is_invalid
from jaxregret.exact.report import listed, printed, spread
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.noise import Gaussian

Divergence: TypeAlias = Callable[[jax.Array, jax.Array], jax.Array]


class CharacteristicTime(PyTree):
    """The characteristic time of a bandit and the optimal shares of its arms, as `characteristic_time` returns them.

    Attributes:
        time: [] T*. It is inf if the best arms tie, and 0 if there is only one arm.
        shares: [A] w*, the share of the pulls that each arm gets from a learner that meets the bound.
    """

    time: jax.Array
    shares: jax.Array

    def lower_bound(self, delta: Number) -> jax.Array:
        """The lower bound T* kl(δ, 1 − δ) on the expected stopping time.

        It holds for any learner that errs with probability at most δ on every bandit.
        """
        delta = jnp.minimum(number("delta", delta, "(0, 1)"), 0.5)
        return jnp.where(delta < 0.5, self.time * (1 - 2 * delta) * jnp.log((1 - delta) / delta), 0)

    @printed
    def __repr__(self) -> str:
        shares = spread(self.shares) if self.time.ndim else listed(self.shares)
        return aligned([("time", spread(self.time)), ("shares", shares)])


def characteristic_time(mdp: MDP) -> CharacteristicTime:
    """The characteristic time T* of a bandit, and the optimal shares w* (Garivier and Kaufmann, COLT 2016).

    1 / T* is the largest over all shares w of min_j [w_1 kl(μ_1, u_j) + w_j kl(μ_j, u_j)], where arm 1 is the best
    and u_j is the mean of μ_1 and μ_j weighted by their shares. The rewards must be Bernoulli, or Gaussian with
    one scale.

    >>> import jaxregret as rg
    >>> found = rg.exact.characteristic_time(rg.envs.bandit([0.5, 0.45, 0.43, 0.4]))
    >>> print(f"{found.time:.2f}, {found.shares[0]:.3f}, {found.lower_bound(0.1):.0f}")
    989.79, 0.417, 1740
    """
    if not has_characteristic_time(require_mdp(mdp)):
        raise ValueError(
            "the characteristic time is for one state, with noise='bernoulli' or with Gaussian noise that has the same "
            f"scale for every arm, but this is {mdp!r}"
        )
    return _characteristic_time(mdp)


def has_characteristic_time(mdp: MDP) -> bool:
    if mdp.num_states > 1 or mdp.outcomes or not isinstance(mdp.noise, Gaussian):
        return mdp.num_states == 1 and mdp.noise == "bernoulli"
    return is_traced(mdp.noise.scale) or not np.ptp(np.reshape(mdp.noise.scale, (*mdp.batch_shape, -1)), axis=-1).any()


@for_analysis
def _characteristic_time(mdp: MDP) -> CharacteristicTime:
    (low, high), means, exists, is_sound = mdp.reward_range, mdp.mean_rewards[0], mdp.mask[0], ~is_invalid(mdp)
    kl, variance = bernoulli_kl, jnp.ones(())
    if isinstance(mdp.noise, Gaussian):
        scales = jnp.ravel(mdp.noise.scale) / (high - low)
        kl, variance, is_sound = gaussian_kl, scales[0] ** 2, is_sound & (jnp.ptp(scales) == 0)
    shares, time = optimal_shares((means - low) / (high - low), exists, kl, iterations=100, tolerance=1e-14)
    time = jnp.where(jnp.isinf(time), time, variance * time)
    return CharacteristicTime(*(jnp.where(is_sound, x, jnp.nan) for x in (time, shares)))


def bernoulli_kl(p: jax.Array, q: jax.Array) -> jax.Array:
    """The KL divergence between Bernoulli distributions, written in p − q to stay accurate for near means."""
    limits = jnp.finfo(jnp.result_type(p, q))

    def term(own: jax.Array, excess: jax.Array, other: jax.Array) -> jax.Array:
        return own * jnp.log1p(jnp.maximum(excess / jnp.maximum(other, limits.tiny**0.5), limits.eps - 1))

    return term(p, p - q, q) + term(1 - p, q - p, 1 - q)


def gaussian_kl(p: jax.Array, q: jax.Array) -> jax.Array:
    """The KL divergence between Gaussian distributions of variance 1 with the means p and q."""
    return (p - q) ** 2 / 2


def optimal_shares(
    means: jax.Array, exists: jax.Array, kl: Divergence, *, iterations: int, tolerance: float
) -> tuple[jax.Array, jax.Array]:
    """Return the [A] optimal shares w*, and T*. If several arms tie for the best, they share equally and T* is inf.

    With x_j = w_j / w_1, the optimum gives every worse arm the same level kl(μ_1, u_j) + x_j kl(μ_j, u_j), and has
    Σ kl(μ_1, u_j) / kl(μ_j, u_j) = 1. The iteration takes a step toward each condition in turn. Both steps are exact
    for Gaussian laws, where 1 / level is linear in 1 / x_j and the sum is Σ x_j².
    """
    best = jnp.where(exists, means, -jnp.inf).max()
    is_best = exists & (means >= best - tolerance)
    is_worse = exists & ~is_best
    others = jnp.where(is_worse, means, best + jnp.where(best > 0.5, -0.25, 0.25))  # any mean that keeps kl finite
    is_second = is_worse & (means == jnp.where(is_worse, means, -jnp.inf).max())

    def divergences(ratios: jax.Array) -> tuple[jax.Array, jax.Array]:
        pooled = best + (others - best) * ratios / (1 + ratios)
        return kl(best, pooled), kl(others, pooled)

    def of_second(values: jax.Array) -> jax.Array:
        return jnp.where(is_second, values, 0).max()

    def improved(_: jax.Array, ratios: jax.Array) -> jax.Array:
        of_best, of_other = divergences(ratios)
        levels = of_best + ratios * of_other
        newton = 1 / ratios + (levels / of_second(levels) - 1) * levels / (of_other * ratios**2)
        ratios = jnp.where(is_worse, 1 / jnp.maximum(newton, 1 / of_second(ratios)), 1)
        of_best, of_other = divergences(ratios)
        return jnp.where(is_worse, ratios / jnp.sqrt(jnp.where(is_worse, of_best / of_other, 0).sum()), 1)

    ratios = lax.fori_loop(0, iterations, improved, jnp.ones_like(means))
    (of_best, of_other), is_tied = divergences(ratios), is_best.sum() > 1
    weights = jnp.where(is_worse & ~is_tied, ratios, is_best)
    time = jnp.where(is_worse.any(), weights.sum() / of_second(of_best + ratios * of_other), 0)
    return weights / weights.sum(), jnp.where(is_tied, jnp.inf, time)
