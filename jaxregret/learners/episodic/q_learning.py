"""Q-learning with a bonus, and with momentum. Both keep values for each stage, and no model."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number
from jaxregret.core.tables import read, write
from jaxregret.ingredients.bonuses import Backup, Bonus, SimpleBonus, UCBMQBernstein, UCBQBernstein, UCBQHoeffding
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.episodes import unless_ended
from jaxregret.learners.arguments import NamedBonuses
from jaxregret.learners.episodic.stages import WithBonus, everywhere
from jaxregret.learners.protocol import Learner


class _Entry(NamedTuple):
    """The numbers that the learner keeps for one stage and one pair.

    Attributes:
        upper: the value that the learner acts on.
        estimate: Q.
        mean, squares: the mean of the targets V_{h+1}(s') so far, and the sum of their squared deviations from it.
        carried: the last B_n of `ucb_q(bonus="bernstein")`, or the sum of the momentum terms of `ucbmq`.
    """

    upper: jax.Array
    estimate: jax.Array
    mean: jax.Array
    squares: jax.Array
    carried: jax.Array

    def with_target(self, target: jax.Array, visits: jax.Array) -> "_Entry":
        mean = self.mean + (target - self.mean) / visits
        return self._replace(mean=mean, squares=self.squares + (target - self.mean) * (target - mean))


_FIELDS = len(_Entry._fields)


class _Memory(NamedTuple):
    """The memory of `ucb_q` and `ucbmq`.

    One table holds all fields of the entries. XLA would copy separate tables, since each is updated from the others.
    """

    table: jax.Array  # [H, S, A, ...]
    stage: jax.Array  # the stage of the next step
    values: Any = None  # [H + 1, S] UCBMQ's V


class _ModelFree(WithBonus):
    steps_per_block = 32

    def most(self, experience: Experience, stage: jax.Array) -> jax.Array:
        """The highest value at a stage, and 0 after the last."""
        left = experience.length - stage
        return (left if self._bonus.form == "simple" else jnp.where(left > 0, experience.length, 0)).astype(float)

    def q(self, memory: _Memory, experience: Experience) -> jax.Array:
        return memory.table[..., 0]

    def action_values(self, memory: _Memory, experience: Experience) -> jax.Array:
        return read(memory.table, experience.stage, experience.state)[:, 0]

    def _first_entries(self, experience: Experience) -> jax.Array:
        upper = everywhere(experience, self.most(experience, jnp.arange(experience.length)))
        return jnp.concatenate([upper[..., None], jnp.zeros((*upper.shape, _FIELDS - 1))], -1)

    def _bonus_of(self, entry: _Entry, experience: Experience, stage: jax.Array, transition: Transition) -> jax.Array:
        """The bonus of the pair just played. In the form "simple" it is capped at the number of steps left."""
        seen, visits = experience._stages.statistics(stage, transition.state), _visits(experience, stage, transition)
        mean, variance = (read(seen[name], transition.action) for name in ("reward_mean", "reward_variance"))
        length, more = float(experience.length), {"squares": entry.squares, "momenta": entry.carried}
        backup = Backup(experience, visits, mean, variance, entry.squares / visits, length, length - stage, more)
        return jnp.minimum(self._bonus(backup), length - stage) if self._bonus.form == "simple" else self._bonus(backup)


def _visits(experience: Experience, stage: jax.Array, transition: Transition) -> jax.Array:
    return experience._stages.visits(stage, transition.state, transition.action).astype(float)


class UCBQ(_ModelFree):
    name = "ucb_q"
    _named: ClassVar[NamedBonuses] = {"simple": SimpleBonus, "hoeffding": UCBQHoeffding, "bernstein": UCBQBernstein}

    def init(self, experience: Experience) -> _Memory:
        return _Memory(self._first_entries(experience), experience.stage)

    def observe(self, memory: _Memory, experience: Experience, transition: Transition) -> _Memory:
        (table, stage, _), (state, action, reward, next_state) = memory, transition
        visits, length = _visits(experience, stage, transition), float(experience.length)
        target = jnp.minimum(read(table, stage + 1, next_state)[:, 0].max(), self.most(experience, stage + 1))
        target = unless_ended(experience, jnp.where(stage + 1 < length, target, 0), stage, next_state)
        entry = _Entry(*read(table, stage, state, action)).with_target(target, visits)
        rate, bonus = (length + 1) / (length + visits), self._bonus_of(entry, experience, stage, transition)
        inside, outside = (0, bonus) if self._bonus.form == "simple" else (bonus, 0)
        if self._bonus.form == "bernstein":
            inside, entry = (bonus - (1 - rate) * entry.carried) / (2 * rate), entry._replace(carried=bonus)
        estimate = entry.estimate + rate * (reward + target + inside - entry.estimate)
        entry = entry._replace(upper=estimate + outside, estimate=estimate)
        return _Memory(write(table, stage, state, action, value=jnp.stack(entry)), experience.stage)


class UCBMQ(_ModelFree):
    """UCB momentum Q-learning. In its table, each pair's entry is followed by its [S] older values U."""

    name = "ucbmq"
    _named: ClassVar[NamedBonuses] = {"simple": SimpleBonus, "bernstein": UCBMQBernstein}

    def init(self, experience: Experience) -> _Memory:
        entries, most = self._first_entries(experience), self.most(experience, jnp.arange(experience.length + 1))
        older = jnp.broadcast_to(most[:-1, None, None, None], (*entries.shape[:-1], experience.num_states))
        values = jnp.broadcast_to(most[:, None], (len(most), experience.num_states))
        return _Memory(jnp.concatenate([entries, older], -1), experience.stage, values)

    def observe(self, memory: _Memory, experience: Experience, transition: Transition) -> _Memory:
        (table, stage, values), (state, action, reward, next_state) = memory, transition
        visits, length = _visits(experience, stage, transition), float(experience.length)
        # The barrier makes XLA read these rows now. It would otherwise copy the tables, to read them after the update.
        rows, later = lax.optimization_barrier((read(table, stage, state), read(values, stage + 1)))
        own, later = read(rows, action), unless_ended(experience, later, stage)
        target, older = read(later, next_state), own[_FIELDS:]
        rate, momentum = 1 / visits, length * (visits - 1) / (visits * (length + visits))
        entry, bias = _Entry(*own[:_FIELDS]).with_target(target, visits), read(older, next_state) - target
        estimate = entry.estimate + rate * (reward + target - entry.estimate) - momentum * bias
        entry = entry._replace(estimate=estimate, carried=entry.carried + visits * momentum * bias)
        entry = entry._replace(upper=estimate + self._bonus_of(entry, experience, stage, transition))
        own = jnp.concatenate([jnp.stack(entry), older + (rate + momentum) * (later - older)])
        value = jnp.clip(write(rows[:, 0], action, value=entry.upper).max(), 0, read(values, stage, state))
        table = write(table, stage, state, action, value=own)
        return _Memory(table, experience.stage, write(values, stage, state, value=value))


def ucb_q(*, bonus: Bonus | str = "simple", delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """Q-learning with a bonus (Jin, Allen-Zhu, Bubeck and Jordan, NeurIPS 2018), with values for each stage.

    Q starts at H, and V_h = min(H, max Q_h). With α = (H + 1) / (H + n) and ι = log(S A T / δ), visit n does

        Q_h ← (1 − α) Q_h + α (r + V_{h+1}(s') + b_n).

    "hoeffding" has b_n = √(H³ ι / n), and regret Õ(√(H⁵ S A K)). "bernstein" has b_n = (B_n − (1 − α) B_{n−1}) / (2 α),
    B_n being the lesser of that and √(H (W + H) ι / n) + √(H⁷ S A) ι / n, for the variance W of the targets so far. Its
    regret is Õ(√(H⁴ S A K)) for large K. Both are told the horizon T.

    Both barely learn within a million steps, and the paper has no experiments. The default, "simple", is the form in
    the experiments of Ménard et al. (2021), and has no guarantee. With m steps left, Q is updated with no bonus, the
    learner acts on Q + min(m, 1/√n + m/n), and V is at most m.

    Departures: the paper leaves its constants open, and here they are 1. Ties are broken at random.

    Args:
        bonus: one of the three names, or a `Bonus` of your own. With yours, the rest of the learner is as for
            "simple", or for the named bonus that yours subclasses.
        delta: the probability that the guarantee of a paper's bonus fails.
        scale: multiplies the bonus.
    """
    return UCBQ.of(bonus, delta, scale)


def ucbmq(*, bonus: Bonus | str = "simple", delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """UCB momentum Q-learning (Ménard, Domingues, Shang and Valko, ICML 2021). It keeps H S² A numbers.

    Each stage and pair has a value Q, which starts at 0, and a vector U of older values, which start at H. With
    y = V_{h+1}(s'), α = 1/n and γ = H (n − 1) / (n (H + n)), visit n does

        Q ← (1 − α) Q + α (r + y) + γ (y − U(s')),   U ← (1 − α − γ) U + (α + γ) V_{h+1},

    and lowers V_h(s) to the highest Q + b, on which the learner acts. The default bonus, "simple", is that of the
    paper's experiments, and has no guarantee. With m steps left it is min(m, 1/√n + m/n), and V and U start from m.
    The theorem's bonus is "bernstein". With z = log(32 e H S A (2 K + 1) / δ), it is

        b = 2 √(W z / n) + 53 H³ z log K / n + Σ_j j γ_j (U(s') − y) / (n H log K),

    where W is the variance of the y so far. Its regret is Õ(√(H³ S A K) + H⁴ S A), and it is told the horizon T = K H.

    Departures: the rewards are those drawn, and ties are broken at random.

    Args:
        bonus: one of the two names, or a `Bonus` of your own. With yours, the rest of the learner is as for
            "simple", or for the named bonus that yours subclasses.
        delta: the probability that the guarantee of a paper's bonus fails.
        scale: multiplies the bonus. The guarantee holds from 1 up.
    """
    return UCBMQ.of(bonus, delta, scale)
