"""`Learner`, the base class whose methods the engine calls."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number
from jaxregret.core.spelling import refuse_misspelt
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.ingredient import Ingredient
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.ingredients.regions.region import Region
from jaxregret.settings.setting import ProblemKind, Setting

AVERAGE_REWARD = frozenset({ProblemKind.AVERAGE, ProblemKind.CHANGING})
# Each method of a learner, with the wrong names that users often give it.
_METHODS = {
    "init": "initialize initialise init_memory init_state initial_memory initial_state reset setup start",
    "plan": "replan new_episode start_episode begin_episode on_episode new_epoch start_epoch update_policy on_plan",
    "act": "",
    "observe": "update learn step on_step train fit feedback update_memory observe_transition",
    "should_replan": "should_plan needs_replan must_replan should_update is_over epoch_over end_epoch",
    "is_done": "should_stop",
}
_MODEL_FREE = "q_learning, sarsa, expected_sarsa, double_q"
_STOPPING = "bpi_ucrl, rf_ucrl, fiechter"
_THAT_FIT = {
    ProblemKind.AVERAGE: "ucrl2, psrl and the other learners of the average reward",
    ProblemKind.CHANGING: "ucrl2, psrl and the other learners of the average reward, also inside restarted or windowed",
    ProblemKind.EPISODIC: f"ucbvi, mvp, ucb_q, ucbmq, rlsvi, episodic_psrl, lsvi_ucb, {_MODEL_FREE}, {_STOPPING}",
    ProblemKind.STAGED: (
        'mvp, ucb_q, ucbmq, bpi_ucrl, rf_ucrl; ucbvi, rlsvi, episodic_psrl and lsvi_ucb with counts="staged"; '
        f"{_MODEL_FREE} with staged=True"
    ),
    ProblemKind.SHORTEST_PATH: f"uc_ssp, eb_ssp, {_MODEL_FREE}",
}


class Commitment(NamedTuple):
    """What a `CommittedLearner` does until its next plan.

    Attributes:
        policy: [S] the action to play in each state, or in an `Episodic` [H, S] the action at each stage.
        limits: [S, A] integers. The epoch ends when the next pair to be played has as many visits as its limit. An
            epoch always has at least one step.
    """

    policy: jax.Array
    limits: jax.Array


class Learner(Ingredient, abc.ABC):
    """The base class of all learners. Its fields are its arguments, and its methods are pure. Only `act` is required.

    One run is::

        memory = learner.init(experience)
        memory, converged = learner.plan(memory, experience, key)
        for each step:
            action = learner.act(memory, experience, key)
            ...  # the MDP moves, and the experience is updated
            memory = learner.observe(memory, experience, transition)
            if learner.should_replan(memory, experience, transition):
                memory, converged = learner.plan(memory, experience, key)

    The memory is any pytree of arrays whose shapes never change. Each call gets a fresh key.
    A learner that defines `is_done` and `answer` is asked after each step and each plan, and can end its run.
    A learner that needs a fact about the problem names it in a class attribute, as in `knows = ("rewards",)`, and
    reads it from `experience.known`.

    >>> import jaxregret as rg
    >>> import jax
    >>> class LeastTried(rg.learners.Learner):
    ...     def act(self, memory, experience, key):
    ...         return experience.visits[experience.state].argmin()
    >>> rg.simulate(rg.envs.bandit([0.9, 0.8]), LeastTried(), jax.random.key(0), horizon=100).visits.tolist()
    [[50, 50]]
    """

    @property
    def steps_per_block(self) -> int:
        """The steps that the loop takes in one block. It affects only speed: lower it if epochs last a few steps."""
        return 32

    @property
    def _made_for(self) -> frozenset[ProblemKind]:
        """The kinds of problem that the learner can run on. The engine refuses any other kind."""
        return frozenset(ProblemKind)

    @property
    def name(self) -> str:
        """The default label in a study."""
        return type(self).__name__

    def init(self, experience: Experience) -> Any:
        """The memory before the first step."""
        return None

    def plan(self, memory: Any, experience: Experience, key: jax.Array) -> tuple[Any, jax.Array | bool]:
        """Start an epoch. Returns the new memory, and whether the planning converged."""
        return memory, True

    @abc.abstractmethod
    def act(self, memory: Any, experience: Experience, key: jax.Array) -> jax.Array:
        """[] the action to play in `experience.state`."""

    def observe(self, memory: Any, experience: Experience, transition: Transition) -> Any:
        """The memory after a step. The experience already includes that step."""
        return memory

    def should_replan(self, memory: Any, experience: Experience, transition: Transition) -> jax.Array | bool:
        """[] whether the epoch ends with this step. By default a learner that has a `plan` plans for each episode."""
        return type(self).plan is not Learner.plan and experience.episode_ended

    def is_done(self, memory: Any, experience: Experience) -> jax.Array | bool:
        """[] whether the run ends here. It is asked after each step and each plan, so keep costly tests in `plan`."""
        return False

    def answer(self, memory: Any, experience: Experience) -> Any:
        """What a learner that stops has found: an arm, a policy, or a model as `ingredients.Rows`."""
        raise NotImplementedError

    def allowed_loss(self, experience: Experience) -> Number:
        """The ε of the guarantee: how far below optimal the answer may be and still be right, in the MDP's units."""
        return 0.0

    def _stops_in(self, setting: Setting) -> bool:
        return type(self).is_done is not Learner.is_done

    def _needs_in(self, setting: Setting) -> set[str]:
        """The facts of `knows` that the learner reads in this setting."""
        return set(self.knows)

    def _misfit(self, setting: Setting) -> str | None:
        """The reason why the learner cannot run on this problem, although the kind of problem suits it, or None.

        The reason is put after the learner's name to make a sentence.
        """
        return None

    def current_plan(self, memory: Any, experience: Experience) -> Plan | None:
        """The current policy and values, for `replay` and measures. Omit this if the memory holds one `Plan`."""
        return None

    def confidence_sets(self, memory: Any, experience: Experience) -> tuple[jax.Array, Region] | None:
        """The [S, A] upper bounds on the rewards and the region of transitions in the latest plan, for `replay`."""
        return None

    def _commitment(self, memory: Any, mask: jax.Array) -> Commitment | None:
        """The `Commitment` that fixes all steps until the next plan, or None if the learner must be asked at each step.

        The policy may be [S, A] weights. The epoch then ends right after a step that brings its pair to the limit.
        """
        return None


def require_learner(learner: Any) -> Learner:
    if not isinstance(learner, Learner):
        hint = f": call it, as in {learner.__name__}()" if hasattr(learner, "__name__") else ""
        raise TypeError(f"expected a learner, such as learners.ucrl2(), got {learner!r}{hint}")
    refuse_misspelt(learner, Learner, _METHODS)
    if type(learner).is_done is not Learner.is_done and type(learner).answer is Learner.answer:
        raise TypeError(
            f"{learner.name} has is_done, which ends its run, so it also needs answer(self, memory, experience). "
            "If that method is a helper of your own, name it _is_done"
        )
    for path, value in jax.tree.leaves_with_path(learner):
        is_tiny = isinstance(value, float) and 0 < value < float(jnp.finfo(jnp.result_type(float)).tiny)
        if is_tiny and jax.tree_util.keystr(path).endswith(".delta"):
            raise ValueError(f"delta={value:g} rounds to 0 in float32: use a larger one, or jax.enable_x64")
    return learner


def require_fit(learner: Learner, kind: ProblemKind) -> None:
    if kind not in learner._made_for:
        own = next(each for each in ProblemKind if each in learner._made_for)
        raise ValueError(
            f"{learner.name} is made for {own.value}, and not for {kind.value}. These fit: {_THAT_FIT[kind]}, fixed "
            "and uniform"
        )
