"""The checkpoint of one run: resumed from if it is this problem's, and saved to as the run goes."""

import threading
import time
from concurrent.futures import Executor
from pathlib import Path

from rmcore._solve import files, identity
from rmcore._solve.encoding import decode, encode
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import State

SHORTEST_WAIT = 0.5  # seconds between saves
ENCODING_SHARE, WRITING_SHARE = 0.012, 0.004  # the most of a run's time that each may take
MOST_REFUSALS = 100  # saves in a row that a reader may hold up
# What the call in hand decides, and not the file.
_CALLERS = ("problem", "g", "args", "known_digest", "omit", "reported", "max_time", "started")


def read(path: Path) -> State:
    return decode(path.read_bytes(), str(path))


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_save, self._wait, self._last_spent = time.monotonic(), SHORTEST_WAIT, 0.0
        self._writer = threading.Thread()
        self._failure: OSError | None = None  # the writer's
        self._refusals = 0
        self._saved_calls = -1

    def resume(self, state: State, simulator: Simulator, executor: Executor | None) -> State:
        """Return the file's state if it is further on than `state`, with the settings of that."""
        mark = identity.g_digest(state)
        if self._path.exists():
            saved = read(self._path)
            self._refuse(identity.differences(saved, state))
            if saved.function_calls > state.function_calls:
                self._check_trace(saved, state)
                if not identity.same_simulator(saved, mark, simulator, executor):
                    name = state.problem.function_name
                    self._refuse([f"{name} is another function, or something that it uses differs"])
                state = self._adopt(saved, state)
            if saved.function_calls == state.function_calls:
                self._saved_calls = saved.function_calls
        state.g_digests = [mark]
        if not state.engine.done():
            files.remove_drafts(self._path)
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

    def finish(self, state: State) -> OSError | None:
        """Save what is new. A failure is returned, since it must not hide how the run ended."""
        if self._writer.is_alive():
            self._writer.join()
        if not (state.engine.done() and state.function_calls == self._saved_calls):
            state.g_digests.append(identity.g_digest(state))  # g may have counters or other state
            try:
                self._write(encode(state), state.function_calls)
            except OSError as failure:
                return failure
        return None

    def _check_trace(self, saved: State, state: State) -> None:
        if state.engine.tracing() and not saved.engine.tracing():
            raise ValueError(
                f"{self._path} was saved without a trace, so trace=True cannot be met; "
                "leave trace out to go on, or give another path to start afresh"
            )

    def _adopt(self, saved: State, state: State) -> State:
        saved.engine.set_goal(state.goal)
        for name in _CALLERS:
            setattr(saved, name, getattr(state, name))
        return saved

    def _write(self, data: bytes, calls: int) -> None:
        files.write(self._path, data)
        self._saved_calls, self._refusals = calls, 0

    def _try_write(self, data: bytes, calls: int) -> None:
        try:
            self._write(data, calls)
        except OSError as failure:
            self._refusals += 1
            if not isinstance(failure, PermissionError) or self._refusals >= MOST_REFUSALS:
                self._failure = failure

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            raise ValueError(
                f"{self._path} is the checkpoint of a different problem: {'; '.join(differences)}. "
                "Give another path to start afresh, or go on with Solver.load(path).run(g)"
            )
