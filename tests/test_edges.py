"""Data at the edge of a model: tiny groups, shapes at their limits, and scales near zero."""

import numpy as np
import pandas as pd
import pytest
from small_fits import both_fits, full_bayes, grouped

import robbins as rb

pytestmark = pytest.mark.filterwarnings("ignore::robbins.RobbinsWarning")


def width(table):
    return (table["upper"] - table["lower"]).mean()


@both_fits
def test_groups_of_one_row_can_have_their_own_sigma(fit):
    rng = np.random.default_rng(0)
    g = rng.integers(200, size=600)
    frame = {"g": g, "y": rng.normal(rng.normal(0, 0.6, 200)[g])}
    model = rb.Model("y ~ (1 | g)", frame, slots={"sigma": "(1 | g)"})
    assert fit(model).scales()["estimate"].iloc[0] == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize(
    ("outcome", "simpler", "family"),
    [
        ("y", "gaussian", "student_t"),
        ("count", "poisson", "negative_binomial"),
        ("count", "poisson", "zero_inflated_poisson"),
    ],
)
def test_a_shape_near_its_limit_predicts_as_the_simpler_family(outcome, simpler, family):
    fits = [
        rb.fit_eb(rb.Model(f"{outcome} ~ x + (1 | g)", grouped(), name), method="ml")
        for name in (simpler, family)
    ]
    plain, shaped = (width(fit.predict(kind="observation")) for fit in fits)
    assert shaped == pytest.approx(plain, rel=0.15)
    assert fits[1].loo().elpd == pytest.approx(fits[0].loo().elpd, abs=3)


def test_cross_validation_of_a_rich_model_agrees_between_the_fits():
    frame = grouped(groups=6, size=12).assign(k=np.arange(72) % 3)
    model = rb.Model("y + o ~ x + (1 | g/k)", frame)
    assert rb.fit_eb(model).loo().elpd == pytest.approx(full_bayes(model).loo().elpd, abs=3)


def test_refits_with_a_scale_of_zero_do_not_blow_up_the_bootstrap():
    frame = grouped().assign(h=np.arange(180) % 5)
    frame["y"] += 0.12 * np.array([-1, 1, 0, 1, -1])[frame["h"]]
    model = rb.Model("y ~ x + (1 | g) + (1 | h)", frame)
    plain, widened = (
        width(rb.fit_eb(model, method="reml", correction=correction).groups("h"))
        for correction in ("propagate", "bootstrap")
    )
    assert plain <= widened < 2 * plain


def test_an_average_over_few_groups_stays_near_its_interval():
    fit = full_bayes(rb.Model("count ~ (1 | g)", grouped(groups=4), "poisson"))
    row = fit.predict(groups="average").iloc[0]
    assert row["lower"] < row["estimate"] < np.sqrt(row["lower"] * row["upper"])


def test_weights_choose_quadrature_as_repeated_rows_do():
    frame = grouped(groups=25, size=5).assign(w=np.arange(125) % 3 + 1)
    weighted = rb.Model("success ~ x + (1 | g)", frame, "bernoulli", weights="w")
    repeated = rb.Model(
        "success ~ x + (1 | g)", frame.loc[frame.index.repeat(frame["w"])], "bernoulli"
    )
    assert rb.fit_eb(weighted).log_marginal == pytest.approx(rb.fit_eb(repeated).log_marginal)


def test_nested_groups_that_would_share_a_label_are_refused():
    frame = pd.DataFrame({"a": ["p:q", "p"] * 8, "b": ["r", "q:r", "s", "t"] * 4, "y": range(16)})
    with pytest.raises(rb.InputError, match="p:q:r"):
        rb.Model("y ~ (1 | a/b)", frame)


def test_a_mode_that_every_chain_left_is_reported():
    frame = {"y": [47, -47] + [0.1, -0.1] * 3, "se": [9, 9] + [0.1] * 6, "g": np.arange(8)}
    with pytest.warns(rb.ConvergenceWarning):
        rb.fit_fb(rb.Model("y ~ (1 | g)", frame, se="se"), draws=10_000, seed=3)


def test_outcomes_that_share_no_row_have_no_classical_residual_correlation():
    frame = grouped()
    frame.loc[::2, "y"], frame.loc[1::2, "o"] = np.nan, np.nan
    with pytest.raises(rb.IdentifiabilityError, match="no row has both"):
        rb.fit_eb(rb.Model("y + o ~ x + (1 | g)", frame), method="reml")
