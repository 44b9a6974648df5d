"""The measures that every run of a setting records, such as its number of episodes."""

import itertools
from collections.abc import Iterable

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import static
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, Setting


class Reading(Measure):
    """A quantity that every run of a setting records. A run of another setting in the same study records 0."""

    name: str = static()

    def read(self, notes: None, view: View) -> jax.Array:
        position = view._history.position
        counted = {"steps": position.steps, "episodes": 0 if position.episodes is None else position.episodes}
        return jnp.asarray((counted | view.setting.readings(view._history.setting_notes)).get(self.name, 0.0))


def with_readings(measures: dict[str, Measure], problems: Iterable[Problem], unit: str = "steps") -> dict[str, Measure]:
    """A user's measures, checked against the problems, plus the `Reading`s that runs of those problems record."""

    def names(setting: Setting) -> list[str]:
        own = jax.eval_shape(lambda: setting.readings(setting.first_notes()))
        return [*own, *["episodes" if unit == "steps" else "steps"] * setting.has_episodes]

    settings = [as_setting(problem) for problem in problems]
    for measure, setting in itertools.product(measures.values(), settings):
        measure._require_fit(setting)
    own = {name: Reading(name) for setting in settings for name in names(setting)}
    for name in (name for name in own if not isinstance(measures.get(name, own[name]), Reading)):
        raise ValueError(f"runs in this setting record {name!r} themselves: give your measure another name")
    return measures | dict(sorted(own.items()))
