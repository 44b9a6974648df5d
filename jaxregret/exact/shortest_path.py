"""The least expected cost of reaching a goal, by policy iteration among the policies that surely reach it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.checks import is_traced
from jaxregret.core.derivatives import snap
from jaxregret.exact.batching import is_invalid
from jaxregret.exact.chain import Chain
from jaxregret.exact.evaluation import chain_under
from jaxregret.exact.graph import leads_to, routes, sure_actions
from jaxregret.exact.iteration import drift, improved, policy_iteration, rounding, transitions_under
from jaxregret.exact.optimal import solve
from jaxregret.exact.report import ByState, printed
from jaxregret.model.labels import shown
from jaxregret.model.mdp import MDP, as_given

_LEAST_GAIN = 1e-12  # a cycle whose gain is below this share of the reward range counts as having gain 0


class PathEvaluation(ByState):
    """A policy's expected return until the goal, which is minus its cost. It is −inf if the policy may never arrive.

    Attributes:
        value: [] the expected return, from the start distribution.
        values: [S] the expected return from each state.
        times: [S] the expected number of steps.
    """

    value: jax.Array
    values: jax.Array
    times: jax.Array

    @printed
    def __repr__(self) -> str:
        return self._table(self.value.shape, {"value": self.value}, {"values": self.values, "times": self.times})


class PathSolution(PathEvaluation):
    """The best policy that surely reaches the goal, and its return. A policy that cycles at no cost is ruled out.

    Attributes:
        value: [] the expected return until the goal, which is minus the cost, from the start distribution.
        values: [S] the return from each state. It is −inf in a dead end, from which no policy surely arrives.
        times: [S] the expected number of steps.
        policy: [S] an optimal action for each state.
        gaps: [S, A] V(s) − Q(s, a): exactly 0 for an optimal action, and inf for one that is masked or risks a
            dead end.
        converged: [] False if the iteration hit its limit, the MDP is invalid, or the value is not finite.
    """

    policy: jax.Array
    gaps: jax.Array
    converged: jax.Array

    @printed
    def __repr__(self) -> str:
        columns = {"policy": self.policy, "values": self.values, "times": self.times, "gaps": self.gaps}
        return self._table(self.value.shape, {"value": self.value, "converged": self.converged}, columns)


class PathAnalysis(PathSolution):
    """The result of `analyze` for a `ShortestPath`: a `PathSolution` with more fields. It prints as a table.

    The largest values are over the states from which the goal can surely be reached.

    Attributes:
        cost, expected_length: [] the expected cost and steps of an optimal episode, from the start.
        largest_cost, longest_time: [] B* and T* of the papers: that cost and those steps from the worst state.
        diameter: [] the expected steps to the goal from the worst state, under the fastest policy.
        least_step_cost: [] c_min, the least mean cost of a step.
        smallest_gap: [] the least gap that is not 0, or inf.
    """

    cost: jax.Array
    expected_length: jax.Array
    largest_cost: jax.Array
    longest_time: jax.Array
    diameter: jax.Array
    least_step_cost: jax.Array
    smallest_gap: jax.Array

    @printed
    def __repr__(self) -> str:
        facts = {"optimal cost": self.cost, "expected length": self.expected_length}
        facts |= {"largest optimal cost, B*": self.largest_cost, "longest optimal time, T*": self.longest_time}
        facts |= {"diameter, D": self.diameter, "least cost of a step, c_min": self.least_step_cost}
        columns = {"policy": self.policy, "values": self.values, "times": self.times, "gaps": self.gaps}
        return self._table(self.value.shape, facts | {"smallest gap": self.smallest_gap}, columns)


def analyze_shortest_path(mdp: MDP, is_goal: jax.Array) -> PathAnalysis:
    solution = solve_shortest_path(mdp, is_goal)
    return PathAnalysis(
        **vars(solution),
        cost=-solution.value,
        expected_length=(mdp.start * jnp.where(mdp.start > 0, solution.times, 0)).sum(),
        largest_cost=largest_finite(-solution.values),
        longest_time=largest_finite(solution.times),
        diameter=path_diameter(mdp, is_goal),
        least_step_cost=jnp.where(mdp.mask & ~is_goal[:, None], -mdp.mean_rewards, jnp.inf).min(),
        smallest_gap=jnp.where(solution.gaps > 0, solution.gaps, jnp.inf).min(),
    )


def path_diameter(mdp: MDP, is_goal: jax.Array) -> jax.Array:
    counting = mdp._with(rewards=-jnp.ones_like(mdp.rewards), reward_range=jnp.array([-1.0, 0.0]))
    return largest_finite(solve_shortest_path(counting, is_goal).times)


def largest_finite(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isinf(values), 0, values).max()


def solve_shortest_path(mdp: MDP, is_goal: jax.Array) -> PathSolution:
    """Solve one MDP, given [S] booleans that mark its goals."""
    fixed = lax.stop_gradient(mdp)
    is_sure = sure_actions(fixed, is_goal) & ~is_goal[:, None]

    def step(policy: jax.Array) -> tuple[jax.Array, tuple]:
        advantages, errors = _advantages(fixed, evaluate_shortest_path(fixed, is_goal, policy).values)
        better = improved(policy, jnp.where(is_sure, advantages, -jnp.inf), errors)
        # Only rounding or a cycle of positive gain can make cycling look better. A state that would then never reach
        # the goal keeps its action.
        return jnp.where(leads_to(transitions_under(fixed, better) > 0, is_goal), better, policy), ()

    successors = jnp.where(is_goal[fixed.successors], is_goal.argmax(), fixed.successors)
    allowed = jnp.where(is_sure.any(-1, keepdims=True), is_sure, fixed.mask)
    first = routes(fixed._with(successors=successors, mask=allowed), is_goal.argmax())[1]
    policy, _, converged = policy_iteration(step, first)
    best = evaluate_shortest_path(mdp, is_goal, policy)
    advantages, errors = _advantages(mdp, best.values)
    gaps = jnp.take_along_axis(advantages, policy[:, None], -1) - advantages
    # A traced MDP was not checked for cycles of positive gain. The iteration avoids them, so they are detected here.
    gains = (is_sure & (-gaps > errors + _LEAST_GAIN * jnp.ptp(mdp.reward_range))).any()
    converged &= jnp.isfinite(best.value) & ~(gains & (mdp.reward_range[1] > 0))
    gaps = jnp.where(is_sure, snap(gaps, gaps <= errors, 0), jnp.where(mdp.mask & is_goal[:, None], 0, jnp.inf))
    return PathSolution(best.value, best.values, best.times, policy, gaps, converged)


def require_finite_value(mdp: MDP, goals: jax.Array) -> None:
    """Raise a ValueError if some cycle earns a positive reward for ever. Traced problems are not checked."""
    if is_traced(mdp, goals) or not np.asarray(mdp.reward_range)[..., 1].any():
        return
    mdp, is_goal = as_given(mdp), np.asarray(goals)[..., None, None]
    own = np.arange(mdp.num_states)[:, None, None]
    stopped = mdp._with(successors=np.where(is_goal, own, mdp.successors), rewards=np.where(is_goal, 0, mdp.rewards))
    if is_traced(found := solve(stopped).gains):  # inside a jit, `converged` says it instead
        return
    gains = np.asarray(found)
    if (gains > _LEAST_GAIN * np.ptp(mdp.reward_range, axis=-1)[..., None]).any():
        state = np.unravel_index(gains.argmax(), gains.shape)[-1]
        raise ValueError(
            f"from state {shown(mdp.state_labels, int(state))} a policy can circle for ever and gain {gains.max():.3g} "
            "a step, so the value is not finite. Lower the rewards of that cycle, or limit the steps with Episodic"
        )


def evaluate_shortest_path(mdp: MDP, is_goal: jax.Array, policy: jax.Array) -> PathEvaluation:
    transitions, rewards = chain_under(mdp, policy)
    stopped = jnp.where(is_goal[:, None], jnp.eye(len(is_goal)), transitions)
    chain = Chain.of(stopped)
    may_not_arrive = leads_to(stopped > 0, chain.roots & ~is_goal)
    is_wrong = is_invalid(mdp) | jnp.isnan(transitions).any()
    values, times = (
        jnp.where(is_wrong, jnp.nan, jnp.where(may_not_arrive, never, (chain.visits * each[None]).sum(-1)))
        for each, never in ((rewards, -jnp.inf), (jnp.ones_like(rewards), jnp.inf))
    )
    return PathEvaluation((mdp.start * jnp.where(mdp.start == 0, 0, values)).sum(), values, times)


def _advantages(mdp: MDP, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """[S, A] Q(s, a) − V(s), and its rounding error. A self-loop adds no error."""
    values = jnp.where(jnp.isinf(values), 0, values)  # no action that leads to a dead end is compared
    is_move = mdp.successors != jnp.arange(len(values))[:, None, None]
    sizes = jnp.where(is_move, abs(values)[mdp.successors] + abs(values)[:, None, None], 0)
    return mdp.mean_rewards + drift(mdp, values), rounding(abs(mdp.mean_rewards) + (mdp.probabilities * sizes).sum(-1))
