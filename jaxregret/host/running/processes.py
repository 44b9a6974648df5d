"""A study shared by the processes of `jax.distributed`: each runs some seeds, and all get all the results."""

import json

import jax
import numpy as np
import xarray as xr
from jax.experimental import multihost_utils

from jaxregret.host.setup.configuration import digest
from jaxregret.host.setup.fingerprint import fingerprint


def share(seeds: np.ndarray) -> np.ndarray:
    """The seeds that this process runs."""
    return seeds[np.unique(_block(len(seeds)))]


def _block(seeds: int) -> np.ndarray:
    """Positions among the seeds, equally many for each process. Past the end, the last seed stands in."""
    each = -(-seeds // jax.process_count())
    return np.minimum(jax.process_index() * each + np.arange(each), seeds - 1)


def agree(planned: xr.Dataset, missing: np.ndarray) -> None:
    """Refuse at the start, and not after the work, if the processes mean different studies."""
    if jax.process_count() > 1:
        mark = digest(json.dumps([fingerprint(planned), missing.tolist()]))
        marks = multihost_utils.process_allgather(np.frombuffer(mark.encode(), np.uint8))
        if (marks != marks[0]).any():
            raise ValueError("the processes were given different studies or seeds, or do not share the output folder")


def gather(own: xr.Dataset, seeds: np.ndarray) -> xr.Dataset:
    """The results for all the seeds, given those of this process's share."""
    if jax.process_count() == 1:
        return own
    own = own.sel(seed=seeds[_block(len(seeds))])

    def of_everyone(variable: xr.Variable) -> xr.Variable:
        if "seed" not in variable.dims:
            return variable
        by_seed = variable.transpose("seed", ...)
        values = multihost_utils.process_allgather(by_seed.to_numpy(), tiled=True)[: len(seeds)]
        return xr.Variable(by_seed.dims, values).transpose(*variable.dims)

    variables = {name: of_everyone(array.variable) for name, array in own.items()}
    return own.drop_dims("seed").assign_coords(seed=seeds).assign(variables)


def wait_for_all() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("jaxregret")
