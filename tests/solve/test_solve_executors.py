"""solve on pools and on a Dask cluster."""

import itertools
import math
import multiprocessing
import threading
import time
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial

import numpy as np
import pytest

import rmcore as rm
import solve_simulators as simulators
from rmcore._solve import chunks, pool, worker
from solve_simulators import broken, kills_its_process_once, line


class Inline(Executor):
    """Runs each task at once, and notes its number of points."""

    def __init__(self):
        self.sizes = []

    def submit(self, chunk):
        self.sizes.append(len(chunk.x))
        future = Future()
        future.set_result(chunk())
        return future


def answer(executor, g=line, x0=1.0, **options):
    result = rm.solve(g, x0, max_evals=1500, rng=0, executor=executor, **options)
    assert result.function_calls == 1500
    return np.ravel([result.root, *result.interval]).tolist()


def new_processes():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(5) as executor:
        yield executor


@pytest.fixture(scope="module")
def processes():
    with new_processes() as executor:
        yield executor


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("x0", [1.0, [1.0, 2.0]])
def test_every_pool_and_chunking_gives_the_same_answer(
    x0, vectorized, threads, processes, monkeypatch
):
    solve = partial(answer, x0=x0, vectorized=vectorized)
    expected = solve(Inline())
    assert expected[0] == pytest.approx(3, abs=0.2)
    assert solve(threads) == solve(processes) == expected
    monkeypatch.setattr(worker, "LONGEST_CHUNK", 1e-4)
    monkeypatch.setattr(pool, "PAUSE_EVERY", 1e-3)
    monkeypatch.setattr(pool, "MOST_PENDING", 3)
    assert solve(threads) == expected


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("dask"),
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def parsl(tmp_path):
    from parsl import Config, ThreadPoolExecutor
    from parsl.concurrent import ParslPoolExecutor

    config = Config(
        [ThreadPoolExecutor(max_threads=2)], run_dir=str(tmp_path), initialize_logging=False
    )
    with ParslPoolExecutor(config) as executor:
        yield executor


def test_dask_gives_the_same_answer_when_a_worker_is_killed(client, tmp_path):
    marker = tmp_path / "killed"
    found = answer(client.get_executor(), kills_its_process_once, args=(marker,))
    with pytest.raises(KeyError, match="no such model"):
        answer(client.get_executor(), broken)
    with pytest.raises(TypeError, match=r"client\.get_executor\(\)"):
        answer(client)
    assert marker.exists()
    assert found == answer(Inline())
    client.wait_for_workers(2)


def test_dask_makes_no_call_twice(client, tmp_path):
    options = {"bounds": (-9, 9), "max_evals": 12, "executor": client.get_executor(), "rng": 0}
    rm.solve(simulators.leaves_a_file, args=(tmp_path,), **options)
    assert len(list(tmp_path.iterdir())) == 12


def test_calibrate_gives_the_same_estimate_on_every_executor(threads, processes, client):
    observed = simulators.decay([500, 0.3], np.random.default_rng(0))
    first, *others = (
        rm.calibrate(
            simulators.decay, [300, 0.2], observed, bounds=(0, None), max_evals=200, rng=0,
            executor=executor,
        ).to_dict()
        for executor in (Inline(), threads, processes, client.get_executor())
    )  # fmt: skip
    assert others == [first] * 3


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("library", ["client", "parsl"])
def test_a_task_that_is_running_at_an_error_is_kept(library, error, request, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "GRACE", 3)
    executor = request.getfixturevalue(library)
    executor = executor.get_executor() if library == "client" else executor
    (folder := tmp_path / "marks").mkdir()
    solver = rm.Solver(1.0, max_evals=48, rng=0)
    with pytest.raises(error, match="the user's"):
        solver.run(simulators.fails_while_another_runs, args=(folder, error), executor=executor)
    assert solver.result().function_calls == len(list(folder.glob("done*"))) > 0


@pytest.mark.parametrize("remote", ["processes", "client"])
def test_an_error_that_does_not_unpickle_keeps_its_name_and_text(remote, request):
    executor = request.getfixturevalue(remote)
    executor = executor.get_executor() if remote == "client" else executor
    with pytest.raises(
        RuntimeError, match=r"(?s)SolverError: code 7: the mesh is tangled.*at x = "
    ):
        answer(executor, simulators.raises_with_two_arguments)


def test_on_threads_such_an_error_is_itself(threads):
    with pytest.raises(simulators.SolverError):
        answer(threads, simulators.raises_with_two_arguments)


@pytest.mark.parametrize("name", ["threads", "processes"])
@pytest.mark.parametrize(
    "g",
    [
        simulators.draws_globally,
        partial(simulators.draws_from_its_own),
        simulators.draws_from_both,
        simulators.ignores_its_seed,
    ],
)
def test_noise_drawn_elsewhere_is_refused(g, name, request):
    with pytest.raises(TypeError, match="same random numbers it gave two values"):
        answer(request.getfixturevalue(name), g, target=0.5)


def test_seeding_the_global_generator_is_fine_on_processes(processes):
    assert answer(processes, simulators.seeds_the_global_generator)[0] == pytest.approx(3, abs=0.1)


def test_an_exact_g_is_not_refused(threads):
    result = rm.solve(lambda x, rng: x**3 - 8, 1.0, executor=threads)
    assert result.root == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_generator_serves_wherever_numpys_does(pooled, threads):
    import dask.array as da

    def g(x, rng):
        assert type(rng.bit_generator.seed_seq) is np.random.SeedSequence
        noise = da.random.default_rng(rng).standard_normal(x.shape).compute(scheduler="sync")
        return x - 3 + noise

    result = rm.solve(
        g, 1.0, max_evals=300, vectorized=True, executor=threads if pooled else None, rng=0
    )
    assert result.root == pytest.approx(3, abs=0.3)


def test_a_run_outlives_its_process_pool(tmp_path):
    solver = rm.Solver(1.0, max_evals=1500, rng=0)
    with new_processes() as executor, pytest.raises(BrokenExecutor):
        solver.run(kills_its_process_once, args=(tmp_path / "killed",), executor=executor)
    result = solver.run(kills_its_process_once, executor=Inline())
    assert result.root == answer(Inline())[0]


def test_an_error_on_another_process_brings_x_and_its_traceback(processes):
    with pytest.raises(KeyError, match=r"(?s)at x = .*solve_simulators\.py"):
        answer(processes, broken)


def test_a_target_that_cannot_be_pickled_fails_at_once(processes):
    with pytest.raises(Exception, match="pickle"):
        answer(processes, lambda x, rng: x)


def test_a_target_without_rng_is_refused_with_the_reason(threads):
    with pytest.raises(TypeError, match="falsely narrow"):
        answer(threads, lambda x: x)


@pytest.mark.parametrize("vectorized", [False, True])
def test_no_two_calls_share_random_numbers(vectorized, threads):
    draws = []

    def g(x, rng):
        draws.extend([rng.random(), rng.spawn(1)[0].random()])
        return line(x, rng)

    solver = rm.Solver(1.0, rng=0)
    for budget, executor in zip(range(301, 2000, 400), itertools.cycle([threads, None])):
        solver.run(g, max_evals=budget, executor=executor, vectorized=vectorized)
    assert len(set(draws)) == len(draws)


def test_cheap_evaluations_travel_in_chunks():
    executor = Inline()
    rm.solve(line, 1.0, rng=0, executor=executor)
    assert len(executor.sizes) < 1500


@pytest.mark.parametrize(
    ("seconds", "sizes"), [(1e-5, [40]), (0.02, [3] * 8 + [2] * 8), (1, [1] * 40)]
)
def test_chunks_suit_the_pace_and_the_workers(seconds, sizes):
    unsent = chunks.Chunks(vectorized=False)
    for seen in range(8):
        unsent.returned(range(1), 1, seconds, seen)
    unsent.start(np.zeros(40, bool))
    assert [len(unsent.next()) for _ in sizes] == sizes
    assert not unsent


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("vectorized", [False, True])
def test_an_error_cancels_what_is_pending_and_keeps_what_finished(
    error, vectorized, threads, tmp_path, monkeypatch
):
    monkeypatch.setattr(chunks, "SHORTEST_CHUNK", 1e-9)
    monkeypatch.setattr(chunks, "USUAL_CHUNK", 1e-9)
    monkeypatch.setattr(pool, "GRACE", 30)
    finished, once = [], threading.Lock()

    def g(x, rng):
        if sum(finished) > 1100 and once.acquire(blocking=False):
            time.sleep(0.002)  # so that later evaluations finish first
            raise error
        time.sleep(0.001 * once.locked())
        finished.append(np.size(x))
        return line(x, rng)

    solver = rm.Solver(1.0, max_evals=1500, rng=0)
    with pytest.raises(error):
        solver.run(g, executor=threads, vectorized=vectorized)
    assert 1100 < solver.result().function_calls == sum(finished) < 1500
    solver.save(tmp_path / "run.json")
    result = rm.Solver.load(tmp_path / "run.json").run(g, executor=threads, vectorized=vectorized)
    assert sum(finished) == 1500
    assert result.root == answer(Inline(), vectorized=vectorized)[0]


@pytest.mark.parametrize("failure", [lambda: np.nan, lambda: {}["key"]])
def test_a_failure_that_the_noise_causes_does_not_block_the_run(failure, threads):
    def g(x, rng):
        return failure() if rng.random() < 0.002 else line(x, rng)

    solver, stops = rm.Solver(1.0, max_evals=3000, rng=0), []
    while not solver.done and len(stops) < 100:
        try:
            solver.run(g, executor=threads)
        except (KeyError, rm.ConvergenceError) as error:
            stops.append(error)
    assert stops
    assert solver.result().function_calls == 3000
    assert solver.result().root == pytest.approx(3, abs=0.1)


def test_an_overflow_is_a_sign_on_any_executor(threads):
    overflowed = []

    def g(x, rng):
        overflowed.append(x > 710)
        return math.exp(x) - 20 + rng.standard_normal()

    found = answer(threads, g, -1e5)
    assert any(overflowed)
    assert found == answer(Inline(), g, -1e5)
    assert found[0] == pytest.approx(math.log(20), abs=0.02)


def test_what_finished_out_of_turn_is_kept_by_a_serial_run():
    calls = itertools.count()

    def g(x, rng):
        if next(calls) == 1000:
            time.sleep(0.05)
            raise KeyError
        return line(x, rng)

    solver = rm.Solver(1.0, max_evals=3000, rng=0, trace=True)
    with ThreadPoolExecutor(3) as executor, pytest.raises(KeyError):
        solver.run(g, executor=executor)
    assert len(solver.run(g).trace.x) == next(calls) - 1 == 3000
