"""Checkpoint files: whole at every moment, and never taken for another problem's."""

import contextlib
import os
import re
import shutil
import threading
import time
from pathlib import Path
from typing import Any

from rmcore._solve.encoding import decode, encode
from rmcore._solve.state import State

SHORTEST_WAIT = 0.2  # seconds between saves
ENCODING_SHARE, WRITING_SHARE = 0.012, 0.004  # the most of a run's time that each may take


def locate(path: Any, name: str) -> Path:
    """Return the real file, which stays the same if the target changes directory."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a file's path, not {type(path).__name__}")
    real = Path(os.path.realpath(os.path.expanduser(os.fsdecode(path))))
    if real.is_dir():
        raise IsADirectoryError(f"{name} must be a file's path, but {real} is a directory")
    if real.exists() and not real.is_file():
        raise ValueError(f"{name} must be a regular file, and {real} is not")
    return real


def read(path: Path) -> State:
    return decode(path.read_bytes(), str(path))


def write(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        reason = f"{error.strerror or error}, so the checkpoint was not written"
        raise OSError(error.errno, reason, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    # Makes the new name durable. Windows and some network file systems cannot.
    with contextlib.suppress(OSError):
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


class Checkpoint:
    """The file of one run."""

    def __init__(self, path: Any) -> None:
        self._path = locate(path, "checkpoint")
        self._last_save, self._wait, self._last_spent = time.monotonic(), SHORTEST_WAIT, 0.0
        self._writer = threading.Thread()
        self._failure: OSError | None = None  # the writer's
        self._saved_calls = -1

    def resume(self, state: State, args: tuple[Any, ...]) -> State:
        """Return the file's state if it is further on than `state`, with the goal of `state`."""
        saved = read(self._path) if self._path.exists() else None
        if saved is not None:
            self._check_same_problem(saved, state)
            if saved.function_calls >= state.function_calls:
                if state.engine.tracing() and not saved.engine.tracing():
                    raise ValueError(
                        f"{self._path} was saved without a trace, so trace=True cannot be met; "
                        "leave trace out to go on, or give another path to start afresh"
                    )
                saved.engine.set_goal(state.goal)
                saved.args, saved.known_digest = args, state.args_digest
                state, self._saved_calls = saved, saved.function_calls
        if not state.engine.done():
            self._remove_drafts()
            # An unwritable path must fail before any work is at stake.
            self._write(encode(state), state.function_calls)
        return state

    def save_if_due(self, state: State) -> None:
        """Save on another thread, so that a slow disk does not hold the run up."""
        if self._failure is not None:
            raise self._failure
        start = time.monotonic()
        waited = start - self._last_save
        if (
            waited < self._wait
            or self._writer.is_alive()
            or state.function_calls == self._saved_calls
        ):
            return
        data = encode(state)
        spent = time.monotonic() - start
        usual, self._last_spent = min(spent, self._last_spent), spent  # one stall is no trend
        self._last_save, self._wait = start, max(SHORTEST_WAIT, usual / ENCODING_SHARE)
        self._writer = threading.Thread(target=self._try_write, args=(data, state.function_calls))
        self._writer.start()
        # A long evaluation that holds the GIL would keep the writer from finishing.
        self._writer.join(WRITING_SHARE * waited)

    def finish(self, state: State, error: BaseException | None) -> None:
        """Save what is new. A failure to do so never hides the `error` that ended the run."""
        if self._writer.is_alive():
            self._writer.join()
        if state.engine.done() and state.function_calls == self._saved_calls:
            return
        try:
            self._write(encode(state), state.function_calls)
        except OSError as failure:
            if error is None:
                raise
            if str(failure) != str(error):
                error.add_note(f"The last save failed too: {failure}")

    def _write(self, data: bytes, calls: int) -> None:
        write(self._path, data)
        self._saved_calls = calls

    def _try_write(self, data: bytes, calls: int) -> None:
        try:
            self._write(data, calls)
        except OSError as failure:
            self._failure = failure

    def _remove_drafts(self) -> None:
        """A process that is killed while saving leaves one behind."""
        draft = re.compile(rf"\.{re.escape(self._path.name)}\.[0-9a-f]{{8}}\.tmp")
        with contextlib.suppress(OSError):
            for name in filter(draft.fullmatch, os.listdir(self._path.parent)):
                self._path.with_name(name).unlink()

    def _check_same_problem(self, saved: State, state: State) -> None:
        theirs, ours = _identity(saved), _identity(state)
        differences = [
            f"{name} is {theirs[name]} there and {ours[name]} here"
            for name in ours
            if theirs[name] != ours[name]
        ]
        if saved.noise.seed != state.noise.seed:
            differences.append("the seed given as rng differs")
        if saved.function_calls and saved.args_digest not in (None, state.args_digest):
            differences.append("args differ")
        if differences:
            raise ValueError(
                f"{self._path} is the checkpoint of a different problem: {'; '.join(differences)}. "
                "Give another path to start afresh, or go on with Solver.load(path).run(g)"
            )


def _identity(state: State) -> dict[str, str]:
    problem = state.problem

    def text(values: list[float]) -> str:
        plain = [value + 0.0 for value in values]  # so that -0.0 is 0.0
        return str(plain if problem.vector else plain[0]).replace("nan", "None")

    return {
        "x0": text(problem.start),
        "target": text(problem.target),
        "bounds": f"({text(problem.low)}, {text(problem.high)})",
        "integer": str(problem.integer),
    }
