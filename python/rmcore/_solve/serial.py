"""Evaluates a target in the calling thread, by the loop of the bindings that suits its kind."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rmcore import _arguments, _compiled
from rmcore._core import solve as core
from rmcore._solve.state import NotANumber, State
from rmcore.targets import Polynomial, Tanh

# Evaluates until the run is done, a NaN comes, or it is time to pause.
Loop: TypeAlias = Callable[[], NotANumber | None]


def run_serially(
    state: State, g: Any, args: tuple[Any, ...], vectorized: bool, pause: Callable[[], None]
) -> NotANumber | None:
    """`pause` is called about once a second, between evaluations."""
    if state.batch is not None:
        state.renew_noise()
    loop = _choose_loop(state, g, args, vectorized)
    while True:
        try:
            nan = loop()
        except Exception:
            state.note_error(state.engine.evaluations())
            raise
        if nan and not vectorized and (y := state.as_infinity(nan)):
            state.renew_noise()  # the loop has rewound the stream
            core.record(state.engine, np.array(nan.x), np.array(y), False)
            loop = _choose_loop(state, g, args, vectorized)
        elif nan or state.engine.done():
            return nan
        pause()


def _choose_loop(state: State, g: Any, args: tuple[Any, ...], vectorized: bool) -> Loop:
    problem = state.problem
    if type(g) in (Polynomial, Tanh):
        if args:
            raise TypeError("a builtin target takes no args")
        if g.shape not in ((), (1,), problem.shape):
            raise ValueError(
                f"g has parameters of shape {g.shape}, but x0 has shape {problem.shape}; solve "
                "takes one problem at a time"
            )
        description, key = g._describe(problem.shape), state.noise.streams.builtin_key()
        return partial(_run_builtin, state, description, key)
    pointer = _compiled.is_pointer(g)
    rng = state.noise.generator if not pointer and _arguments.takes_rng(g, 1 + len(args)) else None
    if pointer and problem.vector:
        raise TypeError("a C function takes one number, so x0 cannot be a vector")
    if not (pointer or (_compiled.is_numba(g) and not vectorized)):
        return partial(_run_python, state, g, args, rng, vectorized)
    buffers = None
    if problem.vector:
        from rmcore._solve import numba_system

        buffers = np.empty((2, *problem.shape))
        compiled: Any = numba_system.wrap(g, args, rng, buffers, problem.integer)
    else:
        compiled = _compiled.compiled_target(g, "g", args, rng=rng, integer=problem.integer)
    return partial(_run_compiled, state, g, args, rng, compiled, buffers)


def _run_python(
    state: State, g: Any, args: tuple[Any, ...], rng: Any, vectorized: bool
) -> NotANumber | None:
    x, cause = core.run_python(state.engine, g, args, rng, vectorized)
    return None if x is None else NotANumber(x, cause)


def _run_builtin(state: State, description: Any, key: int) -> NotANumber | None:
    x = core.run_builtin(state.engine, description, key)
    return None if x is None else NotANumber(x, None)


def _run_compiled(
    state: State, g: Any, args: tuple[Any, ...], rng: Any, compiled: Any, buffers: Any
) -> NotANumber | None:
    # A Numba function's error is had by calling it again from Python. That must wait until the
    # loop has rewound the generator, or the second call would draw other numbers.
    raised: list[float] = []
    compiled.explain_error = raised.append
    x = core.run_compiled(state.engine, compiled, rng, buffers)
    if x is None:
        return None
    if not raised:
        return NotANumber(x, compiled.cause)
    point, before = state.problem.as_given(x), state.engine.evaluations()
    _, cause, _ = core.observe(g, args, rng, point, state.problem.integer, len(x), before)
    if cause is None:
        raise RuntimeError(f"g raised at x = {point}, but not when called there again")
    return NotANumber(x, cause)
