"""Optimistic Q-learning, which keeps values and no model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number, one_of
from jaxregret.core.pytree import static
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read, write
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.protocol import log_over
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.arguments import refuse_unread
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class Values(NamedTuple):
    """The memory of `optimistic_q`: its effective horizon H, the bonus of a first visit, and an [S, A, 3] table.

    For each pair the table holds Q̂ − H, and Q − H as the two parts of a `RunningSum`, since late updates are too small
    for a plain float32. XLA would copy three separate tables at every step, since each is updated from the others.
    """

    lookahead: jax.Array
    bonus: jax.Array
    table: jax.Array

    def lowest(self, state: jax.Array) -> jax.Array:
        """[A] Q̂ − H for each action of a state. Q̂ is the lowest value that Q has had."""
        return read(self.table, state)[:, 0]


class OptimisticQ(Learner):
    span: Number
    delta: Number
    scale: Number
    discount: Number | None
    bonus: str = static(default="paper")

    name = "optimistic_q"
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    @property
    def knows(self) -> tuple[str, ...]:
        return ("horizon",) if self.bonus == "paper" else ()

    def init(self, experience: Experience) -> Values:
        mask = experience.mask
        if self.discount is None:
            horizon = experience.known.horizon.astype(float)
            per_pair = horizon / mask.size
            limit = (per_pair / log_over(4 * horizon, self.delta)) ** (1 / 3)
            lookahead = jnp.maximum(jnp.minimum(jnp.sqrt(self.span * per_pair), limit), 2)
        else:
            lookahead = jnp.asarray(1 / (1 - self.discount))
        if self.bonus == "paper":
            log = log_over(2 * experience.known.horizon.astype(float), self.delta)
            bonus = self.scale * 4 * self.span * jnp.sqrt(lookahead * log)
        else:
            bonus = self.scale * jnp.sqrt(lookahead)
        return Values(lookahead, bonus, jnp.zeros((*mask.shape, 3)).at[..., 0].set(jnp.where(mask, 0, -jnp.inf)))

    def act(self, memory: Values, experience: Experience, key: jax.Array) -> jax.Array:
        return choose_best(key, memory.lowest(experience.state), read(experience.mask, experience.state))

    def observe(self, memory: Values, experience: Experience, transition: Transition) -> Values:
        state, action, reward, next_state = transition
        lookahead, visits = memory.lookahead, read(experience.visits, state, action).astype(float)
        lowest, total, remainder = read(memory.table, state, action)
        later = memory.lowest(next_state).max()
        # r + γ V + b − H, since γ H = H − 1.
        target = reward - 1 + (1 - 1 / lookahead) * later + memory.bonus / jnp.sqrt(visits)
        latest = RunningSum(total, remainder).add(amount=(lookahead + 1) / (lookahead + visits) * (target - total))
        entry = jnp.stack([jnp.minimum(lowest, latest.total), latest.total, latest.remainder])
        return memory._replace(table=write(memory.table, state, action, value=entry))


def optimistic_q(
    *,
    bonus: str = "simple",
    span: Number = 1.0,
    delta: Number = 0.05,
    scale: Number = 1.0,
    discount: Number | None = None,
) -> Learner:
    """Optimistic Q-learning (Wei, Jafarnia-Jahromi, Luo, Sharma and Jain, ICML 2020).

    Two tables start at H, and the learner acts greedily on Q̂. With γ = 1 − 1 / H, visit n of a pair does

        Q ← Q + (H + 1) / (H + n) · (r + γ max_a Q̂(s', a) + b − Q),   Q̂ ← min(Q̂, Q).

    The default, "simple", is the form of the authors' experiments, and has no guarantee: b = √(H / n) and γ = 0.99.
    "paper" is told the horizon T, and has b = 4 c √(H log(2 T / δ) / n), which keeps Q̂ at H for long. If the MDP is
    weakly communicating and its bias has a span of at most c, its regret grows as T^(2/3), up to logs, with
    probability 1 − δ.

    Departures: ties are broken at random. The authors' code has H = γ / (1 − γ), which is smaller by 1.

    Args:
        bonus: "simple" or "paper".
        span: c, as a multiple of the reward range. The guarantee needs it to be at least the true span, which the
            default seldom is.
        delta: the probability that the guarantee fails.
        scale: multiplies the bonus. The guarantee holds from 1 up.
        discount: γ. With "paper", H is by default min(√(c T / (S A)), ∛(T / (S A log(4 T / δ)))), and at least 2.

    >>> import jaxregret as rg
    >>> rg.learners.optimistic_q().knows, rg.learners.optimistic_q(bonus="paper", span=7).knows
    ((), ('horizon',))
    """
    span, delta = number("span", span, "[0, inf)"), number("delta", delta, "(0, 1)")
    if (bonus := one_of("bonus", bonus, ("simple", "paper"))) == "simple":
        refuse_unread(bonus, "paper", span=(span, 1.0), delta=(delta, 0.05))
        discount = 0.99 if discount is None else discount
    discount = None if discount is None else number("discount", discount, "[0, 1)")
    return OptimisticQ(span, delta, number("scale", scale, "[0, inf)"), discount, bonus)
