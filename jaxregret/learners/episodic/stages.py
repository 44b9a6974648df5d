"""What the episodic learners share. Stages count from 0, and m = H − stage is the number of steps left."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number
from jaxregret.core.pytree import static_if_text
from jaxregret.core.tables import read
from jaxregret.ingredients.bonuses import Bonus
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.episodes import BackwardInduction, greedy
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.learners.arguments import NamedBonuses, ScaledBonus, checked_bonus, checked_radii
from jaxregret.learners.protocol import Learner
from jaxregret.settings.setting import ProblemKind

COUNTS = "pooled", "staged"


class EpisodicLearner(Learner):
    """A learner that plays the action with the highest Q at each stage, and breaks ties at random."""

    steps_per_block = 8

    @property
    def is_pooled(self) -> bool:
        """Whether the learner pools its counts over the stages, and so assumes that all stages have one model."""
        return getattr(self, "counts", None) == "pooled"

    @property
    def _made_for(self) -> frozenset[ProblemKind]:
        return frozenset({ProblemKind.EPISODIC} if self.is_pooled else {ProblemKind.EPISODIC, ProblemKind.STAGED})

    def init(self, experience: Experience) -> Any:
        return everywhere(experience, experience.length)

    def q(self, memory: Any, experience: Experience) -> jax.Array:
        """[H, S, A] the action values, with −inf where there is no such action. By default they are the memory."""
        return memory

    def action_values(self, memory: Any, experience: Experience) -> jax.Array:
        """[A] the action values of the current stage and state."""
        return read(self.q(memory, experience), experience.stage, experience.state)

    def current_plan(self, memory: Any, experience: Experience) -> Plan:
        return BackwardInduction().greedy_plan(self.q(memory, experience), experience)

    def act(self, memory: Any, experience: Experience, key: jax.Array) -> jax.Array:
        return greedy(key, self.action_values(memory, experience))


class WithBonus(EpisodicLearner):
    """An episodic learner that is optimistic by a bonus. Each subclass lists the bonuses that it knows by name."""

    delta: Number
    scale: Number
    bonus: Bonus | str = static_if_text(default="bernstein")

    _allowed_noise = 0
    _named: ClassVar[NamedBonuses]

    @classmethod
    def of(cls, bonus: Bonus | str, delta: Number, scale: Number, **more: Any) -> Self:
        """Check a user's arguments, and make the learner."""
        return cls(*checked_radii(delta, scale), checked_bonus(bonus, cls._named, delta), **more)

    @property
    def _bonus(self) -> ScaledBonus:
        return ScaledBonus.of(self.bonus, self._named, self.scale, self.delta)

    @property
    def knows(self) -> tuple[str, ...]:
        return self._bonus.formula.knows


def everywhere(experience: Experience, value: Any) -> jax.Array:
    """[H, S, A] action values filled with one number, or with one for each stage. A missing action has −inf."""
    values = jnp.broadcast_to(jnp.asarray(value, float).reshape(-1, 1, 1), (experience.length, *experience.mask.shape))
    return jnp.where(experience.mask[None], values, -jnp.inf)
