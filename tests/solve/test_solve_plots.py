"""plot.response, plot.paths and plot.fit."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import rmcore as rm
from rmcore.plot import paths, response
from solve_simulators import decay, line


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labelled(ax, start):
    (artist,) = [child for child in ax.get_children() if str(child.get_label()).startswith(start)]
    return artist


def test_response_bins_a_large_trace_and_frames_the_root():
    result = rm.solve(line, -1e6, target=2, max_evals=1e6, vectorized=True, rng=0, trace=True)
    ax = plt.subplots()[1]
    assert response(pickle.loads(pickle.dumps(result)), ax=ax) is ax
    assert sum(len(drawn.get_xdata()) for drawn in ax.lines) < 500
    left, right = ax.get_xlim()
    assert -20 < left < result.interval[0] < result.interval[1] < right < 30
    x, y = labelled(ax, "means").get_data()
    assert np.median(np.abs(y - (x - 3))) < 0.1
    assert np.interp(result.root, *labelled(ax, "fit").get_data()) == pytest.approx(2, abs=0.01)
    assert list(labelled(ax, "target").get_ydata()) == [2, 2]
    band = labelled(ax, "95% interval")
    corners = band.get_patch_transform().transform(band.get_path().vertices)[:, 0]
    assert (corners.min(), corners.max()) == pytest.approx(result.interval)


def test_response_shows_few_observations_as_they_are():
    result = rm.solve(line, 2.0, max_evals=200, rng=0, trace=True, throw=False)
    shown = labelled(response(result), "observations").get_ydata()
    assert len(shown) > 100
    assert np.isin(shown, result.trace.y).all()


def test_paths_end_at_the_root_under_labels_as_typed():
    result = rm.solve(line, [1.0, 2.0], target=[0, 0.5], rng=0, trace=True)
    ax = paths(result, ["_rate", "$ cost in $"])
    ax.figure.savefig(io.BytesIO())
    assert [drawn.get_ydata()[-1] for drawn in ax.lines] == list(result.root)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_rate", "$ cost in $"]
    with pytest.raises(ValueError, match="each of the 2 unknowns"):
        paths(result, "ab")
    with pytest.raises(ValueError, match="paths"):
        response(result)


def test_unknowns_of_different_sizes_get_a_lane_each():
    result = rm.solve(lambda x, rng: line(x / [1e-3, 1e4], rng), [0.0, 0.0], rng=0, trace=True)
    ax = paths(result, ["$a$", "b"])
    assert [drawn.get_ydata()[-1] for drawn in ax.lines] == [0, -1]
    assert all(0.05 < np.ptp(drawn.get_ydata()) < 1 for drawn in ax.lines)
    for tick, label, root in zip(ax.get_yticklabels(), ["$a$", "b"], result.root, strict=True):
        shown, _, value, *_ = tick.get_text().split()
        assert (shown, tick.get_parse_math()) == (label, False)
        assert float(value) == pytest.approx(root, rel=0.01)


@pytest.mark.parametrize("plot", [response, paths])
@pytest.mark.parametrize(
    ("g", "budget"),
    [
        (lambda x: x**3 - 5, 1000),
        (lambda x: np.inf, 100),
        (lambda x, rng: rng.random(), 3000),
        (line, 1),
    ],
)
def test_exact_and_failed_runs_can_be_drawn(plot, g, budget):
    ax = plot(rm.solve(g, 1.0, max_evals=budget, rng=0, trace=True, throw=False))
    ax.figure.canvas.draw()
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


@pytest.mark.parametrize("plot", [response, paths])
def test_a_result_without_a_trace_is_refused(plot):
    with pytest.raises(ValueError, match="trace=True"):
        plot(rm.solve(line, 1.0, rng=0))
    with pytest.raises(TypeError, match="solve"):
        plot(rm.newton(lambda x: x - 1, 0.0))


def test_names_label_the_plots_as_typed():
    result = rm.solve(
        lambda x, rng: {"_$y": line(x["$_a^"], rng)}, {"$_a^": 1.0}, target={"_$y": 0},
        max_evals=500, rng=0, trace=True,
    )  # fmt: skip
    ax = response(result)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$_a^", "_$y")
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in paths(result).get_legend().get_texts()] == ["$_a^"]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_fit_shows_each_statistic_against_its_bar(unit):
    def simulate(x, rng):
        counts = decay([x["size"], x["rate"]], rng)
        return dict(zip("$abcdefg", counts * [unit, *[1] * 7], strict=True))

    observed = simulate({"size": 500, "rate": 0.3}, np.random.default_rng(0))
    x0 = {"size": 300, "rate": 0.2}
    result = rm.calibrate(simulate, x0, observed, bounds=(0, None), rng=0, trace=True)
    ax = rm.plot.fit(pickle.loads(pickle.dumps(result)))
    ax.figure.savefig(io.BytesIO())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(observed)
    dots, centres = (labelled(ax, name).get_ydata() for name in ("observed", "fitted"))
    errors = np.ptp(np.array(ax.collections[0].get_segments())[..., 1], axis=1) / 4
    np.testing.assert_allclose((dots - centres) / errors, list(result.residuals.values()))
    assert (list(dots) == list(observed.values())) == (unit == 1)
    assert len(paths(result).lines) == 2
