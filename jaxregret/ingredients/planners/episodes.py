"""The planners for problems with episodes: backward induction, and value iteration for the cost of reaching a goal."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.checks import Number, count
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import Plan, Planner
from jaxregret.ingredients.regions.region import Region
from jaxregret.settings.setting import ProblemKind

_MOST_STAGES = 100_000  # a plan holds a table for each

StageBackup = Callable[[jax.Array, jax.Array], jax.Array]  # from the next stage's [S] values and the stage, to [S, A]


class BackwardInduction(Planner):
    """The planner for `Episodic`: Q_h = r + max_q q·V_{h+1} and V_h = max_a Q_h, from the last stage to the first.

    A `ModelBased` learner gives it one model for all stages. A learner with a backup of its own calls `action_values`.
    """

    _made_for = frozenset({ProblemKind.EPISODIC})

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        region = region._for_sweeps()
        q = self.action_values(lambda values, _: rewards + region.maximize(values), experience)
        return self.greedy_plan(q, experience, key)

    def action_values(self, backup: StageBackup, experience: Experience) -> jax.Array:
        """[H, S, A] the Q of each stage, which is `backup(values, stage)`, or −inf where there is no such action.

        The [S] values are those of the next stage. Terminal states have their true value there.
        """
        return backward_induction(
            lambda values, stage: backup(unless_ended(experience, values, stage), stage),
            jnp.zeros(experience.num_states),
            experience.mask,
            experience.length,
        )

    def greedy_plan(self, q: jax.Array, experience: Experience, key: jax.Array | None = None) -> Plan:
        """The policy and the values of [H, S, A] action values. The key breaks ties, and defaults to the step count."""
        key = bits.as_key(jnp.full(2, experience.steps).astype(jnp.uint32)) if key is None else key
        policy = greedy(key, q.reshape(-1, experience.num_actions)).reshape(len(q), -1)
        return Plan(policy, values=jax.vmap(partial(unless_ended, experience))(q.max(-1), jnp.arange(len(q)) - 1))


def backward_induction(backup: StageBackup, final: jax.Array, mask: jax.Array, stages: int) -> jax.Array:
    """[H, S, A] the value of each pair at each stage, given the [S] `final` values that follow the last stage."""

    def earlier(values: jax.Array, stage: jax.Array) -> tuple[jax.Array, jax.Array]:
        q = jnp.where(mask, backup(values, stage), -jnp.inf)
        return q.max(-1), q

    return lax.scan(earlier, final, jnp.arange(stages), reverse=True)[1]


def unless_ended(experience: Experience, values: jax.Array, stage: jax.Array, *state: jax.Array) -> jax.Array:
    """Replace the value of each terminal state by what an ended episode earns: a reward of 0 at each step left.

    The values are those after a step at `stage`. They are for all states, or for the one `state` that is given.
    """
    if experience.terminal is None or experience.zero_reward is None:
        return values
    has_ended, rest = read(experience.terminal, *state), experience.zero_reward * (experience.length - stage - 1)
    return jnp.where(has_ended, rest, values)


def unless_ended_at_zero(experience: Experience, values: jax.Array) -> jax.Array:
    """Set the [S] values of the terminal states to 0. Use it for error bounds, or for returns in the MDP's units."""
    return values if experience.terminal is None else jnp.where(experience.terminal, 0, values)


def greedy(key: jax.Array, q: jax.Array) -> jax.Array:
    """The best action for [A] or [S, A] values from `backward_induction`. Ties, to within rounding, are at random."""
    return choose_best(key, q, q != -jnp.inf, rounding_of(q))


def rounding_of(q: jax.Array) -> jax.Array:
    """The tolerance for ties: how far an action's value may be below the best value and still count as equal."""
    return 4 * jnp.finfo(q.dtype).eps * abs(q.max(-1, keepdims=True))


def stage_count(name: str, stages: Any) -> int:
    """Check a number of stages that a user gave, and return it as an int."""
    if count(name, stages) > _MOST_STAGES:
        raise ValueError(f"{name} must be at most {_MOST_STAGES}, got {stages}")
    return int(stages)


class Costs(NamedTuple):
    """[S] the least cost from each state, [S, A] that of each action, and whether they have settled."""

    values: jax.Array
    q: jax.Array
    converged: Any
    sweeps: Any


class ShortestPathIteration(Planner):
    """The planner for `ShortestPath`: iterate V ← min_a [c + min_q q·V] from V = 0, with V = 0 at the goal.

    A step costs 1 minus its reward. One that seems free is charged t^(−1/3), or the policy could cycle for ever. The
    iteration stops once no value changes by more than precision·c_min / t. `least_costs` takes any other backup.
    """

    precision: Number = 0.5
    max_sweeps: int = 100_000

    _made_for = frozenset({ProblemKind.SHORTEST_PATH})

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        costs = jnp.where(rewards >= 1, experience.time ** (-1 / 3), 1 - rewards)
        return self.cheapest_plan(costs, region._for_sweeps(), experience, key)

    def cheapest_plan(self, costs: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        """The plan for positive [S, A] costs."""
        assert experience.terminal is not None
        lowest = jnp.where(experience.mask & ~experience.terminal[:, None], costs, 1).min()
        tolerance = self.precision * lowest / experience.time
        found = self.least_costs(lambda values: costs - region.maximize(-values), experience, tolerance)
        return Plan(greedy(key, -found.q), values=-found.values, converged=found.converged)

    def least_costs(self, backup: Callable[[jax.Array], jax.Array], experience: Experience, tolerance: Number) -> Costs:
        """Repeat a backup from [S] costs to [S, A] costs, until none changes by more than the tolerance or rounding."""
        assert experience.terminal is not None
        assert experience.zero_reward is not None
        is_goal, mask = experience.terminal, experience.mask

        def sweep(last: Costs) -> Costs:
            q = jnp.where(mask, backup(last.values), jnp.inf)
            values = jnp.where(is_goal, 0, q.min(-1))
            allowed = jnp.maximum(tolerance, 4 * jnp.finfo(q.dtype).eps * values.max())
            return Costs(values, q, abs(values - last.values).max() <= allowed, last.sweeps + 1)

        def unfinished(last: Costs) -> jax.Array:
            return ~last.converged & (last.sweeps < self.max_sweeps) & ~jnp.isnan(last.values).any()

        found = lax.while_loop(unfinished, sweep, Costs(jnp.zeros(len(mask)), jnp.zeros(mask.shape), False, 0))
        # Positive rewards are not valid costs. A traced problem cannot be refused for them, so report no convergence.
        return found._replace(converged=found.converged & jnp.isclose(experience.zero_reward, 1))
