"""UCB1, MOSS and UCB-V, whose index is an arm's mean plus a radius, and explore-then-commit, which has no radius."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, count, flag, is_traced, number
from jaxregret.core.pytree import static
from jaxregret.ingredients.arms import Arms
from jaxregret.learners.bandits.index_rule import ANY_SUBGAUSSIAN, IndexRule
from jaxregret.learners.protocol import Learner


class UCB1(IndexRule):
    scale: Number
    sigma: Number | None = None

    name = "ucb1"
    knows = ("noise",)

    @property
    def _allowed_noise(self) -> Number:
        return ANY_SUBGAUSSIAN if self.sigma is None else self.sigma

    def index(self, arms: Arms) -> jax.Array:
        sigma = arms.sigma if self.sigma is None else self.sigma
        return arms.means + 2 * sigma * self.scale * jnp.sqrt(2 * jnp.log(arms.total) / arms.pulls)


class MOSS(IndexRule):
    scale: Number
    anytime: bool = static()

    name = "moss"
    _allowed_noise = ANY_SUBGAUSSIAN

    @property
    def knows(self) -> tuple[str, ...]:
        return ("noise",) if self.anytime else ("horizon", "noise")

    def index(self, arms: Arms) -> jax.Array:
        factor, steps = (4.7, arms.total) if self.anytime else (4, arms.experience.known.horizon)
        level = jnp.log(jnp.maximum(steps / arms.mask.sum() / arms.pulls, 1))
        return arms.means + self.scale * arms.sigma * jnp.sqrt(factor * level / arms.pulls)


class UCBV(IndexRule):
    zeta: Number
    c: Number

    name = "ucb_v"
    _allowed_noise = 0

    def index(self, arms: Arms) -> jax.Array:
        level = self.zeta * jnp.log(arms.total) / arms.pulls
        return arms.means + jnp.sqrt(2 * arms.variances * level) + 3 * self.c * level


class ExploreThenCommit(IndexRule):
    pulls: Number | None

    name = "explore_then_commit"

    @property
    def knows(self) -> tuple[str, ...]:
        return ("horizon",) if self.pulls is None else ()

    def index(self, arms: Arms) -> jax.Array:
        if (pulls := self.pulls) is None:  # 1 − 1e-6 keeps a rounding error from raising a whole result by 1
            pulls = jnp.ceil((arms.experience.known.horizon / arms.mask.sum()) ** (2 / 3) * (1 - 1e-6))
        # The arm that it has committed to is the only one with more pulls, so the choice needs no memory.
        is_exploring, is_committed = (arms.mask & (arms.pulls < pulls)).any(), (arms.pulls > pulls).any()
        return jnp.where(is_exploring, -arms.pulls, jnp.where(is_committed, arms.pulls, arms.means))


def ucb1(*, scale: Number = 1.0, subgaussian: Number | None = None) -> Learner:
    """UCB1 (Auer, Cesa-Bianchi and Fischer, Machine Learning 47, 2002), for bandits.

    After one pull of each arm, it plays an arm that maximises r̂(a) + 2 σ √(2 log t / N(a)). Here t counts the pulls
    made so far, and σ is 1/2 for bounded rewards, and otherwise the scale of the noise, which the learner is told.
    With gaps Δ, its expected regret is at most 32 σ² Σ log T / Δ + (1 + π²/3) Σ Δ over the worse arms.

    Departures: ties are broken at random, and so is the order of the first pulls. On an MDP with several states it
    runs one bandit in each, with t = N(s). It then ignores where actions lead, and its regret is in general linear.

    Args:
        scale: multiplies the radius. The guarantee holds from 1 up. Sutton and Barto's c is √8 σ times the scale.
        subgaussian: a σ to use in place of the one that the learner is told, as a share of the reward range.
    """
    sigma = None if subgaussian is None else number("subgaussian", subgaussian, "[0, inf)")
    return UCB1(number("scale", scale, "[0, inf)"), sigma)


def moss(*, anytime: bool = False, scale: Number = 1.0) -> Learner:
    """MOSS (Audibert and Bubeck, COLT 2009), the bandit learner whose worst-case regret has no logarithm.

    It is told the horizon T. After one pull of each of the A arms, it plays an arm that maximises

        r̂(a) + 2 σ √(log⁺(T / (A N(a))) / N(a)),

    with σ as in `ucb1`. Its expected regret is at most 39 σ √(A T) + Σ Δ (Lattimore and Szepesvári, Theorem 9.1).

    Departures: those of `ucb1`.

    Args:
        anytime: whether to do without the horizon. The pulls so far then replace T, and √4.7 replaces the factor 2.
        scale: multiplies the radius. The guarantee is for 1.

    >>> import jaxregret as rg
    >>> rg.learners.moss().knows, rg.learners.moss(anytime=True).knows
    (('horizon', 'noise'), ('noise',))
    """
    return MOSS(number("scale", scale, "[0, inf)"), flag("anytime", anytime))


def ucb_v(*, zeta: Number = 1.2, c: Number = 1.0) -> Learner:
    """UCB-V (Audibert, Munos and Szepesvári, 2009), for bandits whose rewards are bounded and vary little.

    With v(a) the variance of an arm's rewards and E = ζ log t, it plays an arm that maximises

        r̂(a) + √(2 v(a) E / N(a)) + 3 c E / N(a).

    Departures: those of `ucb1`. The index was checked against other libraries, and not against the paper.

    Args:
        zeta: ζ, which multiplies the level log t.
        c: multiplies the last term.
    """
    return UCBV(number("zeta", zeta, "[0, inf)"), number("c", c, "[0, inf)"))


def explore_then_commit(*, pulls: int | None = None) -> Learner:
    """Pull each arm n times, and from then on only the one whose n rewards had the highest mean.

    With gaps Δ, and σ as in `ucb1`, its expected regret is at most n Σ Δ + (T − n A) Σ Δ exp(−n Δ² / (4 σ²))
    (Lattimore and Szepesvári, Theorem 6.1).

    Departures: each round of the arms has a random order. On an MDP it runs one bandit in each state.

    Args:
        pulls: n. By default the learner is told the horizon, and takes ⌈(T / A)^(2/3)⌉.
    """
    if pulls is None:
        return ExploreThenCommit(None)
    return ExploreThenCommit(number("pulls", pulls if is_traced(pulls) else count("pulls", pulls), "[1, 16777216)"))
