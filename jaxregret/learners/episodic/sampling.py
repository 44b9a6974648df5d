"""RLSVI and PSRL, which explore by planning in a random model before each episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.checks import Number, number, one_of
from jaxregret.core.pytree import static, static_if_text
from jaxregret.core.tables import read
from jaxregret.ingredients.bonuses import Backup, Bonus, RLSVIHalf, RLSVIPaper, SimpleBonus, mean_and_variance
from jaxregret.ingredients.confidence.posterior import DirichletPosterior, normal
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.episodes import BackwardInduction
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.arguments import NamedBonuses, ScaledBonus, checked_bonus
from jaxregret.learners.episodic.stages import COUNTS, EpisodicLearner
from jaxregret.learners.posterior_sampling import dirichlet_posterior
from jaxregret.learners.protocol import Learner

_DEVIATIONS: NamedBonuses = {"simple": SimpleBonus, "half": RLSVIHalf, "paper": RLSVIPaper}


class _Memory(NamedTuple):
    q: jax.Array
    episodes: jax.Array


class RLSVI(EpisodicLearner):
    scale: Number
    deviation: Bonus | str = static_if_text()
    counts: str = static()

    name = "rlsvi"
    _allowed_noise = 0

    def init(self, experience: Experience) -> _Memory:
        return _Memory(super().init(experience), jnp.zeros((), int))

    def plan(self, memory: _Memory, experience: Experience, key: jax.Array) -> tuple[_Memory, bool]:
        length, episode, draws = float(experience.length), memory.episodes + 1, normal(key, memory.q.shape)
        deviation = ScaledBonus.of(self.deviation, _DEVIATIONS, self.scale)

        def backup(values: jax.Array, stage: jax.Array) -> jax.Array:
            model, left = experience if self.is_pooled else experience.at_stage(stage), length - stage
            if deviation.form != "paper":
                values = jnp.minimum(values, length if deviation.form == "simple" else left - 1)
            (mean, variance), visits, rewards = (
                mean_and_variance(model.empirical, values),
                model.visits,
                model.reward_mean,
            )
            if deviation.form == "simple":
                # Each pair has one imagined visit, which pays 0 and leads anywhere with equal probability.
                samples = visits + 1.0
                expected = (visits * (rewards + mean) + values.mean()) / samples
            else:
                samples, unseen = model.samples, values.mean() if deviation.form == "half" else 0
                expected = jnp.where(visits == 0, unseen, rewards + mean)
            more = {"visits": visits, "episode": episode}
            given = Backup(experience, samples, rewards, model.reward_variance, variance, length, left, more)
            return expected + deviation(given) * read(draws, stage)

        return _Memory(BackwardInduction().action_values(backup, experience), episode), True

    def q(self, memory: _Memory, experience: Experience) -> jax.Array:
        return memory.q


class EpisodicPSRL(EpisodicLearner):
    transitions: DirichletPosterior
    counts: str = static()

    name = "episodic_psrl"

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, bool]:
        keys = bits.streams(bits.as_words(key), 2 * experience.length).reshape(-1, 2, 2)
        pooled = self._drawn_model(experience, keys[0]) if self.is_pooled else None

        def backup(values: jax.Array, stage: jax.Array) -> jax.Array:
            rewards, region = pooled or self._drawn_model(experience.at_stage(stage), read(keys, stage))
            return rewards + region.maximize(values)

        return BackwardInduction().action_values(backup, experience), True

    def _drawn_model(self, model: Experience, keys: jax.Array) -> tuple[jax.Array, Region]:
        visits, (reward_key, transition_key) = model.visits / self.transitions.scale**2, map(bits.as_key, keys)
        noise = normal(reward_key, visits.shape) / jnp.sqrt(visits + 1)
        rewards = visits * model.reward_mean / (visits + 1) + noise
        return rewards, self.transitions.draw(model, transition_key)._for_sweeps()


def rlsvi(*, deviation: Bonus | str = "simple", counts: str | None = None, scale: Number = 1.0) -> Learner:
    """Randomised least-squares value iteration (Russo, NeurIPS 2019), in its tabular form.

    Before episode k, Q_h = r̂ + p̂·V_{h+1} + normal noise, drawn for each stage and pair. With m steps left and
    n = N + 1, the standard deviation of the noise is

        "simple":  1 / √n + m / n
        "half":    m / (2 √N)
        "paper":   √(β / n),  with β = S H³ log(2 H S A k) / 2

    "simple" is the form of rlberry, which the experiments of Tiapkin et al. (2022) ran, and has no guarantee. Each pair
    has one imagined visit, which pays 0 and leads anywhere with equal probability, and V is at most H. "half" is the
    noise that their text describes. V is then at most m, and an unvisited pair has the noise m and leads anywhere.
    With "paper" the expected regret is Õ(H³ S^1.5 √(A K)), but it barely learns within a million steps.

    Departures: rlberry adds r̂ twice, and "simple" adds it once. The formulas of "paper" were checked against
    restatements, and not against the paper.

    Args:
        deviation: one of the three names, or a `Bonus` of your own. With yours, the rest of the learner is as for
            "simple", or for the named bonus that yours subclasses.
        counts: "pooled" over the stages, or "staged" for a model that may differ by stage. By default they are pooled
            with "simple", as in those experiments, and otherwise staged, as in the paper.
        scale: multiplies the noise.
    """
    form = ScaledBonus.of(checked_bonus(deviation, _DEVIATIONS, argument="deviation"), _DEVIATIONS, scale).form
    counts = one_of("counts", counts or ("pooled" if form == "simple" else "staged"), COUNTS)
    return RLSVI(number("scale", scale, "[0, inf)"), deviation, counts)


def episodic_psrl(*, prior: Number | str = "1/S", counts: str = "pooled", scale: Number = 1.0) -> Learner:
    """Posterior sampling (Osband, Russo and Van Roy, NIPS 2013). Before each episode it draws an MDP and solves it.

        p ~ Dirichlet(prior + N(s, a, ·))   and   r ~ Normal(Σ r / (N + 1), variance 1 / (N + 1)),

    as in the authors' code. For MDPs from that prior the expected regret is Õ(H S √(A T)). Nothing is promised for one
    fixed MDP.

    Departures: rewards are on the scale [0, 1] of their range, so the prior's mean is the lowest reward.

    Args:
        prior: the prior's count for each successor.
        counts: "pooled" over the stages, or "staged" for a model that may differ by stage.
        scale: each observation counts 1 / scale² times, which makes both posteriors about `scale` times as wide. For
            the rewards, it is the standard deviation of the noise that the learner assumes. The guarantee is for 1.
    """
    return EpisodicPSRL(dirichlet_posterior(prior, scale), one_of("counts", counts, COUNTS))
