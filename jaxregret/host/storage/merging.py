"""One study out of several that differ only in their seeds."""

import os
from collections.abc import Iterable

import numpy as np
import xarray as xr

from jaxregret.host.setup.fingerprint import differences, fingerprint
from jaxregret.host.storage.netcdf import load


def merge(studies: Iterable[xr.Dataset | str | os.PathLike[str]]) -> xr.Dataset:
    """One study from several that differ only in their seeds, such as the jobs of a cluster's array.

    Args:
        studies: Datasets, or the files or folders that hold them. No seed may occur twice.
    """
    if isinstance(studies, xr.Dataset | str | os.PathLike) or not (listed := list(studies)):
        raise ValueError("merge takes a list of one or more studies")
    datasets = [each if isinstance(each, xr.Dataset) else load(each) for each in listed]
    names = [f"study {index}" if isinstance(each, xr.Dataset) else str(each) for index, each in enumerate(listed)]
    first = fingerprint(datasets[0])
    for name, dataset in zip(names, datasets, strict=True):
        if differing := differences(first, fingerprint(dataset)):
            raise ValueError(f"cannot merge {name} with {names[0]}: they differ in {differing}")
    seeds, times = np.unique(np.concatenate([np.ravel(each["seed"]) for each in datasets]), return_counts=True)
    if (times > 1).any():
        seed = seeds[times.argmax()]
        holders = [name for name, each in zip(names, datasets, strict=True) if seed in np.ravel(each["seed"])]
        raise ValueError(f"the seeds overlap: seed {seed} is in both {holders[0]} and {holders[1]}")
    merged = xr.concat(datasets, "seed", data_vars="minimal", coords="minimal", compat="override", join="exact")
    return merged if merged.indexes["seed"].is_monotonic_increasing else merged.sortby("seed")
