"""Measures that count the steps that are not ε-optimal. PAC bounds are about such counts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import Number, exact_discount, is_traced, number
from jaxregret.core.tables import read
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.exact.discounted import solve_discounted, values_under
from jaxregret.ingredients.experience import Transition
from jaxregret.learners.inspection import learns_without_planning, policy_of
from jaxregret.model.mdp import MDP
from jaxregret.settings.average import AverageReward, as_setting
from jaxregret.settings.setting import Problem, Setting

_DISCOUNT = 0.99


class Mistakes(Measure):
    """The base of the measures that count mistakes.

    A step is judged by the discounted gaps of its phase. With episodes, or with no discount, it is judged by the
    setting's own gaps.
    """

    epsilon: Number
    discount: Number | None
    gaps: Any = None  # [P, S, A]
    is_solved: Any = None

    def _require_fit(self, setting: Setting) -> None:
        is_given = (
            self.discount is not None and not is_traced(self.discount) and not np.isclose(self.discount, _DISCOUNT, 0)
        )
        if is_given and not self._is_discounted(setting):
            raise ValueError(
                f"in {setting!r} mistakes are judged by its own values, which have no discount: leave discount= out"
            )

    def _is_discounted(self, setting: Setting) -> bool:
        return self.discount is not None and isinstance(setting, AverageReward)

    def prepare(self, mdp: Problem, solution: Any) -> "Mistakes":
        setting = as_setting(mdp)
        solved = solve_discounted(setting.mdp, discount=self.discount) if self._is_discounted(setting) else solution  # type: ignore[arg-type]
        return self.replace(gaps=solved.gaps.reshape(-1, *setting.mask.shape), is_solved=solved.converged.all())


class ActionMistakes(Mistakes):
    def read(self, notes: None, view: View) -> jax.Array:
        return jnp.where(self.is_solved, jnp.where(self.gaps > self.epsilon, view.visits_by_phase, 0).sum(), jnp.nan)


class _PolicyNotes(NamedTuple):
    """The [P, S] places where the current policy is not ε-optimal, the next step's phase, and the count so far."""

    is_poor: jax.Array
    phase: jax.Array
    mistakes: jax.Array


class PolicyMistakes(Mistakes):
    discount: Number

    def _require_fit(self, setting: Setting) -> None:
        super()._require_fit(setting)
        if setting._pays_by_time:
            raise ValueError(f"policy_mistakes needs the value of a policy, which {setting!r} does not have")

    def init(self, view: View) -> _PolicyNotes:
        if learns_without_planning(view.learner) or policy_of(view.learner, view.memory, view.experience) is None:
            raise TypeError(
                f"policy_mistakes needs a learner that follows one policy for a whole epoch, such as ucrl2, rmax or "
                f"ucbvi, but got {view.learner.name}: use action_mistakes"
            )
        return _PolicyNotes(jnp.zeros(self.gaps.shape[:2], bool), view.phase, jnp.zeros((), int))

    def on_plan(self, notes: _PolicyNotes, view: View) -> _PolicyNotes:
        policy, setting = policy_of(view.learner, view.memory, view.experience), view.setting
        assert policy is not None

        def discounted(mdp: MDP, gaps: jax.Array) -> jax.Array:
            # V* − V^π is the policy's value when the gaps are the rewards, which loses no digits to a subtraction.
            rewards = jnp.broadcast_to(jnp.where(mdp.mask, gaps, 0)[..., None], mdp.rewards.shape)
            return values_under(mdp._with(rewards=rewards), policy=policy, discount=self.discount)

        if self._is_discounted(setting):
            return notes._replace(is_poor=jax.vmap(discounted)(setting.phases, self.gaps) > self.epsilon)
        best, earned = view.solution.values, setting.evaluate(policy).values
        is_poor = earned < best - self.epsilon - 2 * jnp.finfo(best.dtype).eps * abs(best)
        return notes._replace(is_poor=is_poor.reshape(notes.is_poor.shape))

    def on_step(self, notes: _PolicyNotes, view: View, transition: Transition) -> _PolicyNotes:
        mistakes = notes.mistakes + read(notes.is_poor, notes.phase, transition.state)
        return notes._replace(phase=view.phase, mistakes=mistakes)

    def read(self, notes: _PolicyNotes, view: View) -> jax.Array:
        return jnp.where(self.is_solved, notes.mistakes, jnp.nan)


def action_mistakes(*, epsilon: Number = 0.1, discount: Number | None = _DISCOUNT) -> Measure:
    """The number of actions that were not ε-optimal: #{t : Q*(s_t, a_t) < V*(s_t) − ε}.

    It applies to any learner and costs nothing per step. `policy_mistakes` is nearer to what Kakade counts. In
    `Changing` the values are those of the MDP of the moment. With episodes they are the setting's own, undiscounted.

    Args:
        epsilon: ε, in the MDP's reward units. At 0, every action that is not optimal counts.
        discount: the γ of V* and Q*; or None for the long-run average, where V* − Q* is `solve(mdp).gaps`.
    """
    discount = None if discount is None else exact_discount(discount)
    return ActionMistakes(number("epsilon", epsilon, "[0, inf)"), discount)


def policy_mistakes(*, epsilon: Number = 0.1, discount: Number = _DISCOUNT) -> Measure:
    """The number of steps at which the learner's policy π_t was not ε-optimal: #{t : V^π_t(s_t) < V*(s_t) − ε}.

    π_t is the policy of the current epoch. Kakade (2003) uses the value of the learner itself, future learning
    included, which no run can compute. If π_t is deterministic, each step that `action_mistakes` counts is counted here
    too. The values are those of `action_mistakes`, and each epoch costs one exact evaluation of its policy.

    Args:
        epsilon: ε, in the MDP's reward units.
        discount: the γ of the values.
    """
    return PolicyMistakes(number("epsilon", epsilon, "[0, inf)"), exact_discount(discount))
