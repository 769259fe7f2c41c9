import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import rmcore as rm

CUBIC = rm.targets.Polynomial([-5, 0, 0, 1])
ROOT = 5 ** (1 / 3)
LABELS = ["_private", "$5 or $6", r"$\broken{$", "50% & <more>"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def traced(x0=1.0, g=CUBIC, **options):
    schedule = rm.schedules.Harmonic(offset=4)
    return rm.robbins_monro(g, x0, schedule=schedule, trace=True, throw=False, rng=0, **options)


def legend_of(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_paths_are_the_traces_on_the_given_axes():
    ax = plt.subplots()[1]
    result = traced()
    assert rm.plot.iterates(result, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.trace.x)


def test_a_root_gives_errors_on_log_axes():
    ax = rm.plot.iterates([traced(), rm.newton(CUBIC, 1.0, trace=True)], ROOT)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert ax.lines[0].get_ydata()[0] == pytest.approx(1.8 - ROOT)
    assert ax.lines[1].get_ydata().min() > 0


def test_many_runs_become_a_band():
    result = traced(np.ones(500), rm.targets.Polynomial([-1, 1], noise=1), max_iter=50)
    ax = rm.plot.iterates(result)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(result.trace.x, axis=1))
    assert (len(ax.lines), len(ax.collections)) == (1, 1)


def test_two_elements_make_a_path_in_the_plane():
    result = traced([1.0, 2.0])
    ax = rm.plot.iterates({LABELS[2]: result}, [ROOT, ROOT], plane=True)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), result.trace.x)
    assert ax.lines[1].get_xydata().tolist() == [[ROOT, ROOT]]
    assert legend_of(ax) == [LABELS[2], "root"]
    with pytest.raises(ValueError, match="two elements"):
        rm.plot.iterates(traced(), plane=True)
    with pytest.raises(ValueError, match="two numbers"):
        rm.plot.iterates(result, ROOT, plane=True)


def test_a_diverged_run_does_not_flatten_the_others():
    ax = rm.plot.iterates({"near": traced(), "far": traced(4.0)})
    assert legend_of(ax) == ["near", "far"]
    assert 0 < ax.get_ylim()[0] < 1 < 1.8 < ax.get_ylim()[1] < 3


def test_a_long_path_keeps_its_extremes():
    samples = np.zeros(300_000)
    samples[123_457] = 8
    line = rm.plot.means(samples, rm.schedules.Constant(0.5)).lines[1]
    assert len(line.get_ydata()) < 10_000
    assert line.get_ydata().max() == 4


def test_labels_appear_as_typed_across_calls():
    ax = rm.plot.iterates(dict.fromkeys(LABELS[:2], traced()))
    rm.plot.means(dict.fromkeys(LABELS[2:], (1, 2, 3)), ax=ax)
    assert legend_of(ax) == LABELS
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())


def test_means_compares_schedules():
    ax = rm.plot.means([2, 4, 6], {"mean": None, "tracking": rm.schedules.Constant(0.5)}, truth=4)
    assert legend_of(ax) == ["samples", "mean", "tracking", "true mean"]
    assert [line.get_ydata()[-1] for line in ax.lines] == [6, 4, 4.5, 4]


def test_a_missing_trace_is_named():
    with pytest.raises(ValueError, match="trace=True"):
        rm.plot.iterates(rm.newton(CUBIC, 1.0))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        rm.plot.means([1, 2])
