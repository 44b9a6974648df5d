"""Confidence bounds whose radii depend on the counts alone, as in UCRL, UCRL2 and KL-UCRL."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number
from jaxregret.ingredients.confidence.protocol import (
    ConfidenceSet,
    RewardBound,
    RewardInterval,
    WithRadius,
    capped,
    log_over,
)
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.box import Box
from jaxregret.ingredients.regions.kl_ball import KLBall
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Region


class HoeffdingBox(ConfidenceSet):
    """UCRL's set: |p(s'|s, a) − p̂(s'|s, a)| ≤ scale·√(3 log t / N(s, a)) for each s'.

    A pair that has not been played may lead anywhere.
    """

    scale: Number = 1.0

    def radius(self, experience: Experience) -> jax.Array:
        return self.scale * jnp.sqrt(3 * jnp.log(experience.time) / experience.samples)

    def __call__(self, experience: Experience) -> Region:
        return Box.around(experience.empirical, self.radius(experience))


class WeissmanBall(ConfidenceSet, WithRadius):
    """UCRL2's set: ‖p(·|s, a) − p̂(·|s, a)‖₁ ≤ scale·√(14 S log(2 A t / δ) / max(1, N(s, a)))."""

    def radius(self, experience: Experience) -> jax.Array:
        confidence = log_over(2 * experience.num_actions * experience.time, self.delta)
        return self.scale * jnp.sqrt(14 * experience.num_states * confidence / experience.samples)

    def __call__(self, experience: Experience) -> Region:
        return L1Ball(experience.empirical, self.radius(experience))


class HoeffdingRewards(RewardInterval):
    """UCRL2's bound: r̂(s, a) + scale·√(7 log(2 S A t / δ) / (2 max(1, N(s, a)))), at most 1."""

    def _radius(self, experience: Experience) -> jax.Array:
        confidence = log_over(2 * experience.mask.size * experience.time, self.delta)
        return jnp.sqrt(3.5 * confidence / experience.samples)


class SubGaussianRewards(HoeffdingRewards):
    """UCRL2's bound for σ-sub-Gaussian noise, σ being a share of the reward range: its radius times 2 σ.

    A reward within the range has σ = 1/2. For normal noise, σ is the standard deviation.
    """

    sigma: Number = 0.5

    @property
    def _allowed_noise(self) -> Number:  # type: ignore[override]
        return self.sigma

    def __call__(self, experience: Experience) -> jax.Array:
        return HoeffdingRewards(self.delta, 2 * self.sigma * self.scale)(experience)


class AuerRewards(RewardBound):
    """UCRL's radius, applied to rewards: r̂(s, a) + scale·√(3 log t / N(s, a)), at most 1."""

    scale: Number = 1.0

    _allowed_noise = 0

    def __call__(self, experience: Experience) -> jax.Array:
        return capped(experience, experience.reward_mean + HoeffdingBox(self.scale).radius(experience))


class FilippiBall(ConfidenceSet, WithRadius):
    """KL-UCRL's set (Filippi, Cappé and Garivier 2010): KL(p̂ ‖ p) ≤ scale·C / N(s, a). It is told the horizon T.

    C = S (B + (1 + 1/B') log B'), with B = log(2e S² A log(T) / δ) and B' = B + 1 / log T.
    """

    knows = ("horizon",)

    def radius(self, experience: Experience) -> jax.Array:
        states, log_horizon = experience.num_states, _log_horizon(experience)
        confidence = log_over(2 * jnp.e * states * experience.mask.size * log_horizon, self.delta)
        shifted = confidence + 1 / log_horizon
        return self.scale * states * (confidence + (1 + 1 / shifted) * jnp.log(shifted)) / experience.samples

    def __call__(self, experience: Experience) -> Region:
        return KLBall(experience.empirical, self.radius(experience))


class FilippiRewards(RewardInterval):
    """KL-UCRL's bound: r̂ + scale·√(log(4 S A log(T) / δ) / (1.99 N(s, a))), at most 1. It is told the horizon T."""

    knows = ("horizon",)

    def _radius(self, experience: Experience) -> jax.Array:
        confidence = log_over(4 * experience.mask.size * _log_horizon(experience), self.delta)
        return jnp.sqrt(confidence / (1.99 * experience.samples))


def _log_horizon(experience: Experience) -> jax.Array:
    return jnp.log(jnp.maximum(experience.known.horizon, 2).astype(float))
