"""Nothing that Python code does to a Mean may crash the process, lose a sample or leak."""

import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rmcore as rm
from mean_reference import extended
from rmcore.schedules import Constant

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and getrusage")


def run_script(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_mean_that_was_never_initialised_is_empty():
    mean = rm.Mean.__new__(rm.Mean)
    assert (mean.count, mean.schedule) == (0, None)
    mean.update(3)
    assert (mean + mean).value == 3
    mean.__init__()
    assert mean.count == 0


def test_an_iterable_may_use_the_mean_that_reads_it():
    mean = rm.Mean()

    def meddling():
        for x in range(1000):
            mean.update(x)
            yield x

    mean.extend(meddling())
    assert (mean.value, mean.count) == (499.5, 2000)

    mean = rm.Mean(Constant(0.5))
    with pytest.raises(RuntimeError, match="changed while"):
        mean.extend(meddling())
    assert mean.count == 1000


def test_a_schedule_may_replace_itself():
    def schedule(k):
        mean.__init__(Constant(0.5))
        return 0.5

    for take in rm.Mean.update, lambda mean, x: mean.extend([x]):
        mean = rm.Mean(schedule)
        take(mean, 1)
        assert (mean.count, mean.schedule) == (1, Constant(0.5))


def test_a_schedule_that_always_resets_its_mean_gets_an_error():
    def schedule(k):
        mean.__init__(schedule)
        return 0.5

    mean = rm.Mean(schedule)
    with pytest.raises(RuntimeError, match="kept changing"):
        mean.extend([1])
    assert mean.count == 0


@pytest.mark.parametrize("use", [lambda m: m.update(1), lambda m: rm.running_mean([1], m.schedule)])
def test_a_schedule_that_recurses_gets_an_error(use):
    mean = rm.Mean(lambda k: use(mean))
    with pytest.raises(RecursionError):
        use(mean)


def test_a_schedule_cannot_resize_the_samples():
    samples = np.ones(10_000)
    with pytest.raises(ValueError, match="cannot resize"):
        extended(samples[1:], schedule=lambda k: samples.resize(1, refcheck=False))


@pytest.mark.parametrize(
    ("schedule", "numbers"), [(None, 300_000), (Constant(0.01), 300_000), (lambda k: 0.01, 2000)]
)
@pytest.mark.parametrize("shape", [(), (200,)])
def test_threads_sharing_a_mean_lose_nothing(schedule, numbers, shape):
    mean = rm.Mean(schedule)
    many = np.full(numbers, 2.0).reshape(-1, *shape)

    def work(_):
        for _ in range(5):
            mean.extend(many)
            for _ in range(200):
                mean.update(many[0])
                assert np.all(mean.value == 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert mean.count == 4 * 5 * (len(many) + 200)


@posix
@pytest.mark.parametrize("schedule", [None, Constant(0.1)])
@pytest.mark.parametrize("shape", [(10**13,), (10**10, 1000)])
def test_ctrl_c_ends_an_endless_job_and_changes_nothing(schedule, shape):
    mean = rm.Mean(schedule)
    # The signal comes from another thread, which can only run if the GIL was released.
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mean.extend(np.broadcast_to(1.0, shape))
    timer.join()
    assert mean.count == 0


@posix
def test_fork_after_a_threaded_call():
    run_script("""
import os, numpy as np, rmcore as rm
mean, ones = rm.Mean(), np.ones(4_000_000)
mean.extend(ones, threads=2)
if os.fork() == 0:
    mean.extend(ones, threads=2)
    os._exit(0 if (mean.count, rm.running_mean(ones, threads=2)[-1]) == (8_000_000, 1) else 1)
assert os.wait()[1] == 0
""")


def test_a_cycle_through_the_schedule_is_collected():
    class Learner:
        def step(self, k):
            return 0.1

    learner = Learner()
    learner.mean = rm.Mean(learner.step)
    watcher = weakref.ref(learner.mean)
    del learner
    gc.collect()
    assert watcher() is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
def test_memory_is_flat_over_a_million_calls():
    growth = run_script("""
import os, pickle, numpy as np, rmcore as rm
pair, step = np.ones(2), rm.schedules.Constant(0.1)
def work(rounds):
    for i in range(rounds):
        scalar, vector, tracker = rm.Mean(), rm.Mean(), rm.Mean(lambda k: 0.5)
        scalar.update(i + 0.5), scalar.update(i, 2.0), scalar.extend(pair), scalar.extend([i, 1.5])
        vector.update(pair.copy()), vector.update([1, i]), tracker.update(i + 0.5)
        scalar.value, vector.stderr, vector.count, scalar + scalar
        rm.running_mean(pair), rm.running_mean(pair, step)
        if i % 4 == 0:
            pickle.loads(pickle.dumps(vector)), scalar.extend(iter([1.5, np.array(2)]))
            try:
                scalar.update(1, -1)
            except ValueError:
                pass
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
before = work(2000)
print(work(62_500) - before)
""")
    assert int(growth) < 500_000
