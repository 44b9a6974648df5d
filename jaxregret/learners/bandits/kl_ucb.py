"""KL-UCB: the upper confidence bound in the divergence of Bernoulli laws."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.regions.kl_ball import highest_mean
from jaxregret.learners.bandits.index_rule import IndexRule
from jaxregret.learners.protocol import Learner

_VECTOR_WIDTH = 8


class KLUCB(IndexRule):
    loglog: Number
    scale: Number

    name = "kl_ucb"
    _allowed_noise = 0

    def index(self, arms: Arms) -> jax.Array:
        log_total = jnp.log(jnp.maximum(arms.total, 3))
        means, radius = (
            jnp.clip(arms.means, 0, 1),
            self.scale * (log_total + self.loglog * jnp.log(log_total)) / arms.pulls,
        )
        # The arms are padded to whole vectors, which XLA:CPU runs three times as fast as a partial one.
        return highest_mean(*(jnp.pad(x, (0, -len(x) % _VECTOR_WIDTH)) for x in (means, radius)))[: len(means)]


def kl_ucb(*, loglog: Number = 0.0, scale: Number = 1.0) -> Learner:
    """KL-UCB (Garivier and Cappé, COLT 2011; Cappé et al., Annals of Statistics 41, 2013), for bandits.

    After one pull of each arm, it plays an arm that maximises

        max {q ≤ 1 : N(a) kl(r̂(a), q) ≤ log t + c log log t},

    where kl is the divergence of Bernoulli laws, and t counts the pulls made so far but is at least 3. With c = 3
    and any rewards in the range, a worse arm is pulled log T / kl(r(a), r*) + o(log T) times at most, in expectation.
    For Bernoulli rewards that meets the lower bound of Lai and Robbins.

    Departures: those of `ucb1`, which include one bandit for each state of an MDP.

    Args:
        loglog: c. The default is the one that experiments use, and the guarantee is for 3.
        scale: multiplies the radius. The guarantee is for 1.
    """
    return KLUCB(number("loglog", loglog, "[0, inf)"), number("scale", scale, "[0, inf)"))
