"""Episodes of a finite length."""

from collections.abc import Sequence
from typing import Any, Self

import jax

from jaxregret.core.checks import count
from jaxregret.core.pytree import static
from jaxregret.model.labels import Label
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.model.readers.gymnasium import END, read_gymnasium
from jaxregret.model.settings.phases import phases_of, require_few_slots
from jaxregret.model.settings.setting import ProblemKind, Setting, last_states, with_zero_in_range


class Episodic(Setting):
    """An MDP that starts anew after H steps. An episode's regret is V*(its first state) − Σ its rewards.

    Args:
        mdp: one MDP or a batch; or a list of H, one for each stage. The first of those gives the start.
        length: H. A list needs none.
        terminal: a state or a list of them, by label if the MDP has labels. An episode ends early on reaching one,
            and earns nothing more.

    Attributes:
        terminal: [S] booleans, or None.
        is_staged: whether `mdp` has an axis for the stages.

    >>> import jaxregret as rg
    >>> river = rg.Episodic(rg.envs.riverswim(6), length=20)
    >>> print(f"{rg.solve(river).value:.4f}")
    3.3973
    """

    length: int = static()
    terminal: jax.Array | None
    is_staged: bool = static()

    def __init__(
        self, mdp: MDP | Sequence[MDP], *, length: int | None = None, terminal: Label | Sequence[Label] | None = None
    ) -> None:
        if isinstance(mdp, list | tuple):
            if length not in (None, len(mdp)):
                raise ValueError(f"length is {length}, but there are MDPs for {len(mdp)} stages")
            self._set(mdp=phases_of(mdp), length=len(mdp), terminal=None, is_staged=True)
        elif length is None:
            raise TypeError("Episodic needs length=, the number of steps in an episode")
        else:
            self._set(mdp=require_mdp(mdp), length=count("length", length), terminal=None, is_staged=False)
        require_few_slots(self.length * self.num_states * self.num_actions * self.mdp.successors.shape[-1])
        if terminal is not None:
            self._set(terminal=last_states("terminal", terminal, self.start, self.state_labels))
            self._set(mdp=with_zero_in_range(self.mdp, "an episode that has ended earns 0"))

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
    def _kind(self) -> ProblemKind:
        return ProblemKind.STAGED if self.is_staged else ProblemKind.EPISODIC

    def __repr__(self) -> str:
        return self._described(f"length={self.length}", *["staged"] * self.is_staged)
