"""An MDP that changes over time. A step's regret is the gain of its phase, less its reward."""

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.engine.mdp_environment import prepare
from jaxregret.engine.settings.environment import PhasedEnvironment
from jaxregret.exact.batching import over_settings
from jaxregret.ingredients.counts import Position
from jaxregret.model.settings.changing import Changing


class ChangingEnvironment(PhasedEnvironment):
    """`ends` holds the [phases] times at which each ends. The last is never read."""

    ends: jax.Array

    def phase(self, position: Position) -> jax.Array:
        return bits.draw(position.steps, self.ends)


@over_settings
def prepare_changing(setting: Changing) -> ChangingEnvironment:
    each, rewards = prepare(setting.mdp), setting.mdp.rewards
    shortfalls = each.centred_solution.gain[:, None, None, None] - (rewards - each.offset[:, None, None, None])
    environment = ChangingEnvironment.of(
        setting,
        each.solution,
        losses=each.losses.reshape(-1, setting.num_actions),
        shortfalls=shortfalls.reshape(-1, *rewards.shape[2:]),
        ends=jnp.append(setting.at, 0),
    )
    # Traced times were not checked.
    return environment.replace(is_sound=environment.is_sound & (jnp.diff(setting.at, prepend=0) > 0).all())
