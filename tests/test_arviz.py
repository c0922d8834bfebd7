"""Fits reach ArviZ whole, and its LOO and diagnostics are ours. Runs under ArviZ 0.23 and 1."""

import sys

import arviz
import numpy as np
import pytest
from small_fits import both_fits, family_model, full_bayes, grouped

import robbins as rb

IS_OLD = arviz.__version__.startswith("0.")


@both_fits
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "negative_binomial"])
def test_loo_agrees(fit, family):
    fitted = fit(family_model(family, grouped()))
    ours, data = fitted.loo(), fitted.to_arviz(log_likelihood=True)
    sizes = arviz.ess(data, method="mean")
    efficiency = (
        np.hstack([sizes[name].values.ravel() for name in data.posterior.data_vars]).mean() / 4000
    )
    assert ours.relative_efficiency == pytest.approx(efficiency, rel=1e-8)
    if IS_OLD:
        # Before version 1 the tail's length is rounded up, not down. This gives it the same one.
        length = np.floor(3 * np.sqrt(4000 / efficiency))
        theirs = arviz.loo(data, pointwise=True, reff=9 * 4000 / (length - 0.5) ** 2)
        # Its variance divides by the rows, and not by one fewer.
        se = theirs.se * np.sqrt(180 / 179)
        totals, pointwise = (theirs.elpd_loo, se, theirs.p_loo), theirs.loo_i
        assert ours.elpd == pytest.approx(arviz.loo(data).elpd_loo, abs=0.01)
    else:
        theirs = arviz.loo(data, pointwise=True)
        totals, pointwise = (theirs.elpd, theirs.se, theirs.p), theirs.elpd_i
    assert (ours.elpd, ours.se, ours.p_loo) == pytest.approx(totals, abs=1e-3 if IS_OLD else 1e-9)
    np.testing.assert_allclose(ours.pointwise.elpd, pointwise, atol=1e-4 if IS_OLD else 1e-9)
    # It also shortens the tail where a repeated draw ties with the cutoff.
    gaps = np.abs(ours.pointwise.pareto_k.to_numpy() - theirs.pareto_k.values)
    assert np.median(gaps) < 1e-8
    assert gaps.max() < (0.05 if IS_OLD else 1e-8)


def test_rhat_and_ess_agree():
    fb = full_bayes(family_model("poisson", grouped(), "x + (1 + z | g)"))
    data = fb.to_arviz()
    theirs = {
        "rhat": arviz.rhat(data),
        "ess_bulk": arviz.ess(data, method="bulk"),
    }
    for column, figures in theirs.items():
        values = np.hstack([figures[name].values for name in fb.draws])
        np.testing.assert_allclose(fb.diagnostics.parameters[column], values, rtol=1e-8)
    # Where a repeated draw is the quantile, ArviZ's own tail ESS can round that to just below it.
    columns = np.dstack(list(fb.draws.values())).transpose(2, 0, 1)
    tails = [
        min(arviz.ess(1.0 * (own <= np.quantile(own, p)), method="mean") for p in (0.05, 0.95))
        for own in columns
    ]
    np.testing.assert_allclose(fb.diagnostics.parameters["ess_tail"], tails, rtol=1e-8)
    own_tails = arviz.ess(data, method="tail", prob=(0.05, 0.95))
    assert np.isclose(tails, np.hstack([own_tails[name].values for name in fb.draws])).mean() > 0.9
    steps = data.sample_stats["step_size"].values
    np.testing.assert_array_equal(steps[:, -1], fb.diagnostics.chains.step_size)


@both_fits
def test_groups_and_rows_keep_their_labels(fit):
    frame = grouped().assign(chain=lambda own: own.g.map("site {}".format))
    frame = frame.set_axis(np.arange(len(frame))[::-1] * 10)
    frame.loc[50, "x"] = np.nan
    with pytest.warns(rb.DataWarning):
        model = rb.Model("y + count ~ I(x / 2) + (1 | chain)", frame, ["gaussian", "poisson"])
    fitted, kept = fit(model), frame.dropna()
    data = fitted.to_arviz(log_likelihood=True, posterior_predictive=True)
    assert type(data).__name__ == ("InferenceData" if IS_OLD else "DataTree")
    anchors = data.posterior["theta[y, chain]"].mean(("chain", "draw")).to_series()
    expected = fitted.groups(outcome="y").estimate
    assert anchors.to_dict() == pytest.approx(expected.to_dict(), abs=0.02)
    assert list(data.observed_data["row"]) == list(kept.index)
    np.testing.assert_allclose(data.observed_data["y"], kept.y, atol=1e-14)
    assert data.log_likelihood["y + count"].shape == (4, 1000, len(kept))
    simulated = data.posterior_predictive["count"].mean(("chain", "draw"))
    np.testing.assert_allclose(simulated, fitted.predict(outcome="count").estimate.dropna(), 0.2)
    assert len(arviz.summary(data)) == 2 * 12 + len(data.posterior.data_vars) - 2


def test_weights_are_passed_on_and_never_ignored():
    fitted = rb.fit_eb(family_model("gaussian", grouped(), weights="trials"))
    np.testing.assert_array_equal(fitted.to_arviz().constant_data["weight"], grouped().trials)
    with pytest.raises(rb.InputError, match="whatever its weight"):
        fitted.to_arviz(log_likelihood=True)


def test_a_missing_arviz_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(rb.MissingExtraError, match=r"pip install .robbins\[arviz\]"):
        rb.fit_eb(family_model("gaussian", grouped())).to_arviz()
