"""Tune a Metropolis sampler's step to accept 23.4% of its proposals, from inside its own loop."""

import numpy as np

import rmcore as rm

DIMENSION = 10
rng = np.random.default_rng(0)


def log_density(position):
    return -position @ position / 2


position = rng.standard_normal(DIMENSION)
tuner = rm.Solver(5.0, target=0.234, bounds=(0, None), rtol=0.02)
while not tuner.done:
    step = tuner.ask()
    proposal = position + step * rng.standard_normal(DIMENSION)
    chance = np.exp(min(0, log_density(proposal) - log_density(position)))
    if rng.random() < chance:
        position = proposal
    tuner.tell(step, chance)  # it has the same mean as the outcome, and less noise

print(tuner.result())
print(f"Theory gives {2.38 / DIMENSION**0.5:.3f} in the limit of many dimensions.")
