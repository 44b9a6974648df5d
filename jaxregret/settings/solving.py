"""`solve`, `evaluate`, `analyze` and `diameter`, which call the setting's methods. Overloads give the result types."""

from typing import Any, overload

import jax

from jaxregret.core.checks import Number
from jaxregret.exact.analysis import Analysis
from jaxregret.exact.changing import ChangingAnalysis
from jaxregret.exact.episodic import EpisodicAnalysis, EpisodicEvaluation, EpisodicSolution
from jaxregret.exact.evaluation import Evaluation
from jaxregret.exact.optimal import Solution
from jaxregret.exact.report import ByState
from jaxregret.exact.shortest_path import PathAnalysis, PathEvaluation, PathSolution
from jaxregret.model.mdp import MDP
from jaxregret.settings.average import AverageReward, as_setting
from jaxregret.settings.changing import Changing
from jaxregret.settings.episodic import Episodic
from jaxregret.settings.setting import Problem, Setting
from jaxregret.settings.shortest_path import ShortestPath


@overload
def solve(mdp: MDP | AverageReward) -> Solution: ...
@overload
def solve(mdp: Episodic) -> EpisodicSolution: ...
@overload
def solve(mdp: ShortestPath) -> PathSolution: ...
@overload
def solve(mdp: Setting) -> Any: ...
def solve(mdp: Problem) -> Any:
    """Solve an MDP for the long-run average reward, or a setting for its own objective, or a batch of either.

    An MDP gives a `Solution`. It may be periodic, weakly communicating or multichain, and each round of policy
    iteration costs O(S³). `Episodic` gives an `exact.EpisodicSolution`, `ShortestPath` an `exact.PathSolution`, and
    `Changing` a `Solution` with one more axis, for its phases. All have `values`, `gaps`, `policy` and `converged`.

    Derivatives of any order are those of the returned policy's values: see docs/sensitivity.md.

    >>> import jaxregret as rg
    >>> print(f"{rg.solve(rg.envs.riverswim(6)).gain:.5f}")
    0.42862
    """
    (setting := as_setting(mdp)).check()
    return _labelled(setting._solved(), setting)


@overload
def evaluate(mdp: MDP | AverageReward, policy: Any) -> Evaluation: ...
@overload
def evaluate(mdp: Episodic, policy: Any) -> EpisodicEvaluation: ...
@overload
def evaluate(mdp: ShortestPath, policy: Any) -> PathEvaluation: ...
@overload
def evaluate(mdp: Setting, policy: Any) -> Any: ...
def evaluate(mdp: Problem, policy: Any) -> Any:
    """What a policy earns in an MDP or a setting. Its chain may be periodic or have several classes.

    An MDP gives an `exact.Evaluation`, with the gain, bias and stationary distribution, and `Changing` one for each
    phase. `Episodic` and `ShortestPath` give the `value` from the start and the `values` from each state.

    Args:
        mdp: an MDP or a setting, or a batch that shares the policy. For one policy each, use `jax.vmap(evaluate)`.
        policy: [S] actions or [S, A] probabilities; for `Episodic` also [H, S] integers or [H, S, A]. To play an
            action that does not exist is an error, or gives NaN when traced or episodic.

    >>> import jaxregret as rg
    >>> rg.evaluate(rg.envs.gadget(), [0, 0]).stationary.tolist()
    [0.5, 0.5]
    """
    setting = as_setting(mdp)
    return _labelled(setting.evaluate(policy), setting)


@overload
def analyze(mdp: MDP, *, epsilon: Number | None = ..., discount: Number = ..., max_policies: int = ...) -> Analysis: ...
@overload
def analyze(
    mdp: Changing, *, epsilon: Number | None = ..., discount: Number = ..., max_policies: int = ...
) -> ChangingAnalysis: ...
@overload
def analyze(mdp: Episodic) -> EpisodicAnalysis: ...
@overload
def analyze(mdp: ShortestPath) -> PathAnalysis: ...
@overload
def analyze(mdp: Setting, **options: Any) -> Any: ...
def analyze(mdp: Problem, **options: Any) -> Any:
    """The quantities that say how hard an MDP or a setting is, or each of a batch. It is pure, so jit and vmap apply.

    An MDP gives an `exact.Analysis`, with every quantity of Auer's talk, at a cost of O(S⁴). `Changing` gives that for
    each phase, with the variation. `Episodic` gives the values and gaps by stage, and `ShortestPath` the optimal cost
    and the expected length. Each prints as a table.

    Args:
        mdp: an MDP of any class, a setting, or a batch.
        **options: for the average reward only. `epsilon` is the ε of the mixing time, in reward units, and by default
            a tenth of the reward range. `discount` is the γ of the discounted values, by default 0.99. The mixing time,
            and the gain gap of an MDP that is not ergodic, take O(S³) for each deterministic policy, and are not
            computed if there are more than `max_policies`.

    >>> import jaxregret as rg
    >>> print(f"{rg.analyze(rg.envs.shortest_path_grid()).cost:.4f}")
    5.3014
    """
    (setting := as_setting(mdp)).check()
    if options and setting.has_episodes:
        raise ValueError(f"{', '.join(options)} is for the average reward, and has no meaning in {setting!r}")
    return _labelled(setting.analyze(**options), setting)


def diameter(mdp: Problem) -> jax.Array:
    """The longest of the shortest expected travel times between two states, D. It is inf unless they all communicate.

    For a `ShortestPath` it is the longest of those times to the goal, over the states that can surely reach it. Any
    other setting gives the diameter of its MDP, or of each phase's MDP if they differ. It takes a batch and is
    differentiable, at a cost of O(S⁴). It is NaN for an MDP that is invalid.

    >>> import jaxregret as rg
    >>> print(f"{rg.diameter(rg.envs.gadget()):.1f}")
    10.0
    """
    return as_setting(mdp).diameter()


def _labelled(result: Any, setting: Setting) -> Any:
    return result._labelled_as(setting) if isinstance(result, ByState) else result
