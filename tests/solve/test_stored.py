"""What earlier releases stored opens whole: checkpoints, pickled solvers and pickled results."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rmcore as rm
from rmcore._solve.encoding import VERSION
from solve_simulators import line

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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("solve_*_v*.json")), ids=lambda p: p.stem)
def test_a_checkpoint_opens_and_goes_on(path):
    solver = rm.Solver.load(path)
    before = solver.result()
    assert before.function_calls == 1001
    after = solver.run(line, max_evals=16_000)
    np.testing.assert_allclose([before.root, after.root], 3, atol=0.2)
    # A quarter in theory. Holds have few degrees of freedom, so their errors are rough.
    assert np.all(after.stderr < (0.5 if "lagging" in path.stem else 0.35) * before.stderr)


@pytest.mark.parametrize("kind", ["mid-batch", "mid-batch system", "traced", "integer", "told"])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_pickled_solver_goes_on_with_all_that_it_had(kind, pooled):
    solver = pickle.loads(pickle.loads((FIXTURES / "solvers_v1.pickle").read_bytes())[kind])
    had, calls = solver.result().function_calls, []

    def g(x, rng):
        calls.append(x)
        return line(x, rng)

    with ThreadPoolExecutor(2) as threads:
        result = solver.run(g, max_evals=4000, executor=threads if pooled else None)
    assert had + len(calls) == result.function_calls == 4000
    np.testing.assert_allclose(result.root, 3, atol=0.1)


def test_the_call_that_made_a_first_version_checkpoint_goes_on_from_it(tmp_path):
    path = shutil.copy(FIXTURES / "solve_scalar_v1.json", tmp_path)
    options = {"bounds": (0, None), "rng": 0, "checkpoint": path}
    assert rm.solve(pytest.fail, 1.0, max_evals=1001, **options).function_calls == 1001
    assert rm.solve(line, 1.0, max_evals=1500, **options).root == pytest.approx(3, abs=0.15)
    assert json.loads(Path(path).read_text())["version"] == VERSION
