"""Learners that keep one policy for a whole epoch, which lets the engine run them faster."""

import abc
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.tables import read
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import Commitment, Learner


class CommittedLearner(Learner):
    """A learner whose every step follows from a `Commitment`. Write `commitment`, and `init` and `plan` as usual.

    The engine does not call the learner within an epoch, which about doubles the steps per second. A subclass that
    overrides `act`, `observe` or `should_replan` loses this, and is called at every step.

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> class Greedy(rg.learners.CommittedLearner):
    ...     def init(self, experience):
    ...         return self.plan(None, experience, None)[0]
    ...
    ...     def plan(self, memory, experience, key):
    ...         return rg.learners.Commitment(experience.reward_mean.argmax(-1), 2 * experience.visits + 1), True
    ...
    ...     def commitment(self, memory):
    ...         return memory
    """

    @abc.abstractmethod
    def commitment(self, memory: Any) -> Commitment:
        """The policy and the limits of the current epoch."""

    def act(self, memory: Any, experience: Experience, key: jax.Array) -> jax.Array:
        policy = self._checked_commitment(memory, experience.mask.shape).policy
        if policy.ndim == 2 and len(policy) != experience.length:
            raise TypeError(f"{self.name} commits to {len(policy)} stages, but an episode has {experience.length}")
        return committed_action(policy, experience.stage, experience.state)

    def should_replan(self, memory: Any, experience: Experience, transition: Transition) -> jax.Array:
        policy, limits = self._checked_commitment(memory, experience.mask.shape)
        pair = experience.state, committed_action(policy, experience.stage, experience.state)
        return read(experience.visits, *pair) >= read(limits, *pair)

    def _commitment(self, memory: Any, mask: jax.Array) -> Commitment | None:
        return self._checked_commitment(memory, mask.shape) if has_the_step_of(CommittedLearner, self) else None

    def _checked_commitment(self, memory: Any, pairs: tuple[int, ...]) -> Commitment:
        given = self.commitment(memory)
        parts = [jnp.asarray(part) for part in given] if isinstance(given, Commitment) else []
        stages = parts[0].shape[:-1][:1] if parts else ()
        if [(part.shape, part.dtype.kind) for part in parts] != [((*stages, pairs[0]), "i"), (pairs, "i")]:
            found = " and ".join(f"{part.dtype}{list(part.shape)}" for part in parts) or repr(given)
            raise TypeError(
                f"{self.name}.commitment must return a Commitment of integers, a policy of shape {list(pairs[:1])} "
                f"and limits of shape {list(pairs)}, got {found}"
            )
        return Commitment(*parts)


def committed_action(policy: jax.Array, stage: jax.Array, state: jax.Array) -> jax.Array:
    """[] the action of a policy that is given as [S] or as [H, S] actions."""
    return read(policy, state) if policy.ndim == 1 else read(policy, stage, state)


def has_the_step_of(base: type, learner: Learner) -> bool:
    """Whether a learner inherits from `base` every method that runs at each step."""
    return all(getattr(type(learner), name) is getattr(base, name) for name in ("act", "observe", "should_replan"))
