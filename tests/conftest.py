import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from rmcore import _core

os.environ["MPLBACKEND"] = "Agg"
# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def on_each_instruction_set():
    """Give a function that lists its argument's result under each instruction set."""
    default = _core.instruction_set()

    def run(compute):
        results = []
        for name in _core.instruction_sets():
            _core.use_instruction_set(name)
            results.append(compute())
        return results

    yield run
    _core.use_instruction_set(default)
