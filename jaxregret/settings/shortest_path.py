"""Episodes that last until a goal is reached."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array, csgraph

from jaxregret.core.checks import is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import select
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read
from jaxregret.exact.batching import over_settings
from jaxregret.exact.evaluation import checked_policy
from jaxregret.exact.shortest_path import (
    PathAnalysis,
    PathEvaluation,
    PathSolution,
    analyze_shortest_path,
    evaluate_shortest_path,
    largest_finite,
    path_diameter,
    require_finite_value,
    solve_shortest_path,
)
from jaxregret.model.ends import END
from jaxregret.model.labels import Label, shown
from jaxregret.model.mdp import MDP, as_given, require_mdp
from jaxregret.model.validation import namespace
from jaxregret.readers.gymnasium import read_gymnasium
from jaxregret.settings.endings import ending_states, has_ends, listed, require_all_named, with_end_state
from jaxregret.settings.setting import (
    LONGEST_EPISODE,
    Position,
    ProblemKind,
    Setting,
    Step,
    last_states,
    regret_of_values,
    with_zero_in_range,
)

# The chance that an optimal policy needs this many times its longest expected time to the goal is below 1e-8.
_PATIENCE = 20


class _Episode(NamedTuple):
    """The cost of the current episode, and how many of its latest steps have had no gap."""

    cost: RunningSum
    free_steps: jax.Array


class ShortestPath(Setting):
    """An MDP that starts anew on reaching a goal, and whose rewards are minus the costs.

    An episode's regret is its cost, less what the best policy that surely reaches the goal expects to pay from its
    first state. An unfinished episode is credited with the optimal value of its current state. What the MDP does in
    the goal is ignored.

    The optimal value of the start must be finite: some policy must surely arrive, and no cycle may gain reward for
    ever. A dead end that can be avoided is worth −inf, and a step that risks it has a gap of inf.

    Args:
        mdp: one MDP or a batch. If it has `ends`, those moves lead to one more state, which is a goal. If it has no
            positive reward, its reward range is made to end at 0.
        goal: a state or a list of them, by label if the MDP has labels. An MDP with `ends` needs none.

    Attributes:
        terminal: [S] which states are goals.

    >>> import jaxregret as rg
    >>> coin = rg.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[-1], [0]], reward_range=(-1, 0))
    >>> float(rg.solve(rg.ShortestPath(coin, goal=1)).value)
    -2.0
    """

    terminal: jax.Array

    kind = ProblemKind.SHORTEST_PATH

    def __init__(self, mdp: MDP, *, goal: Label | Sequence[Label] | None = None) -> None:
        if has_ends(given := mdp):
            if goal is not None:
                require_all_named("goal", listed(goal), given)
            mdp = with_end_state(given, listed(goal))
            terminal = ending_states("goal", listed(goal), given, mdp)
        elif goal is None:
            raise TypeError(f"ShortestPath needs goal=, since no move of {require_mdp(mdp)!r} ends an episode")
        else:
            terminal = last_states("goal", goal, require_mdp(mdp).start, mdp.state_labels)
        if not is_traced(mdp, terminal):
            _require_a_sure_way(as_given(mdp), np.asarray(terminal))
        with jax.ensure_compile_time_eval():
            self._set(mdp=_capped_at_zero(with_zero_in_range(mdp, "the goal costs 0"), terminal), terminal=terminal)

    @classmethod
    def from_gymnasium(cls, env: Any, *, start: Any = None, reward_range: Any = None) -> Self:
        """A tabular Gymnasium environment, in which every step that terminates arrives.

        Such steps lead to one more state, labelled −1, which is the goal. The rest is as in `MDP.from_gymnasium`.

        >>> import jaxregret as rg
        >>> import gymnasium
        >>> float(rg.solve(rg.ShortestPath.from_gymnasium(gymnasium.make("CliffWalking-v1"))).value)
        -13.0
        """
        return cls(MDP.from_successors(**read_gymnasium(env, start, reward_range, restarts=False)), goal=END)

    def optimum(self) -> PathSolution:
        return solve_shortest_path(self.mdp, self.terminal)

    def losses(self, optimum: PathSolution) -> jax.Array:
        """The gaps, which are inf for a step after which the goal may be out of reach, and 0 in a state worth −inf."""
        return jnp.where(self.mask & jnp.isfinite(optimum.values)[:, None], optimum.gaps, 0)[None]

    def shortfalls(self, optimum: PathSolution) -> jax.Array:
        """V(s) − r − V(s'), which adds up to the regret of an episode."""
        values, mdp = optimum.values, self.mdp
        shortfalls = values[:, None, None] - values[mdp.successors] - mdp.rewards
        # Rounding must not charge an optimal step that has one successor.
        shortfalls = jnp.where(mdp.probabilities == 1, self.losses(optimum)[0, ..., None], shortfalls)
        return jnp.where((self.mask & jnp.isfinite(values)[:, None])[..., None], shortfalls, 0)[None]

    @double_precision
    def evaluate(self, policy: Any) -> PathEvaluation:
        return _evaluate(self, policy=checked_policy(self.mdp, policy))

    def analyze(self) -> PathAnalysis:
        return _analyze(self)

    def diameter(self) -> jax.Array:
        return _diameter(self)

    def first_notes(self) -> _Episode:
        return _Episode(RunningSum.full(()), jnp.zeros((), int))

    def note_step(self, notes: _Episode, step: Step) -> _Episode:
        going_on = _Episode(notes.cost.add(amount=-step.reward), jnp.where(step.gap > 0, 0, notes.free_steps + 1))
        return select(step.ends_episode, self.first_notes(), going_on)

    def readings(self, notes: _Episode) -> dict[str, jax.Array]:
        return {"unfinished_cost": notes.cost.total}

    def is_stuck(self, notes: _Episode, position: Position, optimum: PathSolution) -> jax.Array:
        """Whether a run is in a dead end, circles without a gap, or has spent half of its steps in one long episode."""
        patience, length = _PATIENCE * largest_finite(optimum.times), position.stage
        is_overdue = (notes.free_steps >= patience) | ((length >= patience) & (length >= position.episode_start))
        return is_overdue | jnp.isinf(read(optimum.times, position.state))

    def longest_episode(self, optimum: PathSolution) -> jax.Array:
        return jnp.clip(1000 * largest_finite(optimum.times), LONGEST_EPISODE, 2**30).astype(int)

    def check(self) -> None:
        require_finite_value(self.mdp, self.terminal)

    def policy_regret(self, policy: Any, since: int, until: int) -> float:
        return float(regret_of_values(self._solved().value, self.evaluate(policy).value))


@over_settings
def _evaluate(setting: ShortestPath, *, policy: jax.Array) -> PathEvaluation:
    return evaluate_shortest_path(setting.mdp, setting.terminal, policy)


@over_settings
def _analyze(setting: ShortestPath) -> PathAnalysis:
    return analyze_shortest_path(setting.mdp, setting.terminal)


@over_settings
def _diameter(setting: ShortestPath) -> jax.Array:
    return path_diameter(setting.mdp, setting.terminal)


def _used_slots(mdp: MDP, is_goal: Any) -> Any:
    return (mdp.mask & ~is_goal[..., None])[..., None] & (mdp.probabilities > 0)


def _capped_at_zero(mdp: MDP, is_goal: jax.Array) -> MDP:
    """The MDP with its reward range and its unused rewards capped at 0, if no step before the goal pays above 0."""
    if mdp.noise in ("bernoulli", "uniform"):  # these depend on the range
        return mdp
    given = as_given(mdp)
    xp, outcomes = namespace(given, is_goal), given.outcomes
    pays = ((outcomes.probabilities > 0) & (outcomes.rewards > 0)).any(-1) if outcomes else given.rewards > 0
    is_cut = ~(_used_slots(given, xp.asarray(is_goal)) & pays).any((-3, -2, -1)) & (given.reward_range[..., 0] < 0)
    if xp is np and not (is_cut & (given.reward_range[..., 1] > 0)).any():
        return mdp

    def cut(rewards: jax.Array) -> jax.Array:
        return xp.where(is_cut.reshape(is_cut.shape + (1,) * (rewards.ndim - is_cut.ndim)) & (rewards > 0), 0, rewards)

    changes: dict[str, Any] = {"reward_range": cut(given.reward_range), "rewards": cut(given.rewards)}
    changes["outcomes"] = outcomes and outcomes.replace(rewards=cut(outcomes.rewards))
    return mdp._with_numbers(**changes) if xp is np else mdp._with(**changes)


def _require_a_sure_way(mdp: MDP, is_goal: np.ndarray) -> None:
    """Raise a ValueError unless some policy surely reaches the goal from every start state.

    A state is *sure* if it has a path to the goal by actions that lead only to sure states.
    """
    # The states of a batch are numbered consecutively, so that one search serves all its MDPs.
    numbers, is_used = np.arange(is_goal.size).reshape(is_goal.shape), _used_slots(mdp, is_goal)
    sources, targets = np.broadcast_arrays(numbers[..., None, None], numbers[..., :1, None, None] + mdp.successors)

    def leading_to(states: np.ndarray) -> np.ndarray:
        return is_used & states.ravel()[targets]

    def with_a_way(is_safe: Any) -> np.ndarray:
        moves = is_used & is_safe[..., None]
        backwards = coo_array((np.ones(moves.sum()), (targets[moves], sources[moves])), (is_goal.size,) * 2)
        return np.isfinite(csgraph.dijkstra(backwards, indices=numbers[is_goal], min_only=True)).reshape(is_goal.shape)

    is_sure = has_way = with_a_way(np.asarray(mdp.mask))
    while (fewer := with_a_way(~leading_to(~is_sure).any(-1))).sum() < is_sure.sum():
        is_sure = fewer
    if (is_doomed := (mdp.start > 0) & ~is_sure).any():
        *which, state = np.argwhere(is_doomed)[0]
        dead_end = int(np.argmin(has_way[*which]) if has_way[*which, state] else state)
        risk = f"no policy surely reaches the goal from state {shown(mdp.state_labels, state)}, as " * int(
            dead_end != state
        )
        raise ValueError(
            f"{risk}the goal cannot be reached from state {shown(mdp.state_labels, dead_end)}. Give it a way out, or "
            "make it a goal too"
        )
