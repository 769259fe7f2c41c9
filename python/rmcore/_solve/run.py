"""One run of a Solver: evaluations until it is done, with saves and progress in the pauses."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rmcore._progress import Progress
from rmcore._solve.formatting import standing
from rmcore._solve.result import SolveResult
from rmcore._solve.serial import run_serially
from rmcore._solve.state import NotANumber, State

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rmcore._solve.checkpoint import Checkpoint


def run(
    state: State,
    g: Callable[..., Any],
    args: tuple[Any, ...],
    vectorized: bool,
    executor: "Executor | None",
    checkpoint: "Checkpoint | None",
    bar: Progress,
) -> NotANumber | None:
    def pause() -> None:
        if checkpoint is not None:
            checkpoint.save_if_due(state)
        _show(state, bar)

    error = None
    try:
        _show(state, bar)
        if executor is None:
            nan = run_serially(state, g, args, vectorized, pause)
        else:
            from rmcore._solve.pool import Pool

            nan = Pool(executor, state, g, args, vectorized, pause).run()
        if nan:
            state.renew_noise()  # the same random numbers would give the same NaN
        _show(state, bar)
        return nan
    except BaseException as raised:
        error = raised
        if isinstance(raised, KeyboardInterrupt):
            result = SolveResult(state, traced=False)
            raised.add_note(f"solve was stopped. {result.message}")
        raise
    finally:
        if checkpoint is not None:
            checkpoint.finish(state, error)
        del error  # its traceback holds this frame


def _show(state: State, bar: Progress) -> None:
    if not bar.visible:
        return
    result = SolveResult(state, traced=False)
    done, total = result.function_calls, state.engine.budget()
    if state.engine.done():
        total = done
    elif 0 < result.evaluations_needed < math.inf:
        total = min(total, done + int(result.evaluations_needed))
    bar.update(done, max(done, total), standing(result))
