"""Tells whether a checkpoint is that of the problem in hand."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from rmcore._solve.digest import digest
from rmcore._solve.names import plain
from rmcore._solve.problem import Problem
from rmcore._solve.simulator import Simulator
from rmcore._solve.state import Sample, State, continuous
from rmcore._solve.worker import Chunk, Job


def differences(saved: State, state: State) -> list[str]:
    """Return how two states' problems differ, g apart."""
    theirs, ours = _described(saved.problem), _described(state.problem)
    found = [
        f"{name} is {theirs.get(name)} there and {text} here"
        for name, text in ours.items()
        if theirs.get(name, text) != text
    ]
    if saved.problem.observed_cov != state.problem.observed_cov:
        found.append("observed_cov differs")
    if saved.noise.seed != state.noise.seed:
        found.append("the seed given as rng differs")
    if saved.function_calls and saved.args_digest not in (None, state.args_digest):
        found.append("args differ")
    return found


def g_digest(state: State) -> str:
    return digest((state.g, state.args), code=True)


def same_simulator(
    saved: State, mark: str, simulator: Simulator, executor: Executor | None
) -> bool:
    """Whether the saved observations are those of this simulator, whose digest is `mark`.

    The digest misses a change in a file that g reads, and sees one in a counter or a scratch
    folder. So a replay of the latest calls overrules it, unless their values could recur by chance.
    """
    alike = mark in saved.g_digests or not saved.g_digests
    samples = [each for each in saved.samples if each.vectorized == simulator.vectorized]
    if not samples or samples[-1].y.shape[1:] != simulator.shape:
        return alike
    if not (continuous(samples) or (alike and saved.engine.report()["noiseless"])):
        return alike

    def replay(some: Sequence[Sample]) -> list[Any]:
        return [_replay(sample, simulator, executor) for sample in some]

    def recur(some: Sequence[Sample]) -> bool:
        return all(_agree(_replay(sample, simulator, executor), sample.y) for sample in some)

    if not alike:
        return recur(samples[-2:])
    # A g with state or noise of its own does not even agree with itself.
    some = samples[-2:]
    return recur(some[-1:]) or not all(map(_agree, replay(some), replay(some[::-1])[::-1]))


def _replay(sample: Sample, simulator: Simulator, executor: Executor | None) -> Any:
    job = Job(simulator, sample.streams, position=sample.position)
    chunk: Callable[[], Any] = Chunk(job, sample.first, sample.x, len(sample.x))
    outcome = executor.submit(chunk).result() if executor else chunk()
    if outcome.error is not None:
        raise outcome.error
    return outcome.y


def _agree(first: Any, second: Any) -> bool:
    """Another machine's library may round differently."""
    return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)


def _described(problem: Problem) -> dict[str, str]:
    def text(values: list[float], of_target: bool = False) -> str:
        names = problem.equations if of_target else problem.unknowns
        shown: Any = [value + 0.0 for value in values]  # so that -0.0 is 0.0
        if names.named:
            shown = dict(zip(map(plain, names.keys), shown, strict=True))
        return str(shown[0] if names.kind == "number" else shown).replace("nan", "None")

    return {
        "the call": "calibrate" if problem.fit else "solve",
        "x0": text(problem.start),
        problem.target_name: text(problem.target, of_target=True),
        "bounds": f"({text(problem.low)}, {text(problem.high)})",
        "integer": str(problem.integer),
    }
