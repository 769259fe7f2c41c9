"""A Solver's state as versioned JSON text, for checkpoints and pickles alike."""

import base64
import json
import math
import zlib
from typing import Any

import numpy as np

from rmcore._core import solve as core
from rmcore._solve import migration
from rmcore._solve.names import Names, plain
from rmcore._solve.noise import Noise, Position, Streams
from rmcore._solve.problem import Problem
from rmcore._solve.state import Batch, Sample, State

FORMAT = "rmcore.solve"
VERSION = 2
SECTIONS = ("run", "noise", "solver")
LONGEST_LIST = 64  # longer arrays go as base64, which is thirty times quicker to write
_SETTINGS = ("omit", "reported", "random", "failed_at", "g_digests")


def encode(state: State) -> bytes:
    batch, noise, problem = state.batch, state.noise, state.problem
    moving, position = noise.moving, noise.position
    fields = state.engine.save()
    if moving or noise.moving or position != noise.position:  # saved from inside a run
        noise = noise.renewed()
    run = {name: getattr(state, name) for name in _SETTINGS} | {
        "unknowns": [problem.unknowns.kind, list(map(plain, problem.unknowns.labels))],
        "equations": [problem.equations.kind, list(map(plain, problem.equations.labels))],
        "args": state.args_digest,
        "max_time": _spelled(state.max_time),
        "batch": batch and batch.after(fields["evaluations"])[1:],
        "samples": [[s.first, _named(s.streams), *s[2:]] for s in state.samples.copy()],
    }
    sections = {
        "run": run,
        "noise": {
            "seeded": noise.seeded,
            "streams": _named(noise.streams),
            "position": noise.position,
        },
        "solver": {name: _spelled(value) for name, value in fields.items()},
    }
    sections = _packed(sections)
    head = {"format": FORMAT, "version": VERSION, "checksum": _checksum(sections)}
    return json.dumps(head | sections).encode()


def decode(text: bytes, name: str) -> State:
    """Raise ValueError, calling the text `name`, unless it holds a sound state."""
    try:
        document = json.loads(text)  # which takes any UTF, with a byte order mark or without
    except (ValueError, RecursionError) as error:
        problem = f"it is not valid JSON ({error})" if text else "it is empty"
        raise ValueError(f"{name} is damaged, or is no checkpoint: {problem}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{name} is damaged, or is no checkpoint: its format is not "{FORMAT}"')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{name} is from a newer version of rmcore: it has format version {version}, and "
            f"this release reads up to {VERSION}; upgrade rmcore to open it"
        )
    try:
        if version not in (1, VERSION):
            raise ValueError(f"its version is {version!r}")
        if document["checksum"] != _checksum(document):
            raise ValueError("its contents do not match its checksum")
        run, noise = document["run"], document["noise"]
        fields = {name: _unpack(value) for name, value in document["solver"].items()}
        if version == 1:
            batch = [_unpack(run[name]) for name in ("batch_x", "batch_y")]
            run, noise, fields = migration.from_version_1(run, noise, fields, *batch)
        return _restore(run, noise, fields)
    except KeyError as error:
        raise ValueError(f"{name} is damaged: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _restore(run: Any, noise: Any, fields: dict[str, Any]) -> State:
    unknowns, equations = Names(*run["unknowns"]), Names(*run["equations"])
    engine = core.Engine.load(fields, bool(unknowns.shape))
    start, target, low, high, cov = (
        fields[name].tolist() for name in ("start", "target", "low", "high", "observed_cov")
    )
    if (unknowns.size, equations.size) != (len(start), len(target)):
        raise ValueError("its names do not match its problem")
    problem = Problem(
        start, target, low, high, fields["integer"], fields["fit"], cov, unknowns, equations
    )

    def rows(x: Any, y: Any) -> tuple[Any, Any]:
        x, y = _unpack(x).reshape(-1, *unknowns.shape), _unpack(y)
        return x, y.reshape(len(x), *(equations.shape if y.size == len(x) * len(target) else [2]))

    state = State(
        problem,
        engine,
        Noise(_streams(*noise["streams"]), noise["seeded"], _position(noise["position"])),
        max_time=float(run["max_time"]),
        known_digest=run["args"],
        **{name: run[name] for name in _SETTINGS},
    )
    engine.set_random(state.random)
    if run["batch"]:
        x, y, finished = run["batch"]
        state.batch = Batch(engine.evaluations(), *rows(x, y), _unpack(finished) == 1)
    for first, streams, position, vectorized, x, y in run["samples"]:
        state.keep(Sample(first, _streams(*streams), _position(position), vectorized, *rows(x, y)))
    return state


def _named(streams: Streams) -> tuple[str, int]:
    return f"{streams.key:032x}", streams.attempt


def _streams(key: str, attempt: int) -> Streams:
    return Streams(int(key, 16), attempt)


def _position(fields: list[Any] | None) -> Position | None:
    return Position(*fields) if fields else None


def _checksum(sections: Any) -> str:
    """Of the values rather than the file, which may have been indented or got other line ends."""
    checksum = 0
    for name in SECTIONS:
        checksum = zlib.crc32(json.dumps(sections[name], sort_keys=True).encode(), checksum)
    return f"{checksum:08x}"


def _spelled(value: object) -> object:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _packed(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_packed, value))
    if not isinstance(value, np.ndarray):
        return value
    numbers = np.ascontiguousarray(value, "<f8").ravel()
    if numbers.size > LONGEST_LIST:
        return {"float64": base64.b64encode(numbers.data).decode()}
    return list(map(_spelled, numbers.tolist()))


def _unpack(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return np.array([float(number) for number in value])
    if isinstance(value, dict):
        return np.frombuffer(base64.b64decode(value["float64"]), "<f8").astype(np.float64)
    return float(value) if isinstance(value, str) else value
