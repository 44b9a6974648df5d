"""Regret against an optimal agent that is simulated beside the learner, with the same random numbers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, exact_discount
from jaxregret.core.pytree import select
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read
from jaxregret.engine.environment import of_phase
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.exact.discounted import solve_discounted
from jaxregret.ingredients.experience import Transition
from jaxregret.measures.losses import require_one_mdp
from jaxregret.settings.setting import Position, Setting


class _OptimalAgent(NamedTuple):
    """The agent that is simulated beside the learner.

    Attributes:
        is_waiting: whether its episode has ended before the learner's.
        lead: its rewards less the learner's, on the scale [0, 1].
        more_steps: how many steps it has taken beyond the learner's number.
    """

    position: Position
    is_waiting: jax.Array
    lead: RunningSum
    more_steps: jax.Array


class PairedRegret(Measure):
    discount: Number | None = None
    policy: Any = None  # [P, S]
    is_solved: Any = None

    _takes_unit_rewards = True

    def _require_fit(self, setting: Setting) -> None:
        if self.discount is not None:
            require_one_mdp("discounted_regret", setting)
        if setting._pays_by_time:
            raise ValueError(
                f"in {setting!r} regret is paired already, since it compares the rewards of the same steps"
            )

    def prepare(self, mdp: Any, solution: Any) -> "PairedRegret":
        solved = solution if self.discount is None else solve_discounted(mdp, discount=self.discount)
        return self.replace(policy=solved.policy.reshape(-1, mdp.num_states), is_solved=solved.converged.all())

    def init(self, view: View) -> _OptimalAgent:
        return _OptimalAgent(view._history.position, jnp.array(False), RunningSum.full(()), jnp.zeros((), int))

    def on_step(self, notes: _OptimalAgent, view: View, transition: Transition) -> _OptimalAgent:
        notes = self._stepped(notes._replace(more_steps=notes.more_steps - 1), view, transition.reward)
        if not view.setting.has_episodes:
            return notes
        has_ended, longest = view.experience.episode_ended, view.setting.longest_episode(view.solution)

        def is_behind(agent: _OptimalAgent) -> jax.Array:
            return has_ended & ~agent.is_waiting & (agent.position.stage < longest)

        notes = lax.while_loop(is_behind, lambda agent: self._stepped(agent, view, 0), notes)
        return select(has_ended, notes._replace(position=view._history.position, is_waiting=jnp.array(False)), notes)

    def _stepped(self, agent: _OptimalAgent, view: View, learners_reward: Any) -> _OptimalAgent:
        environment, before, is_playing = view._environment, agent.position, ~agent.is_waiting
        phase, random = view.setting.phase(before), view._streams.step_bits(before.steps)
        action = read(self.policy, phase, before.state)
        outcome = of_phase(environment.sampler, phase).draw(environment.layout, before.state, action, random)
        after = select(is_playing, before._replace(steps=before.steps + 1, state=outcome.next_state), before)
        weight = 1 if self.discount is None else self.discount ** before.steps.astype(float)
        lead = agent.lead.add(amount=weight * (jnp.where(is_playing, outcome.reward, 0) - learners_reward))
        return _OptimalAgent(
            after, agent.is_waiting | view.setting.ends_episode(after), lead, agent.more_steps + is_playing
        )

    def read(self, notes: _OptimalAgent, view: View) -> jax.Array:
        setting = view.setting
        lead = view._environment.sampler.width[0] * notes.lead.total + setting.reward_range[0] * notes.more_steps
        if setting.has_episodes:  # as in `regret`, an episode under way is credited with the value of its state
            values = view.solution.values.reshape(-1, setting.num_states)
            own, learners = (read(values, setting.phase(x), x.state) for x in (notes.position, view._history.position))
            lead += jnp.where(notes.is_waiting, 0, own) - learners
        return jnp.where(self.is_solved, lead, jnp.nan)


def paired_regret() -> Measure:
    """Σ r*_t − Σ r_t, where r*_t are the rewards of an agent that follows `solve(mdp).policy`.

    That agent starts where the learner does and draws the same random numbers at each time, so the result is exactly
    0 for as long as the learner acts as it does. The mean is within the span of the bias of the mean of `regret`.
    With episodes, the agent plays each of the learner's episodes from the same first state, and the means are equal.
    """
    return PairedRegret()


def discounted_regret(*, discount: Number = 0.99) -> Measure:
    """Σ γ^t r*_t − Σ γ^t r_t from t = 0, against a simulated agent that is optimal for the discount γ.

    It is at most the width of the reward range over 1 − γ, even for a learner that never learns, so it says little.
    The agent shares the learner's random numbers, as in `paired_regret`.
    """
    return PairedRegret(exact_discount(discount))
