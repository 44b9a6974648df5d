"""An MDP made ready to simulate: solved, and with its probabilities as integer thresholds."""

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.checks import one_of
from jaxregret.core.pytree import PyTree
from jaxregret.engine.dice import Dice
from jaxregret.exact.batching import over_batch
from jaxregret.exact.optimal import Solution, solve, step_losses
from jaxregret.ingredients.experience import Known, Rows
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, NOISES, require_mdp
from jaxregret.model.validation import Fields, is_sound


class World(PyTree):
    """What all runs on one MDP share.

    Attributes:
        losses: [S, A] the expected regret of one step.
        unit_mean_rewards: [S, A] the mean rewards on the scale [0, 1].
        start_thresholds: [S] the start's probabilities, for `core.bits`.
    """

    mdp: MDP
    solution: Solution
    losses: jax.Array
    unit_mean_rewards: jax.Array
    start_thresholds: jax.Array
    dice: Dice

    def first_state(self, ticket: jax.Array) -> jax.Array:
        return bits.draw(ticket, self.start_thresholds)

    def tell(self, facts: tuple[str, ...], horizon: jax.Array) -> Known:
        possible = self.mdp.probabilities > 0
        successors = jnp.where(possible, self.mdp.successors, 0)
        everything: dict[str, jax.Array | Rows] = {
            "horizon": horizon,
            "rewards": self.unit_mean_rewards,
            "support": Rows(successors, possible / possible.sum(-1, keepdims=True)),
            "transitions": Rows(successors, self.mdp.probabilities),
        }
        return Known.select(facts, everything)


def prepare(mdp: MDP) -> World:
    one_of("noise", require_mdp(mdp).noise, NOISES)
    return _prepare(mdp, solve(mdp))


@over_batch
def _prepare(mdp: MDP, solution: Solution) -> World:
    # `replace` goes round the checks of an MDP's constructors.
    is_valid = is_sound(Fields(*(getattr(mdp, name) for name in Fields._fields)))
    dice, solution = Dice.of(mdp), solution.replace(converged=solution.converged & is_valid)
    return World(
        mdp=mdp,
        solution=solution,
        losses=step_losses(mdp, solution),
        unit_mean_rewards=rows.mean(mdp.probabilities, dice.unit_rewards),
        start_thresholds=bits.cumulative_thresholds(mdp.start),
        dice=dice,
    )
