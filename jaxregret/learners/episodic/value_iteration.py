"""UCBVI and MVP, which run backward induction with a bonus in the observed model."""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, flag, one_of
from jaxregret.core.pytree import static
from jaxregret.core.tables import copy_rows, read, write
from jaxregret.ingredients import bonuses
from jaxregret.ingredients.bonuses import Backup, Bonus, mean_and_variance
from jaxregret.ingredients.epochs import is_power_of_two
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.episodes import BackwardInduction, unless_ended
from jaxregret.ingredients.rows import Rows
from jaxregret.learners.arguments import NamedBonuses, refuse_unread
from jaxregret.learners.episodic.stages import COUNTS, WithBonus, everywhere
from jaxregret.learners.protocol import Learner

_EXPERIMENT_BONUSES: NamedBonuses = {"simple": bonuses.SimpleBonus, "half": bonuses.HalfBonus}
_PAPER_BONUSES: NamedBonuses = {"bernstein": bonuses.UCBVIBernstein, "hoeffding": bonuses.UCBVIHoeffding}


class _Model(NamedTuple):
    visits: jax.Array
    samples: jax.Array
    rewards: jax.Array
    reward_variance: jax.Array
    rows: Rows

    @classmethod
    def of(cls, seen: Experience) -> "_Model":
        return cls(seen.visits, seen.samples, seen.reward_mean, seen.reward_variance, seen.empirical)


class UCBVI(WithBonus):
    counts: str = static(default="pooled")
    clip: str | None = static(default=None)  # with "simple" or "half", "length" caps V at H in place of m

    name = "ucbvi"
    _named = _EXPERIMENT_BONUSES | _PAPER_BONUSES

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, bool]:
        pooled = _Model.of(experience)

        def backup(values: jax.Array, stage: jax.Array) -> jax.Array:
            model = pooled if self.is_pooled else _Model.of(experience.at_stage(stage))
            q = self.backup(experience, model, values, stage)
            return jnp.minimum(q, read(memory, stage)) if self._bonus.form in _PAPER_BONUSES else q

        return BackwardInduction().action_values(backup, experience), True

    def backup(self, experience: Experience, model: _Model, values: jax.Array, stage: jax.Array) -> jax.Array:
        """The action values of all states or of one, from the [S] values of the next stage."""
        (visits, samples, rewards, reward_variance, rows), length = model, float(experience.length)
        left, is_paper_bonus = length - stage, self._bonus.form in _PAPER_BONUSES
        if not is_paper_bonus:
            values = jnp.minimum(values, length if self.clip == "length" else left - 1)
        mean, variance = mean_and_variance(rows, values)
        more = {"stage": stage, "rows": rows, "pairs": experience.mask.size * (1 if self.is_pooled else length)}
        bonus = self._bonus(Backup(experience, samples, rewards, reward_variance, variance, length, left, more))
        if is_paper_bonus:
            return jnp.where(visits == 0, length, jnp.minimum(rewards + mean + bonus, length))
        return jnp.where(visits == 0, values.mean() + left, rewards + mean + jnp.minimum(bonus, left))


class _Greedy(NamedTuple):
    values: jax.Array  # [H + 1, S]
    here: jax.Array  # [A] the action values of the current stage and state


class GreedyUCBVI(UCBVI):
    steps_per_block = 32
    plan = Learner.plan  # type: ignore[assignment]  # it never plans, so a run is one epoch

    def init(self, experience: Experience) -> _Greedy:
        left = jnp.arange(experience.length, -1, -1, dtype=float)
        return self._backed_up_here(jnp.tile(left[:, None], (1, experience.num_states)), experience)

    def q(self, memory: _Greedy, experience: Experience) -> jax.Array:
        def backup(_: jax.Array, stage: jax.Array) -> jax.Array:
            model = _Model.of(experience if self.is_pooled else experience.at_stage(stage))
            later = unless_ended(experience, read(memory.values, stage + 1), stage)
            return self.backup(experience, model, later, stage)

        return BackwardInduction().action_values(backup, experience)

    def action_values(self, memory: _Greedy, experience: Experience) -> jax.Array:
        return memory.here

    def observe(self, memory: _Greedy, experience: Experience, transition: Transition) -> _Greedy:
        return self._backed_up_here(memory.values, experience)

    def _backed_up_here(self, values: jax.Array, experience: Experience) -> _Greedy:
        stage, state = experience.stage, experience.state
        later = unless_ended(experience, read(values, stage + 1), stage)
        if self.is_pooled:
            model = jax.tree.map(lambda table: read(table, state), _Model.of(experience))
        else:
            model = _Model.of(experience.replace(**experience._stages.statistics(stage, state)))
        here = jnp.where(read(experience.mask, state), self.backup(experience, model, later, stage), -jnp.inf)
        # The barrier makes XLA compute these now. It would otherwise copy the table, to compute them after the update.
        here = lax.optimization_barrier(here)
        return _Greedy(write(values, stage, state, value=jnp.minimum(read(values, stage, state), here.max())), here)


def ucbvi(
    *,
    bonus: Bonus | str = "simple",
    counts: str = "pooled",
    greedy: bool = False,
    clip: str | None = None,
    delta: Number = 0.05,
    scale: Number = 1.0,
) -> Learner:
    """UCBVI (Azar, Osband and Munos, ICML 2017). Before each episode, Q_h = r̂ + p̂·V_{h+1} + b, backwards in h.

    The default is the form that published experiments use, and it has no guarantee. With m steps left, b is at most m,
    and an unvisited pair has b = m and leads anywhere with equal probability:

        "simple":  b = 1 / √N + m / N   (Ménard, Domingues, Shang and Valko 2021)
        "half":    b = m / (2 √N)       (Tiapkin et al. 2022)

    The paper's bonuses have the guarantees of `bounds.ucbvi`, but barely learn within a million steps. They are told
    the horizon T. They cap Q at H and at its value in the previous plan. With L = log(5 S A T / δ):

        "hoeffding":  b = 7 H L / √N
        "bernstein":  b = √(8 L Var(V_{h+1}) / N) + 14 H L / (3 N) + √(8 p̂·c / N),  c = min(10⁴ H³ S² A L² / N', H²)

    where N' counts a state's visits at stage h + 1.

    Departures: the rewards are estimated, and ties are broken at random. Staged counts put H S in place of S in L.

    Args:
        bonus: one of the four names, or a `Bonus` of your own. With yours, the rest of the learner is as for
            "simple", or for the named bonus that yours subclasses.
        counts: "pooled" over the stages, or "staged" for a model that may differ by stage, which learns more slowly.
        greedy: do not plan, but lower V at the current stage and state to the best Q there (Efroni et al. 2019).
        clip: with "simple" or "half", V is at most the "length" H or the "steps_left" m. By default it is H in a plan
            and m in the greedy form, as in the code of those experiments.
        delta: the probability that the guarantee of a paper's bonus fails.
        scale: multiplies the bonus. The guarantee holds from 1 up.
    """
    kind = GreedyUCBVI if flag("greedy", greedy) else UCBVI
    learner = kind.of(bonus, delta, scale, counts=one_of("counts", counts, COUNTS))
    if learner._bonus.form in _PAPER_BONUSES:
        refuse_unread(learner._bonus.form, "simple", clip=(clip, None))
    elif one_of("clip", clip or ("steps_left" if greedy else "length"), ("length", "steps_left")) == "length":
        return learner.replace(clip="length")
    return learner


class Sums(NamedTuple):
    """How many samples each pair and each slot has, and the sums of each pair's rewards and of their squares."""

    visits: jax.Array
    moves: jax.Array
    rewards: jax.Array
    squares: jax.Array

    @classmethod
    def of(cls, experience: Experience) -> Self:
        visits, mean = experience.visits, experience.reward_mean
        return cls(visits, experience.moves, visits * mean, visits * (experience.reward_variance + mean**2))

    @property
    def reward_moments(self) -> tuple[jax.Array, jax.Array]:
        """The mean and the variance of each pair's rewards."""
        samples = jnp.maximum(self.visits, 1)
        return (mean := self.rewards / samples), jnp.maximum(self.squares / samples - mean**2, 0)


class DoublingSums(NamedTuple):
    """For each pair, the `Sums` of all its complete batches of samples, and those of its last complete batch.

    A pair's batch is complete when its count reaches a power of 2.
    """

    complete: Sums
    last: Sums

    @classmethod
    def none(cls, experience: Experience) -> Self:
        zeros = jax.tree.map(jnp.zeros_like, Sums.of(experience))
        return cls(zeros, zeros)

    def renewed(self, experience: Experience) -> "DoublingSums":
        """The same sums, updated for each pair whose batch has just become complete."""
        now = Sums.of(experience)
        is_due = is_power_of_two(now.visits) & (now.visits > self.complete.visits)
        return copy_rows(is_due, DoublingSums(now, jax.tree.map(jnp.subtract, now, self.complete)), self)


class _Memory(NamedTuple):
    q: jax.Array
    batches: DoublingSums
    stage: jax.Array  # the stage of the next step
    has_doubled: jax.Array


class MVP(WithBonus):
    name = "mvp"
    _named: ClassVar[NamedBonuses] = {"bernstein": bonuses.MVPBernstein}

    def init(self, experience: Experience) -> _Memory:
        batches = DoublingSums.none(experience.replace(**experience._stages.statistics()))
        return _Memory(everywhere(experience, experience.length), batches, experience.stage, jnp.array(False))

    def plan(self, memory: _Memory, experience: Experience, key: jax.Array) -> tuple[_Memory, bool]:
        # A count grows by at most 1 in an episode, so one that reached a power of 2 has not passed it yet.
        batches = memory.batches.renewed(experience.replace(**experience._stages.statistics()))

        def backup(values: jax.Array, stage: jax.Array) -> jax.Array:
            batch, length = jax.tree.map(lambda table: read(table, stage), batches.last), float(experience.length)
            samples, (rewards, spread) = jnp.maximum(batch.visits, 1).astype(float), batch.reward_moments
            rows = Rows(experience.at_stage(stage).successors, batch.moves / samples[..., None])
            mean, variance = mean_and_variance(rows, values)
            bonus = self._bonus(Backup(experience, samples, rewards, spread, variance, length, length - stage))
            return jnp.where(batch.visits == 0, length, jnp.minimum(rewards + mean + bonus, length))

        q = BackwardInduction().action_values(backup, experience)
        return _Memory(q, batches, memory.stage, jnp.array(False)), True

    def q(self, memory: _Memory, experience: Experience) -> jax.Array:
        return memory.q

    def observe(self, memory: _Memory, experience: Experience, transition: Transition) -> _Memory:
        visits = experience._stages.visits(memory.stage, transition.state, transition.action)
        return memory._replace(stage=experience.stage, has_doubled=memory.has_doubled | is_power_of_two(visits))

    def should_replan(self, memory: _Memory, experience: Experience, transition: Transition) -> jax.Array:
        return experience.episode_ended & memory.has_doubled


def mvp(*, bonus: Bonus | str = "bernstein", delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """MVP (Zhang, Chen, Lee and Du, COLT 2024), with counts by stage. It is told the horizon T = K H.

    When a count reaches a power of 2, that row is estimated anew from the n samples since its last estimate, and the
    learner plans once the episode has ended. With L = log(200 S A H² K² / δ), Q_h = min(H, r̂ + p̂·V_{h+1} + b) for

        b = (460/9) √(Var(V_{h+1}) L / n) + 2 √2 √(var(r) L / n) + (544/9) H L / n.

    With probability 1 − δ the regret is Õ(min(√(S A H³ K), H K)) for every K. The bonus exceeds H until n is 60 L,
    so it needs a small `scale`, such as 1e-4, to learn early.

    Departures: ties are broken at random. The constants were checked against the paper, but not the whole formula.

    Args:
        bonus: the name of that bonus, or a `Bonus` to use in its place.
        delta: the probability that the guarantee fails.
        scale: multiplies the bonus. The guarantee holds from 1 up.
    """
    return MVP.of(bonus, delta, scale)
