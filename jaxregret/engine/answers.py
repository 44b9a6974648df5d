"""What is recorded of a learner that stops: when it stopped, what it answered, and what that answer loses."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import static
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.ingredients.bonuses import mean_and_variance
from jaxregret.ingredients.planners.episodes import backward_induction, unless_ended_at_zero
from jaxregret.ingredients.rows import Rows
from jaxregret.learners.protocol import Learner
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem


class StoppingTime(Measure):
    """When the learner stopped. It is inf if the budget ran out first, because a mean over runs would skip a NaN."""

    unit: str = static()

    def finish(self, notes: None, readings: None, view: View) -> jax.Array:
        position = view._history.position
        time = position.steps if self.unit == "steps" else position.episodes + (position.stage > 0)
        return jnp.where(view._is_done, time.astype(float), jnp.inf)


class Answer(Measure):
    """The loss of the learner's answer, whether it exceeds `allowed_loss`, and with `keeps_answer` the answer."""

    keeps_answer: bool = static(default=False)

    def finish(self, notes: None, readings: None, view: View) -> dict[str, Any]:
        answer = view.learner.answer(view.memory, view.experience)
        answer = Rows(*answer) if isinstance(answer, Rows) else jnp.asarray(answer)
        policy = _best_policy_in(answer, view) if isinstance(answer, Rows) else answer
        loss = view.setting.policy_loss(_as_weights(policy, view), view.solution, view.phase)
        excess = loss - view.learner.allowed_loss(view.experience)
        found = {"loss": loss, "is_wrong": jnp.where(jnp.isnan(excess), jnp.nan, excess > 0).astype(float)}
        return found | ({"itself": answer} if self.keeps_answer else {})


def with_answers(
    measures: dict[str, Measure], problems: Iterable[Problem], learners: Sequence[Learner], unit: str, **options: bool
) -> dict[str, Measure]:
    """A user's measures, plus `Answer` and `StoppingTime` if some learner stops in some problem."""
    if not any(learner._stops_in(as_setting(problem)) for problem in problems for learner in learners):
        return measures
    own = {"answer": Answer(**options), "stopping_time": StoppingTime(unit)}
    for name in (name for name in own if type(measures.get(name, own[name])) is not type(own[name])):
        raise ValueError(f"the runs of a learner that stops record {name!r} themselves: give your measure another name")
    return measures | own


def _as_weights(policy: jax.Array, view: View) -> jax.Array:
    """An arm or a policy as [S, A] or [H, S, A] probabilities. An action that is out of range gives a row of zeros."""
    (states, actions), stages = view.setting.mask.shape, view.setting.length
    is_random = policy.dtype.kind == "f"
    places = [(states,), *[(stages, states)] * bool(stages), *[()] * (states == 1)]
    if policy.dtype.kind not in "fiu" or policy.shape not in [(*x, actions) if is_random else x for x in places]:
        raise TypeError(
            f"{view.learner.name}.answer must give actions as integers of shape {' or '.join(map(str, places))}, "
            f"probabilities with one more axis of length {actions}, or a model as Rows, got "
            f"{policy.dtype}{list(policy.shape)}"
        )
    weights = jnp.atleast_2d(policy if is_random else jax.nn.one_hot(policy, actions))
    totals = weights.sum(-1, keepdims=True)
    return jnp.where((totals > 0) & (weights >= 0).all(-1, keepdims=True), weights / totals, 0)


def _best_policy_in(model: Rows, view: View) -> jax.Array:
    """The policy that is optimal in a model with the true mean rewards. A row of zeros stands for a uniform one."""
    setting, shape = view.setting, model.probabilities.shape
    fits = shape[:-1] in (setting.mask.shape, (setting.length, *setting.mask.shape)) and shape == model.successors.shape
    if not fits or (len(shape) == 4 and not setting.length):
        raise TypeError(f"{view.learner.name}.answer gave a model of shape {shape}, which does not fit {setting!r}")
    if setting.length is None:
        dense, mdp = model.dense(), view.setting.mdp
        dense = jnp.where(dense.sum(-1, keepdims=True) > 0, dense, 1 / setting.num_states)
        tables = jnp.arange(setting.num_states), dense, mdp.mean_rewards[..., None]
        successors, dense, rewards = (jnp.broadcast_to(x, (*mdp.mask.shape, setting.num_states)) for x in tables)
        mdp = type(mdp)(successors, dense, rewards, mdp.start, mdp.mask, mdp.reward_range, "none")
        return setting.replace(mdp=mdp)._solved().policy.reshape(-1, setting.num_states)[view.phase]

    def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
        rows = Rows(*(table[stage] for table in model)) if len(shape) == 4 else model
        later, rewards = unless_ended_at_zero(view.experience, later), setting.phases.mean_rewards
        reached = jnp.where(rows.probabilities.sum(-1) > 0, mean_and_variance(rows, later)[0], later.mean())
        return rewards[stage % len(rewards)] + reached

    return backward_induction(backup, jnp.zeros(setting.num_states), setting.mask, setting.length).argmax(-1)
