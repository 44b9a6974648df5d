"""The grammar of the commands that read a saved study. Like `parser.py`, it imports nothing heavy."""

import argparse
from collections.abc import Callable
from typing import Any


class _Option(argparse.Action):
    """Gathers the flags that were typed in `options`. The others are left to the defaults of the function."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = namespace.options.get(self.dest)
        if self.nargs == 0:
            values = self.const is not False
        elif self.nargs == 2:
            values = (earlier or {}) | dict([values])
        elif self.nargs == "+":
            values = (earlier or []) + values
        namespace.options = namespace.options | {self.dest: values}


def _size(text: str) -> str | list[float]:
    return text if text.isidentifier() else [float(each) for each in text.split(",")]


_OPTIONS: dict[str, dict[str, Any]] = {
    "metric": {"help": "regret (the default), gap_regret, epochs, stopping_time, answer_loss or the name of a measure"},
    "t": {"type": float, "help": "a recorded time (default: the last)"},
    "confidence": {"type": float, "help": "the level of intervals (default: 0.95)"},
    "quantiles": {"type": float, "nargs": "+", "metavar": "LEVEL", "help": "more columns, such as 0.5 0.95"},
    "tails": {"type": float, "nargs": "+", "metavar": "SHARE", "help": "more columns: the mean of the worst runs"},
    "baseline": {"metavar": "LABEL", "help": "compare the others with this one (default: each with each)"},
    "statistic": {"help": "mean (the default), median, a quantile such as q95 or a tail such as worst5"},
    "across": {"metavar": "DIMENSION", "help": "learner, env or a parameter of the grid"},
    "resamples": {"type": int, "help": "the number of bootstrap resamples (default: 5000)"},
    "start": {"type": float, "help": "the earliest time to fit (default: a tenth of the last)"},
    "size": {"type": _size, "help": "states, actions, diameter, or a number for each environment, such as 2,4,8"},
    "band": {"choices": ("confidence", "quantiles", "tail", "none"), "help": "what to shade (default: confidence)"},
    "tail": {"type": float, "metavar": "SHARE", "help": "the share of runs in a tail (default: 0.05)"},
    "log": {"nargs": 0, "help": "use logarithmic axes or colours (the default for visits and stopping_times)"},
    "no-log": {"dest": "log", "nargs": 0, "const": False, "help": "use linear axes or colours"},
    "against": {"choices": ("steps", "episodes"), "help": "the horizontal axis (default: what the study counts)"},
    "panels": {"nargs": "+", "metavar": "DIMENSION", "help": "what to spread over panels (default: the environments)"},
    "x": {"metavar": "DIMENSION", "help": "the columns of a heat map"},
    "y": {"metavar": "DIMENSION", "help": "the rows of a heat map"},
    "actions": {"nargs": 0, "help": "split the visits to each state by action"},
    "order": {"nargs": "+", "metavar": "LEARNER", "help": "the learners that come first"},
    "color": {"dest": "colors", "nargs": 2, "metavar": ("LABEL", "COLOR"), "help": "such as ucrl2 red; repeatable"},
    "linestyle": {
        "dest": "linestyles",
        "nargs": 2,
        "metavar": ("LABEL", "STYLE"),
        "help": "solid, dashed, dotted or dashdot",
    },
    "math": {"nargs": 0, "help": "read $...$ in labels as mathematics"},
    "width": {"type": float, "metavar": "INCHES", "help": "make a figure for print, such as 3.25 for one column"},
    "digits": {"type": int, "help": "the significant digits of an error (default: 2)"},
    "paired": {"nargs": 0, "help": "show the errors of the differences from the best, and test those"},
    "learner": {"metavar": "LABEL", "help": "the learner to compare the others with (default: the benchmarked one)"},
    "transpose": {"nargs": 0, "help": "give the table a row for each learner"},
}
_PLOT = (
    "t confidence band tail log no-log against panels statistic x y actions size across learner order color "
    "linestyle math width"
)
_COMMANDS = {  # what each does, the function of `reports.py` that does it, and its options besides the metric
    "summary": ("print the table of a saved study", "summary", "t confidence quantiles tails"),
    "compare": ("print paired differences", "table", "t confidence baseline statistic across resamples"),
    "ranking": ("rank the learners over all environments", "table", "t confidence learner"),
    "growth": ("fit regret against time", "table", "start confidence"),
    "scaling": ("fit regret against the size of the environment", "table", "size across t confidence"),
    "plot": ("draw a saved study", "plot", _PLOT),
    "export": (
        "write all runs as CSV, or a paper's table as LaTeX",
        "export",
        "t confidence paired order math digits transpose",
    ),
}
_KINDS = ("regret", "spread", "heatmap", "visits", "epochs", "scaling", "stopping_times", "profile")


def add_report_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    for name, (description, handler, options) in _COMMANDS.items():
        parser = command(name, description)
        parser.set_defaults(handler=("reports", handler), options={})
        parser.add_argument("study", help="a .nc file, or the folder that run wrote")
        if name == "plot":
            parser.add_argument("--out", metavar="FILE", required=True, help="the picture to write: .png, .pdf or .svg")
            parser.add_argument("--kind", choices=_KINDS, default="regret", help="which plot (default: regret)")
        elif name == "export":
            parser.add_argument("--out", metavar="FILE", required=True, help="the file to write: .csv or .tex")
        else:
            parser.add_argument("--csv", metavar="FILE", help="also write the table as CSV")
            parser.add_argument("--latex", metavar="FILE", help="also write the table as LaTeX")
        for option in ["metric"] * (name != "ranking") + options.split():
            parser.add_argument(f"--{option}", action=_Option, **_OPTIONS[option])
        _add_selection(parser)


def _add_selection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("changes to the study, in this order")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument("--rename", nargs=2, **repeated, metavar=("OLD", "NEW"), help="a learner or an environment")
    select_help = "keep only these, as in learner ucrl2 psrl"
    group.add_argument("--select", nargs="+", **repeated, metavar=("DIMENSION", "LABEL"), help=select_help)
    group.add_argument("--best", **repeated, metavar="PARAMETER", help="keep each learner's best value of PARAMETER")
    group.add_argument(
        "--choose-on", type=int, metavar="SEEDS", help="how many seeds choose that value (default: half)"
    )
