"""`solve` on a real question, then the textbook experiment on x**3 - 5.

Prints the results, and saves the figure to the path given, or to demo.png.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import rmcore as rm

ROOT = 5 ** (1 / 3)
SCHEDULE = rm.schedules.Harmonic(offset=4)
NOISY_CUBIC = rm.targets.Polynomial([-5, 0, 0, 1], noise=1)


def cubic(x):
    return x**3 - 5


def slope(x):
    return 3 * x**2


def trial_succeeds(n, rng):
    """One z-test, at the 5% level, of an effect of half a standard deviation with n in each arm."""
    return abs(rng.normal(0.5 * (n / 2) ** 0.5)) > 1.96


def sample_size(ax):
    result = rm.solve(
        trial_succeeds, 10, target=0.8, bounds=(2, None), integer=True, rng=0, trace=True
    )
    low, high = result.interval
    print(f"solve: 80% power needs n = {result.root:.1f}, 95% interval {low:.1f} to {high:.1f}")
    print("  theory says 62.8")
    rm.plot.response(result, ax=ax)
    ax.set(title="solve: the sample size for 80% power", xlabel="n in each arm", ylabel="power")


def from_start(x0, **options):
    """Return both methods' results from this start, and print how they ended."""
    results = {
        "Robbins-Monro": rm.robbins_monro(
            cubic, x0, schedule=SCHEDULE, ftol=1e-6, trace=True, throw=False, **options
        ),
        "Newton": rm.newton(cubic, x0, slope, trace=True, **options),
    }
    print(f"x**3 - 5 from {x0}", *(f"with {key} {value}" for key, value in options.items()))
    for name, result in results.items():
        path = ", ".join(f"{x:.7g}" for x in result.trace.x[:5])
        print(f"  {name:14}{path}, ...  {result.status.name.lower()} in {result.iterations} steps")
    return results


def near_start(ax):
    rm.plot.iterates(from_start(1), ax=ax)
    ax.axhline(ROOT, color="black", linestyle="--", linewidth=1)
    ax.set_title("x³ − 5 from 1: both converge")


def far_start(ax):
    results = from_start(4)
    results["Robbins-Monro in (0, 5)"] = from_start(4, bounds=(0, 5))["Robbins-Monro"]
    rm.plot.iterates(results, ROOT, ax=ax)
    ax.set_title("From 4: Robbins-Monro needs bounds")


def band(ax):
    runs = rm.robbins_monro(
        NOISY_CUBIC, np.ones(2000), schedule=SCHEDULE, max_iter=200, rng=1, trace=True
    )
    print(f"2,000 noisy runs of 200 steps: mean {runs.root.mean():.4f}, root {ROOT:.4f}")
    rm.plot.iterates(runs, ax=ax)
    ax.set(title="With noise of standard deviation 1", ylim=(1.5, 1.9))


def spread(ax):
    steps = 1000
    runs = rm.robbins_monro(NOISY_CUBIC, np.ones(100_000), schedule=SCHEDULE, max_iter=steps, rng=2)
    sd = (steps * (2 * slope(ROOT) - 1)) ** -0.5
    print(f"100,000 noisy runs of 1,000 steps: sd {runs.root.std():.5f}, theory {sd:.5f}")
    z = np.linspace(-4, 4, 81)
    ax.hist(runs.root, ROOT + sd * z, density=True, alpha=0.6, label="100,000 runs")
    ax.plot(ROOT + sd * z, np.exp(-z * z / 2) / (sd * np.sqrt(2 * np.pi)), "black", label="theory")
    ax.set(title="Their spread after 1,000 steps", xlabel="estimate", ylabel="density")
    ax.legend()


def running_mean(ax):
    data = np.random.default_rng(3).normal(3, 2, 2000)
    iterates = rm.robbins_monro(rm.targets.Samples(data), 0.0, trace=True).trace.x[1:]
    gap = np.abs(iterates - rm.running_mean(data)).max()
    print(f"Robbins-Monro on x - sample is the running mean, to within {gap:.0e}")
    marked = np.unique(np.geomspace(1, len(data), 16).astype(int))
    ax.plot(marked, iterates[marked - 1], "o", color="C1", zorder=3, label="Robbins-Monro")
    rm.plot.means(data, truth=3, ax=ax)
    ax.set(title="The mean is a case of Robbins-Monro", xscale="log")
    ax.legend(loc="lower left")


def main():
    figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    panels = [sample_size, near_start, far_start, band, spread, running_mean]
    for panel, ax in zip(panels, axes.flat, strict=True):
        panel(ax)
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png")
    figure.savefig(path, dpi=100)
    print(f"The figure is in {path}")


if __name__ == "__main__":
    main()
