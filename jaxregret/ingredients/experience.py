"""All that a learner may see: the statistics of its own run, and what it was told."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.checks import one_of
from jaxregret.core.pytree import PyTree
from jaxregret.ingredients.rows import Rows

FACTS = ("horizon", "noise", "reward_range", "rewards", "rewards_by_stage", "start", "support", "transitions")


class Known(PyTree):
    """The facts that a learner asked for in its `knows`. Reading any other fact raises a ValueError."""

    facts: dict[str, jax.Array | Rows]

    @classmethod
    def select(cls, knows: tuple[str, ...], everything: dict[str, jax.Array | Rows]) -> "Known":
        return cls({fact: everything[one_of("fact in `knows`", fact, FACTS)] for fact in knows})

    def _fact(self, fact: str):  # type: ignore[no-untyped-def]
        if fact not in self.facts:
            raise ValueError(f"the learner was not told the {fact}: add {fact!r} to its `knows`")
        return self.facts[fact]

    @property
    def horizon(self) -> jax.Array:
        """[] the length of the run."""
        return self._fact("horizon")

    @property
    def reward_range(self) -> jax.Array:
        """[2] the rewards that 0 and 1 stand for, in the MDP's own units."""
        return self._fact("reward_range")

    @property
    def noise(self) -> jax.Array:
        """[] the sub-Gaussian scale of unbounded rewards, as a share of the range. It is 0 if they stay within it."""
        return self._fact("noise")

    @property
    def rewards(self) -> jax.Array:
        """[S, A] the true mean rewards, rescaled to [0, 1]."""
        return self._fact("rewards")

    @property
    def rewards_by_stage(self) -> jax.Array:
        """[H, S, A] the `rewards` of each stage of an `Episodic`. In other settings the first axis goes over phases."""
        return self._fact("rewards_by_stage")

    @property
    def start(self) -> jax.Array:
        """[S] the distribution of the first state of the run, and of each episode."""
        return self._fact("start")

    @property
    def support(self) -> Rows:
        """[S, A, W] the uniform distribution on the possible successors of each pair."""
        return self._fact("support")

    @property
    def transitions(self) -> Rows:
        """[S, A, W] the true transitions."""
        return self._fact("transitions")


class Transition(NamedTuple):
    """One step. A learner gets the reward rescaled to [0, 1], and a measure gets it in the MDP's units."""

    state: jax.Array
    action: jax.Array
    reward: jax.Array
    next_state: jax.Array


class Experience(PyTree):
    """The statistics of a run so far. Rewards are rescaled from the MDP's reward range to [0, 1].

    The engine derives them from integer counts, and never computes a field that the learner does not read.

    Attributes:
        steps: [] the number of steps taken.
        state: [] the current state.
        mask: [S, A] which actions exist.
        visits: [S, A] how often each pair was played: N(s, a).
        successors: [S, A, W] the states that each pair was seen to lead to, one in each of its W slots. Slots not seen
            yet hold 0.
        moves: [S, A, W] how often each slot was seen.
        reward_mean: [S, A] the mean of the rewards seen, or 0 before the first.
        reward_variance: [S, A] their variance, with N and not N − 1 as the divisor.
        move_reward_mean, move_reward_variance: [S, A, W] that mean and variance for each slot, or 0 if it is unseen.
        known: what the learner was told.
        episode_start: [] the number of steps before the current episode. A continuing task is one long episode.
        episodes: [] the number of episodes that have ended, or None in a continuing task.
        terminal: [S] which states end an episode, or None if none does.
        zero_reward: [] a reward of 0 after the rescaling to [0, 1], or None without terminal states. An episode that
            has ended earns this at each step that is left.

    >>> import jaxregret as rg
    >>> import jax
    >>> agent = rg.Agent(rg.learners.fixed([0]), jax.random.key(0), states=1, actions=2)
    >>> for _ in range(100):  # it always plays arm 0, which pays 0.2
    ...     agent.observe(reward=[0.2, 0.7][agent.act(0)], next_state=0)
    >>> print(agent.experience.visits.tolist(), f"{agent.experience.reward_mean[0, 0]:.2f}")
    [[100, 0]] 0.20
    """

    steps: jax.Array
    state: jax.Array
    mask: jax.Array
    visits: jax.Array
    successors: jax.Array
    moves: jax.Array
    reward_mean: jax.Array
    reward_variance: jax.Array
    move_reward_mean: jax.Array
    move_reward_variance: jax.Array
    known: Known
    episode_start: jax.Array | None = None
    episodes: jax.Array | None = None
    terminal: jax.Array | None = None
    zero_reward: jax.Array | None = None
    _counts_by_stage: Any = None
    _action_key: Any = None

    @property
    def num_states(self) -> int:
        return self.mask.shape[0]

    @property
    def num_actions(self) -> int:
        return self.mask.shape[1]

    @property
    def time(self) -> jax.Array:
        """[] the t of the papers, which counts from 1, as a float so that its powers cannot overflow."""
        return self.steps.astype(float) + 1

    @property
    def stage(self) -> jax.Array:
        """[] the number of steps taken in the current episode."""
        return self.steps if self.episode_start is None else self.steps - self.episode_start

    @property
    def length(self) -> int:
        """H, the most steps in an episode of `Episodic`."""
        return self._stages.length

    def at_stage(self, stage: jax.Array | int) -> "Experience":
        """The experience of the steps that were taken at one stage of their episodes, counted from 0."""
        return self.replace(**self._stages.statistics(stage))

    @property
    def _stages(self) -> Any:
        if self._counts_by_stage is None:
            raise ValueError("this needs episodes of a finite length: wrap the MDP in Episodic(mdp, length=...)")
        return self._counts_by_stage

    @property
    def episode_ended(self) -> jax.Array:
        """[] whether the last step ended an episode. `state` is then the first of the next, wherever that step led."""
        return (self.stage == 0) & (self.steps > 0)

    @property
    def samples(self) -> jax.Array:
        """[S, A] max(1, N(s, a)), as floats."""
        return jnp.maximum(self.visits, 1).astype(float)

    @property
    def empirical(self) -> Rows:
        """The observed frequencies of successors. The row of an unvisited pair is all zeros."""
        return self._observed.divided_by(self.samples)

    @property
    def key(self) -> jax.Array:
        """A fresh key for the step just taken, in `observe` and `should_replan`. It is independent of `act`'s key."""
        if self._action_key is None:
            raise ValueError("experience.key is for observe and should_replan; plan and act are given a key")
        return bits.as_key(jnp.stack(bits.threefry(self._action_key, bits.TOTAL - 1, 0)))

    @property
    def _observed(self) -> Rows:
        """`successors` and `moves` as rows."""
        return vars(self).get("_rows") or Rows(self.successors, self.moves)

    def _with_observed(self, rows: Rows) -> "Experience":
        vars(self)["_rows"] = rows  # not a field, so that it is lost when a learner changes the counts
        return self

    def _with(self, **others: Any) -> "Experience":
        """A copy with some fields changed, which keeps the fast layout of the rows. The counts must not change."""
        return self.replace(**others)._with_observed(self._observed)
