"""The values of episodes of a finite length, by backward induction."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.derivatives import snap
from jaxregret.core.tables import pick
from jaxregret.exact.batching import is_invalid
from jaxregret.exact.iteration import rounding
from jaxregret.exact.report import ByState, printed
from jaxregret.model import rows
from jaxregret.model.mdp import MDP


class EpisodicSolution(ByState):
    """The optimal values and policy of an episode, with the stages counted from 0. Terminal states are worth 0.

    Attributes:
        value: [] the expected return, from the start distribution.
        values: [H, S] the expected return from each stage and state.
        policy: [H, S] an optimal action.
        gaps: [H, S, A] V(s) − Q(s, a) at each stage: exactly 0 for an optimal action, and inf for a masked one.
        converged: [] False if the MDP is invalid.

    >>> import jaxregret as rg
    >>> solution = rg.solve(rg.Episodic(rg.envs.riverswim(6), length=20))
    >>> solution.policy[0].tolist(), int(solution.policy[-1, 0])  # swim right, until it is too late to arrive
    ([1, 1, 1, 1, 1, 1], 0)
    """

    value: jax.Array
    values: jax.Array
    policy: jax.Array
    gaps: jax.Array
    converged: jax.Array

    @printed
    def __repr__(self) -> str:
        first = {"policy": self.policy[..., 0, :], "values": self.values[..., 0, :], "gaps": self.gaps[..., 0, :, :]}
        return self._table(self.value.shape, {"value": self.value}, first) + "\nat the first stage"


class EpisodicAnalysis(EpisodicSolution):
    """The result of `analyze` for an `Episodic`: an `EpisodicSolution` with more fields. It prints as a table.

    Attributes:
        occupancy: [H, S] the probability that an optimal episode takes a step from each state at each stage.
        smallest_gap: [] the least gap that is not 0, at any stage and state that is not terminal, or inf.
        uniform_regret: [] the expected regret, in one episode, of choosing actions uniformly at random.
    """

    occupancy: jax.Array
    smallest_gap: jax.Array
    uniform_regret: jax.Array

    @property
    def expected_length(self) -> jax.Array:
        """[] the mean number of steps in an optimal episode."""
        return self.occupancy.sum((-2, -1))

    @printed
    def __repr__(self) -> str:
        facts = {"optimal value": self.value, "expected length": self.expected_length}
        facts |= {"smallest gap": self.smallest_gap, "regret of uniform play in an episode": self.uniform_regret}
        by_stage = {"policy": self.policy, "values": self.values}
        by_stage["smallest gap"] = np.where(self.gaps > 0, self.gaps, np.inf).min(-1)
        columns = {f"{name} by stage": np.swapaxes(table, -1, -2) for name, table in by_stage.items()}
        return self._table(self.value.shape, facts, columns)


class EpisodicEvaluation(ByState):
    """What a policy earns in an episode.

    Attributes:
        value: [] the expected return, from the start distribution.
        values: [H, S] the expected return from each stage and state.
    """

    value: jax.Array
    values: jax.Array

    @printed
    def __repr__(self) -> str:
        return self._table(
            self.value.shape, {"value": self.value}, {"values at the first stage": self.values[..., 0, :]}
        )


class Stages(NamedTuple):
    """The values of each stage, less a level that all its states share.

    With the level kept apart, a gap stays accurate even if a long episode makes the values large.

    Attributes:
        levels: [H] what to add to the values and to the action values.
        values, q: the [H, S] values and the [H, S, A] action values, less the level.
    """

    levels: jax.Array
    values: jax.Array
    q: jax.Array

    @property
    def totals(self) -> jax.Array:
        """[H, S] the values, with the levels added."""
        return self.levels[:, None] + self.values


def optimal_stages(mdp: MDP, length: int, terminal: jax.Array | None) -> Stages:
    mask, _ = _mask_and_start(mdp)

    def best(_: jax.Array, q: jax.Array) -> jax.Array:
        return jnp.take_along_axis(q, jnp.where(mask, q, -jnp.inf).argmax(-1, keepdims=True), -1)[:, 0]

    return _induction(mdp, length, terminal, best)


def solve_episodic(mdp: MDP, length: int, terminal: jax.Array | None) -> EpisodicSolution:
    """Solve one MDP, or a batch with one MDP for each stage. `terminal` marks the [S] states that end an episode."""
    (mask, start), stages = _mask_and_start(mdp), optimal_stages(mdp, length, terminal)
    gaps, values = stages.values[..., None] - stages.q, stages.totals
    # Even a value near the level carries the rounding error of the rewards that were added to the level.
    sizes = abs(stages.values) + abs(jnp.diff(stages.levels, append=0))[:, None]
    gaps = jnp.where(mask[None], snap(gaps, gaps <= rounding(sizes)[..., None], 0), jnp.inf)
    value, policy = (start * values[0]).sum(), jnp.where(mask[None], stages.q, -jnp.inf).argmax(-1)
    return EpisodicSolution(value, values, policy, gaps, jnp.isfinite(value))


def evaluate_episodic(mdp: MDP, length: int, terminal: jax.Array | None, weights: jax.Array) -> EpisodicEvaluation:
    """Evaluate a policy of [H, S, A] or [1, S, A] probabilities. The other arguments are as in `solve_episodic`."""
    mask, start = _mask_and_start(mdp)

    def expected(stage: jax.Array, q: jax.Array) -> jax.Array:
        own = weights[stage if len(weights) > 1 else 0]
        is_sound = ((own == 0) | mask).all(-1) & (own.sum(-1) > 0)
        return jnp.where(is_sound, (own * q).sum(-1) / own.sum(-1), jnp.nan)

    values = _induction(mdp, length, terminal, expected).totals
    return EpisodicEvaluation((start * values[0]).sum(), values)


def analyze_episodic(mdp: MDP, length: int, terminal: jax.Array | None) -> EpisodicAnalysis:
    solution, (mask, start) = solve_episodic(mdp, length, terminal), _mask_and_start(mdp)
    goes_on = jnp.ones(len(start), bool) if terminal is None else ~terminal

    def later(here: jax.Array, stage: jax.Array) -> tuple[jax.Array, jax.Array]:
        model = jax.tree.map(lambda table: table[stage], mdp) if mdp.batch_shape else mdp
        flows = here[:, None] * pick(model.probabilities, solution.policy[stage])
        return goes_on * jnp.zeros_like(here).at[pick(model.successors, solution.policy[stage])].add(flows), here

    smallest = jnp.where((solution.gaps > 0) & goes_on[None, :, None], solution.gaps, jnp.inf).min()
    uniform = evaluate_episodic(mdp, length, terminal, mask[None].astype(float)).value
    occupancy = lax.scan(later, start, jnp.arange(length))[1]
    return EpisodicAnalysis(
        **vars(solution), occupancy=occupancy, smallest_gap=smallest, uniform_regret=solution.value - uniform
    )


def _mask_and_start(mdp: MDP) -> tuple[jax.Array, jax.Array]:
    return (mdp.mask[0], mdp.start[0]) if mdp.batch_shape else (mdp.mask, mdp.start)


def _induction(
    model: MDP, length: int, terminal: jax.Array | None, choose: Callable[[jax.Array, jax.Array], jax.Array]
) -> Stages:
    """Run backward induction. `choose(stage, q)` gives a stage's values from its action values."""
    is_over = jnp.zeros(model.num_states, bool) if terminal is None else terminal

    def earlier(later: tuple[jax.Array, jax.Array], stage: jax.Array) -> tuple[tuple[jax.Array, jax.Array], Stages]:
        level, values = later
        mdp = jax.tree.map(lambda table: table[stage], model) if model.batch_shape else model
        returns = jnp.where(is_over[:, None, None], -level, mdp.rewards + values[mdp.successors])
        q = rows.mean(mdp.probabilities, returns)
        values = jnp.where(is_over, -level, choose(stage, q))
        # The level is the value nearest to 0, so that subtracting it does not make a small value large and inaccurate.
        rise = lax.stop_gradient(values[jnp.where(is_over | jnp.isnan(values), jnp.inf, abs(level + values)).argmin()])
        return (level + rise, jnp.where(is_over, -(level + rise), values - rise)), Stages(level, values, q)

    last = jnp.full(model.num_states, jnp.where(is_invalid(model), jnp.nan, 0), float)
    return lax.scan(earlier, (jnp.zeros(()), last), jnp.arange(length), reverse=True)[1]
