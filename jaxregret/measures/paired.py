"""Regret against an optimal agent that is simulated beside the learner, with the same luck."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read
from jaxregret.engine.luck import Luck
from jaxregret.engine.measures import Measure
from jaxregret.engine.tally import Tally
from jaxregret.engine.world import World
from jaxregret.exact.discounted import solve_discounted
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import Learner


class Rival(NamedTuple):
    """The optimal agent's state, its lead in reward on the scale [0, 1], and the key of the luck that it shares."""

    state: jax.Array
    lead: RunningSum
    luck: Luck


class PairedRegret(Measure):
    discount: Number | None = None
    policy: Any = None
    is_solved: Any = None

    def prepare(self, world: World) -> "PairedRegret":
        solution = world.solution if self.discount is None else solve_discounted(world.mdp, discount=self.discount)
        return self.replace(policy=solution.policy, is_solved=solution.converged)

    def init(self, world: World, experience: Experience, learner: Learner, memory: Any, key: jax.Array) -> Rival:
        return Rival(experience.state, RunningSum.full(()), Luck.of(key))

    def on_step(self, notes: Rival, world: World, experience: Experience, transition: Transition) -> Rival:
        time = experience.steps - 1
        outcome = world.dice.roll(notes.state, read(self.policy, notes.state), *notes.luck.tickets(time))
        weight = 1 if self.discount is None else self.discount ** time.astype(float)
        return Rival(
            outcome.next_state, notes.lead.add(amount=weight * (outcome.reward - transition.reward)), notes.luck
        )

    def read(self, notes: Rival, world: World, tally: Tally) -> jax.Array:
        return jnp.where(self.is_solved, jnp.ptp(world.mdp.reward_range) * notes.lead.total, jnp.nan)


def paired_regret() -> Measure:
    """Σ r*_t − Σ r_t, where r*_t are the rewards of an agent that follows `solve(mdp).policy` (slide 2 of the talk).

    That agent starts where the learner does and draws the same random numbers at each time, so the result is exactly
    0 for as long as the learner acts as it does. The mean is within the span of the bias of the mean of `regret`.

    >>> measures = {"paired": paired_regret()}  # for simulate, sweep or study
    """
    return PairedRegret()


def discounted_regret(*, discount: Number = 0.99) -> Measure:
    """Σ γ^t r*_t − Σ γ^t r_t from t = 0, against a simulated agent that is optimal for the discount γ (slide 3).

    The talk calls it naive: it is at most the range of the rewards over 1 − γ, even for a learner that never learns.
    The agent shares the learner's luck, as in `paired_regret`.
    """
    return PairedRegret(number("discount", discount, "[0, 1)"))
