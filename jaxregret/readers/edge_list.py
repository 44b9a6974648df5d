"""Reads the tables of an MDP from an edge list, which has one row for each possible move."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxregret.core.checks import SUM_TOLERANCE, distribution, floats, is_in_range, one_of
from jaxregret.noise import Noise
from jaxregret.readers.columns import Sheet, Titles, plain
from jaxregret.readers.edges import Edges, successor_lists

COLUMNS = ("state", "action", "next_state", "probability", "reward")
_CRAAM = {"state": "idstatefrom", "action": "idaction", "next_state": "idstateto"}  # MDPs.jl has these too
# The first of these columns that a table has marks the moves that end an episode. `terminated` comes first, because in
# a table with both, `done` also marks time limits.
_END_TITLES = ("terminated", "done", "dones", "isdone", "terminal", "terminals", "isterminal", "ends")
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(("false", "f", "no", "n", ""), False)
_PLAIN_INTEGER = re.compile(r"([+-]?\d{1,18})(?:[.,]0+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[ .,'’]\d{3}){1,5}")
_SCIENTIFIC = re.compile(r"[+-]?\d\.\d+[eE]\+0\d")

Label: TypeAlias = int | str


class Contents(NamedTuple):
    """What a file says about an MDP.

    Attributes:
        arguments: the arguments of `MDP.from_successors` or of `MDP.from_arrays`.
        end_labels: the states in which an edge list has its episodes end.
        unlisted: the ends that no column marks and that have no rows, each with the first row that names it.
    """

    arguments: dict[str, Any]
    end_labels: tuple[Label, ...] = ()
    unlisted: tuple[tuple[Label, str], ...] = ()


def headers(columns: Mapping[str, Any] | None) -> list[Titles]:
    """The headers that an edge list may have, given the titles that the user names."""
    if not isinstance(columns := columns or {}, Mapping):
        raise TypeError(f"columns must be a mapping such as {{'state': 'from'}}, got {columns!r}")
    named = {one_of("key of columns", name, (*COLUMNS, "done")): str(title) for name, title in columns.items()}
    named.pop("done", None)  # a table need not have it
    ours = {name: name for name in COLUMNS}
    titles = list((ours | named).values())
    if twice := [name for name, title in zip(COLUMNS, titles, strict=True) if titles.count(title) > 1]:
        raise ValueError(f"columns makes {twice[0]} and {twice[1]} the same column")
    return [ours | named, ours | _CRAAM | named]


def _whole_number(text: str) -> int | None:
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    if integer := _PLAIN_INTEGER.fullmatch(text):
        return int(integer[1])
    return int(float(text)) if _SCIENTIFIC.fullmatch(text) and float(text).is_integer() else None


class _Numbering:
    """Numbers the labels of a column: whole numbers in increasing order, and names as they first appear."""

    def __init__(self, sheet: Sheet, column: str) -> None:
        first_rows: dict[str, int] = {}
        for row, text in enumerate(sheet.columns[column]):
            if text.startswith("#"):  # a spreadsheet's error value, or a row that is meant to be left out
                raise ValueError(
                    f"{sheet.place(row)}: {column} {text!r} is not a label, and a comment starts with '# '"
                )
            first_rows.setdefault(text, row)
        # In a column that also has 999, the text 1.000 means a thousand. Beside 0.000 it is kept as it is written.
        is_clear = any(map(str.isdigit, first_rows)) or not any(map(_GROUPED.fullmatch, first_rows))
        self._is_numeric = is_clear and None not in map(_whole_number, first_rows)
        spellings: dict[Label, str] = {}
        for text, row in first_rows.items():
            if (first := spellings.setdefault(self._key(text), text)) != text and not self._is_numeric:
                message = f"{column} {text!r} is read as the {first!r} of {sheet.place(first_rows[first])}"
                warnings.warn(f"{sheet.place(row)}: {message}", stacklevel=2)
        keys = sorted(spellings) if self._is_numeric else list(spellings)
        self.labels = keys if self._is_numeric else list(spellings.values())
        self._numbers = {key: number for number, key in enumerate(keys)}

    def _key(self, text: str) -> Label:
        whole = _whole_number(text) if self._is_numeric else None
        return text.casefold() if whole is None else whole

    def label(self, text: str) -> Label:
        """The label for a text that the column lacks."""
        key = self._key(text)
        return key if isinstance(key, int) else text

    def numbers(self, texts: list[str]) -> np.ndarray:
        """The number of each label, or -1 for one that the column lacks."""
        known = {text: self._numbers.get(self._key(text), -1) for text in set(texts)}
        return np.array([known[text] for text in texts], int)


def read_edge_list(
    sheet: Sheet,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    *,
    columns: Mapping[str, Any] | None = None,
    start: Any = None,
    reward_range: Any = None,
    noise: str | Noise = "none",
) -> Contents:
    if reward_range is None:
        reward_range = _default_range(sheet, rewards[probabilities > 0])
    states, actions = _Numbering(sheet, "state"), _Numbering(sheet, "action")
    here, there = (states.numbers(sheet.columns[name]) for name in ("state", "next_state"))
    edges = Edges(here, actions.numbers(sheet.columns["action"]), there, probabilities, rewards)
    marks, is_unlisted = _marked_ends(sheet, (columns or {}).get("done")), there < 0
    _check_rows(sheet, edges, marks, floats("reward_range", reward_range))
    _check_sums(sheet, edges)
    ends, sizes = is_unlisted if marks is None else marks, (len(states.labels), len(actions.labels))
    lists, mask = successor_lists(edges._replace(next_states=np.maximum(there, 0)), *sizes)
    arguments = lists._asdict() | {"mask": mask, "noise": noise, "reward_range": reward_range}
    arguments |= {"state_labels": states.labels, "action_labels": actions.labels, "start": _start(start, states)}
    if ends.any():
        arguments["ends"] = successor_lists(edges._replace(rewards=ends), *sizes)[0].rewards
    places: dict[Label, str] = {}
    for row in np.flatnonzero(ends & (probabilities > 0)):
        label = states.label(sheet.columns["next_state"][row]) if is_unlisted[row] else states.labels[there[row]]
        places.setdefault(label, sheet.place(row))
    # No other check notices a misspelt state on a row of probability 1.
    if (stray := ~np.isin(here, there) & (distribution(arguments["start"], sizes[0])[here] == 0)).any():
        place, state = sheet.place(stray.argmax()), sheet.columns["state"][stray.argmax()]
        warnings.warn(f"{place}: state {state!r} is not a start and no row leads to it; is it misspelt?", stacklevel=4)
    return Contents(arguments, tuple(places), tuple(places.items()) if marks is None else ())


def _marked_ends(sheet: Sheet, title: Any) -> np.ndarray | None:
    """Which rows end an episode, if a column says so."""
    found = {plain(each): each for each in sheet.ignored}
    if title is not None and plain(str(title)) not in found:
        raise ValueError(f"there is no column {title}, which columns gives for done")
    wanted = _END_TITLES if title is None else [plain(str(title))]
    if (title := next((found[each] for each in wanted if each in found), None)) is None:
        return None
    truths = {text: _TRUTHS.get(text.casefold(), _whole_number(text)) for text in set(sheet.ignored[title])}
    for row, text in enumerate(sheet.ignored[title]):
        if truths[text] not in (0, 1):
            raise ValueError(f"{sheet.place(row)}: {title} {text!r} is not true or false, nor 1 or 0")
    return np.array([truths[text] for text in sheet.ignored[title]], bool)


def _default_range(sheet: Sheet, paid: np.ndarray) -> tuple[float, float]:
    """The default reward range: [0, 1], or the least and greatest reward of a craam file whose rewards lie outside."""
    if sheet.titles["state"] != _CRAAM["state"] or not np.isfinite(paid).all() or is_in_range(paid, 0, 1).all():
        return 0, 1
    return (paid.min(), paid.max()) if np.ptp(paid) else (0, 1)


def _check_rows(sheet: Sheet, edges: Edges, marks: np.ndarray | None, reward_range: np.ndarray) -> None:
    """Check the rules that a single row can break. Only here can the message name the row's line."""

    def refuse(broken: np.ndarray, column: str, cause: str) -> None:
        if broken.any():
            row = broken.argmax()
            raise ValueError(f"{sheet.place(row)}: {column} {sheet.columns[column][row]!r} {cause}")

    probabilities, rewards = edges.probabilities, edges.rewards
    if marks is not None:
        cause = "is never in the state column: check its spelling, or mark the row as one that ends an episode"
        refuse((edges.next_states < 0) & ~marks, "next_state", cause)
    refuse((probabilities < 0) | (probabilities > 1 + SUM_TOLERANCE), "probability", "is not between 0 and 1")
    refuse(~np.isfinite(rewards), "reward", "is too large")
    if reward_range.shape == (2,) and reward_range[0] < reward_range[1]:
        low, high = reward_range
        ends = rewards if np.ptp(rewards) else np.append(rewards, 0)
        refuse(
            (probabilities > 0) & ~is_in_range(rewards, low, high),
            "reward",
            f"is outside the range [{low:.9g}, {high:.9g}]; set reward_range=(low, high), such as "
            f"reward_range=({ends.min():.9g},{ends.max():.9g})",
        )


def _check_sums(sheet: Sheet, edges: Edges) -> None:
    _, pairs = np.unique(edges.states * (edges.actions.max() + 1) + edges.actions, return_inverse=True)
    totals = np.bincount(pairs, edges.probabilities)[pairs]
    if not (broken := abs(totals - 1) > SUM_TOLERANCE).any():
        return
    first = broken.argmax()
    rows = np.flatnonzero(pairs == pairs[first])
    listed = ", ".join(str(sheet.rows[row]) for row in rows[:10]) + ", …" * (len(rows) > 10)
    place = f"{sheet.unit}{'s' * (len(rows) > 1)} {listed}"
    hint = "; if they are rounded, give more digits or fractions such as 1/3" if abs(totals[first] - 1) < 0.02 else ""
    for title, cells in sheet.ignored.items():
        models = np.unique(cells, return_inverse=True)[1]
        groups = np.unique(pairs * (models.max() + 1) + models, return_inverse=True)[1]
        if (abs(np.bincount(groups, edges.probabilities) - 1) <= SUM_TOLERANCE).all():
            hint = (
                f". They do for each value of the column {title}, which is ignored. If it tells several models apart, "
                "select the rows of one in a pandas DataFrame, and pass that to read_mdp"
            )
    raise ValueError(
        f"{place}: the probabilities of state {sheet.columns['state'][first]!r}, "
        f"action {sheet.columns['action'][first]!r} sum to {totals[first]:.7g}, not 1{hint}"
    )


def _start(start: Any, states: _Numbering) -> Any:
    """What `MDP.from_successors` takes as the start, from a label or a mapping of labels to probabilities."""
    if start is None:
        return 0
    if not isinstance(start, Mapping) and np.ndim(start):
        return start
    shares = start if isinstance(start, Mapping) else {start: 1}
    numbers = states.numbers([" ".join(str(label).split()) for label in shares])
    if (numbers < 0).any():
        listed = ", ".join(map(repr, states.labels[:10])) + ", …" * (len(states.labels) > 10)
        raise ValueError(f"start {list(shares)[numbers.argmin()]!r} is not a state: the states are {listed}")
    return np.bincount(numbers, floats("start", list(shares.values())), len(states.labels))
