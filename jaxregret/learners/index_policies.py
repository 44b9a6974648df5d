"""Index policies for ergodic MDPs. At every step they solve the empirical MDP of the well-sampled actions."""

import abc

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, flag, number
from jaxregret.core.pytree import static
from jaxregret.core.tables import gather, read, row_sum
from jaxregret.exact.divergence import least_divergence
from jaxregret.exact.iteration import rounding
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.protocol import capped
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.ingredients.regions.kl_ball import max_kl
from jaxregret.ingredients.regions.region import Point, Region
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class Smoothed(Region):
    """The observed frequencies, mixed with one more sample that is spread evenly over all states."""

    observed: Point
    visits: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        observed = self.observed.maximize(values)
        return observed + (values.mean() - observed) / (self.visits + 1.0)


class IndexPolicy(Learner):
    """The base of the index policies.

    The memory is the [S] bias of the empirical MDP of the well-sampled actions. The next step's value iteration
    starts from that bias.
    """

    planner: ExtendedValueIteration

    steps_per_block = 1
    _made_for = AVERAGE_REWARD

    @abc.abstractmethod
    def rewards(self, experience: Experience) -> jax.Array:
        """[S, A] the rewards of the empirical MDP."""

    @abc.abstractmethod
    def kept(self, experience: Experience) -> jax.Array:
        """[S, A] which actions the empirical MDP keeps. There is at least one in each state."""

    def init(self, experience: Experience) -> jax.Array:
        return jnp.zeros(experience.num_states)

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        restricted = experience.replace(mask=self.kept(experience))
        plan = self.planner.resume(memory, self.rewards(experience), smoothed(experience), restricted, key)
        return plan.values, plan.converged

    def should_replan(self, memory: jax.Array, experience: Experience, transition: Transition) -> bool:
        return True


def smoothed(experience: Experience) -> Smoothed:
    return Smoothed(Point(experience.empirical), experience.visits)


def is_well_sampled(visits: jax.Array, among: jax.Array) -> jax.Array:
    return visits >= jnp.log(jnp.maximum(among, 1).astype(float)) ** 2


def bias_planner(precision: Number) -> ExtendedValueIteration:
    return ExtendedValueIteration(number("precision", precision, "[0, inf)"), warm_start=True)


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
        # Each state keeps an action, since `act` forces an optimal one just before they would all be undersampled.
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
    """
    known_support = flag("known_support", known_support)
    return BurnetasKatehakis(bias_planner(precision), number("scale", scale, "[0, inf)"), known_support)


class ImedRL(IndexPolicy):
    scale: Number = 1.0

    name = "imed_rl"
    _allowed_noise = 0

    def rewards(self, experience: Experience) -> jax.Array:
        return capped(experience, experience.reward_mean)

    def kept(self, experience: Experience) -> jax.Array:
        return experience.mask & is_well_sampled(experience.visits, experience.visits.max(-1, keepdims=True))

    def act(self, memory: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        return choose_best(key, -self.indices(memory, experience), read(experience.mask, experience.state))

    def indices(self, bias: jax.Array, experience: Experience) -> jax.Array:
        """[A] the index of each action of the current state."""
        state = experience.state
        visits = read(experience.visits, state).astype(float)
        successors, frequencies = (read(table, state) for table in experience.empirical)
        # Each slot's reward is modelled by two values, 1 and a lower one, which match its observed mean and variance.
        shortfall = jnp.maximum(1 - read(experience.move_reward_mean, state), 0)
        variance = read(experience.move_reward_variance, state)
        is_lower = jnp.where(variance > 0, shortfall**2 / (shortfall**2 + variance), 1)
        lower_by = shortfall / jnp.where(is_lower > 0, is_lower, 1)
        behind = bias.max() - gather(bias, successors)
        probabilities = jnp.concatenate([frequencies * is_lower, frequencies * (1 - is_lower)], -1)
        drops = jnp.concatenate([behind + lower_by, behind], -1)
        means = row_sum(frequencies * (behind + shortfall))
        best = jnp.where(visits > 0, means, jnp.inf).min()
        divergence = jnp.where(means <= best, 0, least_divergence(probabilities, drops, best))
        return visits * divergence + self.scale * jnp.log(visits)


def imed_rl(*, scale: Number = 1.0, precision: Number = 0.01) -> Learner:
    """IMED-RL (Pesquerel and Maillard, NeurIPS 2022).

    At each step it finds the bias h of the empirical MDP that keeps the actions with N(s, a) ≥ log² max_b N(s, b).
    With γ the largest r̂ + p̂·h among the current state's actions, it plays one that minimises

        N(s, a) K(s, a) + log N(s, a),

    where K is the least KL divergence from the empirical law of (reward, next state) to a law whose mean of
    reward + h is at least γ. Untried actions come first. On an ergodic MDP its expected regret over log T tends to
    the lowest constant possible. On others it has no guarantee.

    Departures: for h alone, an untried pair pays the top reward, and each pair gets one more sample, spread over all
    states, so that the empirical MDP is ergodic. h is approximate, and ties are broken at random. The rewards that
    came with each next state are kept as a mean and a variance. That is exact without noise and with Bernoulli noise;
    for other rewards K is the least that those two moments allow, so the learner explores somewhat more.

    Args:
        scale: multiplies log N(s, a). The guarantee is for 1.
        precision: h comes from value iteration to precision / √t, started at the last step's h.
    """
    return ImedRL(bias_planner(precision), number("scale", scale, "(0, inf)"))
