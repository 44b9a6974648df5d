"""Episodes of a finite length."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core.checks import count, is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.exact.batching import over_settings
from jaxregret.exact.episodic import (
    EpisodicAnalysis,
    EpisodicEvaluation,
    EpisodicSolution,
    analyze_episodic,
    evaluate_episodic,
    optimal_stages,
    solve_episodic,
)
from jaxregret.model import rows
from jaxregret.model.ends import END
from jaxregret.model.labels import Label
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.model.policy import as_policy, as_staged_policy, check_fits
from jaxregret.model.validation import floats, namespace
from jaxregret.readers.gymnasium import read_gymnasium
from jaxregret.settings.endings import ending_states, has_ends, listed, paying_on_arrival, with_end_state
from jaxregret.settings.phases import phases_of, require_few_slots
from jaxregret.settings.setting import (
    Position,
    ProblemKind,
    Setting,
    expected_gaps,
    last_states,
    regret_of_values,
    with_zero_in_range,
)


class Episodic(Setting):
    """An MDP that starts anew after H steps. An episode's regret is V*(its first state) − Σ its rewards.

    Args:
        mdp: one MDP or a batch; or a list of H, one for each stage. The first of those gives the start. If it has
            `ends`, those moves lead to one more state, which is terminal.
        length: H. A list needs none.
        terminal: a state or a list of them, by label if the MDP has labels. An episode ends early on reaching one,
            and earns nothing more.
        final_values: [S] what each state is worth to an episode that ends in it. The last step pays that with its
            reward, so the model differs by stage, and its reward range is wider.

    Attributes:
        terminal: [S] booleans, or None.
        is_staged: whether `mdp` has an axis for the stages.

    >>> import jaxregret as rg
    >>> river = rg.Episodic(rg.envs.riverswim(6), length=20)
    >>> print(f"{rg.solve(river).value:.4f}")
    3.3973
    """

    length: int = static()
    terminal: jax.Array | None = None
    is_staged: bool = static(default=False)

    def __init__(
        self,
        mdp: MDP | Sequence[MDP],
        *,
        length: int | None = None,
        terminal: Label | Sequence[Label] | None = None,
        final_values: ArrayLike | Sequence[float] | None = None,
    ) -> None:
        is_staged, named = isinstance(mdp, list | tuple), listed(terminal)
        given: list[Any] = list(mdp) if isinstance(mdp, list | tuple) else [mdp]
        if is_staged and length not in (None, len(given)):
            raise ValueError(f"length is {length}, but there are MDPs for {len(given)} stages")
        if not is_staged and length is None:
            raise TypeError("Episodic needs length=, the number of steps in an episode")
        length, models, is_over = count("length", len(given) if is_staged else length), given, None
        if any(map(has_ends, given)):
            models = [with_end_state(each, named) for each in given]
            is_over = ending_states("terminal", named, next(filter(has_ends, given)), models[0])
        elif terminal is not None:
            is_over = last_states("terminal", terminal, require_mdp(given[0]).start, given[0].state_labels)
        first = require_mdp(models[0])
        require_few_slots(length * first.num_states * first.num_actions * first.successors.shape[-1])
        if final_values is not None:
            model = _with_final_values(
                models, length, _checked_final_values(final_values, given[0].num_states), is_over
            )
        else:
            model = phases_of(models) if is_staged else first
        model = model if is_over is None else with_zero_in_range(model, "an episode that has ended earns 0")
        self._set(mdp=model, length=length, terminal=is_over, is_staged=is_staged or final_values is not None)

    @classmethod
    def from_gymnasium(
        cls, env: Any, *, length: int | None = None, start: Any = None, reward_range: Any = None
    ) -> Self:
        """A tabular Gymnasium environment, with its time limit as the length unless another is given.

        Every step that terminates leads to one more state, labelled −1, which is terminal. The rest is as in
        `MDP.from_gymnasium`.

        >>> import jaxregret as rg
        >>> import gymnasium
        >>> rg.Episodic.from_gymnasium(gymnasium.make("FrozenLake-v1"))
        Episodic(states=12, actions=4, length=100)
        """
        mdp = MDP.from_successors(**read_gymnasium(env, start, reward_range, restarts=False))
        limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        if length is None and limit is None:
            raise ValueError("this environment has no time limit: pass length=")
        return cls(mdp, length=limit if length is None else length, terminal=END)

    @property
    def has_phases(self) -> bool:  # type: ignore[override]
        return self.is_staged

    @property
    def kind(self) -> ProblemKind:  # type: ignore[override]
        return ProblemKind.STAGED if self.is_staged else ProblemKind.EPISODIC

    def phase(self, position: Position) -> jax.Array:
        return position.stage

    def optimum(self) -> EpisodicSolution:
        return solve_episodic(self.mdp, self.length, self.terminal)

    def shortfalls(self, optimum: EpisodicSolution) -> jax.Array:
        """V_h(s) − r − V_{h+1}(s'), which adds up to the regret of an episode."""
        # Each stage's values are shifted by a constant. In a long episode, large values would round away the luck.
        values = optimal_stages(self.mdp, self.length, self.terminal).values
        later, model = jnp.pad(values[1:], [(0, 1), (0, 0)]), self.phases
        returns = model.rewards + later[:, model.successors[0]]
        # Luck is a slot's return less its pair's mean. As gap − luck, a deterministic optimal step costs exactly 0.
        luck = returns - rows.mean(jnp.broadcast_to(model.probabilities, returns.shape), returns)[..., None]
        return self.losses(optimum)[..., None] - luck

    @double_precision
    def evaluate(self, policy: Any) -> EpisodicEvaluation:
        """The values of a policy. An [H, S] table of integers is read as the actions at each stage."""
        with jax.ensure_compile_time_eval():
            array = jnp.asarray(policy)
            is_by_stage = array.ndim == 3 or (array.shape == (self.length, self.num_states) and array.dtype.kind != "f")
            array = as_staged_policy(policy) if is_by_stage else as_policy(policy)[None]
        check_fits(array[0], jnp.empty((self.num_states, self.num_actions)))
        if is_by_stage and len(array) != self.length:
            raise ValueError(f"the policy has {len(array)} stages, but an episode has {self.length}")
        return _evaluate(self, weights=jax.nn.one_hot(array, self.num_actions) if array.ndim == 2 else array)

    def policy_loss(self, weights: jax.Array, optimum: EpisodicSolution, phase: jax.Array) -> jax.Array:
        """V* − V^π, computed as the policy's value with the gaps as rewards, which loses no digits to a subtraction."""
        weights, model = jnp.broadcast_to(weights, optimum.gaps.shape), self.phases

        def earlier(later: jax.Array, stage: jax.Array) -> tuple[jax.Array, None]:
            chances = read(model.probabilities, stage % len(model.probabilities))
            reached = jnp.where(chances > 0, chances * later[model.successors[0]], 0).sum(-1)
            losses = expected_gaps(read(weights, stage), read(optimum.gaps, stage) + reached)
            return losses if self.terminal is None else jnp.where(self.terminal, 0, losses), None

        losses, _ = jax.lax.scan(earlier, jnp.zeros(self.num_states), jnp.arange(self.length), reverse=True)
        return jnp.where(self.start > 0, self.start * losses, 0).sum()

    def analyze(self) -> EpisodicAnalysis:
        return _analyze(self)

    def policy_regret(self, policy: Any, since: int, until: int) -> float:
        return float(regret_of_values(self._solved().value, self.evaluate(policy).value))

    def __repr__(self) -> str:
        return self._described(f"length={self.length}", *["staged"] * self.is_staged)


@over_settings
def _evaluate(setting: Episodic, *, weights: jax.Array) -> EpisodicEvaluation:
    return evaluate_episodic(setting.mdp, setting.length, setting.terminal, weights)


@over_settings
def _analyze(setting: Episodic) -> EpisodicAnalysis:
    return analyze_episodic(setting.mdp, setting.length, setting.terminal)


def _checked_final_values(final_values: Any, states: int) -> Any:
    values = floats("final_values", final_values)
    if values.shape != (states,):
        raise ValueError(f"final_values must have one number for each of the {states} states, got shape {values.shape}")
    if not is_traced(values) and not np.isfinite(values).all():
        raise ValueError(f"final_values must be finite, got {values[~np.isfinite(values)][0]}")
    return values


def _with_final_values(models: list[MDP], length: int, values: Any, is_over: jax.Array | None) -> MDP:
    """The stages, given one MDP or one for each. A move pays the value of its successor if the episode ends there."""
    values = namespace(values).pad(values, (0, models[0].num_states - len(values)))  # an added end is worth 0
    early = values * (0 if is_over is None else np.reshape(is_over, (-1, len(values)))[0])
    before = [paying_on_arrival(each, early, values) for each in models[:-1] or models]
    phases = phases_of([*before, paying_on_arrival(models[-1], values, values)])
    stages = np.append(np.minimum(np.arange(length - 1), len(before) - 1), len(before))
    with jax.ensure_compile_time_eval():
        return jax.tree.map(lambda table: jnp.take(table, stages, len(phases.batch_shape) - 1), phases)
