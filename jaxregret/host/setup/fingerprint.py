"""How to tell whether two studies are the same but for their seeds."""

import xarray as xr

from jaxregret.host.setup.configuration import as_json, digest

_IN_WORDS = {
    "learner": "the learners' labels",
    "learner_config": "the learners' settings or code",
    "env": "the environments' labels",
    "env_config": "the MDPs",
    "num_states": "the MDPs",
    "num_actions": "the MDPs",
    "t": "the recorded times",
    "measures": "the measures",
}
# A fingerprint holds these as they are, so a message can show them.
_SHOWN = {"horizon": "the horizon", "precision": "the precision", "jaxregret_version": "the version of jaxregret"}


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
    """What two fingerprints differ in, in words, or nothing."""

    def in_words(name: str) -> str:
        if name in _SHOWN:
            return f"{_SHOWN[name]} ({one.get(name)} and {other.get(name)})"
        return _IN_WORDS.get(name, f"the values of {name}")

    return ", ".join(dict.fromkeys(in_words(name) for name in one | other if one.get(name) != other.get(name)))
