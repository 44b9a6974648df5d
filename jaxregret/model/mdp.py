"""A finite Markov decision process, and the ways in which a user builds or changes one."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core.checks import is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.model import rows, validation
from jaxregret.model.batches import stacked, unstacked
from jaxregret.model.ends import marked_slots, names_of_ends, restarting
from jaxregret.model.labels import Label, as_labels
from jaxregret.model.tables import FLOATS, Tables, as_given, fields_of, outcomes_of, require_valid
from jaxregret.noise import Noise, for_each_pair, require_noise, warn_unless_mean_is_zero
from jaxregret.readers.arrays import by_pair, read_arrays, read_pairs, warn_if_ambiguous
from jaxregret.readers.gymnasium import read_gymnasium


class MDP(Tables):
    """A finite MDP with S states and A actions, or a batch of them with leading axes.

    Build one with `from_arrays`, `from_successors`, `from_pairs`, `from_gymnasium` or `read_mdp`. `print(mdp)` and a
    notebook show it as a table, and `plot.mdp` draws it.

    Each pair (s, a) has a list of W slots. A slot holds one successor state, with its probability and its mean reward.
    The slots of positive probability name distinct states, and the others only pad the list.

    Attributes:
        successors: [S, A, W] the state that each slot leads to.
        probabilities: [S, A, W] the probability of each slot.
        rewards: [S, A, W] the mean reward of each slot.
        start: [S] the distribution of the first state.
        mask: [S, A] which actions exist in which state.
        reward_range: [2] the lowest and the highest reward possible. Learners are told it.
        noise: how a reward is drawn around its mean. "none": the mean itself. "bernoulli": one of the two ends of
            the range. "uniform": uniform on the widest interval around the mean that fits in the range.
            A `noise.Noise` is added to the mean, and the range then holds only the means.
        state_labels, action_labels: what each state and action is called in the source data, or None. Arrays and
            results are indexed by position: state s is `state_labels[s]`.
        outcomes: None, unless some slot can pay several rewards. It then has their `rewards` and `probabilities`.
        ends: None, unless some moves end an episode. It is then [S, A, W, K], the share of each slot's K outcomes
            that is such a move. In the MDP itself such a move leads to a fresh start. In an `Episodic` it ends the
            episode, and in a `ShortestPath` it reaches the goal.
        end_labels: the states that those moves led to in the data from which the MDP was built.

    The tables have JAX's default precision. The MDP also keeps the digits that float32 leaves out of the numbers it was
    given, and `solve`, regret and all other exact quantities are those of the given numbers.

    >>> import jaxregret as rg
    >>> river = rg.envs.riverswim(6)
    >>> river.num_states, river.num_actions, river.transitions.shape
    (6, 2, (6, 2, 6))
    >>> print(river.successors[2, 1], river.probabilities[2, 1])  # where swimming right from state 2 leads
    [1 2 3] [0.05 0.6  0.35]
    """

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike | Sequence[Any],
        rewards: ArrayLike | Sequence[Any],
        *,
        start: ArrayLike | Sequence[float] = 0,
        mask: ArrayLike | Sequence[Any] | None = None,
        ends: ArrayLike | Sequence[Any] | None = None,
        noise: str | Noise = "none",
        reward_range: ArrayLike | Sequence[Any] = (0.0, 1.0),
        state_labels: Sequence[Label] | None = None,
        action_labels: Sequence[Label] | None = None,
        layout: str | None = None,
    ) -> Self:
        """An MDP from dense arrays, or from a sparse matrix for each action.

        Bad values raise a ValueError that names the state, the action and the value. Traced values cannot raise:
        they make an MDP of NaNs, whose gain and regret are NaN. Traced transitions keep all S slots in each row;
        `from_successors` keeps them narrow.

        Args:
            transitions: [S, A, S] probabilities P[s, a, s'].
            rewards: [S, A] or [S, A, S] mean rewards.
            start: a state's number, or [S] probabilities.
            mask: [S, A] booleans, False where an action does not exist. The rows of such actions are ignored.
            ends: [S, A] or [S, A, S] booleans, True for a move that ends an episode.
            noise: "none", "bernoulli", "uniform", or a `noise.Noise` such as `noise.gaussian(0.5)`.
            reward_range: (low, high), which must hold every reward.
            state_labels, action_labels: distinct integers or strings.
            layout: "states-first" is the shapes above. "mdptoolbox" takes transitions[a][s, s'], as an [A, S, S] array
                or a list of dense or sparse matrices, and rewards that are [S], [S, A] or laid out like transitions,
                as ends may be too.
                The default is "states-first", with a warning if "mdptoolbox" fits too and gives another MDP.

        >>> import jaxregret as rg
        >>> cycle = rg.MDP.from_arrays([[[0, 1]], [[1, 0]]], [[1], [0]])
        >>> cycle
        MDP(states=2, actions=1, noise='none')
        >>> print(cycle)
        MDP(states=2, actions=1, noise='none')
        rewards in [0, 1], start in 0
        state  action  reward  next state (probability)
        0      0       1       1
        1      0       0       0
        """
        options: dict[str, Any] = {"start": start, "mask": mask, "noise": noise, "reward_range": reward_range}
        options |= {"state_labels": state_labels, "action_labels": action_labels}
        lists, ends = read_arrays(transitions, rewards, ends, layout)
        mdp = cls.from_successors(*lists, ends=ends, **options)
        if layout is None:
            warn_if_ambiguous(lists.probabilities, rewards)
        return mdp

    @classmethod
    def from_pairs(
        cls,
        transitions: Any,
        rewards: ArrayLike,
        states: ArrayLike,
        actions: ArrayLike,
        *,
        ends: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """An MDP from QuantEcon's state-action form, which lists the L pairs that exist. A sparse matrix stays sparse.

        Args:
            transitions: [L, S] probabilities, dense or SciPy sparse. QuantEcon's Q.
            rewards: [L] mean rewards. A pair whose reward is −inf does not exist.
            states, actions: [L] the state and the action of each pair. QuantEcon's s_indices and a_indices.
            ends: [L] booleans, True for a pair that ends an episode.
            options: `start`, `noise`, `reward_range` and the labels, as in `from_arrays`.

        >>> import jaxregret as rg
        >>> rg.MDP.from_pairs([[1, 0], [0, 1], [1, 0]], [0.2, 0, 1], states=[0, 0, 1], actions=[0, 1, 0]).mask.tolist()
        [[True, True], [True, False]]
        """
        lists, mask = read_pairs(transitions, rewards, states, actions)
        marks = None if ends is None else by_pair(ends, states, actions, mask.shape)
        return cls.from_successors(*lists, mask=mask, ends=marks, **options)

    @classmethod
    def from_successors(
        cls,
        successors: ArrayLike | Sequence[Any],
        probabilities: ArrayLike | Sequence[Any],
        rewards: ArrayLike | Sequence[Any],
        *,
        start: ArrayLike | Sequence[float] = 0,
        mask: ArrayLike | Sequence[Any] | None = None,
        ends: ArrayLike | Sequence[Any] | None = None,
        noise: str | Noise = "none",
        reward_range: ArrayLike | Sequence[Any] = (0.0, 1.0),
        state_labels: Sequence[Label] | None = None,
        action_labels: Sequence[Label] | None = None,
    ) -> Self:
        """An MDP from successor lists, with no dense array on the way. Other arguments are as in `from_arrays`.

        Args:
            successors: [S, A, W] states. Slots that name the same state are merged, and their separate rewards are kept
                as `outcomes`.
            probabilities: [S, A, W] the probability of each slot. Pad short rows with zeros.
            rewards: [S, A] or [S, A, W] mean rewards.
            ends: [S, A] or [S, A, W] booleans.

        >>> import jaxregret as rg
        >>> ring = rg.MDP.from_successors([[[0, 1]], [[1, 2]], [[2, 0]]], [[[0.25, 0.75]]] * 3, rewards=[[0], [0], [1]])
        >>> ring.transitions[:, 0].tolist()  # the only action stays, or moves on with probability 0.75
        [[0.25, 0.75, 0.0], [0.0, 0.25, 0.75], [0.75, 0.0, 0.25]]
        """
        fields = validation.shaped(successors, probabilities, rewards, start, mask, reward_range)
        noise = for_each_pair(require_noise(noise), fields.mask.shape)
        warn_unless_mean_is_zero(noise)
        states = as_labels("state_labels", state_labels, fields.mask.shape[0])
        actions = as_labels("action_labels", action_labels, fields.mask.shape[1])
        if not is_traced(fields):
            validation.raise_first_fault(fields, states, actions)
        # A mixture of Bernoulli rewards is a Bernoulli reward with the mixture's mean, so it needs no outcomes.
        may_split = noise != "bernoulli" and validation.floats("rewards", rewards).ndim == 3
        named: dict[str, Any] = {"noise": noise, "state_labels": states, "action_labels": actions}
        if ends is None or not (marks := marked_slots(ends, fields)).any():
            return cls._tidied(fields, None, may_split=may_split, **named)
        named["end_labels"] = names_of_ends(fields, marks, states)
        return cls._tidied(*restarting(fields, marks), may_split=may_split, **named)

    @classmethod
    def from_gymnasium(
        cls,
        env: Any,
        *,
        start: ArrayLike | Sequence[float] | None = None,
        reward_range: ArrayLike | Sequence[Any] | None = None,
    ) -> Self:
        """A tabular Gymnasium environment as a continuing task: a step that terminates leads to a fresh start.

        The MDP knows those steps as its `ends`, so `Episodic` and `ShortestPath` take it as it is. Time limits are
        ignored. States that cannot be reached, terminal ones among them, are dropped, and
        `state_labels` keeps Gymnasium's numbers of the rest. Rewards keep their units.

        Args:
            env: a table P[s][a] that lists (probability, next state, reward, terminated), or an environment or a
                wrapper that has one. The rewards may instead stand in R[s][a], as numbers or as laws with a `mean()`.
            start: a state or probabilities, in Gymnasium's numbering. By default `initial_state_distrib` or `isd`.
            reward_range: by default the least and the greatest reward in the table.

        >>> import jaxregret as rg
        >>> import gymnasium
        >>> rg.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1")).state_labels
        (0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14)
        """
        table = read_gymnasium(env, start, reward_range)
        marks, end_labels = table.pop("ends"), table.pop("end_labels")
        labels = as_labels("state_labels", table.pop("state_labels"), len(marks))
        validation.raise_first_fault(fields := validation.shaped(**table), labels, None)
        named = {"noise": "none", "state_labels": labels, "end_labels": end_labels or None}
        return cls._tidied(fields, marks if end_labels else None, may_split=True, **named)

    @classmethod
    def stack(cls, mdps: Sequence[Self]) -> Self:
        """A batch of MDPs that have the same numbers of states and actions and the same kind of noise.

        The batch keeps the labels of states, and those of actions, only if all its MDPs agree on them.

        >>> import jaxregret as rg
        >>> rg.MDP.stack([rg.envs.riverswim(6, forward=forward) for forward in (0.2, 0.3, 0.4)])
        MDP(states=6, actions=2, noise='none', batch=(3,))
        """
        return stacked(mdps)

    def unstack(self) -> list[Self]:
        """The MDPs along the first axis of a batch."""
        return unstacked(self)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, which must meet the rules of the constructors.

        Bad values raise a ValueError, or make an MDP of NaNs if they are traced. New `rewards` take the place of any
        `outcomes`.
        """
        if "noise" in changes:
            changes["noise"] = for_each_pair(require_noise(changes["noise"]), self.mask.shape)
            warn_unless_mean_is_zero(changes["noise"])
        for name, size in (("state_labels", self.num_states), ("action_labels", self.num_actions)):
            if name in changes:
                changes[name] = as_labels(name, changes[name], size)
        if not changes.keys() & {*validation.Fields._fields, *FLOATS}:
            return self._with(**changes)
        if "rewards" in changes:
            changes.setdefault("outcomes", None)
        if self.ends is not None and self.outcomes and changes.get("outcomes", self.outcomes) is None:
            given: Any = as_given(self)
            changes.setdefault("ends", (given.ends * outcomes_of(given).probabilities).sum(-1, keepdims=True))
        tables = [name for name in FLOATS if name != "outcomes" and changes.get(name) is not None]
        changes |= {name: validation.floats(name, changes[name]) for name in tables}
        changes |= {name: validation.array(changes[name]) for name in changes.keys() & {"successors", "mask"}}
        changed = self._with_numbers(**changes)
        require_valid(changed)
        if "mask" in changes:
            changed = changed._with_numbers(mask=changes["mask"] != 0)
        if not is_traced(changed):
            return changed
        factor = _nan_if_invalid(fields_of(changed))
        return changed._with(
            probabilities=factor[..., None, None, None] * changed.probabilities, start=factor[..., None] * changed.start
        )


def renormalised(mdp: MDP) -> MDP:
    """An MDP or a batch in float64, with distributions that were computed in float32 scaled to sum to 1 again."""
    outcomes = mdp.outcomes and mdp.outcomes.replace(probabilities=rows.renormalised(mdp.outcomes.probabilities))
    return mdp._with(
        probabilities=rows.renormalised(mdp.probabilities), start=rows.renormalised(mdp.start), outcomes=outcomes
    )


@double_precision
def reward_width(mdp: Any) -> jax.Array:
    """The width of the reward range of an MDP or a setting. Subtracting its ends in float32 could be far off."""
    return mdp.reward_range[..., 1] - mdp.reward_range[..., 0]


@jax.jit
def _nan_if_invalid(fields: validation.Fields) -> jax.Array:
    if fields.mask.ndim > 2:
        return jax.vmap(_nan_if_invalid)(fields)
    return jnp.where(validation.is_sound(fields), 1.0, jnp.nan)


def require_mdp(mdp: Any) -> MDP:
    if not isinstance(mdp, MDP):
        hint = ". This is for the average reward of one MDP, such as the setting's `mdp`" * hasattr(mdp, "optimum")
        raise TypeError(f"expected an MDP, such as envs.riverswim(6) or MDP.from_arrays(P, R), got {mdp!r}{hint}")
    return mdp._unless_unlisted()
