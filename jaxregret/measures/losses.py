"""Regret against a level: the optimal discounted values, or a gain of ε below the optimum."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read
from jaxregret.engine.measures import Measure
from jaxregret.engine.tally import Tally
from jaxregret.engine.world import World
from jaxregret.exact.discounted import solve_discounted
from jaxregret.exact.iteration import drift
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import Learner


class Account(NamedTuple):
    first_state: jax.Array
    state: jax.Array
    shortfall: RunningSum  # Σ of gaps and of bad luck, to which an optimal and certain step adds exactly 0
    discounted_rewards: RunningSum


class ValueLoss(Measure):
    """By the Bellman equation, 1 − γ times the loss is shortfall + γ (V*(s_T) − V*(s_0) + Σ γ^t r_t)."""

    discount: Number
    solution: Any = None
    drifts: Any = None

    def prepare(self, world: World) -> "ValueLoss":
        solution = solve_discounted(world.mdp, discount=self.discount)
        return self.replace(solution=solution, drifts=drift(world.mdp, solution.values))

    def init(self, world: World, experience: Experience, learner: Learner, memory: Any, key: jax.Array) -> Account:
        return Account(experience.state, experience.state, RunningSum.full(()), RunningSum.full(()))

    def on_step(self, notes: Account, world: World, experience: Experience, transition: Transition) -> Account:
        state, action, reward, next_state = transition
        low, high = world.mdp.reward_range
        missed_reward = (high - low) * (read(world.unit_mean_rewards, state, action) - reward)
        missed_value = read(self.drifts, state, action) - self._rise(state, next_state)
        shortfall = read(self.solution.gaps, state, action) + missed_reward + self.discount * missed_value
        discounted = self.discount ** (experience.steps - 1).astype(float) * (low + (high - low) * reward)
        return Account(
            notes.first_state,
            next_state,
            notes.shortfall.add(amount=shortfall),
            notes.discounted_rewards.add(amount=discounted),
        )

    def read(self, notes: Account, world: World, tally: Tally) -> jax.Array:
        ends = self._rise(notes.first_state, notes.state) + notes.discounted_rewards.total
        loss = (notes.shortfall.total + self.discount * ends) / (1 - self.discount)
        return jnp.where(self.solution.converged, loss, jnp.nan)

    def _rise(self, state: jax.Array, later: jax.Array) -> jax.Array:
        return read(self.solution.values, later) - read(self.solution.values, state)


class EpsilonRegret(Measure):
    epsilon: Number

    def read(self, notes: None, world: World, tally: Tally) -> jax.Array:
        return tally.regret(world) - self.epsilon * tally.visits.sum()


def value_loss(*, discount: Number = 0.99) -> Measure:
    """Strehl and Littman's loss, Σ_t [V*(s_t) − Σ_{τ ≥ t} γ^(τ − t) r_τ] (slide 3 of the talk).

    Both sums stop at the recorded time, while V* does not, so even an optimal agent scores up to γ / (1 − γ)² times
    the highest reward. Divided by t, it is their average loss.
    """
    return ValueLoss(number("discount", discount, "[0, 1)"))


def epsilon_regret(*, epsilon: Number = 0.1) -> Measure:
    """t·(gain − ε) − Σ rewards: the regret against a policy that is just ε-optimal (slide 8 of the talk).

    ε is in the MDP's reward units. The curve falls once the learner does better than that.
    """
    return EpsilonRegret(number("epsilon", epsilon, "[0, inf)"))
