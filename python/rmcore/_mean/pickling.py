"""The stored form of a Mean, which every later release must read. docs/means.md describes it."""

import binascii
import copyreg
import dataclasses
from typing import Any

import numpy as np

from rmcore import schedules
from rmcore._core import mean as core
from rmcore._mean import options

VERSION = 1
_BUILTIN = {
    "Harmonic": schedules.Harmonic,
    "Power": schedules.Power,
    "Constant": schedules.Constant,
}


def reduce(mean: core.Accumulator, is_plain: bool, protocol: int) -> tuple[Any, ...]:
    """Return what pickle needs. A subclass is rebuilt without its own `__init__`."""
    schedule, nan_policy, labels, _ = core.settings(mean)
    stored = core.dump(mean)
    moments = stored.astype("<f8", copy=False).tobytes()
    state = {
        "version": VERSION,
        "shape": stored.shape[:-1],
        "schedule": _stored_schedule(schedule),
        "nan_policy": options.NAN_POLICIES[nan_policy],
        # Older protocols can only write bytes as a call to another module.
        "moments": moments if protocol >= 3 and moments else moments.hex(),
        "crc32": binascii.crc32(moments),
    }
    if labels is not None:
        state["labels"] = labels
    if is_plain:
        return type(mean), (), state
    state["attributes"] = getattr(mean, "__dict__", {})
    return copyreg.__newobj__, (type(mean),), state  # type: ignore[attr-defined]


def _stored_schedule(schedule: Any) -> object:
    if type(schedule) in _BUILTIN.values():
        return type(schedule).__name__, *map(float, dataclasses.astuple(schedule))
    return schedule.tolist() if isinstance(schedule, np.ndarray) else schedule


def restore(mean: core.Accumulator, state: Any) -> None:
    version = state.get("version") if isinstance(state, dict) else None
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"this Mean was pickled in format {version} by a newer rmcore, and this one reads "
            f"up to format {VERSION}; upgrade rmcore"
        )
    restored = core.Accumulator()
    try:
        if type(version) is not int or version < 1:
            raise ValueError("it has no version")
        _read(restored, state)
        if attributes := state.get("attributes"):
            vars(mean).update(attributes)
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"this pickled Mean is damaged: {error}") from error
    core.copy(mean, restored, None)


def _read(mean: core.Accumulator, state: dict[str, Any]) -> None:
    schedule, moments = state["schedule"], state["moments"]
    if isinstance(schedule, tuple):
        schedule = _BUILTIN[schedule[0]](*schedule[1:])
    options.reset(mean, schedule, state["nan_policy"])
    if isinstance(moments, str):
        moments = bytes.fromhex(moments)
    if binascii.crc32(moments) != state["crc32"]:
        raise ValueError("its checksum is wrong")
    stored = np.frombuffer(moments, "<f8").reshape(*state["shape"], 14)
    labels = state.get("labels")
    if labels and tuple(map(len, labels)) != stored.shape[-1 - len(labels) : -1]:
        raise ValueError("its labels do not fit its shape")
    core.load(mean, stored, labels)
