"""What the runs of a job share, and the state of one run."""

from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxregret.core.pytree import PyTree, static
from jaxregret.engine.environment import Environment, History
from jaxregret.engine.measures import Measure
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.engine.times import Clock
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Experience
from jaxregret.learners.protocol import Learner


class Job(PyTree):
    """One learner in one environment, with what to record and when.

    `code` is a digest of the user's own code, and a new value makes JAX trace the job anew. Without it, JAX would not
    see that a user has edited a function or a global that the job uses.
    """

    environment: Environment
    learner: Learner
    measures: dict[str, Measure]
    clock: Clock
    code: Hashable = static(default=None)


class StepState(History):
    """The part of a run that changes at every step.

    Attributes:
        notes: the notes that each measure keeps, by its name.
        status: the bits of `Status` that its steps have set.
        is_done: whether the learner has ended the run, or None if it never does. The epoch is then over too.
    """

    memory: Any
    notes: dict[str, Any]
    epoch_over: jax.Array
    status: jax.Array
    is_done: Any = None

    def experience(self, job: Job) -> Experience:
        environment = job.environment
        known = environment.told(job.learner.knows, job.clock.most_steps(environment.setting), self.position)
        return environment.experience(self, known)

    def for_each_measure(self, job: Job, streams: RandomStreams, call: Callable[[str, Measure, View], Any]) -> dict:
        """The results of `call(name, measure, view)`, by name."""
        if not job.measures:
            return {}
        view = View(self.experience(job), self.memory, job.learner, job.environment, self, streams, self.is_done)
        return {name: call(name, measure, view) for name, measure in job.measures.items()}


class RunState(PyTree):
    """All the state of a run."""

    streams: RandomStreams
    step: StepState
    epochs: jax.Array
    converged: jax.Array  # whether every plan converged
    recorded: jax.Array  # how many rows of the records are filled
    records: dict[str, Any]

    @property
    def steps(self) -> jax.Array:
        return self.step.position.steps
