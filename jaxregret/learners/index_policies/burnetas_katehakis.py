"""The index policy of Burnetas and Katehakis."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, flag, number
from jaxregret.core.pytree import static
from jaxregret.core.tables import gather, read
from jaxregret.exact.iteration import rounding
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.kl_ball import max_kl
from jaxregret.learners.index_policies.empirical_mdp import IndexPolicy, bias_planner, is_well_sampled, smoothed
from jaxregret.learners.protocol import Learner


class BurnetasKatehakis(IndexPolicy):
    scale: Number
    known_support: bool = static()

    name = "burnetas_katehakis"

    @property
    def knows(self) -> tuple[str, ...]:
        return ("rewards", "support") if self.known_support else ("rewards",)

    def rewards(self, experience: Experience) -> jax.Array:
        return experience.known.rewards

    def kept(self, experience: Experience) -> jax.Array:
        # Never empty: `act` forces an optimal action just before all optimal actions would be undersampled.
        return experience.mask & is_well_sampled(experience.visits, experience.visits.sum(-1, keepdims=True))

    def act(self, memory: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        state, bias = experience.state, memory
        visits, tie = read(experience.visits, state), rounding(1 + bias.max())
        values = self.rewards(experience) + smoothed(experience).maximize(bias)
        values = read(jnp.where(self.kept(experience), values, -jnp.inf), state)
        is_optimal = values >= values.max() - tie
        is_forced = ~(is_optimal & is_well_sampled(visits, visits.sum() + 1)).any()
        forced = choose_best(key, -visits.astype(float), is_optimal)
        by_index = choose_best(key, self.indices(bias, experience), read(experience.mask, state), tie)
        return jnp.where(is_forced, forced, by_index)

    def indices(self, bias: jax.Array, experience: Experience) -> jax.Array:
        """[A] the index of each action of the current state."""
        state, top = experience.state, bias.max()
        if self.known_support:
            possible, shares = (read(table, state) for table in experience.known.support)
            top = jnp.where(shares > 0, gather(bias, possible), -jnp.inf).max(-1)
        successors, frequencies = (read(table, state) for table in experience.empirical)
        radius = self.scale * jnp.log(experience.time) / read(experience.samples, state)
        return read(self.rewards(experience), state) + max_kl(frequencies, gather(bias, successors), top, radius)


def burnetas_katehakis(*, known_support: bool = True, scale: Number = 1.0, precision: Number = 0.01) -> Learner:
    """The index policy of Burnetas and Katehakis (Math. Oper. Res. 22, 1997). It is told the rewards and the supports.

    At each step it finds the bias h of the empirical MDP that keeps the actions with N(s, a) ≥ log² N(s). If all of
    that MDP's optimal actions in the current state have N(s, a) < log²(N(s) + 1), it plays the least tried of them.
    Otherwise it plays, among all actions, one that maximises

        r(s, a) + max {q·h : N(s, a) KL(p̂ ‖ q) ≤ log t}.

    On an ergodic MDP its expected regret over log T tends to the lowest constant possible. On others it can be linear.

    Departures: for h alone, each pair gets one more sample, spread over all states, so that the empirical MDP is
    ergodic. h is approximate, and ties are broken at random.

    Args:
        known_support: if False it is not told the supports, and q may put mass on any state.
        scale: multiplies the radius. The guarantee is for 1.
        precision: h comes from value iteration to precision / √t, started at the last step's h.

    >>> import jaxregret as rg
    >>> rg.learners.burnetas_katehakis().knows
    ('rewards', 'support')
    """
    known_support = flag("known_support", known_support)
    return BurnetasKatehakis(bias_planner(precision), number("scale", scale, "[0, inf)"), known_support)
