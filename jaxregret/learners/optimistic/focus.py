"""FOCUS: discounted value iteration with a bonus, among values of a bounded span."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.tables import gather, row_sum
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.estimates import EmpiricalTransitions, KnownRewards
from jaxregret.ingredients.confidence.protocol import log_over
from jaxregret.ingredients.epochs import PowersOfTwo
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import IterativePlanner, Plan
from jaxregret.ingredients.planners.value_iteration import value_iteration
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


class ClippedWithBonus(IterativePlanner):
    """It plans in the observed frequencies, whatever the region. Each step is averaged with the last, at a weight α."""

    span: Number | None
    delta: Number
    scale: Number
    alpha: Number = 0.9
    max_sweeps: int = 100_000

    knows = ("horizon",)

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        (states, actions), mask, horizon = (
            experience.mask.shape,
            experience.mask,
            experience.known.horizon.astype(float),
        )
        span = jnp.maximum(jnp.sqrt(horizon / (float(states) ** 3 * actions)), 1) if self.span is None else self.span
        rate = self.scale**2 * log_over(9.0 * states**2 * actions * horizon, self.delta) / experience.samples
        (successors, frequencies), is_new = experience.empirical, experience.visits == 0

        def optimistic(values: jax.Array) -> jax.Array:
            reached, average = gather(values, successors), values.mean()
            mean = row_sum(frequencies * reached)
            variance = row_sum(frequencies * (reached - mean[..., None]) ** 2)
            variance = jnp.where(is_new, ((values - average) ** 2).mean(), variance)
            later = jnp.where(is_new, average, mean) + jnp.maximum(4 * jnp.sqrt(variance * rate), 32 * span * rate)
            return jnp.where(mask, rewards + (later - later / horizon), -jnp.inf)

        def backup(values: jax.Array) -> jax.Array:
            q = optimistic(values)
            return self.alpha * jnp.minimum(q, q.max(-1).min() + span) + (1 - self.alpha) * values[:, None]

        plan = value_iteration(backup, mask, key, self.alpha / experience.time, self.max_sweeps, values)
        q = optimistic(plan.values)
        policy = choose_best(key, q, mask, 2 * jnp.finfo(q.dtype).eps * (1 + q.max(-1, keepdims=True)))
        return plan.replace(policy=policy, gain=plan.gain / self.alpha, residual=plan.residual / self.alpha)


def focus(span: Number | None = None, *, delta: Number = 0.05, scale: Number = 1.0) -> ModelBased:
    """FOCUS (Zamir, Zurek and Chen, COLT 2026). It is told the mean rewards and the horizon T.

    Whenever a count reaches a power of 2, it finds the fixed point of the following, and then acts greedily on Q:

        V = min(max_a Q, min max_a Q + H),   Q = r + γ p̂·V + γ max(4 √(Var(V) U / N), 32 H U / N),

    with γ = 1 − 1/T and U = log(9 S² A T / δ). An unvisited pair leads anywhere with equal probability. On a weakly
    communicating MDP whose bias has the span c, the regret is Õ(√(c S A T) + c S² A) for H = 2 c.

    Departures: the paper repeats this about T log T times. Here the steps are damped, start from the last plan and stop
    once their change has a span below 1/t, since a constant in V changes no action. Ties are broken at random.

    Args:
        span: H, in units of the width of the reward range. By default √(T / (S³ A)) and at least 1, which needs no
            knowledge, and has the regret Õ(√((c + 1) S A T) + c² S³ A).
        delta: the probability that the guarantee fails.
        scale: multiplies the first bonus, and its square the second, which keeps the iteration monotone.

    >>> import jaxregret as rg
    >>> rg.learners.focus(13).knows
    ('horizon', 'rewards')
    """
    planner = ClippedWithBonus(None if span is None else number("span", span, "[1, inf)"), *checked_radii(delta, scale))
    return ModelBased(EmpiricalTransitions(), KnownRewards(), PowersOfTwo(), planner, name="focus")
