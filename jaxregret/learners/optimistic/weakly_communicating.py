"""SCAL, SCAL+, FOCUS and TUCRL, the optimistic learners whose regret stays small where the diameter is infinite."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.tables import row_sum
from jaxregret.ingredients.bonuses import mean_and_variance
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.bernstein import (
    MaurerPontilBox,
    MaurerPontilRewards,
    maurer_pontil,
)
from jaxregret.ingredients.confidence.protocol import (
    ConfidenceSet,
    EmpiricalTransitions,
    KnownRewards,
    RewardBound,
    WithRadius,
    log_over,
)
from jaxregret.ingredients.epochs import Doubling, EpochRule, PowersOfTwo, as_epoch_rule
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import IterativePlanner, Plan
from jaxregret.ingredients.planners.value_iteration import SpanConstrained, value_iteration
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Point, Region
from jaxregret.ingredients.rows import Rows
from jaxregret.learners.arguments import checked_radii
from jaxregret.learners.model_based import ModelBased


def scal(
    span: Number, *, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling"
) -> ModelBased:
    """SCAL (Fruit, Pirotta, Lazaric and Ortner, ICML 2018). It must be given a bound c on the span of the bias.

    With N = max(1, N(s, a)) and L = log(2 S A t / δ), each mean reward and each transition probability lies within

        √(14 v̂ L / N) + 49 L / (3 max(1, N − 1))

    of its estimate, v̂ being the empirical variance; the constants are those of the authors' code. The planner,
    `SpanConstrained`, is optimistic only among values of span at most c, and its policy may be random. The regret
    on a weakly communicating MDP grows as c √T, up to logarithms, even where the diameter is infinite.

    Departures: the planner converges by averaging its steps, with no change to the transitions, and it starts from
    the last plan. An epoch ends as soon as a count has doubled, without waiting for that pair to be drawn again.
    The variance of the rewards is divided by N, where that code has N − 1.

    Args:
        span: c, in units of the width of the reward range. Below the true span the regret can be linear.
        delta, scale, epochs: as in `ucrl2`.
    """
    radii, planner = checked_radii(delta, scale), SpanConstrained(number("span", span, "[0, inf)"))
    return ModelBased(MaurerPontilBox(*radii), MaurerPontilRewards(*radii), as_epoch_rule(epochs), planner, name="scal")


class WithReferenceState(ConfidenceSet):
    """The observed frequencies, as if each pair had led to state 0 once more."""

    def __call__(self, experience: Experience) -> Region:
        slot = [(0, 0), (0, 0), (0, 1)]
        moves = jnp.pad(experience.moves, slot, constant_values=1)
        return Point(Rows(jnp.pad(experience.successors, slot), moves / (experience.visits[..., None] + 1.0)))


class RewardsWithSpanBonus(RewardBound):
    span: Number
    delta: Number
    scale: Number

    _allowed_noise = 0

    def __call__(self, experience: Experience) -> jax.Array:
        radius = jnp.sqrt(log_over(experience.mask.size, self.delta) / experience.samples)
        return experience.reward_mean + self.scale * (self.span + 1) * radius


def scal_plus(
    span: Number, *, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling"
) -> ModelBased:
    """SCAL+ (Qian, Fruit, Pirotta and Lazaric, NeurIPS 2019). It must be given a bound c on the span of the bias.

    It plans as `scal` does, but in one model: p = (N(s, a, ·) + 1[state 0]) / (N + 1), with the rewards

        r̂ + (c + 1) √(log(S A / δ) / max(1, N)).

    The paper has the guarantee of `scal`: regret that grows as c √T on a weakly communicating MDP.

    Departures: the bonus is that of the authors' code, since the paper's could not be checked. The planner is `scal`'s.

    Args:
        span, epochs: as in `scal`.
        delta: the δ of the bonus.
        scale: multiplies the bonus.
    """
    span = number("span", span, "[0, inf)")
    rewards = RewardsWithSpanBonus(span, *checked_radii(delta, scale))
    return ModelBased(WithReferenceState(), rewards, as_epoch_rule(epochs), SpanConstrained(span), name="scal_plus")


class ClippedWithBonus(IterativePlanner):
    """The planner of `focus`. It ignores the region, plans in the observed frequencies, and damps its steps by α."""

    span: Number | None
    delta: Number
    scale: Number
    alpha: Number = 0.9
    max_sweeps: int = 100_000

    knows = ("horizon",)

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        mask, horizon = experience.mask, experience.known.horizon.astype(float)
        states, actions = mask.shape
        span = jnp.maximum(jnp.sqrt(horizon / (float(states) ** 3 * actions)), 1) if self.span is None else self.span
        rate = self.scale**2 * log_over(9.0 * states**2 * actions * horizon, self.delta) / experience.samples
        rows, is_new = experience.empirical, experience.visits == 0

        def optimistic(values: jax.Array) -> jax.Array:
            (mean, variance), average = mean_and_variance(rows, values), values.mean()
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

    Departures: the paper iterates about T log T times. Here the sweeps are damped, start from the last plan and stop
    once their change has a span below 1/t, since a constant in V changes no action. Ties are broken at random.

    Args:
        span: H, in units of the width of the reward range. By default √(T / (S³ A)) and at least 1, which needs no
            knowledge of c, and has the regret Õ(√((c + 1) S A T) + c² S³ A).
        delta: the probability that the guarantee fails.
        scale: multiplies the first bonus, and its square the second, which keeps the iteration monotone.
    """
    planner = ClippedWithBonus(None if span is None else number("span", span, "[1, inf)"), *checked_radii(delta, scale))
    return ModelBased(EmpiricalTransitions(), KnownRewards(), PowersOfTwo(), planner, name="focus")


def _is_seen(experience: Experience) -> jax.Array:
    return (row_sum(experience.visits) > 0) | (jnp.arange(experience.num_states) == experience.state)


class Truncated(Region):
    """TUCRL's region, which is an L1 `ball` while some state is unseen, and a `box` once all have been seen.

    In the ball, the pairs that are marked in the [S, A] `is_restricted` can lead only to states that have been seen.
    """

    box: Region
    ball: Region
    is_seen: jax.Array
    is_restricted: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        def with_unseen_states() -> jax.Array:
            # Unseen states get the lowest value of any seen state, so the maximum moves no mass to them.
            seen_only = jnp.where(self.is_seen, values, jnp.where(self.is_seen, values, jnp.inf).min())
            return jnp.where(self.is_restricted, self.ball.maximize(seen_only), self.ball.maximize(values))

        return lax.cond(self.is_seen.all(), lambda: self.box.maximize(values), with_unseen_states)

    def _for_sweeps(self) -> Region:
        return self.replace(box=self.box._for_sweeps(), ball=self.ball._for_sweeps())


class TruncatedSet(ConfidenceSet, WithRadius):
    def __call__(self, experience: Experience) -> Region:
        factor, offset = maurer_pontil(experience, self.delta)
        center, is_seen = experience.empirical, _is_seen(experience)
        others = experience.visits[..., None] - experience.moves
        variance = center.probabilities * others / experience.samples[..., None]
        radius = self.scale * (row_sum(jnp.sqrt(factor[..., None] * variance)) + experience.num_states * offset)
        is_known = jnp.maximum(experience.samples - 1, 1) ** 2 > experience.time / experience.mask.size
        # If no pair of a seen state can reach an unseen one, those must lead back, or they would have their own gain.
        none_leads_away = (is_known | ~experience.mask | ~is_seen[:, None]).all()
        is_restricted = jnp.where(is_seen[:, None], is_known, none_leads_away)
        box = MaurerPontilBox(self.delta, self.scale)(experience)
        return Truncated(box, L1Ball(center, radius), is_seen, is_restricted)


class DoublingOrNewState(Doubling):
    def begin(self, experience: Experience, previous: Any) -> jax.Array:
        return jnp.where(_is_seen(experience)[:, None], super().begin(experience, previous), 0)


def tucrl(*, delta: Number = 0.05, scale: Number = 1.0) -> ModelBased:
    """Truncated UCRL (Fruit, Pirotta and Lazaric, NeurIPS 2018), for MDPs with states that cannot be reached.

    Its radii are those of `scal`, and it needs no bound on the span. While some state is unseen, each row lies in an L1
    ball of its summed radii, and a pair with max(1, N − 1) > √(t / (S A)) is taken to lead only to seen states. An
    epoch ends when a count doubles, or in a new state. If the run starts in the communicating part of the MDP, the
    regret is Õ(D √(Γ S A T)), with D, Γ and S those of that part. It is never logarithmic while a state is unseen.

    Departures: the formulas were checked against the authors' code, and not the paper. Ties are broken at random.

    Args:
        delta: the probability that the guarantee fails.
        scale: multiplies the radii. The guarantee holds from 1 up.
    """
    radii = checked_radii(delta, scale)
    return ModelBased(TruncatedSet(*radii), MaurerPontilRewards(*radii), DoublingOrNewState(), name="tucrl")
