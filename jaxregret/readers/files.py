"""Chooses the reader for a file or a DataFrame, and refuses the options that do not apply to it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxregret.readers.archive import read_archive
from jaxregret.readers.columns import frame_numbers, read_frame
from jaxregret.readers.edge_list import Contents, headers, read_edge_list
from jaxregret.readers.spreadsheet import OTHER_FORMATS, read_numbers, read_sheet

MOST_TEXT_BYTES = 64 * 10**6
_TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*_TEXT_ENDINGS, ".npz")
_NUMBERS = ("probability", "reward")


def read_data_frame(frame: pd.DataFrame, options: dict[str, Any]) -> Contents:
    _refuse_options(options, ("layout", "decimal", "encoding"), "DataFrame")
    sheet = read_frame(frame, headers(options.get("columns")))
    return read_edge_list(sheet, *(frame_numbers(sheet, name) for name in _NUMBERS), **options)


def read_file(path: Path, options: dict[str, Any]) -> Contents:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a file" if path.is_dir() else f"there is no file {path}")
    if (ending := path.suffix.lower()) not in ENDINGS:
        raise ValueError(
            f"the name must end in {', '.join(_TEXT_ENDINGS)} or .npz; save a spreadsheet as CSV. {OTHER_FORMATS}"
        )
    _refuse_options(options, ("columns", "decimal", "encoding") if ending == ".npz" else ("layout",), f"{ending} file")
    if ending == ".npz":
        return Contents(read_archive(path, **options))
    sheet = read_sheet(_text(path, options.pop("encoding", "utf-8-sig")), headers(options.get("columns")))
    return read_edge_list(sheet, *map(np.array, read_numbers(sheet, _NUMBERS, options.pop("decimal", None))), **options)


def _refuse_options(options: dict[str, Any], names: tuple[str, ...], source: str) -> None:
    for name in names:
        if name in options:
            raise ValueError(f"{name} does not apply to a {source}")


def _text(path: Path, encoding: str) -> str:
    if (size := path.stat().st_size) > MOST_TEXT_BYTES:
        raise ValueError(f"the file has {size / 1e6:,.1f} MB, above the limit of {MOST_TEXT_BYTES / 1e6:,.0f} MB")
    try:
        return path.read_text(encoding=encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {error.encoding} text: save the file as CSV UTF-8, "
            "or name its encoding, such as encoding='cp1252' or encoding='utf-16'"
        ) from None
