"""An MDP that changes over time, at once or by drifting."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import count, is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import static
from jaxregret.exact.changing import ChangingAnalysis
from jaxregret.model.mdp import MDP, require_mdp, require_valid
from jaxregret.settings.average import AverageReward
from jaxregret.settings.phases import phases_of, require_few_slots, with_common_slots
from jaxregret.settings.setting import ProblemKind


class Changing(AverageReward):
    """MDPs that follow one another, while the state carries over. Regret is Σ (the gain of the moment − the reward).

    Args:
        mdps: two or more, with the same states, actions and reward range. The first gives the start.
        at: for each but the first, the number of steps after which it takes over.

    Attributes:
        mdp: the phases, as a batch.
        at: [phases − 1] the times of the changes. A time that is too large for JAX's integers reads as the largest
            integer, and only a run that leaps reaches it.

    >>> import jaxregret as rg
    >>> swapped = rg.Changing([rg.envs.bandit([0.2, 0.7]), rg.envs.bandit([0.8, 0.3])], at=[30_000])
    >>> print(rg.solve(swapped).gain, f"{swapped.reward_variation:.1f}")
    [0.7 0.8] 0.6
    """

    at: jax.Array
    late_times: tuple[int, ...] | None = static(default=None)  # all of `at`, if some are too large

    has_phases = True
    kind = ProblemKind.CHANGING

    def __init__(self, mdps: Sequence[MDP], *, at: Sequence[float] | np.ndarray | jax.Array) -> None:
        if not isinstance(mdps, list | tuple) or len(mdps) < 2:
            raise TypeError(f"Changing takes a list of two or more MDPs, got {mdps!r}")
        times = jnp.asarray(at).ravel() if is_traced(at) else np.ravel(at)
        if len(times) != len(mdps) - 1:
            raise ValueError(f"{len(mdps)} MDPs need {len(mdps) - 1} times at which the next takes over, got {at!r}")
        self._set(mdp=phases_of(mdps))._set(**_checked_times(times, self.batch_shape))

    @classmethod
    def drifting(cls, function: Callable[[jax.Array], MDP], *, until: float, every: int = 1) -> Self:
        """An MDP that is a function of time. Each phase has its own solution and counts, so use few on a long run.

        Args:
            function: the MDP after t steps, for a float t. It must be traceable.
            until: the time from which the last MDP stays.
            every: the number of steps for which each MDP holds.

        >>> import jaxregret as rg
        >>> rg.Changing.drifting(lambda t: rg.envs.riverswim(6, forward=0.2 + t / 1e6), until=1e5, every=1000)
        Changing(states=6, actions=2, phases=100)
        """
        times = range(0, count("until", until), count("every", every))
        if len(times) < 2:
            raise ValueError(f"every={every} leaves no time for a change before until={until}")
        require_few_slots(len(times) * require_mdp(jax.eval_shape(function, 0.0)).successors.size)
        with jax.ensure_compile_time_eval():
            phases = jax.vmap(function)(jnp.asarray(np.array(times, float)))
            if not is_traced(phases) and (is_invalid := np.isnan(phases.start).any(-1)).any():
                require_valid(function(time := float(times[is_invalid.argmax()])))  # type: ignore[arg-type]
                raise ValueError(f"the MDP at time {time:g} is invalid")
            return cls._of_fields(mdp=with_common_slots(phases), **_checked_times(np.array(times[1:]), ()))

    @property
    def reward_variation(self) -> jax.Array:
        """[] B_r, the sum over the changes of the largest change of a mean reward, in the MDP's units."""
        return double_precision(lambda mdp: abs(jnp.diff(mdp.mean_rewards, axis=-3)).max((-2, -1)).sum(-1))(self.mdp)

    @property
    def transition_variation(self) -> jax.Array:
        """[] B_p, the sum over the changes of the largest change of a row, in L1."""
        changes = double_precision(lambda mdp: jnp.diff(mdp.probabilities, axis=-4))(self.mdp)
        return abs(changes).sum(-1).max((-2, -1)).sum(-1)

    @property
    def changes(self) -> jax.Array:
        return self.at

    def analyze(self, **options: Any) -> ChangingAnalysis:
        return ChangingAnalysis(super().analyze(**options), self.at, self.reward_variation, self.transition_variation)

    def cautions(self, optimum: Any, horizon: int) -> Iterator[str]:
        return iter(())

    def _restored(self) -> Self:
        """The setting with the numbers that it was given, unrounded. `core.double_precision.widened` calls this."""
        at = self.at if self.late_times is None else np.broadcast_to(self.late_times, np.shape(self.at))
        return self.replace(mdp=self.mdp._restored(), at=at)

    def __repr__(self) -> str:
        return self._described(f"phases={np.shape(self.at)[-1] + 1}" if np.ndim(self.at) else "")


def _checked_times(times: np.ndarray | jax.Array, batch_shape: tuple[int, ...]) -> dict[str, Any]:
    late, largest = None, jnp.iinfo(jnp.result_type(int)).max
    if not is_traced(times):
        given = [count("a time in `at`", time) for time in times.tolist()]
        if (np.diff(given) <= 0).any() or given[-1] >= 2**63:
            raise ValueError(f"the times in `at` must increase, and lie within the longest horizon, got {given}")
        times, late = np.minimum(given, largest), tuple(given) if given[-1] > largest else None
    with jax.ensure_compile_time_eval():
        return {"at": jnp.broadcast_to(jnp.asarray(times).astype(int), (*batch_shape, len(times))), "late_times": late}
