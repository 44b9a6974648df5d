"""The quantities of an MDP that changes, and what knowing its changes in advance is worth."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import PyTree
from jaxregret.core.text import aligned
from jaxregret.exact.analysis import Analysis
from jaxregret.exact.batching import over_settings
from jaxregret.exact.iteration import rounding
from jaxregret.exact.optimal import solve
from jaxregret.exact.report import listed, printed, spread


class ChangingAnalysis(PyTree):
    """The result of `analyze` for a `Changing`. It prints as a table.

    Attributes:
        phases: the `Analysis` of each MDP, along the last axis of its batch.
        at: [P − 1] the times of the changes.
        reward_variation, transition_variation: [] B_r and B_p, as in `Changing`.
    """

    phases: Analysis
    at: jax.Array
    reward_variation: jax.Array
    transition_variation: jax.Array

    @printed
    def __repr__(self) -> str:
        rows = [("changes", f"{self.at.shape[-1]}, at {listed(self.at)}")]
        rows += [("variation of the rewards, B_r", spread(self.reward_variation))]
        rows += [("variation of the transitions, B_p", spread(self.transition_variation))]
        rows += [(f"{name} by phase", listed(getattr(self.phases, name))) for name in ("gain", "span", "diameter")]
        return f"{aligned(rows)}\n\nover the phases\n{self.phases!r}"


@double_precision
def plan_advantage(changing: Any, times: Any) -> jax.Array:
    """How much more than the sum of the gains a learner could earn in t steps, if it knew the changes in advance.

    The sum adds, for each step, the gain of the MDP that is in force then. The result has an entry for each time t.
    Add it to `regret` to get the regret against the best plan that knows the changes.

    Each entry takes a backward induction from its time, which skips the rest of a phase once the values have settled.

    >>> import jaxregret as rg
    >>> river = rg.Changing([rg.envs.riverswim(6), rg.envs.riverswim(6, variant="bourel")], at=[1000])
    >>> print(f"{rg.exact.plan_advantage(river, 1):.3f}")  # the small reward, less the first gain
    -0.424
    """
    if getattr(changing, "changes", None) is None:
        raise TypeError(f"expected a Changing, got {changing!r}")
    steps = np.asarray(times)
    if steps.dtype.kind not in "iuf" or not ((steps >= 0) & (steps % 1 == 0) & (steps < 2**31)).all():
        raise ValueError(f"times must be whole numbers from 0 to 2**31 - 1, got {times!r}")
    advantages = _advantages(changing, solve(changing.mdp).gain, times=steps.astype(int).ravel())
    return advantages.reshape(changing.batch_shape + steps.shape)


class _Pass(NamedTuple):
    """The state of a backward induction that has reached step `time`.

    From each state at that step, the best total of rewards less gains is `level` + `values`.
    """

    time: jax.Array
    values: jax.Array
    level: jax.Array


@over_settings
def _advantages(changing: Any, gains: jax.Array, *, times: jax.Array) -> jax.Array:
    starts, mdp = jnp.append(0, changing.changes), changing.mdp
    excess = jnp.where(mdp.mask, mdp.mean_rewards - gains[:, None, None], -jnp.inf)

    def earlier(later: _Pass) -> _Pass:
        phase = jnp.searchsorted(starts, later.time, method="scan_unrolled") - 1
        values = (excess[phase] + (mdp.probabilities[phase] * later.values[mdp.successors[phase]]).sum(-1)).max(-1)
        has_settled = (abs(values - later.values) <= rounding(abs(values).max() + abs(gains[phase]))).all()
        time = jnp.where(has_settled, starts[phase], later.time - 1)
        return _Pass(time, values - values.max(), later.level + values.max())

    def advantage(time: jax.Array) -> jax.Array:
        last = _Pass(time, jnp.zeros(changing.num_states), jnp.zeros(()))
        first = lax.while_loop(lambda each: each.time > 0, earlier, last)
        return first.level + (changing.start * first.values).sum()

    return lax.map(advantage, times)
