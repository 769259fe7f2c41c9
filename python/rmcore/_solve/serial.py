"""Evaluates a target in the calling thread, by the loop of the bindings that suits its kind."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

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
        if nan or state.engine.done():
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
    if pointer or not (vectorized or problem.vector):
        compiled = _compiled.compiled_target(g, "g", args, rng=rng, integer=problem.integer)
        if compiled is not None:
            return partial(_run_compiled, state, compiled, rng)
    return partial(_run_python, state, g, args, rng, vectorized)


def _run_python(
    state: State, g: Any, args: tuple[Any, ...], rng: Any, vectorized: bool
) -> NotANumber | None:
    x, cause = core.run_python(state.engine, g, args, rng, vectorized)
    return None if x is None else NotANumber(x, cause)


def _run_builtin(state: State, description: Any, key: int) -> NotANumber | None:
    x = core.run_builtin(state.engine, description, key)
    return None if x is None else NotANumber(x, None)


def _run_compiled(state: State, g: Any, rng: Any) -> NotANumber | None:
    # A Numba function's error is had by calling it again. That must wait until the loop has
    # rewound the generator, or the second call would draw other numbers and might not fail.
    raised_at: list[float] = []
    g.explain_error = raised_at.append
    x = core.run_compiled(state.engine, g, rng)
    if raised_at:
        _compiled.Compiled.explain_error(g, *raised_at)
    return None if x is None else NotANumber(x, g.cause)
