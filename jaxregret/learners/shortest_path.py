"""UC-SSP and EB-SSP, the learners for shortest paths. On the scale [0, 1], a step costs 1 minus its reward."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.pytree import static_if_text
from jaxregret.core.tables import pick, read
from jaxregret.ingredients.bonuses import Backup, Bonus, EBSSPBernstein, mean_and_variance
from jaxregret.ingredients.confidence.protocol import log_over
from jaxregret.ingredients.epochs import is_power_of_two
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.episodes import ShortestPathIteration, greedy, rounding_of
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Region
from jaxregret.ingredients.rows import Rows
from jaxregret.learners.arguments import NamedBonuses, ScaledBonus, checked_bonus, checked_radii
from jaxregret.learners.episodic.value_iteration import DoublingSums
from jaxregret.learners.protocol import Learner


class _Attempt(NamedTuple):
    """UC-SSP's policy, its optimistic costs and the steps that it has left to reach the goal.

    The first attempt of an episode minimises the cost. Each later one is a rescue, which minimises the steps.
    """

    policy: jax.Array
    costs: jax.Array
    steps_left: jax.Array
    episodes: jax.Array
    rescues: jax.Array


class UCSSP(Learner):
    delta: Number
    scale: Number

    name = "uc_ssp"
    knows = ("rewards",)
    steps_per_block = 8
    _made_for = ShortestPathIteration._made_for

    def init(self, experience: Experience) -> _Attempt:
        zero = jnp.zeros((), int)
        return _Attempt(jnp.zeros(experience.num_states, int), jnp.zeros(experience.num_states), zero, zero, zero)

    def plan(self, memory: _Attempt, experience: Experience, key: jax.Array) -> tuple[_Attempt, jax.Array]:
        is_rescue = experience.stage > 0
        episodes, rescues = memory.episodes + ~is_rescue, memory.rescues + is_rescue
        costs = jnp.where(is_rescue, 1, _perturbed_costs(experience, episodes))
        ball = self.confidence_sets(memory, experience)[1]._for_sweeps()
        plan = ShortestPathIteration().cheapest_plan(costs, ball, experience, key)
        # The derivative of the best expected value is the optimistic model, as a function that takes expectations.
        _, step = jax.linearize(lambda values: pick(ball.maximize(values), plan.policy), plan.values)
        steps = _steps_until_unlikely(step, _is_goal(experience), jnp.where(is_rescue, rescues, episodes) ** -0.5)
        return _Attempt(plan.policy, -plan.values, steps, episodes, rescues), plan.converged

    def confidence_sets(self, memory: _Attempt, experience: Experience) -> tuple[jax.Array, Region]:
        log = log_over(2 * experience.num_actions * experience.samples, self.delta)
        radius = self.scale * jnp.sqrt(8 * (~_is_goal(experience)).sum() * log / experience.samples)
        return experience.known.rewards, L1Ball(experience.empirical, radius)

    def current_plan(self, memory: _Attempt, experience: Experience) -> Plan:
        # After a rescue the memory holds step counts, so the costs are computed again. The key only breaks ties.
        costs, (_, ball) = _perturbed_costs(experience, memory.episodes), self.confidence_sets(memory, experience)
        plan = ShortestPathIteration().cheapest_plan(costs, ball._for_sweeps(), experience, jax.random.key(0))
        return plan.replace(policy=memory.policy)

    def act(self, memory: _Attempt, experience: Experience, key: jax.Array) -> jax.Array:
        return read(memory.policy, experience.state)

    def observe(self, memory: _Attempt, experience: Experience, transition: Transition) -> _Attempt:
        return memory._replace(steps_left=memory.steps_left - 1)

    def should_replan(self, memory: _Attempt, experience: Experience, transition: Transition) -> jax.Array:
        return experience.episode_ended | (memory.steps_left <= 0)


def _is_goal(experience: Experience) -> jax.Array:
    assert experience.terminal is not None
    return experience.terminal


def _perturbed_costs(experience: Experience, episodes: jax.Array) -> jax.Array:
    """[S, A] the known costs, all raised by k^(−1/3) in episode k if some step is free."""
    costs, is_used = 1 - experience.known.rewards, experience.mask & ~_is_goal(experience)[:, None]
    return costs + jnp.where((is_used & (costs <= 0)).any(), episodes ** (-1 / 3), 0)


class _Survival(NamedTuple):
    chances: jax.Array  # [S] the probability of not having reached the goal after `steps` − 1 steps
    steps: Any


def _steps_until_unlikely(step: Callable[[jax.Array], jax.Array], is_goal: jax.Array, chance: jax.Array) -> jax.Array:
    """The least n > 1 such that, from every state, n − 1 steps miss the goal with a probability of at most `chance`."""

    def is_too_few(last: _Survival) -> jax.Array:
        exceeds = last.chances.max() > chance * (1 + 16 * jnp.finfo(chance.dtype).eps)
        return (last.steps < 2) | (exceeds & (last.steps < ShortestPathIteration.max_sweeps))

    def longer(last: _Survival) -> _Survival:
        return _Survival(jnp.where(is_goal, 0, step(last.chances)), last.steps + 1)

    return lax.while_loop(is_too_few, longer, _Survival((~is_goal).astype(float), 1)).steps


def uc_ssp(*, delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """UC-SSP (Tarbouriech, Garcelon, Valko, Pirotta and Lazaric, ICML 2020). It is told the costs.

    A row is plausible within √(8 S log(2 A N / δ) / N) of its estimate in L1, S not counting the goal. Episode k starts
    with the best policy of the best plausible model, to a precision of c_min / (2 t). It is followed until that model
    would have missed the goal with a chance of at most 1/√k. If it has not arrived by then, the learner plans for the
    fewest steps instead, and repeats that until it arrives. Its Gth such plan is followed until the chance of a miss
    is at most 1/√G. If some step is free, k^(−1/3) is added to every cost.

    With probability 1 − δ the regret is Õ(c_max D S √(A D K c_max / c_min)), and with free steps it grows as K^(2/3).

    Departures: ties are broken at random.

    Args:
        delta: the probability that the guarantee fails.
        scale: multiplies the radius. The guarantee holds from 1 up.
    """
    return UCSSP(*checked_radii(delta, scale))


_LARGEST_FREE_COST = 1e-6  # a smaller mean cost may be the rounding of 0
_BONUSES: NamedBonuses = {"bernstein": EBSSPBernstein}


class _Memory(NamedTuple):
    costs: jax.Array  # [S, A] Q
    batches: DoublingSums
    plans: jax.Array
    longest: jax.Array  # the longest that an episode had lasted at the time of any plan


class EBSSP(Learner):
    bound: Number
    least_cost: Number | None
    delta: Number
    scale: Number
    bonus: Bonus | str = static_if_text(default="bernstein")

    name = "eb_ssp"
    _made_for = ShortestPathIteration._made_for
    _allowed_noise = 0

    def init(self, experience: Experience) -> _Memory:
        zero = jnp.zeros((), int)
        return _Memory(jnp.zeros(experience.mask.shape), DoublingSums.none(experience), zero, zero)

    def plan(self, memory: _Memory, experience: Experience, key: jax.Array) -> tuple[_Memory, jax.Array]:
        batches, states = memory.batches.renewed(experience), (~_is_goal(experience)).sum().astype(float)
        (complete, last), (rewards, spread) = batches, batches.last.reward_moments
        costs, longest = 1 - rewards, jnp.maximum(memory.longest, experience.stage)
        if self.least_cost is None:
            costs = jnp.where(costs > _LARGEST_FREE_COST, costs, jnp.sqrt(longest / experience.time))
        else:
            costs = jnp.maximum(costs, self.least_cost)
        costs = jnp.where(last.visits > 0, costs, 0)
        samples, to_goal = jnp.maximum(complete.visits, 1).astype(float), 1 / (complete.visits + 1.0)
        rows = Rows(experience.successors, complete.moves * to_goal[..., None])
        more = {"costs": costs, "states": states}
        bonus = self._bonus(Backup(experience, samples, rewards, spread, 0 * spread, self.bound, self.bound, more))

        def backup(values: jax.Array) -> jax.Array:
            mean, variance = mean_and_variance(rows, values)
            return jnp.maximum(costs + mean - bonus(variance + to_goal * mean**2), 0)

        tolerance = 0.5 ** memory.plans.astype(float) / (states * experience.num_actions)
        found = ShortestPathIteration().least_costs(backup, experience, tolerance)
        return _Memory(found.q, batches, memory.plans + 1, longest), found.converged

    def _bonus(self, backup: Backup) -> Callable[[jax.Array], jax.Array]:
        if isinstance(self.bonus, str):
            return EBSSPBernstein(self.delta, self.scale)._of_variance(backup)
        scaled = ScaledBonus.of(self.bonus, _BONUSES, self.scale)
        return lambda variance: scaled(dataclasses.replace(backup, value_variance=variance))

    def current_plan(self, memory: _Memory, experience: Experience) -> Plan:
        q = -memory.costs
        is_best = q >= q.max(-1, keepdims=True) - rounding_of(q)
        values = jnp.where(_is_goal(experience), 0, q.max(-1))
        return Plan(is_best / is_best.sum(-1, keepdims=True), values=values, converged=None)

    def act(self, memory: _Memory, experience: Experience, key: jax.Array) -> jax.Array:
        return greedy(key, -read(memory.costs, experience.state))

    def should_replan(self, memory: _Memory, experience: Experience, transition: Transition) -> jax.Array:
        return is_power_of_two(read(experience.visits, transition.state, transition.action))


def eb_ssp(
    bound: Number,
    *,
    bonus: Bonus | str = "bernstein",
    least_cost: Number | None = None,
    delta: Number = 0.05,
    scale: Number = 1.0,
) -> Learner:
    """EB-SSP (Tarbouriech, Zhou, Du, Pirotta, Valko and Lazaric, NeurIPS 2021). It learns the costs too.

    When a pair's count n reaches a power of 2, its row becomes p̃ = (n p̂ + 1[goal]) / (n + 1), and its cost ĉ becomes
    the mean of the batch of samples since the last such update. With ι = log(12 S A (S + 1) n² / δ), the learner then
    iterates Q = max(0, ĉ + p̃·V − b) from V = 0, for

        b = max(6 √(Var(V) ι / n), 36 B ι / n) + 2 √2 √(ĉ ι / n) + 2 √2 B √((S + 1) ι) / n,

    to a precision of 2^−j / (S A) in its jth plan. With probability 1 − δ the regret is Õ(B √(S A K) + B S² A).

    Departures: the precision is no finer than the rounding, and ties are broken at random at each step. The least cost
    is applied to a batch's mean, and not to each of its samples.

    Args:
        bound: B, at least the optimal cost from every state, in units of the highest cost of a step.
        bonus: the name of that bonus, or a `Bonus` to use in its place, which `scale` then multiplies as a whole.
        least_cost: a floor on the costs, in the units of B. If some steps are free, the guarantee needs a small
            positive floor, such as 1/K². By default a free step costs √(L / t), where L is the longest episode so far.
            That is near 1 while the learner is stuck in a cycle, so it leaves, and falls to 0 if it reaches the goal.
        delta: the probability that the guarantee fails.
        scale: multiplies the terms in 1/√n, and its square the others, which keeps the iteration monotone.
    """
    least_cost = None if least_cost is None else number("least_cost", least_cost, "[0, 1]")
    settings = number("bound", bound, "[1, inf)"), least_cost, *checked_radii(delta, scale)
    return EBSSP(*settings, checked_bonus(bonus, _BONUSES, delta))
