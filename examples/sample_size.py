"""How many people in each group give a rank test 80% power, when the outcome is skewed?"""

import numpy as np

import rmcore as rm


def study_succeeds(n, rng):
    """Simulate one study, and return whether a Mann-Whitney test at the 5% level rejects."""
    control, treated = rng.lognormal(0, 1, n), rng.lognormal(0.5, 1, n)
    wins = np.searchsorted(np.sort(control), treated).sum()
    z = (wins - n * n / 2) / np.sqrt(n * n * (2 * n + 1) / 12)
    return abs(z) > 1.96


result = rm.solve(study_succeeds, 20, target=0.8, bounds=(2, None), integer=True, atol=1, rng=0)
print(result)
print(f"Recruit {result.integer_root} for each group.")
