"""Things to measure along a run, beyond what every run records. A run pays only for those that it is given."""

from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import PyTree, static
from jaxregret.core.tables import write
from jaxregret.engine.tally import Tally
from jaxregret.engine.world import World
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import Learner


class Measure(PyTree):
    """Watches a run, sees the true MDP, and changes nothing. Its notes are a pytree of arrays of fixed shapes."""

    def prepare(self, world: World) -> Self:
        """The measure with whatever it computes once for each MDP."""
        return self

    def init(self, world: World, experience: Experience, learner: Learner, memory: Any, key: jax.Array) -> Any:
        """The notes before the first step. `key` is the words of the run's key."""
        return None

    def on_plan(self, notes: Any, world: World, experience: Experience, learner: Learner, memory: Any) -> Any:
        """The notes after the learner has planned."""
        return notes

    def on_step(self, notes: Any, world: World, experience: Experience, transition: Transition) -> Any:
        """The notes after a step, which the experience includes. Touch single entries only.

        A run whose measures leave this alone can take the shortcut of `engine.sprint`.
        """
        return notes

    def read(self, notes: Any, world: World, tally: Tally) -> Any:
        """What to record at each recorded time."""
        return None

    def finish(self, notes: Any, readings: Any, world: World, tally: Tally, experience: Experience, memory: Any) -> Any:
        """The result. By default the readings, with the recorded times along the first axis."""
        return readings


class Trajectory(PyTree):
    """Every step of a run.

    Attributes:
        states: [T + 1] the state before each step, and the last state.
        actions: [T] the action of each step.
        rewards: [T] the reward of each step, in the MDP's units.
    """

    states: jax.Array
    actions: jax.Array
    rewards: jax.Array


class KeepTrajectory(Measure):
    """Row t of its notes is the state at time t, and the action and the bits of the reward that led to it.

    It is one table because XLA gives up on a native loop whose step writes to several large ones.
    """

    horizon: int = static()

    def init(self, world: World, experience: Experience, learner: Learner, memory: Any, key: jax.Array) -> jax.Array:
        return jnp.full((self.horizon + 1, 3), experience.state, int)

    def on_step(self, notes: jax.Array, world: World, experience: Experience, transition: Transition) -> jax.Array:
        row = jnp.stack([transition.next_state, transition.action, transition.reward.view(notes.dtype)])
        return write(notes, experience.steps, value=row)

    def finish(
        self, notes: jax.Array, readings: None, world: World, tally: Tally, experience: Experience, memory: Any
    ) -> Trajectory:
        (low, high), rewards = world.mdp.reward_range, notes[1:, 2].view(world.dice.unit_rewards.dtype)
        return Trajectory(notes[:, 0], notes[1:, 1], low * (1 - rewards) + high * rewards)
