"""What earlier releases stored opens whole: checkpoints, pickled solvers and pickled results."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import rmcore as rm

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored(name):
    """Return each pickle of every version, with what the object said when it was stored."""
    return [
        pytest.param(kind, data, said[kind], id=f"{path.stem}-{kind}")
        for path in sorted(FIXTURES.glob(f"{name}_v*.pickle"))
        for said in [json.loads(path.with_suffix(".json").read_text())]
        for kind, data in pickle.loads(path.read_bytes()).items()
    ]


@pytest.mark.parametrize(("kind", "data", "said"), stored("results"))
def test_a_pickled_result_says_what_it_said(kind, data, said):
    opened = pickle.loads(data)
    for each in (opened, pickle.loads(pickle.dumps(opened))):
        result = each.result if kind.endswith("error") else each
        assert isinstance(result, rm.SolveResult) == kind.startswith("solve")
        for name, value in said.items():
            found = json.dumps(getattr(result, name), default=lambda array: array.tolist())
            assert found == json.dumps(value), name
        assert said["message"] in repr(result)


@pytest.mark.parametrize(("kind", "data", "said"), stored("solvers"))
def test_a_pickled_solver_knows_what_it_knew(kind, data, said):
    solver = pickle.loads(data)
    result = solver.result()
    assert result.function_calls == said["function_calls"]
    assert result.confidence == said["confidence"]
    np.testing.assert_array_equal(result.target, said["target"])
    assert (result.trace and np.sum(result.trace)) == said["trace"]
    assert hasattr(solver, "note") == (kind == "told")
    if kind != "new":
        # The method may change, but it has the same observations.
        errors = np.array(said["stderr"])
        assert np.all(np.abs(result.root - np.array(said["root"])) <= 2 * errors + 1e-12)
        assert np.all(result.stderr <= 1.5 * errors + 1e-12)
