"""One run of a Solver: evaluations until it is done, with saves and progress in the pauses."""

import math
from typing import TYPE_CHECKING

from rmcore._progress import Progress
from rmcore._solve import messages
from rmcore._solve.report import Report
from rmcore._solve.serial import Serial
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import NotANumber, State

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rmcore._solve.checkpoint import Checkpoint


def run(
    state: State,
    simulator: Simulator,
    executor: "Executor | None",
    checkpoint: "Checkpoint | None",
    bar: Progress,
) -> tuple[NotANumber | None, OSError | None]:
    """Return the NaN that ended the run, and why its last save failed, if they did."""

    def pause() -> None:
        if checkpoint is not None:
            checkpoint.save_if_due(state)
        _show(state, bar)

    try:
        state.engine.set_batched(simulator.vectorized or executor is not None)
        if simulator.takes_seed:
            state.note_random()
        _show(state, bar)
        if executor is None:
            nan = Serial(state, simulator, sampling=checkpoint is not None).run(pause)
        else:
            from rmcore._solve.pool import Pool

            nan = Pool(state, simulator, executor).run(pause)
        if nan:
            state.renew_noise()  # the same random numbers would give the same NaN
        _show(state, bar)
    except BaseException as error:
        failure = checkpoint and checkpoint.finish(state)
        if failure and str(failure) != str(error):
            error.add_note(f"The last save failed too: {failure}")
        if isinstance(error, KeyboardInterrupt):
            error.add_note(
                f"The run was stopped. {messages.explain(Report.of(state.engine), state)}"
            )
        raise
    return nan, checkpoint.finish(state) if checkpoint else None


def _show(state: State, bar: Progress) -> None:
    if not bar.due(force=state.engine.done()):
        return
    report = Report.of(state.engine)
    done, total = state.function_calls, state.engine.budget()
    note = report.standing(state.problem.unknowns)
    if state.engine.done():
        total = done
    elif report.only_floor:
        total = state.engine.floor()
        note += "; precise enough, and only looking for rare outcomes: a max_evals would end it"
    elif 0 < report.evaluations_needed < math.inf:
        total = min(total, done + int(report.evaluations_needed))
    bar.update(done, max(done, total), note)
