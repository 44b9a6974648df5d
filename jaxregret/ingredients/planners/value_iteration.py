"""Extended value iteration, and its forms with a discount, with a bounded span and with fewer successors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number
from jaxregret.core.pytree import static
from jaxregret.core.tables import slot_sum, slots_first
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import IterativePlanner, Plan
from jaxregret.ingredients.regions.box import Box
from jaxregret.ingredients.regions.intervals import Intervals
from jaxregret.ingredients.regions.ranking import Ranking, last_true
from jaxregret.ingredients.regions.region import InBlocks, Region
from jaxregret.ingredients.rows import Rows

_LEAST_DISCOUNT = 0.999  # if max_sweeps is too small for this discount, the plan is reported as not converged


class ExtendedValueIteration(IterativePlanner):
    """Iterate u ← max_a [r + α max_q q·u] + (1 − α) u, until the change has a span below precision / t^decay.

    The greedy policy's gain is then within that span of the optimistic gain (Jaksch, Ortner and Auer 2010).

    A draw from a sparse posterior can have sets of states that take millions of steps to leave, and so never settle.
    Such a draw is solved again with the discount 1 − 20 / max_sweeps, under which the iteration must converge.

    Attributes:
        alpha: the damping α. A value below 1 changes no gain, and stops the iteration from cycling on a periodic model.
        warm_start: start from the values of the previous plan, in place of 0.
        prefer_untried: break ties toward the actions played least. Remaining ties are broken at random.
    """

    precision: Number = 1.0
    alpha: Number = 0.9
    max_sweeps: int = 100_000
    decay: Number = 0.5
    warm_start: bool = static(default=False)
    prefer_untried: bool = static(default=False)

    def tolerance(self, experience: Experience) -> jax.Array:
        return self.precision * experience.time**-self.decay

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        is_draw, region = region._is_posterior_draw, region._for_sweeps()

        def solve(start: jax.Array, discount: Number) -> Plan:
            def backup(values: jax.Array) -> jax.Array:
                return rewards + self.alpha * discount * region.maximize(values) + (1 - self.alpha) * values[:, None]

            visits = experience.visits if self.prefer_untried else None
            return value_iteration(
                backup, experience.mask, key, self.tolerance(experience), self.max_sweeps, start, visits
            )

        start = values / self.alpha if self.warm_start else jnp.zeros(len(rewards))
        plan = _solve_or_discount(solve, start, self.max_sweeps) if is_draw else solve(start, 1)
        return plan.replace(values=self.alpha * plan.values)


class _Attempt(NamedTuple):
    plan: Plan
    attempts: jax.Array


def _solve_or_discount(solve: Callable[[jax.Array, Number], Plan], start: jax.Array, max_sweeps: int) -> Plan:
    """Solve with no discount, and if that does not converge, solve again with one.

    The two attempts are rounds of one loop, so that the iteration is compiled only once.
    """

    def attempt(last: _Attempt) -> _Attempt:
        is_first = last.attempts == 0
        discount = jnp.where(is_first, 1, jnp.maximum(1 - 20 / max_sweeps, _LEAST_DISCOUNT))
        return _Attempt(solve(jnp.where(is_first, start, 0), discount), last.attempts + 1)

    zero = jnp.zeros(())
    blank = _Attempt(Plan(jnp.zeros(len(start), int), zero, start, jnp.array(False), zero), jnp.zeros((), int))
    return lax.while_loop(lambda last: ~last.plan.converged & (last.attempts < 2), attempt, blank).plan


class DiscountedValueIteration(IterativePlanner):
    """Iterate u ← max_a [r + γ max_q q·u], until the greedy policy is within `precision` of optimal in value.

    The test is on the span of the change, so it passes as soon as the model mixes, and for any class of model.
    The plan's gain is (1 − γ) times the lowest value. Ties are broken at random.

    Attributes:
        alpha: the share of each step that is taken. At 1, rounding errors can cycle for ever in a periodic model.
        warm_start: start from the values of the previous plan, in place of 0.
    """

    discount: Number = 0.99
    precision: Number = 1e-3
    max_sweeps: int = 100_000
    alpha: Number = 0.9
    warm_start: bool = static(default=False)

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        region = region._for_sweeps()

        def backup(values: jax.Array) -> jax.Array:
            return rewards + self.alpha * self.discount * region.maximize(values) + (1 - self.alpha) * values[:, None]

        tolerance, initial = self.precision * (1 - self.discount), values / self.alpha if self.warm_start else None
        plan = value_iteration(backup, experience.mask, key, tolerance, self.max_sweeps, initial)
        return plan.replace(values=self.alpha * plan.values)


class _Sweep(NamedTuple):
    values: jax.Array
    q: jax.Array  # [S, A] the backup that gave the values
    gain: jax.Array
    residual: jax.Array  # the span of the change
    settled: Any
    sweeps: Any


def value_iteration(
    backup: Callable[[jax.Array], jax.Array],
    mask: jax.Array,
    key: jax.Array,
    tolerance: Number,
    max_sweeps: int,
    initial: jax.Array | None = None,
    visits: jax.Array | None = None,
) -> Plan:
    """Repeat a backup from [S] values to [S, A] values, until the change has a span below the tolerance.

    It starts from the `initial` values, or from 0. Ties go to the action with the fewest [S, A] `visits`, if they are
    given. Remaining ties are broken at random.
    """
    epsilon = jnp.finfo(jnp.result_type(float)).eps

    def sweep(last: _Sweep) -> _Sweep:
        values = last.values
        q = jnp.where(mask, backup(values), -jnp.inf)
        updated = q.max(-1)
        low, high = (updated - values).min(), (updated - values).max()
        # No number of sweeps brings the span below the rounding of the values.
        settled = high - low < jnp.maximum(tolerance, 8 * epsilon * (1 + updated.max()))
        return _Sweep(updated - updated.min(), q, (low + high) / 2, high - low, settled, last.sweeps + 1)

    def unfinished(last: _Sweep) -> jax.Array:
        return ~last.settled & (last.sweeps < max_sweeps) & ~jnp.isnan(last.gain)

    values, zero = jnp.zeros(len(mask)) if initial is None else initial, jnp.zeros(())
    start = _Sweep(values, jnp.zeros(mask.shape), zero, zero, False, 0)
    values, q, gain, residual, settled, _ = lax.while_loop(unfinished, sweep, start)
    rounding = 2 * epsilon * (1 + values.max())
    if visits is not None:
        tied_visits = jnp.where(q >= q.max(-1, keepdims=True) - rounding, visits, jnp.iinfo(visits.dtype).max)
        mask &= tied_visits == tied_visits.min(-1, keepdims=True)
    return Plan(choose_best(key, q, mask, rounding), gain, values, jnp.asarray(settled), residual)


class SpanConstrained(IterativePlanner):
    """ScOpt (Fruit, Pirotta, Lazaric and Ortner 2018): iterate u ← min(w, min w + span), w being u's optimistic backup.

    It stops once the change has a span below precision / √t. Where w is not cut off, the policy is greedy. Elsewhere
    it mixes the greedy action with the most pessimistic one, its reward lowered to 0, so as to be worth min w + span.
    Each step is averaged with u, at a weight of α, which makes the iteration converge. It starts from the last plan.

    Attributes:
        span: the bound on the span of the values, on the reward scale [0, 1].
    """

    span: Number
    precision: Number = 1.0
    alpha: Number = 0.9
    max_sweeps: int = 100_000

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        mask, region = experience.mask, region._for_sweeps()

        def optimistic(scaled: jax.Array) -> tuple[jax.Array, jax.Array]:
            q = jnp.where(mask, rewards + self.alpha * region.maximize(scaled), -jnp.inf)
            return q, q.max(-1).min() + self.span

        def backup(scaled: jax.Array) -> jax.Array:
            return jnp.minimum(*optimistic(scaled)) + (1 - self.alpha) * scaled[:, None]

        tolerance = self.precision / jnp.sqrt(experience.time)
        plan = value_iteration(backup, mask, key, tolerance, self.max_sweeps, initial=values / self.alpha)
        values = self.alpha * plan.values
        q, ceiling = optimistic(plan.values)
        lowest = jnp.where(mask, -self.alpha * region.maximize(-plan.values), jnp.inf)
        best, worst = q.max(-1), lowest.min(-1)
        weight = jnp.where(best > jnp.maximum(ceiling, worst), jnp.maximum(ceiling - worst, 0) / (best - worst), 1)
        rounding = 2 * jnp.finfo(q.dtype).eps * (1 + values.max())
        greedy, pessimistic = (
            jax.nn.one_hot(choose_best(key, scores, mask, rounding), mask.shape[1]) for scores in (q, -lowest)
        )
        return plan.replace(policy=weight[:, None] * greedy + (1 - weight[:, None]) * pessimistic, values=values)


_SWEEPS_PER_ROUND = 5
_ROUNDS_THAT_MAY_SHRINK = 4


class _Round(NamedTuple):
    plan: Plan
    unseen: jax.Array  # [S, A] how many unseen successors the plan was allowed
    is_done: Any
    rounds: Any


class NearOptimisticSupport(IterativePlanner):
    """EVI-NOSS (Bourel, Maillard and Talebi 2020): each backup uses only some successors. It needs a `Box`.

    With f = u − min u, let F(X) be the largest Σ q f over the states X, for q in the box with a total of at most 1.
    X starts as the successors seen and the best state. While F(the rest) ≥ min(κ, F(X)), the best of the rest joins
    it. The backup is F(X), which is within κ = slack·span(u)·(successors seen) / (max N)^(2/3) of the box's.

    The sizes of the sets X are chosen anew every 5 sweeps, as in the paper's experiments. Those sizes often
    cycle for ever, so after 20 sweeps they may only grow. The iteration starts from the last plan, and stops once the
    change has a span below precision / √t and no X is too small. Ties go to the actions played least.
    """

    slack: Number = 10.0
    precision: Number = 1.0
    max_sweeps: int = 100_000

    def unseen_needed(self, box: Box, values: jax.Array, experience: Experience) -> jax.Array:
        """[S, A] how many unseen successors each pair's set X must contain."""
        intervals, seen, states = box._intervals(), slots_first(experience.moves > 0), len(values)
        span, elsewhere = values.max() - values.min(), box.elsewhere.ravel()
        kappa = self.slack * span * jnp.maximum((experience.moves > 0).sum(-1), 1) / experience.samples.max() ** (2 / 3)
        ranking = Ranking.of(values.max() - values, intervals.successors)
        at_lower_ends = intervals.drop_at_lower_ends(ranking)

        def is_too_few(count: jax.Array) -> jax.Array:
            extra = jnp.where(seen & (ranking.slot_ranks >= count[None]), -elsewhere[None], 0)
            outside = span - ranking.least_drop(jnp.ones_like(elsewhere), elsewhere, extra, count, states)
            inside = span - (at_lower_ends + _drop_inside(intervals, seen, ranking, count))
            return outside >= jnp.minimum(kappa.ravel(), inside) - 8 * jnp.finfo(span.dtype).eps * span  # ties count

        # F(X) rises and F(the rest) falls as X grows, so a bisection finds where the paper's loop stops.
        count = last_true(is_too_few, jnp.zeros(kappa.size, int), states - 1) + 1
        return _unseen_among(seen, ranking, count).reshape(kappa.shape)

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        if not isinstance(region, Box):
            raise TypeError(f"NearOptimisticSupport needs a set that gives a Box, got {type(region).__name__}")
        boxes, observed = region._blocks, experience._observed
        seen = boxes.map(lambda box, rows: (box._intervals(), slots_first(rows.probabilities > 0)), observed)
        iterate = ExtendedValueIteration(
            self.precision, max_sweeps=_SWEEPS_PER_ROUND, warm_start=True, prefer_untried=True
        )

        def one_round(last: _Round) -> _Round:
            plan, unseen, _, rounds = last

            def needed_in(box: Box, rows: Rows) -> jax.Array:
                return self.unseen_needed(box, last.plan.values, experience.replace(moves=rows.probabilities))

            needed = boxes.map(needed_in, observed).joined()
            is_done = plan.converged & (needed <= unseen).all()
            unseen = jnp.where(rounds < _ROUNDS_THAT_MAY_SHRINK, needed, jnp.maximum(needed, unseen))
            trimmed = InBlocks(seen.map(lambda box, most: TrimmedBox(box[0], box[1], most), unseen))
            plan = lax.cond(
                is_done, lambda: plan, lambda: iterate.resume(plan.values, rewards, trimmed, experience, key)
            )
            return _Round(plan, unseen, is_done, rounds + 1)

        def unfinished(last: _Round) -> jax.Array:
            return ~last.is_done & (last.rounds <= self.max_sweeps // _SWEEPS_PER_ROUND) & ~jnp.isnan(last.plan.gain)

        blank = Plan(jnp.zeros(len(values), int), jnp.zeros(()), values, jnp.array(False), jnp.zeros(()))
        last = lax.while_loop(unfinished, one_round, _Round(blank, jnp.zeros(rewards.shape, int), False, 0))
        return last.plan.replace(converged=last.is_done)


class TrimmedBox(Region):
    """A box cut down to the successors seen and the best few others. Mass that finds no room goes to the worst state.

    Attributes:
        seen: [W, P] which of the box's slots were seen.
        unseen: [S, A] how many other states each pair may use.
    """

    box: Intervals
    seen: jax.Array
    unseen: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        top, unseen = values.max(), self.unseen.ravel()
        ranking = Ranking.of(top - values, self.box.successors)
        count = last_true(lambda best: _unseen_among(self.seen, ranking, best) <= unseen, unseen, len(values))
        drop = self.box.drop_at_lower_ends(ranking) + _drop_inside(self.box, self.seen, ranking, count)
        return top - drop.reshape(self.unseen.shape)


def _unseen_among(seen: jax.Array, ranking: Ranking, count: jax.Array) -> jax.Array:
    """[P] how many of the `count` best states were not seen."""
    return count - slot_sum(lambda seen, ranks: (seen & (ranks < count)).astype(int), seen, ranking.slot_ranks)


def _drop_inside(box: Intervals, seen: jax.Array, ranking: Ranking, count: jax.Array) -> jax.Array:
    """[P] the `Ranking.least_drop` of the free mass within X: the successors seen and the `count` best states."""
    assert box.elsewhere is not None
    extra = jnp.where(seen, box.room - jnp.where(ranking.slot_ranks < count[None], box.elsewhere[None], 0), 0)
    return ranking.least_drop(box.free.ravel(), box.elsewhere, extra, 0, count)
