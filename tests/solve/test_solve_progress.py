"""solve's progress bar."""

import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rmcore as rm
from rmcore import _progress
from solve_simulators import line


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def no_monitor_thread(monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)


def drawn(monkeypatch, stream, x0=1.0, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    result = rm.solve(line, x0, rng=0, **{"max_evals": 1000} | options)
    return result, stream.getvalue()


@pytest.mark.parametrize("pooled", [False, True])
def test_the_bar_shows_evaluations_estimate_interval_and_time_left(pooled, monkeypatch):
    with ThreadPoolExecutor(2) as threads:
        executor = threads if pooled else None
        result, text = drawn(monkeypatch, io.StringIO(), progress=True, executor=executor)
    last = text.split("\r")[-1]
    root, half_width = map(float, re.search(r"left, x = (\S+) ± ([\d.]+)", last).groups())
    assert "1.00k/1.00k" in last
    assert root == pytest.approx(result.root, abs=0.005)
    assert half_width == pytest.approx(np.ptp(result.interval) / 2, rel=0.3)


def test_a_run_that_meets_its_tolerance_fills_the_bar(monkeypatch):
    _, text = drawn(monkeypatch, io.StringIO(), [1.0, 2.0], progress=True, atol=0.2, max_evals=None)
    assert "100%" in text.split("\r")[-1]


def test_by_default_only_a_long_run_in_a_terminal_has_one(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 1000)
    assert not drawn(monkeypatch, Terminal())[1]
    monkeypatch.setattr(_progress, "DELAY", 0)
    assert drawn(monkeypatch, Terminal())[1]
    assert not drawn(monkeypatch, io.StringIO())[1]
    assert not drawn(monkeypatch, Terminal(), progress=False)[1]


def test_the_bar_says_when_only_the_floor_keeps_a_run_going(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    solver = rm.Solver(1.0, atol=1, rng=0)
    points = [2.0, 3.0, 4.0] * 40
    solver.tell(points, line(np.array(points), np.random.default_rng(0)))
    solver.run(line, progress=True)
    assert "a max_evals would end it" in stream.getvalue()
    assert "max_evals" not in stream.getvalue().split("\r")[-1]
