"""Which limit makes a CUSUM chart raise a false alarm once in 370 samples, on average?"""

import numpy as np

import rmcore as rm

ALLOWANCE = 0.5


def run_length(limit, rng):
    """Return the number of in-control samples up to the first alarm."""
    level, samples = 0.0, 0
    while True:
        walk = level + np.cumsum(rng.standard_normal(512) - ALLOWANCE)
        levels = walk - np.minimum.accumulate(np.minimum(walk, 0))  # held at zero from below
        if levels.max() > limit:
            return samples + np.argmax(levels > limit) + 1
        level, samples = levels[-1], samples + len(levels)


# A run's cost grows exponentially with the limit, so the upper bound is worth giving.
result = rm.solve(run_length, 2.0, target=370, bounds=(0, 10), atol=0.02, rng=0)
print(result)
