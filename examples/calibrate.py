"""Calibrate a simulated help desk: three parameters from three daily averages.

The desk's log gives the calls answered, the calls abandoned and the minutes that callers spent
waiting. It does not give the callers' patience, or how long a call takes.
"""

import numpy as np

import rmcore as rm

NAMES = ["calls an hour", "minutes a call", "minutes of patience"]
LOGGED = [29.0, 11.0, 150.0]
SHIFT = 240  # minutes


def shift(x, rng):
    """Simulate one shift with one agent, and return what the log would show."""
    rate, length, patience = x
    arrivals = np.sort(rng.uniform(0, SHIFT, rng.poisson(rate * SHIFT / 60)))
    lengths, limits = rng.exponential([[length], [patience]], (2, len(arrivals)))
    free_at = answered = waited = 0
    for arrival, call, limit in zip(arrivals, lengths, limits, strict=True):
        wait = max(free_at - arrival, 0)
        waited += min(wait, limit)
        if wait <= limit:
            free_at = arrival + wait + call
            answered += 1
    return answered, len(arrivals) - answered, waited


result = rm.solve(shift, [5, 10, 5], target=LOGGED, bounds=(0, None), rtol=0.02, rng=0)
print(result.message)
for name, value, low, high in zip(NAMES, result.root, *result.interval, strict=True):
    print(f"{name:>20}: {value:6.2f}  (95% interval {low:.2f} to {high:.2f})")
