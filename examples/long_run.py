"""Which service rate keeps a shop's mean wait to 2 minutes? On every core, with a checkpoint.

    python long_run.py shop.json 0.0005

Stop it with Ctrl-C or kill it, and the same command goes on from the file to the same answer.
With no arguments it makes a short run with a temporary file.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import rmcore as rm


def mean_wait(rate, customers, rng):
    """Simulate one day at a counter where a customer arrives about every minute."""
    wait = total = 0.0
    for _ in range(customers):
        wait = max(0.0, wait + rng.gamma(2, 0.5 / rate) - rng.exponential())
        total += wait
    return total / customers


def main(checkpoint, atol=0.005):
    with ProcessPoolExecutor() as pool:
        result = rm.solve(
            mean_wait, 2.0, target=2, bounds=(0, None), atol=float(atol), args=(500,), rng=0,
            executor=pool, checkpoint=checkpoint,
        )  # fmt: skip
    print(result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:] or [Path(folder, "shop.json")])
