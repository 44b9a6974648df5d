"""Finds the wanted columns in the header of a table, and reads them from a pandas DataFrame."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

Titles: TypeAlias = Mapping[str, str]  # for each wanted column, what a header calls it
MOST_ROWS = 2 * 10**6


class Sheet(NamedTuple):
    """The cells of a table as text.

    Attributes:
        columns: the wanted columns, in which no cell is empty.
        ignored: the other columns, by their titles.
        titles: the header that was found.
        rows: what a message calls each row, after the word `unit`.
    """

    columns: dict[str, list[str]]
    ignored: dict[str, list[str]]
    titles: Titles
    rows: list[Any]
    unit: str = "line"
    separator: str = ""

    def place(self, row: int | Any) -> str:
        return f"{self.unit} {self.rows[row]}"


def plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def matches(header: Sequence[str], titles: Titles) -> dict[str, list[int]]:
    """The places of each title. Case and punctuation count only if two titles differ in nothing else, like s and s'."""
    keys = set(map(plain, titles.values())) - {""}
    key = plain if len(keys) == len(titles) else str.strip
    found = list(map(key, header))
    return {name: [place for place, each in enumerate(found) if each == key(title)] for name, title in titles.items()}


def lacking(header: Sequence[str], titles: Titles) -> list[str]:
    return [titles[name] for name, places in matches(header, titles).items() if not places]


def places_of(header: Sequence[str], titles: Titles) -> dict[str, int]:
    """The place of each title, in a header that lacks none of them."""
    found = matches(header, titles)
    if repeated := [titles[name] for name, places in found.items() if len(places) > 1]:
        raise ValueError(f"the header has more than one column {repeated[0]}")
    return {name: place for name, [place] in found.items()}


def wanted(titles: Titles) -> str:
    return f"the columns must be named {', '.join(titles.values())}, unless columns= gives their names"


def read_frame(frame: pd.DataFrame, headers: Sequence[Titles]) -> Sheet:
    """The columns of the first header that fits. Index levels count as columns, and empty rows are skipped."""
    if len(frame) > MOST_ROWS:
        raise ValueError(f"there are {len(frame):,} rows, above the limit of {MOST_ROWS:,}")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    frame, header = frame.dropna(how="all"), list(map(str, frame.columns))
    titles = min(headers, key=lambda titles: len(lacking(header, titles)))
    if missing := lacking(header, titles):
        raise ValueError(f"there is no {', '.join(missing)} among {', '.join(header[:20])}: {wanted(titles)}")
    if frame.empty:
        raise ValueError("there are no rows")
    places, cells = places_of(header, titles), [_as_text(column) for _, column in frame.items()]
    ignored = {title: cells[place] for place, title in enumerate(header) if place not in places.values()}
    sheet = Sheet({name: cells[place] for name, place in places.items()}, ignored, titles, list(frame.index), "row")
    for name, column in sheet.columns.items():
        if "" in column:
            raise ValueError(f"{sheet.place(column.index(''))}: there is no {name}")
    return sheet


def _as_text(column: pd.Series) -> list[str]:
    """The cells of a column as text. A float's text reads back as exactly that float."""
    return [
        "" if is_empty else " ".join(str(cell).split()) for cell, is_empty in zip(column, column.isna(), strict=True)
    ]


def frame_numbers(sheet: Sheet, name: str) -> np.ndarray:
    numbers = np.empty(len(sheet.rows))
    for row, text in enumerate(sheet.columns[name]):
        try:
            numbers[row] = float(Fraction(text) if "/" in text else text)
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"{sheet.place(row)}: {name} {text!r} is not a number") from None
    return numbers
