"""Reads the tables of an MDP from the named arrays of NumPy's .npz."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxregret.core.checks import one_of
from jaxregret.core.limits import MOST_SLOTS

MOST_UNPACKED_BYTES = 500 * 10**6

_SHORT_NAMES = {"P": "transitions", "R": "rewards", "done": "ends"}
_SETTINGS = ("start", "mask", "ends", "noise", "reward_range", "state_labels", "action_labels")


def read_archive(path: Path, **options: Any) -> dict[str, Any]:
    """The arguments of `MDP.from_arrays` or of `MDP.from_successors`. The options replace what the file holds."""
    arrays = _arrays(path) | options
    if "arr_0" in arrays:
        raise ValueError("an array was saved without a name: name each, as in numpy.savez(path, P=P, R=R)")
    is_sparse = "successors" in arrays or "probabilities" in arrays
    required = ("successors", "probabilities", "rewards") if is_sparse else ("transitions", "rewards")
    for name in arrays:
        one_of("array", name, (*required, *_SETTINGS) if is_sparse else (*required, *_SETTINGS, "layout"))
    if missing := [name for name in required if name not in arrays]:
        raise ValueError(f"there is no array named {' or '.join(missing)}")
    shape = np.shape(arrays.get("transitions", ()))
    if len(shape) == 3 and len(set(shape)) == 1 and shape[0] > 1 and "layout" not in arrays:
        raise ValueError(
            f"transitions of shape {shape} could be [states, actions, states] or [actions, states, states]: "
            "set layout='states-first' or layout='mdptoolbox'"
        )
    return arrays


def _arrays(path: Path) -> dict[str, Any]:
    """The arrays of an .npz by their long names. An array with no axes becomes a Python value."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(each.file_size for each in archive.infolist())) > MOST_UNPACKED_BYTES:
                limit = MOST_UNPACKED_BYTES / 1e6
                raise ValueError(f"the arrays have {size / 1e6:,.1f} MB, above the limit of {limit:,.0f} MB")
            for member in archive.namelist():
                name = _SHORT_NAMES.get(stem := member.removesuffix(".npy"), stem)
                if name in arrays:
                    raise ValueError(f"the {name} are there twice")
                with archive.open(member) as stream:
                    array = _array(stem, stream)
                arrays[name] = array if array.ndim else array.item()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the file is damaged, or numpy.savez did not write it: {error}") from None
    return arrays


def _array(name: str, stream: Any) -> np.ndarray:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise ValueError(
            f"{name} is not a plain array, and Python objects such as sparse matrices are never unpickled: {error}"
        ) from None
    if array.size > MOST_SLOTS:
        raise ValueError(f"{name} has {array.size:,} entries, above the limit of {MOST_SLOTS:,}")
    return array
