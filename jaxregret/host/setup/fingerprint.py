"""How to tell whether two studies are the same but for their seeds."""

import xarray as xr

from jaxregret.host.setup.configuration import as_json, digest


def fingerprint(dataset: xr.Dataset) -> dict[str, str]:
    """All that decides a study's numbers, other than its seeds."""
    if not isinstance(dataset, xr.Dataset) or "precision" not in dataset.attrs or "env_config" not in dataset.coords:
        raise TypeError("expected the Dataset that study or load returns, with its attributes and coordinates")
    coords = (name for name in dataset.coords if name not in ("seed", "state", "action"))
    marks = {str(name): digest(as_json(dataset[name].to_numpy())) for name in coords}
    return marks | {
        name: str(dataset.attrs[name]) for name in ("horizon", "measures", "precision", "jaxregret_version")
    }


def differences(one: dict[str, str], other: dict[str, str]) -> str:
    """The names in which two fingerprints differ, or nothing."""
    return ", ".join(name for name in one | other if one.get(name) != other.get(name))
