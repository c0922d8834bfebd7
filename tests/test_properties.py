"""Any model of any data ends in a finite result or in a typed error that is not a panic."""

import os
import warnings

import numpy as np
import outcome_families
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robbins as rb

# More examples, and new ones, are drawn when this is set: ROBBINS_EXAMPLES=5000 pytest ...
EXAMPLES = os.environ.get("ROBBINS_EXAMPLES")
seeded = settings(
    max_examples=int(EXAMPLES or 100), derandomize=not EXAMPLES, deadline=None, database=None
)

TERMS = ["1", "x", "x + f", "x * f", "poly(x, 2)", "s(x, k=5)", "x + b(x)", "x + W(z, degree=2)"]
GROUPS = ["", "+ (1 | g)", "+ (1 + x | g)", "+ (1 + z || g)", "+ (1 | g/f)", "+ (1 | g) + (1 | h)"]
DAMAGE = {
    "none": lambda column: column,
    "huge": lambda column: column * 1e12,
    "tiny": lambda column: column * 1e-12,
    "constant": lambda column: column * 0 + column[0],
    "outlier": lambda column: column.mask(column.index == 0, 1e6),
    "holes": lambda column: column.mask(column.index % 3 == 1),
    "ties": lambda column: column.round(),
    "mostly zero": lambda column: column.where(column.index < 2, 0),
}
FITS = {
    "eb": rb.fit_eb,
    "ml": lambda model: rb.fit_eb(model, "ml"),
    "reml": lambda model: rb.fit_eb(model, "reml"),
    "fb": lambda model: rb.fit_fb(model, chains=1, draws=20, warmup=30, seed=1),
    "vi": lambda model: rb.fit_vi(model, draws=40, seed=1),
}


def simulate(family, rows, groups, tau, seed):
    random = np.random.RandomState(seed)
    g, (x, z) = random.randint(groups, size=rows), random.normal(size=(2, rows))
    eta = {slot: a + b * x for slot, (a, b) in outcome_families.TRUTH[family].items()}
    eta["mu"] += random.normal(0, tau, groups)[g]
    columns = {"x": x, "z": z, "g": g, "h": random.randint(4, size=rows)}
    columns |= {"f": random.choice(list("abc"), rows), "n": outcome_families.TRIALS}
    return pd.DataFrame({"y": 1.0 * outcome_families.draw(random, family, eta), **columns})


@st.composite
def problems(draw):
    family = draw(st.sampled_from(list(outcome_families.TRUTH)))
    sizes = draw(st.sampled_from([60, 150, 25, 8, 3])), draw(st.sampled_from([6, 15, 2, 1]))
    frame = simulate(family, *sizes, draw(st.sampled_from([0.5, 0, 3])), draw(st.integers(0, 99)))
    column = draw(st.sampled_from(["x", "y", "z"]))
    frame[column] = DAMAGE[draw(st.sampled_from(list(DAMAGE)))](frame[column])
    options = {"trials": "n"} if outcome_families.needs_trials(family) else {}
    for slot in list(outcome_families.TRUTH[family])[1:2]:
        options["slots"] = {slot: draw(st.sampled_from(["1", "1", "z", "(1 | g)"]))}
    formula = f"y ~ {draw(st.sampled_from(TERMS))} {draw(st.sampled_from(GROUPS))}"
    return formula, frame, family, options


def outcome_of(call):
    """The result, or None after a typed error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rb.RobbinsWarning)
        try:
            return call()
        except rb.RobbinsError as error:
            if "a fault in robbins" in str(error):
                raise
            return None


@pytest.mark.parametrize("name", FITS)
@seeded
@given(problem=problems())
def test_a_fit_is_finite_or_refused(name, problem):
    formula, frame, family, options = problem
    fit = outcome_of(lambda: FITS[name](rb.Model(formula, frame, family, **options)))
    if fit is None:
        return
    tables = [fit.reference(), fit.coef(), fit.scales(), fit.predict(frame.dropna(), "link")]
    if "g" in formula:
        tables.append(fit.groups("g"))
    values = pd.concat(tables)[["estimate", "sd", "lower", "upper"]]
    assert np.isfinite(values["estimate"]).all()
    assert values.notna().all(axis=None) or fit.notes
    assert not (values["lower"] > values["upper"]).any()
    assert isinstance(fit.summary(), str)


ESTIMATORS = ["james_stein", "normal", "point_normal", "point_laplace", "scale_mixture", "npmle"]
NUMBERS = st.floats(-1e6, 1e6) | st.floats()


@pytest.mark.parametrize("name", ESTIMATORS)
@seeded
@given(
    units=st.lists(st.tuples(NUMBERS, st.just(1.0) | st.floats(0) | st.floats(0, 9)), min_size=1)
)
def test_shrunken_means_are_finite_or_refused(name, units):
    result = outcome_of(lambda: getattr(rb.shrink, name)(*np.transpose(units)))
    if result is not None:
        assert np.isfinite(result.mean).all()
        assert (result.sd >= 0).all()


@pytest.mark.parametrize("name", ["beta_binomial", "gamma_poisson", "variances"])
@seeded
@given(units=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 10**9)), min_size=1))
def test_shrunken_rates_are_finite_or_refused(name, units):
    result = outcome_of(lambda: getattr(rb.shrink, name)(*np.cumsum(units, axis=1).T))
    if result is not None:
        assert np.isfinite(result.mean).all()
        assert (result.mean >= 0).all()
