"""Both fits find the b and W effects that the data were simulated with."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import simulated
from numpy.testing import assert_allclose

import robbins as rb

GROUPS = 100
ROWS = {"gaussian": 100, "poisson": 100, "bernoulli": 300}
FITS = {"eb": rb.fit_eb, "fb": partial(rb.fit_fb, seed=1)}

pytestmark = [
    pytest.mark.parametrize("family", ROWS),
    pytest.mark.parametrize("fitter", FITS.values(), ids=FITS),
]


def fitted(fitter, family, formula):
    frame, truth = simulated.modulated(2, GROUPS, ROWS[family], family)
    return fitter(rb.Model(formula, frame, family)), frame, truth


def errors(table, truth):
    return (table.estimate.to_numpy() - truth) / table.sd.to_numpy()


def test_a_polynomial_is_recovered(fitter, family):
    fit, _, truth = fitted(fitter, family, simulated.MODULATED_FORMULA)
    coef = fit.coef()
    assert_allclose(errors(coef, [truth[f"coef[{term}]"] for term in coef.index]), 0, atol=3)
    assert_allclose(errors(fit.reference(slot="mu"), truth["theta_ref"]), 0, atol=3)
    assert_allclose(errors(fit.scales(), truth["tau[g]"]), 0, atol=3)
    assert errors(fit.groups(), truth["theta[g]"]).std() == pytest.approx(1, abs=0.3)
    effects = coef.loc[["b(x)", "W(z)[1]", "W(z)[2]"]]
    assert (effects.sd < 0.08).all()


def test_a_spline_recovers_each_groups_slope(fitter, family):
    fit, frame, truth = fitted(fitter, family, "y ~ x + z + b(x) + W(z, df=4) + (1 | g)")
    assert_allclose(errors(fit.coef().loc[["b(x)"]], truth["coef[b(x)]"]), 0, atol=3)

    def link(z):
        rows = pd.DataFrame({"g": range(GROUPS), "x": frame.x.mean(), "z": z})
        return fit.predict(rows, kind="link").estimate

    gap = truth["theta[g]"] - simulated.centre(frame.y, family)
    slopes = truth["coef[z]"] + truth["coef[W(z)[1]]"] * gap + truth["coef[W(z)[2]]"] * gap**2
    explained = 1 - np.mean((link(1.0) - link(0.0) - slopes) ** 2) / slopes.var()
    assert explained > 0.8
