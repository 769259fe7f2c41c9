"""Checkpoints: resuming, kills, full disks, and files that must be refused."""

import contextlib
import errno
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rmcore as rm
from rmcore._solve import checkpoint, pool
from solve_simulators import line

TESTS = Path(__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def never(x, *args, rng):
    pytest.fail("evaluated")


def bits(result):
    return np.ravel([result.root, *result.interval]).tolist(), result.function_calls


def failing_after(calls):
    counter = itertools.count()

    def g(x, rng):
        y = line(x, rng)
        if next(counter) == calls:
            raise KeyboardInterrupt
        return y

    return g


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_an_interrupted_run_resumes_to_the_same_bits(x0, vectorized, pooled, path):
    with ThreadPoolExecutor(3) as threads:
        options = {"atol": 0.08, "rng": 0, "vectorized": vectorized, "trace": True}
        options["executor"] = threads if pooled else None
        expected = rm.solve(line, x0, **options)
        for calls in (3, 5) if vectorized else (3, 101, 207):
            with pytest.raises(KeyboardInterrupt):
                rm.solve(failing_after(calls), x0, checkpoint=path, **options)
        result = rm.solve(line, x0, checkpoint=path, **options)
        assert (
            bits(result) == bits(rm.solve(line, x0, checkpoint=path, **options)) == bits(expected)
        )
    np.testing.assert_array_equal(result.trace, expected.trace)


def test_a_larger_budget_or_tighter_tolerance_is_the_same_problem(path):
    rm.solve(line, 1.0, max_evals=777, rng=0, checkpoint=path)
    longer = rm.solve(line, 1, max_evals=2000, rng=0, checkpoint=str(path))
    assert bits(longer) == bits(rm.solve(line, 1.0, max_evals=2000, rng=0))
    tight = rm.solve(line, 1.0, atol=0.02, rng=0, checkpoint=path)
    assert np.ptp(tight.interval) <= 0.04
    assert bits(rm.solve(line, 1.0, atol=0.5, rng=0, checkpoint=path)) == bits(tight)


def test_a_run_without_a_seed_goes_on_with_new_noise(path):
    draws = []

    def g(x, rng):
        draws.extend([rng.standard_normal(), rng.spawn(1)[0].standard_normal()])
        return x + draws[-1]

    for budget in (300, 600):
        rm.solve(g, 1.0, max_evals=budget, checkpoint=path, throw=False)
    assert len(set(draws)) == 1200


@pytest.mark.parametrize("draws", [0, 1, 2])
def test_half_a_word_left_over_is_restored_too(draws, path):
    def g(x, rng):
        return line(x, rng) + rng.random(draws, np.float32).sum()

    def cut_short(x, rng):
        y = g(x, rng)
        if next(counter) % 500 == 499:
            raise KeyboardInterrupt
        return y

    solver, counter = rm.Solver(1.0, max_evals=3000, rng=0), itertools.count()
    while not solver.done:
        with contextlib.suppress(KeyboardInterrupt):
            solver.run(cut_short)
        solver.save(path)
        solver = rm.Solver.load(path)
    assert bits(solver.result()) == bits(rm.solve(g, 1.0, max_evals=3000, rng=0))


def test_a_solver_that_is_ahead_of_its_file_keeps_what_it_has(path):
    rm.solve(line, 1.0, max_evals=300, rng=0, checkpoint=path)
    solver = rm.Solver.load(path)
    ahead = solver.run(line, max_evals=900)
    assert bits(solver.run(never, checkpoint=path)) == bits(ahead)
    assert bits(rm.Solver.load(path).result()) == bits(ahead)


@posix_only
def test_kills_leave_the_answer_as_it_was(tmp_path):
    script = [sys.executable, TESTS / "solve_kills.py", tmp_path]
    runs = json.loads(subprocess.run(script, stdout=subprocess.PIPE, check=True).stdout)
    assert sum(len(run["saved"]) for run in runs) == 25
    for run in runs:
        assert run["resumed"] == run["uninterrupted"]
        assert run["saved"] == sorted(run["saved"])
        assert run["saved"][-1] > 0
        assert run["drafts_left_by_kills"] > 0
    assert len(list(tmp_path.iterdir())) == len(runs)


@posix_only
def test_a_full_disk_leaves_the_result_and_the_last_checkpoint_whole(path):
    import resource

    rm.solve(line, 1.0, max_evals=300, rng=0, trace=True, checkpoint=path)
    solver = rm.Solver(1.0, max_evals=5000, rng=0, trace=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 1000, limits[1]))
    try:
        with pytest.warns(RuntimeWarning, match="too large, so the checkpoint was not written"):
            result = solver.run(line, checkpoint=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(path.parent.iterdir()) == [path]
    assert rm.Solver.load(path).result().function_calls == 300
    assert result.function_calls == 5000


def test_a_save_that_fails_in_mid_run_stops_the_run(path, monkeypatch):
    monkeypatch.setattr(pool, "PAUSE_EVERY", 0.001)
    monkeypatch.setattr(checkpoint, "SHORTEST_WAIT", 0)
    failure = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left"))

    def g(x, rng):
        monkeypatch.setattr(os, "fsync", failure)
        return line(x, rng)

    with ThreadPoolExecutor(1) as thread, pytest.raises(OSError, match="No space left"):
        rm.solve(g, 1.0, max_evals=1e12, executor=thread, checkpoint=path)
    assert rm.Solver.load(path).result().function_calls == 0


def test_an_unwritable_path_fails_before_the_first_evaluation(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        rm.solve(never, 1.0, checkpoint=tmp_path / "missing" / "run.json")
    with pytest.raises(IsADirectoryError):
        rm.solve(never, 1.0, checkpoint=tmp_path)


@posix_only
def test_links_permissions_and_a_change_of_directory_are_respected(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    rm.Solver(1.0).save(path)
    path.chmod(0o600)
    os.symlink(path, "link.json")
    os.mkdir("elsewhere")
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match="regular file"):
        rm.Solver(1.0).save("pipe")

    def g(x, rng):
        os.chdir(path.parent / "elsewhere")
        return line(x, rng)

    rm.solve(g, 1.0, max_evals=50, checkpoint="link.json", throw=False)
    assert rm.Solver.load(path).result().function_calls == 50
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x0": 2.0}, "x0 is 1.0 there and 2.0 here"),
        ({"x0": [1.0]}, "x0"),
        ({"target": 1}, "target"),
        ({"bounds": (0, None)}, "bounds"),
        ({"integer": True}, "integer"),
        ({"rng": 1}, "seed"),
        ({"rng": None}, "seed"),
        ({"args": (np.arange(1, 5001),)}, "args"),
        ({"trace": True}, "without a trace"),
    ],
)
def test_another_problems_file_is_refused_and_untouched(change, words, path):
    options = {"x0": 1.0, "rng": 0, "args": (np.arange(5000),), "checkpoint": path}
    rm.solve(lambda x, data, rng: line(x, rng), max_evals=300, **options)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        rm.solve(never, **options | change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "", "empty"),
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: '{"name": "my data"}', "no checkpoint"),
        (lambda text: text.replace('"evaluations": 300', '"evaluations": 301'), "checksum"),
        (lambda text: text.replace('"noise"', '"nose"'), "'noise' is missing"),
        (lambda text: text.replace('"version": 2', '"version": 0'), "damaged"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "newer version"),
    ],
)
def test_a_damaged_file_is_refused_and_untouched(damage, words, path):
    rm.solve(line, 1.0, max_evals=300, checkpoint=path)
    path.write_text(damaged := damage(path.read_text()))
    for attempt in (lambda: rm.solve(never, 1.0, checkpoint=path), lambda: rm.Solver.load(path)):
        with pytest.raises(ValueError, match=words):
            attempt()
    assert path.read_text() == damaged


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_indented_and_saved_on_windows_opens(codec, path):
    expected = rm.solve(line, 1.0, max_evals=300, trace=True, checkpoint=path)
    strict = json.loads(path.read_text(), parse_constant=pytest.fail)
    path.write_text(json.dumps(strict, indent=2), encoding=codec, newline="\r\n")
    assert bits(rm.Solver.load(path).result()) == bits(expected)
