"""A bandit whose rewards vary over time and are fixed in advance."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core.checks import is_traced
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read
from jaxregret.exact import evaluation
from jaxregret.model.mdp import MDP
from jaxregret.model.validation import floats, is_in_range, namespace, require_range_fits
from jaxregret.settings.setting import Optimum, Position, Setting, Step


class Adversarial(Setting):
    """A table of rewards that was fixed in advance. Regret is the total of the best arm so far, less the learner's.

    The learner sees an MDP with one state, and only the rewards of the arms that it plays. `solve`, `evaluate` and the
    measures that count gaps use each arm's mean over the whole table.

    Args:
        rewards: [T, A] what each arm pays at each step. A run can have up to T steps.
        reward_range: (low, high), which must hold every reward.

    Attributes:
        mdp: the bandit that pays each arm's mean.
        excess: [T, A] the rewards less the bottom of the range. Regret depends only on differences of rewards.
        width: the width of the reward range.
        remainders: what float32 leaves out of the excess, or None.

    >>> import jaxregret as rg
    >>> rg.Adversarial([[1, 0], [1, 0], [0, 1]])
    Adversarial(states=1, actions=2, steps=3)
    """

    excess: jax.Array
    width: jax.Array
    remainders: Any = None

    _pays_by_time = True

    def __init__(
        self, rewards: ArrayLike | Sequence[Any], *, reward_range: ArrayLike | Sequence[float] = (0.0, 1.0)
    ) -> None:
        table, ends = floats("rewards", rewards), floats("reward_range", reward_range)
        _require_table(table, ends)
        (low, high), xp, slots = ends, namespace(table, ends), (1, table.shape[1], 1)
        excess, remainders = table - low, None
        if not is_traced(excess) and jnp.result_type(float) != excess.dtype:
            remainders = excess - excess.astype(np.float32)
        means = xp.where(is_in_range(table, low, high).all() & (low < high), table.mean(0), np.nan).reshape(slots)
        with jax.ensure_compile_time_eval():
            mdp = MDP.from_successors(np.zeros(slots, int), np.ones(slots), means, reward_range=ends)
            own = excess, high - low, remainders if np.any(remainders) else None
            self._set(
                mdp=mdp, **dict(zip(("excess", "width", "remainders"), jax.tree.map(jnp.asarray, own), strict=True))
            )

    @property
    def _most_steps(self) -> int:
        return self.excess.shape[-2]

    def optimum(self) -> Optimum:
        means = self.mdp.mean_rewards
        is_valid = ~jnp.isnan(self.mdp.probabilities).any()
        return Optimum(jnp.zeros((1, 1)), (means.max() - means)[None], means.argmax(-1)[None], is_valid)

    def shortfalls(self, optimum: Optimum) -> jax.Array:
        return optimum.gaps[..., None]

    def evaluate(self, policy: Any) -> evaluation.Evaluation:
        return evaluation.evaluate(self.mdp, policy)

    def first_notes(self) -> RunningSum:
        """Each arm's rewards so far, less the learner's."""
        return RunningSum.full((self.num_actions,))

    def note_step(self, notes: RunningSum, step: Step) -> RunningSum:
        rows = [read(table, step.time) for table in (self.excess, self.remainders) if table is not None]
        return notes.add(amount=jnp.asarray(sum(paid - read(paid, step.action) for paid in rows)))

    def _paid(self, position: Position, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        excess = read(self.excess, position.steps, action)
        return jnp.clip(excess / self.width, 0, 1), self.reward_range[0] + excess

    def _regret(self, notes: RunningSum) -> jax.Array:
        return notes.total.max()

    def __repr__(self) -> str:
        return self._described(f"steps={self._most_steps}" if np.ndim(self.excess) > 1 else "")


def _require_table(table: Any, ends: Any) -> None:
    if table.ndim != 2 or not table.size:
        raise ValueError(f"expected rewards of shape [steps, arms], got shape {table.shape}; for a batch use jax.vmap")
    if ends.shape != (2,) or not (is_traced(ends) or 0 < ends[1] - ends[0] < np.inf):
        raise ValueError(f"reward_range must be finite with low < high, got {ends}")
    if is_traced(table, ends):
        return
    require_range_fits(ends)
    if (outside := ~is_in_range(table, *ends)).any():
        step, arm = np.unravel_index(outside.argmax(), table.shape)
        raise ValueError(
            f"step {step}, arm {arm}: reward {table[step, arm]:.9g} is outside the range "
            f"[{ends[0]:.9g}, {ends[1]:.9g}]; set reward_range=(low, high)"
        )
