"""Exp3, the learner for bandits whose rewards need not come from any distribution."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read, write
from jaxregret.ingredients.choice import choose
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner

_MAX_WEIGHT = 1e6  # a state's weights are scaled down when one passes this


class Weights(NamedTuple):
    """Exp3's memory. The weights are derived from their logs, so one that has underflowed can still recover.

    Attributes:
        exploration: [S] the γ of each state.
        logs: [S, A] the logs of the weights.
        offsets: [S] a level near the state's highest log.
        scaled: [S, A] exp(logs − offsets), and 0 where there is no such action.
    """

    exploration: jax.Array
    logs: RunningSum
    offsets: jax.Array
    scaled: jax.Array


class Exp3(Learner):
    exploration: Number | None

    name = "exp3"
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    @property
    def knows(self) -> tuple[str, ...]:
        return ("horizon",) if self.exploration is None else ()

    def init(self, experience: Experience) -> Weights:
        mask, exploration = experience.mask, self.exploration
        arms, zeros = mask.sum(-1).astype(float), jnp.zeros(len(mask))
        if exploration is None:
            exploration = jnp.minimum(jnp.sqrt(arms * jnp.log(arms) / (math.e - 1) / experience.known.horizon), 1)
        return Weights(zeros + exploration, RunningSum.full(mask.shape), zeros, mask.astype(float))

    def probabilities(self, memory: Weights, experience: Experience, state: jax.Array) -> jax.Array:
        """[A] the probability of each action in a state."""
        exploration, weights, mask = (read(x, state) for x in (memory.exploration, memory.scaled, experience.mask))
        return (1 - exploration) / weights.sum() * weights + exploration / mask.sum() * mask

    def act(self, memory: Weights, experience: Experience, key: jax.Array) -> jax.Array:
        return choose(key, self.probabilities(memory, experience, experience.state))

    def observe(self, memory: Weights, experience: Experience, transition: Transition) -> Weights:
        state, action = transition.state, transition.action
        reward = jnp.clip(transition.reward, 0, 1)  # one draw of unbounded noise could overflow a weight
        mask, estimate = (
            read(experience.mask, state),
            reward / read(self.probabilities(memory, experience, state), action),
        )
        logs = memory.logs.add(state, action, amount=read(memory.exploration, state) / mask.sum() * estimate)

        def scaled_by(offset: jax.Array, *index: jax.Array) -> jax.Array:
            return jnp.exp(read(logs.total, *index) - offset + read(logs.remainder, *index))

        def rescale() -> tuple[jax.Array, jax.Array]:
            top = read(logs.total, state, action)
            return write(memory.offsets, state, value=top), write(scaled, state, value=mask * scaled_by(top, state))

        weight = scaled_by(read(memory.offsets, state), state, action)
        scaled = write(memory.scaled, state, action, value=weight)
        return Weights(
            memory.exploration, logs, *lax.cond(weight > _MAX_WEIGHT, rescale, lambda: (memory.offsets, scaled))
        )


def exp3(*, exploration: Number | None = None) -> Learner:
    """Exp3 (Auer, Cesa-Bianchi, Freund and Schapire, SIAM J. Comput. 32, 2002), for bandits with arbitrary rewards.

    With weights that start at 1, it plays arm a with probability p(a) = (1 − γ) w(a) / Σ w + γ / A, and on a reward
    x multiplies that arm's weight by exp(γ x / (A p(a))). Against any rewards fixed in advance, as in
    `simulate_adversarial`, its expected regret to the best single arm is at most (e − 1) γ T + A log A / γ.

    Departures: on an MDP with several states it runs one bandit in each, with A the number of actions there. It
    then ignores where actions lead, and its regret is in general linear.

    Args:
        exploration: γ. By default the learner is told the horizon and takes min(1, √(A log A / ((e − 1) T))), which
            minimises the bound, to 2.63 √(A T log A). Its regret at an earlier time is not that of a shorter run.

    >>> import jaxregret as rg
    >>> rg.learners.exp3().knows, rg.learners.exp3(exploration=0.1).knows
    (('horizon',), ())
    """
    return Exp3(None if exploration is None else number("exploration", exploration, "(0, 1]"))
