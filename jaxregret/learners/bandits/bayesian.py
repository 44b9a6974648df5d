"""Thompson sampling and Bayes-UCB, whose index is a draw from an arm's posterior, or a high quantile of it."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from jaxregret.core import bits
from jaxregret.core.checks import Number, is_traced, number, one_of
from jaxregret.core.tables import add_at
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.confidence.posterior import normal
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.arguments import posterior_scale
from jaxregret.learners.bandits import beta
from jaxregret.learners.bandits.index_rule import FAMILIES, IndexRule, ParametricRule
from jaxregret.learners.protocol import Learner


class _Bayesian(ParametricRule):
    """The base of the rules that have a prior.

    The prior of a Bernoulli mean is uniform. That of a Gaussian mean is flat, so each arm must first be pulled once.
    """

    def _needs_first_pulls(self, arms: Arms) -> jax.Array | bool:
        return self.is_gaussian(arms)


class Thompson(_Bayesian):
    """Thompson sampling. Its memory is the [S, A] number of successes of each arm."""

    scale: Number = 1.0

    name = "thompson"

    def init(self, experience: Experience) -> jax.Array:
        return jnp.zeros_like(experience.visits)

    def observe(self, memory: jax.Array, experience: Experience, transition: Transition) -> jax.Array:
        is_success = bits.to_unit(bits.as_words(experience.key)[0]) < transition.reward
        return add_at(memory, transition.state, transition.action, by=is_success)

    def bernoulli_index(self, arms: Arms) -> jax.Array:
        successes, failures, weight = arms.memory, arms.visits - arms.memory, 1 / self.scale**2
        return beta.draw_odds(arms.key, 1 + weight * successes.astype(float), 1 + weight * failures.astype(float))

    def gaussian_index(self, arms: Arms) -> jax.Array:
        return arms.means + self.scale * arms.sigma / jnp.sqrt(arms.pulls) * normal(arms.key, arms.mask.shape)


class NormalPriorThompson(IndexRule):
    scale: Number = 1.0

    name = "thompson"
    _allowed_noise = 0

    def _needs_first_pulls(self, arms: Arms) -> bool:
        return False

    def index(self, arms: Arms) -> jax.Array:
        visits = arms.visits.astype(float) / self.scale**2
        return arms.means * visits / (1 + visits) + normal(arms.key, arms.mask.shape) / jnp.sqrt(1 + visits)


class BayesUCB(_Bayesian):
    loglog: Number | None
    scale: Number = 1.0

    name = "bayes_ucb"
    _tie = 1e-6  # a quantile comes from an iteration, whose last bits depend on the schedule

    @property
    def knows(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("noise",) if self.loglog is None else ("horizon", "noise")

    def level(self, arms: Arms) -> jax.Array:
        """[] minus the log of the posterior's mass above the index."""
        if self.loglog is None:
            return jnp.log(arms.total + 1)
        return jnp.log(arms.total + 1) + self.loglog * jnp.log(jnp.log(jnp.maximum(arms.experience.known.horizon, 3)))

    def bernoulli_index(self, arms: Arms) -> jax.Array:
        means, visits = jnp.clip(arms.means, 0, 1), arms.visits / self.scale**2
        return beta.upper_quantile(1 + visits * means, 1 + visits * (1 - means), self.level(arms))

    def gaussian_index(self, arms: Arms) -> jax.Array:
        mass = jnp.maximum(jnp.exp(-self.level(arms)), jnp.finfo(arms.means.dtype).tiny)
        return arms.means - ndtri(mass) * self.scale * arms.sigma / jnp.sqrt(arms.pulls)


def thompson(*, family: str = "auto", scale: Number = 1.0) -> Learner:
    """Thompson sampling for bandits: draw each arm's mean from its posterior, and play the highest draw.

    With W an arm's total reward in N pulls, and σ as in `ucb1`, the draw comes from

        "bernoulli":     Beta(1 + W, 1 + N − W), where a reward inside the range counts as a coin with that mean;
        "gaussian":      Normal(W / N, σ² / N), after one pull of each arm;
        "normal_prior":  Normal(W / (N + 1), 1 / (N + 1)), which explores far more than either.

    The first and the last are Algorithms 1 and 2 of Agrawal and Goyal (AISTATS 2013). Their expected regrets are
    O(√(A T log T)) and O(√(A T log A)). "bernoulli" on Bernoulli arms and "gaussian" on Gaussian arms meet the
    lower bound of Lai and Robbins.

    Departures: on an MDP with several states it runs one bandit in each. `psrl` is Thompson sampling for MDPs.

    Args:
        family: one of those three. "auto" takes "gaussian" under unbounded noise, and otherwise "bernoulli".
        scale: each pull counts 1 / scale² times, which makes the posterior about `scale` times as wide. The guarantees
            are for 1.
    """
    family, scale = one_of("family", family, (*FAMILIES, "normal_prior")), posterior_scale(scale)
    return NormalPriorThompson(scale) if family == "normal_prior" else Thompson(family, scale)


def bayes_ucb(*, family: str = "auto", loglog: Number = 0.0, scale: Number = 1.0) -> Learner:
    """Bayes-UCB (Kaufmann, Cappé and Garivier, AISTATS 2012), for bandits.

    At step t it plays an arm whose posterior has the highest quantile of order 1 − 1 / (t (log T)^c). The posteriors
    are those of `thompson`, except that a reward inside the range is added to W as it is. For Bernoulli rewards and
    c ≥ 5, it meets the lower bound of Lai and Robbins.

    Departures: those of `ucb1`.

    Args:
        family: "bernoulli" or "gaussian". "auto" takes the second under unbounded noise, and otherwise the first.
        loglog: c. The default is that of the paper's experiments. With any other, the learner is told the horizon T.
        scale: as in `thompson`.

    >>> import jaxregret as rg
    >>> rg.learners.bayes_ucb().knows, rg.learners.bayes_ucb(loglog=5).knows
    (('noise',), ('horizon', 'noise'))
    """
    loglog, scale = number("loglog", loglog, "[0, inf)"), posterior_scale(scale)
    return BayesUCB(one_of("family", family, FAMILIES), loglog if is_traced(loglog) or loglog else None, scale)
