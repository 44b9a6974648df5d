"""Q-learning, SARSA and related learners, each made of a target, an exploration rule and a step size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.checks import Number, flag, is_traced, number, require_part
from jaxregret.core.pytree import static
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import read, write
from jaxregret.ingredients.choice import choose
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.temporal_difference import (
    Boltzmann,
    ConstantStep,
    DoubleValue,
    EpsilonGreedy,
    ExpectedValue,
    Exploration,
    GreedyValue,
    Lookahead,
    PlayedValue,
    PolynomialStep,
    StepSize,
    Target,
    in_reward_units,
)
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner
from jaxregret.settings.setting import ProblemKind


class Values(NamedTuple):
    """The memory of a `ModelFree` learner.

    Attributes:
        table: [stages, S, A, tables, 2] each value as the parts of a `RunningSum`, since late updates can be too small
            for a plain float32. There is one stage unless the learner is staged.
        stage: [] the stage of the next step. `observe` needs it, since `experience.stage` is 0 once an episode ends.
        gain: the estimate of the average reward, if the learner has one.
        promised: the next state and the action to play there, if the target has already drawn it, as SARSA's does.
    """

    table: jax.Array
    stage: jax.Array | None
    gain: RunningSum | None
    promised: tuple[jax.Array, jax.Array] | None

    @property
    def q(self) -> jax.Array:
        """[S, A] the action values in the MDP's units, or [H, S, A] if the learner is staged."""
        values = self.table[..., 0].mean(-1)
        return values[..., 0, :, :] if self.stage is None else values


class ModelFree(Learner):
    """Keep a value for each pair, explore around those values, and move each toward a target after its step:

        Q(s, a) ← Q(s, a) + step size · (r + γ · target's value of s' − Q(s, a)).

    Rewards and values are in the MDP's own units, and a terminal state is worth 0. The time limit of an `Episodic`
    does not count as a terminal state, unless the learner is staged. `memory.q` has the values.

    Attributes:
        target, exploration, step_size: its three parts, from `ingredients` or of your own.
        discount: γ. By default 1 if the learner is staged, has a gain or is in a `ShortestPath`, and otherwise 0.99.
        initial: the value at which every pair starts.
        gain_rate: if it is not None, the learner subtracts an estimate of the gain from each reward. Whenever a value
            changes, that estimate changes by `gain_rate` times as much.
        staged: whether each stage of an `Episodic` has values of its own, which are 0 after the last.

    >>> import jaxregret as rg
    >>> target, exploration = rg.ingredients.PlayedValue(), rg.ingredients.Boltzmann(0.5)
    >>> rg.learners.ModelFree(target, exploration, gain_rate=0.1, name="differential sarsa").step_size
    ConstantStep(rate=0.1)
    """

    target: Target
    exploration: Exploration = EpsilonGreedy()
    step_size: StepSize = ConstantStep()
    discount: Number | None = None
    initial: Number = 0.0
    gain_rate: Number | None = None
    staged: bool = static(default=False)
    name: str = static(default="model_free")

    def __post_init__(self) -> None:
        require_part(self, "target", Target, "a Target, such as GreedyValue()")
        require_part(self, "exploration", Exploration, "an Exploration, such as EpsilonGreedy(0.1)")
        require_part(self, "step_size", StepSize, "a StepSize, such as ConstantStep(0.1)")

    knows = ("reward_range",)

    @property
    def _made_for(self) -> frozenset[ProblemKind]:
        if self.gain_rate is not None:
            return AVERAGE_REWARD
        episodes = frozenset({ProblemKind.EPISODIC, ProblemKind.STAGED})
        return episodes if self.staged else frozenset(ProblemKind) - {ProblemKind.STAGED}

    def init(self, experience: Experience) -> Values:
        shape = experience.length if self.staged else 1, *experience.mask.shape, self.target.tables
        return Values(
            jnp.stack([jnp.full(shape, self.initial, float), jnp.zeros(shape)], -1),
            experience.stage if self.staged else None,
            None if self.gain_rate is None else RunningSum.full(()),
            (jnp.full((), -1), jnp.zeros((), int)) if self.target.plays_its_action else None,
        )

    def act(self, memory: Values, experience: Experience, key: jax.Array) -> jax.Array:
        action = choose(key, self._policy(memory, experience, experience.stage if self.staged else 0, experience.state))
        if memory.promised is None:
            return action
        return jnp.where(memory.promised[0] == experience.state, memory.promised[1], action)

    def observe(self, memory: Values, experience: Experience, transition: Transition) -> Values:
        state, action, reward, next_state = transition
        stage, next_stage = (0, 0) if memory.stage is None else (memory.stage, memory.stage + 1)
        words = bits.as_words(experience.key)
        which = words[1] % self.target.tables if self.target.tables > 1 else 0
        values = read(memory.table, next_stage, next_state)[..., 0].T
        policy = self._policy(memory, experience, next_stage, next_state)
        ahead = Lookahead(
            read(values, which),
            read(values, self.target.tables - 1 - which),
            read(experience.mask, next_state),
            policy,
            choose(experience.key, policy),
            bits.as_key(bits.streams(words, 1)[0]),
        )
        is_terminal = False if experience.terminal is None else read(experience.terminal, next_state)
        later = jnp.where(experience.episode_ended if self.staged else is_terminal, 0, self.target(ahead))
        value = RunningSum(*read(memory.table, stage, state, action, which))
        earned = in_reward_units(experience, reward) - (0 if memory.gain is None else memory.gain.total)
        visits = read(self._visits(experience, stage, state), action).astype(float)
        change = self.step_size(visits) * (earned + self._discount(experience) * later - value.total)
        value = value.add(amount=change)
        return Values(
            write(memory.table, stage, state, action, which, value=jnp.stack([value.total, value.remainder])),
            experience.stage if self.staged else None,
            None if memory.gain is None or self.gain_rate is None else memory.gain.add(amount=self.gain_rate * change),
            memory.promised and (jnp.where(experience.episode_ended, -1, next_state), ahead.action),
        )

    def _policy(self, memory: Values, experience: Experience, stage: Any, state: jax.Array) -> jax.Array:
        values = read(memory.table, stage, state)[..., 0].mean(-1)
        return self.exploration(values, read(experience.mask, state), self._visits(experience, stage, state))

    def _visits(self, experience: Experience, stage: Any, state: jax.Array) -> jax.Array:
        return read((experience.at_stage(stage) if self.staged else experience).visits, state)

    def _discount(self, experience: Experience) -> Number:
        if self.discount is not None:
            return self.discount
        is_path = experience.terminal is not None and experience._counts_by_stage is None
        return 1.0 if is_path or self.staged or self.gain_rate is not None else 0.99


class ActionValues(ModelFree):
    """The learner of `action_values`. Its discount is 0, so like any bandit learner it ignores where actions lead."""

    _made_for = AVERAGE_REWARD


def _make_learner(
    name: str,
    target: Target,
    epsilon: Number,
    epsilon_steps: Number | None,
    temperature: Number | None,
    rate: Number,
    rate_power: Number | None,
    discount: Number | None,
    initial: Number,
    staged: bool = False,
) -> ModelFree:
    """Check the arguments that the named model-free learners share, and make the learner."""
    epsilon, rate = number("epsilon", epsilon, "[0, 1]"), number("rate", rate, "(0, 1]")
    exploration: Exploration = EpsilonGreedy(epsilon, _optional_number("epsilon_steps", epsilon_steps, "(0, inf)"))
    if temperature is not None:
        if is_traced(epsilon) or epsilon != 0.1 or epsilon_steps is not None:
            raise ValueError("temperature is for Boltzmann's rule, which has no ε: leave out epsilon and epsilon_steps")
        exploration = Boltzmann(number("temperature", temperature, "(0, inf)"))
    power = _optional_number("rate_power", rate_power, "[0, 1]")
    return ModelFree(
        target,
        exploration,
        ConstantStep(rate) if power is None else PolynomialStep(rate, power),
        _optional_number("discount", discount, "[0, 1]"),
        number("initial", initial, "(-inf, inf)"),
        staged=flag("staged", staged),
        name=name,
    )


def _optional_number(name: str, value: Number | None, interval: str) -> Number | None:
    return None if value is None else number(name, value, interval)


def q_learning(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number = 0.1,
    rate_power: Number | None = None,
    discount: Number | None = None,
    initial: Number = 0.0,
    staged: bool = False,
) -> ModelFree:
    """Q-learning (Watkins 1989), which learns the optimal values while it explores.

    Each step does

        Q(s, a) ← Q(s, a) + α (r + γ max Q(s', ·) − Q(s, a)).

    Rewards and values are in the MDP's own units, a terminal state is worth 0, and ties are broken at random.
    With a fixed ε its regret is linear, and it can take exponentially long to find a distant reward.

    Args:
        epsilon: the probability ε of a uniform action.
        epsilon_steps: the number of visits of a state after which ε falls as 1 / visits. By default it never falls.
        temperature: τ, to explore by softmax(Q / τ) in place of ε.
        rate: the step size α.
        rate_power: w, for the step size α / n^w at visit n of a pair. By default it is constant.
        discount: γ. By default 1 in a `ShortestPath` or if staged, and otherwise 0.99.
        initial: the value at which every pair starts.
        staged: whether each stage of an `Episodic` has its own values, so that the time limit is worth 0. By default
            the learner ignores that limit, and looks beyond it to the state that the last step led to.

    >>> import jaxregret as rg
    >>> learner = rg.learners.q_learning(epsilon=0.1, rate=0.5, discount=1.0)
    >>> learner.target, learner.exploration, learner.step_size
    (GreedyValue(), EpsilonGreedy(epsilon=0.1, steps=None), ConstantStep(rate=0.5))
    """
    settings = epsilon, epsilon_steps, temperature, rate, rate_power, discount, initial, staged
    return _make_learner("q_learning", GreedyValue(), *settings)


def sarsa(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number = 0.1,
    rate_power: Number | None = None,
    discount: Number | None = None,
    initial: Number = 0.0,
    staged: bool = False,
) -> ModelFree:
    """SARSA (Rummery and Niranjan 1994), which learns the values of its own exploring policy.

    Its target is r + γ Q(s', a'). It draws a' before the update, and then plays it. The rest is as in `q_learning`.

    >>> import jaxregret as rg
    >>> rg.learners.sarsa(rate=1, rate_power=0.8).step_size
    PolynomialStep(rate=1.0, power=0.8)
    """
    settings = epsilon, epsilon_steps, temperature, rate, rate_power, discount, initial, staged
    return _make_learner("sarsa", PlayedValue(), *settings)


def expected_sarsa(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number = 0.1,
    rate_power: Number | None = None,
    discount: Number | None = None,
    initial: Number = 0.0,
    staged: bool = False,
) -> ModelFree:
    """Expected SARSA, which is SARSA without the noise of the next action.

    Its target is r + γ Σ π(a' | s') Q(s', a'), where π is the exploring policy. The rest is as in `q_learning`.
    """
    settings = epsilon, epsilon_steps, temperature, rate, rate_power, discount, initial, staged
    return _make_learner("expected_sarsa", ExpectedValue(), *settings)


def double_q(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number = 0.1,
    rate_power: Number | None = None,
    discount: Number | None = None,
    initial: Number = 0.0,
    staged: bool = False,
) -> ModelFree:
    """Double Q-learning (van Hasselt 2010), which avoids the upward bias of a maximum of noisy values.

    It keeps two tables, and explores around their mean. At each step a fair coin picks the table Q₁ to update, toward
    r + γ Q₂(s', argmax Q₁(s', ·)). A falling step size counts the visits of both. The rest is as in `q_learning`.
    """
    settings = epsilon, epsilon_steps, temperature, rate, rate_power, discount, initial, staged
    return _make_learner("double_q", DoubleValue(), *settings)


def differential_q(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number = 0.1,
    rate_power: Number | None = None,
    gain_rate: Number = 1.0,
    initial: Number = 0.0,
) -> ModelFree:
    """Differential Q-learning (Wan, Naik and Sutton, ICML 2021), for the average reward, with no discount.

    It keeps an estimate g of the optimal gain, which starts at 0. With δ = r − g + max Q(s', ·) − Q(s, a), a step adds
    α δ to Q(s, a) and η α δ to g. With η = 1 / (S A) and values that start at 0, it is RVI Q-learning whose reference
    is the mean of all values.

    Args:
        epsilon, epsilon_steps, temperature, rate, rate_power, initial: as in `q_learning`.
        gain_rate: η.
    """
    settings = epsilon, epsilon_steps, temperature, rate, rate_power, None, initial
    learner = _make_learner("differential_q", GreedyValue(), *settings)
    return learner.replace(gain_rate=number("gain_rate", gain_rate, "(0, inf)"))


def action_values(
    *,
    epsilon: Number = 0.1,
    epsilon_steps: Number | None = None,
    temperature: Number | None = None,
    rate: Number | None = None,
    initial: Number = 0.0,
) -> ModelFree:
    """The ε-greedy bandit learner of Sutton and Barto (2018, chapter 2), which is `q_learning` with a discount of 0.

    With probability ε it pulls any arm, and otherwise one of highest value Q. A reward r then does Q ← Q + α (r − Q),
    in the MDP's own units. With a fixed ε its regret is linear. `epsilon_greedy` is another learner, which plans.

    Args:
        epsilon, epsilon_steps, temperature: as in `q_learning`. For ε = min(1, C / t), pass epsilon=1, epsilon_steps=C.
        rate: a constant α. By default α = 1 / N, so that Q is the mean of the arm's rewards.
        initial: the value at which every arm starts. A high value makes the learner try every arm.

    >>> import jaxregret as rg
    >>> rg.learners.action_values().step_size, rg.learners.action_values(rate=0.1, initial=5).step_size
    (PolynomialStep(rate=1.0, power=1.0), ConstantStep(rate=0.1))
    """
    rate, power = (1.0, 1.0) if rate is None else (rate, None)
    recipe = _make_learner(
        "action_values", GreedyValue(), epsilon, epsilon_steps, temperature, rate, power, 0.0, initial
    )
    return ActionValues(**vars(recipe))
