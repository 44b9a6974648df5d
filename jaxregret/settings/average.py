"""The long-run average reward, which is the setting of a plain MDP."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array, csgraph

from jaxregret.core.tables import read
from jaxregret.exact import analysis, evaluation, optimal
from jaxregret.exact.evaluation import Evaluation
from jaxregret.exact.optimal import Solution
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.settings.setting import ProblemKind, Setting, regret_of_values


class AverageReward(Setting):
    """An MDP that never restarts. A step's regret is the optimal gain of the run's first state, less its reward."""

    kind = ProblemKind.AVERAGE

    def optimum(self) -> Solution:
        return optimal.solve(self.mdp)

    def _solved(self) -> Solution:
        return self.optimum()  # the solver takes a batch, and its program is shared with `analyze`

    def shortfalls(self, optimum: Solution) -> jax.Array:
        return optimum.gains.reshape(-1, self.num_states, 1, 1) - self.phases.rewards

    def losses(self, optimum: Solution) -> jax.Array:
        step_losses = jax.vmap(optimal.step_losses) if self.has_phases else optimal.step_losses
        return step_losses(self.mdp, optimum).reshape(-1, *self.mask.shape)

    def _gains(self, optimum: Solution) -> jax.Array:
        return (optimum.gains - optimum.gains.max(-1, keepdims=True)).reshape(-1, self.num_states)

    def evaluate(self, policy: Any) -> Evaluation:
        return evaluation.evaluate(self.mdp, policy)

    def policy_loss(self, weights: jax.Array, optimum: Solution, phase: jax.Array) -> jax.Array:
        """The gain that the policy loses, summed from gaps, so that an optimal one loses exactly 0."""
        if self.num_states == 1:
            return super().policy_loss(weights, optimum, phase)
        gaps, gains = read(optimum.gaps.reshape(-1, *self.mask.shape), phase), read(self._gains(optimum), phase)
        occupancy = read(self.evaluate(weights).occupancy.reshape(-1, *self.mask.shape), phase)
        lost = (self.start * gains).sum() - (occupancy.sum(-1) * gains).sum()
        lost = jnp.where(lost <= 4 * jnp.finfo(lost.dtype).eps * abs(gains).max(), 0, lost)
        return jnp.where(jnp.isnan(lost), jnp.inf, lost + jnp.where(occupancy > 0, occupancy * gaps, 0).sum())

    def analyze(self, **options: Any) -> Any:
        return analysis.analyze(self.mdp, **options)

    def policy_regret(self, policy: Any, since: int, until: int) -> float:
        steps = np.diff(
            np.clip([since, *(() if self.changes is None else np.asarray(self.changes)), until], since, until)
        )
        return float((steps * regret_of_values(self.optimum().gain, self.evaluate(policy).gain)).sum())

    def cautions(self, optimum: Solution, horizon: int) -> Iterator[str]:
        mdp, solution = jax.device_get((self.mdp, optimum))
        if not solution.converged:  # the status of the runs says so
            return
        reached, width = _reachable(mdp), float(np.ptp(mdp.reward_range))
        is_better_elsewhere = solution.gains.max() > solution.gains[reached].max() + 1e-6 * width
        has_no_choice = not solution.gaps[mdp.mask & reached[:, None]].any()
        if is_better_elsewhere or (has_no_choice and not reached.all()):
            gain, best = float(solution.gain), float(solution.gains.max())
            effects = ["no action there has any regret"] if has_no_choice else []
            if is_better_elsewhere:
                effects.append(f"regret is against a gain of {gain:.4g}, where another start has {best:.4g}")
            yield (
                f"the start reaches {reached.sum():,} of {mdp.num_states:,} states, so {' and '.join(effects)}. "
                "Choose another with start=, or mark the moves that end an episode, with ends= or a column done"
            )
        if (span := float(np.ptp(solution.bias[reached]))) > horizon * width:
            yield (
                f"the bias span, {span:.4g}, exceeds horizon × reward range, {horizon * width:.4g}. The runs end "
                "before rewards average out to the gain, so neither regret nor gap_regret measures learning. Use a "
                f"horizon far above {span / width:.2g} steps, or episodes of a fixed length with Episodic(mdp, length=)"
            )


def as_setting(problem: Any) -> Setting:
    """A user's MDP or setting, as a setting."""
    return problem if isinstance(problem, Setting) else AverageReward(require_mdp(problem))


def _reachable(mdp: MDP) -> np.ndarray:
    """[S] which states some policy reaches from the start."""
    is_possible = mdp.mask[..., None] & (mdp.probabilities > 0)
    ends = np.nonzero(is_possible)[0], mdp.successors[is_possible]
    moves = coo_array((np.ones(len(ends[0])), ends), (mdp.num_states,) * 2)
    return np.isfinite(csgraph.dijkstra(moves, indices=np.flatnonzero(mdp.start), min_only=True))
