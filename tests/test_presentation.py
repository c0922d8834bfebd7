"""Plots, HTML and the progress bar."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from small_fits import full_bayes, grouped

import robbins as rb
from robbins import _progress

# As mathematics this does not parse, and as HTML it runs.
ODD = "_<script>$a^^b$"


@pytest.fixture(scope="module")
def fits():
    frame = grouped(8).assign(g=lambda f: ODD + f.g.astype(str))
    frame = frame.rename(columns={name: ODD + name for name in "gxy"})
    model = rb.Model(f"`{ODD}y` ~ s(`{ODD}x`) + (1 | `{ODD}g`)", frame)
    return rb.fit_eb(model), full_bayes(model, target_acceptance=0.97)


@pytest.fixture
def ax():
    return Figure(dpi=40).add_subplot()


@pytest.mark.parametrize(
    "draw",
    [
        lambda eb, fb, ax: rb.plot.shrinkage(eb, ax=ax),
        lambda eb, fb, ax: rb.plot.caterpillar(fb, ax=ax),
        lambda eb, fb, ax: rb.plot.caterpillar(fb.differences(), ax=ax),
        lambda eb, fb, ax: rb.plot.comparison(eb, fb, ax=ax),
        lambda eb, fb, ax: rb.plot.profile(eb, f"tau[{ODD}g]", at=[0.5, 1], ax=ax),
        lambda eb, fb, ax: rb.plot.trace(fb, f"tau[{ODD}g]", ax=ax),
        lambda eb, fb, ax: rb.plot.smooth(eb, ax=ax),
        lambda eb, fb, ax: rb.plot.predictive(fb, ax=ax),
    ],
)
def test_a_plot_returns_its_axes_and_shows_text_as_it_is(fits, ax, draw):
    assert draw(*fits, ax) is ax
    ax.figure.savefig(io.BytesIO())
    assert any(ODD in text.get_text() for text in ax.findobj(Text))


def test_the_plots_hold_the_numbers_of_the_tables(fits):
    (eb, fb), axes = fits, Figure().subplots(4)
    groups = eb.groups().sort_values("estimate")
    caterpillar = rb.plot.caterpillar(eb, ax=axes[0])
    assert [label.get_text() for label in caterpillar.get_yticklabels()] == list(groups.index)
    ends = np.array(caterpillar.collections[0].get_segments())[..., 0]
    assert_allclose(ends, groups[["lower", "upper"]])
    ends = np.array(rb.plot.shrinkage(eb, ax=axes[1]).collections[0].get_segments())[..., 0]
    assert_allclose(ends, groups.sort_values("raw")[["raw", "estimate"]])
    lines = rb.plot.trace(fb, f"theta[{ODD}g][{ODD}2]", ax=axes[2]).lines
    assert_allclose([line.get_ydata() for line in lines], fb.draws[f"theta[{ODD}g]"][..., 2])
    assert rb.plot.predictive(eb, ax=axes[3]).lines[0].get_ydata().sum() == eb.model.rows


def test_each_prior_is_drawn_with_its_own_density_and_masses():
    rng = np.random.default_rng(1)
    x = rng.normal(rng.normal(0, 3, 500) * (rng.random(500) < 0.5))
    counts, hits = rng.poisson(rng.gamma(3, 2, 500)), rng.binomial(20, rng.beta(3, 5, 500))
    variances, shrink = rng.f(5, 10, 500), rb.shrink
    for fit, density, mass in [
        (shrink.normal(x, 1), lambda p, x: stats.norm.pdf(x, p.mean, p.sd), lambda p: 0),
        (
            shrink.james_stein(x, 1),
            lambda p, x: stats.norm.pdf(x, p.center, (1 / (1 - p.factor) - 1) ** 0.5),
            lambda p: 0,
        ),
        (
            shrink.point_laplace(x, 1),
            lambda p, x: (1 - p.null_weight) * stats.laplace.pdf(x, 0, p.scale),
            lambda p: p.null_weight,
        ),
        (
            shrink.point_normal(x, 1),
            lambda p, x: (1 - p.null_weight) * stats.norm.pdf(x, 0, p.sd),
            lambda p: p.null_weight,
        ),
        (shrink.npmle(x, 1), None, lambda p: 1),
        (shrink.beta_binomial(hits, 20), lambda p, x: stats.beta.pdf(x, p.alpha, p.beta), None),
        (
            shrink.gamma_poisson(counts),
            lambda p, x: stats.gamma.pdf(x, p.shape, 0, 1 / p.rate),
            None,
        ),
        (
            shrink.variances(variances, 5),
            lambda p, x: stats.invgamma.pdf(x, p.df / 2, 0, p.df * p.variance / 2),
            None,
        ),
    ]:
        ax = rb.plot.prior(fit, ax=Figure().add_subplot())
        if density:
            assert_allclose(ax.lines[0].get_ydata(), density(fit.prior, ax.lines[0].get_xdata()))
        drawn = sum(line.get_ydata().sum() for twin in ax.figure.axes[1:] for line in twin.lines)
        assert drawn == pytest.approx(mass(fit.prior) if mass else 0, abs=1e-3)


def test_plots_refuse_what_they_cannot_use(fits, ax):
    eb, fb = fits
    for draw, message in [
        (lambda: rb.plot.trace(eb, ax=ax), "FbFit"),
        (lambda: rb.plot.trace(fb, "theta_reff", ax=ax), 'did you mean "theta_ref"'),
        (lambda: rb.plot.comparison(eb, ax=ax), "either"),
        (lambda: rb.plot.caterpillar(eb.coef(), level=0.5, ax=ax), "level applies to a fit"),
        (lambda: rb.plot.prior(rb.shrink.raw([1.0, 2.0], 1), ax=ax), "flat"),
        (lambda: rb.plot.smooth(eb, ax=ax.figure), "Axes"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            draw()


def test_matplotlib_is_optional(fits, monkeypatch):
    code = "import sys, robbins.plot; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(rb.MissingExtraError, match=r"pip install .robbins\[plot\]"):
        rb.plot.caterpillar(fits[0])


def test_html_escapes_the_users_text(fits):
    eb, fb = fits
    shrunk = rb.shrink.normal(pd.Series(np.arange(30.0), [f"{ODD}{k}" for k in range(30)]), 1)
    for shown in eb.model, eb, fb, fb.summary(), rb.compare(eb, fb), shrunk:
        html = shown._repr_html_()
        assert "<script" not in html
        assert "&lt;script&gt;" in html
        assert ("<table" in html) == (shown is not eb.model)
    assert "and 10 more" in shrunk._repr_html_()


@pytest.mark.parametrize(
    ("wanted", "is_terminal", "patience", "appears"),
    [
        (None, True, 0, True),
        (None, True, 60, False),
        (None, False, 0, False),
        (False, True, 0, False),
        (True, False, 60, True),
    ],
)
def test_the_bar_appears_unasked_only_for_long_work_that_is_watched(
    monkeypatch, wanted, is_terminal, patience, appears
):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "PATIENCE", patience)
    with _progress.progress_bar(wanted) as report:
        for done in (10, 20) if report else ():
            report(done, 100)
    assert ("Fitting" in stream.getvalue()) == appears


def test_a_predictive_check_counts_rows_by_their_weights_and_skips_those_left_out(ax):
    frame = pd.DataFrame({"count": [0, 1, 2, 3, 9], "times": [30, 25, 12, 4, 0]})
    eb = rb.fit_eb(rb.Model("count ~ 1", frame, "poisson", weights="times"))
    values, rows = rb.plot.predictive(eb, ax=ax).lines[0].get_data()
    assert_allclose([values[:4], rows[:4]], frame[:4].T)
    assert rows.sum() == 71
