"""Things to measure along a run, beyond what every run records. A run pays only for those that it is given."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

from jaxregret.core.own_code import never_stale
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.spelling import refuse_misspelt
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Transition
from jaxregret.settings.setting import Setting

# Each method of a measure, with the names that people try for it.
_METHODS = {
    "prepare": "setup",
    "init": "initialize initialise reset start",
    "on_plan": "plan on_epoch on_replan",
    "on_step": "step update observe on_transition after_step",
    "read": "record report compute result value",
    "finish": "finalize finalise on_end end",
}


class Measure(PyTree):
    """The base class of things to record along a run. A measure observes the run and changes nothing in it.

    It can keep *notes*: any pytree of arrays whose shapes never change. All its methods are optional.
    For a measure without notes, a function of the `View` will do.

    >>> import jaxregret as rg
    >>> import jax
    >>> class Arrivals(rg.measures.Measure):
    ...     def init(self, view):
    ...         return 0
    ...
    ...     def on_step(self, notes, view, transition):
    ...         return notes + (transition.next_state == 1)
    >>> cycle = rg.MDP.from_arrays([[[0, 1]], [[1, 0]]], [[1], [0]])
    >>> run = rg.simulate(cycle, rg.learners.uniform(), jax.random.key(0), horizon=5, measures={"n": Arrivals()})
    >>> run.measures["n"].tolist()
    [1, 1, 2, 2, 3]
    """

    _takes_unit_rewards = False  # whether `on_step` gets the reward on the learner's scale

    def _require_fit(self, setting: Setting) -> None:
        """Raise a ValueError if the measure has no meaning in a setting."""

    def prepare(self, mdp: Any, solution: Any) -> Self:
        """The measure, with whatever it computes once for each MDP put into its fields by `replace`."""
        return self

    def init(self, view: View) -> Any:
        """The notes before the first plan."""
        return None

    def on_plan(self, notes: Any, view: View) -> Any:
        """The notes after the learner has planned."""
        return notes

    def on_step(self, notes: Any, view: View, transition: Transition) -> Any:
        """The notes after a step. The view already includes the step, whose reward is in the MDP's units.

        Read and write only single entries of a table here. A run with a measure that defines this method cannot use
        the fast loop, which about halves the speed of a learner such as UCRL2.
        """
        return notes

    def read(self, notes: Any, view: View) -> Any:
        """What to record at each recorded time. By default the notes."""
        return notes

    def finish(self, notes: Any, readings: Any, view: View) -> Any:
        """The result. By default the readings, with the recorded times along the first axis."""
        return readings


def watches_steps(measure: Measure) -> bool:
    return type(measure).on_step is not Measure.on_step


class FunctionMeasure(Measure):
    """A measure that records the value of a function of the view."""

    function: Callable[[View], Any] = static()

    def read(self, notes: None, view: View) -> Any:
        return never_stale(self.function)(view)


Measures: TypeAlias = Mapping[str, Measure | Callable[[View], Any]]


def as_measures(measures: Measures | None) -> dict[str, Measure]:
    """A user's measures, checked."""
    if not isinstance(measures, Mapping | None):
        raise TypeError(f"each measure needs a name, as in measures={{'loss': value_loss()}}, got {measures!r}")
    return {name: _as_measure(name, measure) for name, measure in (measures or {}).items()}


def _as_measure(name: str, measure: Any) -> Measure:
    if name == "trajectory" or not (isinstance(measure, Measure) or callable(measure)):
        raise TypeError(f"measures must map names other than 'trajectory' to measures, got {name!r}: {measure!r}")
    if isinstance(measure, Measure):
        refuse_misspelt(measure, Measure, _METHODS)
        return measure
    if isinstance(measure, type) or getattr(measure, "__module__", "").startswith("jaxregret.measures"):
        raise TypeError(f"{name!r} makes a measure: call it, as in {measure.__name__}()")
    return FunctionMeasure(measure)
