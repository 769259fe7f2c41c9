"""Evaluates a target in the calling thread, by the loop of the bindings that suits its kind."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rmcore import _compiled
from rmcore._core import solve as core
from rmcore._solve.noise import Position, move, position_of
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import NotANumber, Sample, State
from rmcore.targets import Polynomial, Tanh

# Runs one turn of a loop, and returns the error behind its NaN.
Loop: TypeAlias = Callable[[core.Turn], BaseException | None]


class Serial:
    """With `sampling`, the latest calls of a Python target are kept for replay."""

    def __init__(self, state: State, simulator: Simulator, sampling: bool) -> None:
        if state.batch is not None:
            state.renew_noise()
        self._state, self._simulator, g = state, simulator, simulator.g
        self._rng = state.noise.generator if simulator.takes_rng else None
        self._seeds = simulator.seeds(state.noise.streams)
        self._twin: np.random.SFC64 | None = None
        self._start: Position | None = None  # of the turn
        self._sampling = False
        if type(g) in (Polynomial, Tanh):
            self._loop = self._builtin()
        elif _compiled.is_pointer(g) or (
            _compiled.is_numba(g) and simulator.plain and not simulator.vectorized
        ):
            self._loop = self._compiled()
        else:
            self._loop, self._sampling = self._python, sampling
        if not self._sampling:
            state.samples.clear()  # they may be another g's

    def run(self, pause: Callable[[], None]) -> NotANumber | None:
        """`pause` is called at least once a second, between evaluations."""
        state = self._state
        while not state.done():
            if nan := self._turn():
                return nan
            pause()
        return None

    def _turn(self) -> NotANumber | None:
        """However it ends, the stream is left just after the last finished evaluation, so one that
        was cut short draws the same numbers when it is tried again."""
        state, noise, simulator = self._state, self._state.noise, self._simulator
        first = state.engine.evaluations()
        self._stream = stream = self._open_stream()
        turn = core.Turn(
            state.engine, stream, simulator.reported, state.omit, self._sampling, state.time_left
        )
        noise.moving = True
        try:
            try:
                cause = self._loop(turn)
            except BaseException:
                self._rewind()
                self._keep_first_call(turn, first)
                raise
            finally:
                state.random |= stream.drawn
            nan = None if turn.nan is None else NotANumber(turn.nan, cause)
            if nan and not simulator.vectorized and state.absorbs(nan):
                nan = None
            if self._rng is not None:
                noise.position = position_of(self._rng)
        except Exception:
            state.note_error(state.engine.evaluations())
            raise
        finally:
            noise.moving = False
        if not nan:
            self._keep_first_call(turn, first)
        return nan

    def _open_stream(self) -> core.Stream:
        if self._rng is None:
            return core.Stream(None, None)
        self._start = self._state.noise.position or position_of(self._rng)
        if self._state.random:
            return core.Stream(self._rng.bit_generator, None)
        self._twin = self._twin or np.random.SFC64(self._rng.bit_generator.seed_seq)  # type: ignore[arg-type]
        move(self._twin, self._start)
        return core.Stream(self._rng.bit_generator, self._twin)

    def _rewind(self) -> None:
        if self._rng is not None and self._start is not None:
            move(self._rng.bit_generator, self._start)
            if self._stream.return_to_mark():
                self._state.noise.position = position_of(self._rng)
            else:
                self._state.renew_noise()

    def _keep_first_call(self, turn: core.Turn, first: int) -> None:
        state, simulator = self._state, self._simulator
        if not self._sampling or state.engine.evaluations() == first:
            return
        x, y = turn.block()
        rows = slice(None if simulator.vectorized else 1)
        x, y = x.reshape(-1, *state.problem.unknowns.shape), y.reshape(-1, *simulator.shape)
        state.keep(
            Sample(first, state.noise.streams, self._start, simulator.vectorized, x[rows], y[rows])
        )

    def _python(self, turn: core.Turn) -> BaseException | None:
        call = self._simulator.call(self._rng, self._seeds, self._state.engine.evaluations())
        return turn.run_python(call, self._simulator.vectorized)

    def _builtin(self) -> Loop:
        g, problem = self._simulator.g, self._state.problem
        shape = problem.unknowns.shape
        if self._simulator.args or not self._simulator.plain or problem.fit:
            raise TypeError("a builtin target is for solve, with no args, names or stderr")
        if g.shape not in ((), (1,), shape):
            raise ValueError(
                f"g has parameters of shape {g.shape}, but x0 has shape {shape}; solve takes one "
                "problem at a time"
            )
        description, key = g._describe(shape), self._state.noise.streams.builtin_key()
        if np.any(g.noise):
            self._state.note_random()
        return lambda turn: turn.run_builtin(description, key)

    def _compiled(self) -> Loop:
        simulator, problem = self._simulator, self._state.problem
        g, args, buffer = simulator.g, simulator.args, None
        if not (problem.unknowns.shape or problem.equations.shape) and simulator.plain:
            compiled: Any = _compiled.compiled_target(
                g, "g", args, rng=self._rng, integer=problem.integer
            )
        elif _compiled.is_pointer(g):
            raise TypeError("a C function takes and gives one number: no vector, names or stderr")
        else:
            from rmcore._solve import numba_system

            buffer = np.empty(problem.unknowns.size + problem.equations.size)
            compiled = numba_system.wrap(g, args, self._rng, buffer, problem)

        def loop(turn: core.Turn) -> BaseException | None:
            raised: list[float] = []
            compiled.explain_error, compiled.cause = raised.append, None
            turn.run_compiled(compiled, buffer)
            return self._call_again(turn) if raised else compiled.cause

        return loop

    def _call_again(self, turn: core.Turn) -> BaseException | None:
        """A Numba function's error is had by calling it from Python, on the same random numbers."""
        self._rewind()
        x = np.array(turn.nan).reshape(self._state.problem.unknowns.shape)
        before = self._state.engine.evaluations()
        _, cause = core.observe(self._simulator.call(self._rng, None, before), x, False, before)
        if cause is None:
            raise RuntimeError(f"g raised at x = {x}, but not when called there again")
        return cause
