"""A Solver's state as versioned JSON text, for checkpoints and pickles alike."""

import base64
import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rmcore._solve.noise import Noise, Streams
from rmcore._solve.problem import Problem
from rmcore._solve.state import Batch, State, engine_type

FORMAT = "rmcore.solve"
VERSION = 1
LONGEST_LIST = 64  # longer arrays go as base64, which is thirty times quicker to write


def encode(state: State) -> bytes:
    batch, noise = state.batch, state.noise
    fields, position = state.engine.save()
    if batch is not None:
        batch = batch.after(fields["evaluations"])
    sections = {
        "run": {
            "vector": state.problem.vector,
            "args": state.args_digest,
            "failed_at": state.failed_at,
            "batch_x": np.empty(0) if batch is None else batch.x,
            "batch_y": np.empty(0) if batch is None else batch.y,
        },
        "noise": {
            "seeded": noise.seeded,
            "key": f"{noise.streams.key:032x}",
            "attempt": noise.streams.attempt,
            "spawned": noise.serial_seeds.n_children_spawned,
            "position": position,
        },
        "solver": fields,
    }
    pieces = {name: list(_json(section)) for name, section in sections.items()}
    checksum = _checksum(itertools.chain(*pieces.values()))
    lines = [f'{{\n"format": "{FORMAT}",\n"version": {VERSION},\n"checksum": "{checksum}"'.encode()]
    for name, section in pieces.items():
        lines += [f',\n"{name}": '.encode(), *section]
    return b"".join([*lines, b"\n}\n"])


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
        if version != VERSION:
            raise ValueError(f"its version is {version!r}")
        sections = {section: document[section] for section in ("run", "noise", "solver")}
        # Of the values rather than the file, which may have been indented or got other line ends.
        texts = (json.dumps(section, sort_keys=True).encode() for section in sections.values())
        if document["checksum"] != _checksum(texts):
            raise ValueError("its contents do not match its checksum")
        return _restore(**sections)
    except KeyError as error:
        raise ValueError(f"{name} is damaged: {error} is missing") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _restore(run: Any, noise: Any, solver: Any) -> State:
    fields = {name: _unpack(value) for name, value in solver.items()}
    engine = engine_type(len(fields["start"])).load(fields, run["vector"])
    engine.set_position(noise["position"])
    start, target, low, high = (fields[k].tolist() for k in ("start", "target", "low", "high"))
    problem = Problem(start, target, low, high, fields["integer"], run["vector"])
    x, y = (_unpack(run[k]).reshape(-1, *problem.shape) for k in ("batch_x", "batch_y"))
    if x.shape != y.shape:
        raise ValueError("batch_x and batch_y differ in length")
    streams = Noise(Streams(int(noise["key"], 16), noise["attempt"]), noise["seeded"])
    streams.serial_seeds.n_children_spawned = noise["spawned"]
    return State(
        problem,
        engine,
        streams,
        Batch(engine.evaluations(), x, y) if len(x) else None,
        run["failed_at"],
        known_digest=run["args"],
    )


def _json(value: Any) -> Iterator[bytes]:
    """Yield what `json.dumps(value, sort_keys=True)` gives, without scanning or copying base64."""
    if isinstance(value, np.ndarray) and value.size > LONGEST_LIST:
        yield from (b'{"float64": "', base64.b64encode(np.asarray(value, "<f8").data), b'"}')
    elif isinstance(value, dict):
        for i, name in enumerate(sorted(value)):
            yield f'{", " if i else "{"}"{name}": '.encode()
            yield from _json(value[name])
        yield b"}"
    elif isinstance(value, np.ndarray):
        yield json.dumps([_spelled(number) for number in value.ravel().tolist()]).encode()
    else:
        yield json.dumps(_spelled(value)).encode()


def _spelled(value: object) -> object:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _checksum(pieces: Iterable[bytes]) -> str:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return f"{checksum:08x}"


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return np.array([float(number) for number in value])
    if isinstance(value, dict):
        return np.frombuffer(base64.b64decode(value["float64"]), "<f8").astype(np.float64)
    return float(value) if isinstance(value, str) else value
