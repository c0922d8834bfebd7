"""Bad input gives a typed error that names the cause."""

import numpy as np
import pytest
from small_fits import both_fits, family_model, full_bayes, grouped

import robbins as rb
from robbins import priors

DATA = grouped()


@pytest.fixture(scope="module")
def model():
    return family_model("gaussian", DATA)


@pytest.mark.parametrize("name", ["x", "groups", "se", "offset", "weights"])
def test_arrays_of_different_lengths(name):
    with pytest.raises(rb.InputError, match=r"(?=.*\b5\b)(?=.*\b4\b)"):
        rb.Model.from_arrays(np.arange(5.0), **{name: np.arange(1, 5)})


@pytest.mark.parametrize(
    ("family", "column", "value", "options", "message"),
    [
        ("poisson", "count", 2.5, {}, r'2\.5 in 2 rows.*4.*9.*"gaussian"'),
        ("poisson", "count", -1, {}, "-1 in 2 rows"),
        ("negative_binomial", "spread", 0.5, {}, r"0\.5 in 2 rows"),
        ("bernoulli", "success", 2, {}, '2 in 2 rows.*"binomial"'),
        ("binomial", "hits", 50, {}, '50 in 2 rows.*"poisson"'),
        ("binomial", "trials", 30.5, {}, '"trials".*2 rows'),
        ("gaussian", "y", np.inf, {}, '"y".*2 rows'),
        ("gaussian", "x", -np.inf, {}, '"x".*2 rows'),
        ("gaussian", "x", np.nan, {"missing": "raise"}, '"x"'),
        ("gaussian", "se", -1, {"se": "se"}, '"se".*2 rows'),
        ("gaussian", "trials", -1, {"weights": "trials"}, '"trials".*2 rows'),
        ("poisson", "o", -np.inf, {"offset": "o"}, '"o".*2 rows'),
    ],
)
def test_values_outside_the_support(family, column, value, options, message):
    frame = DATA.assign(**{column: np.where(DATA.index.isin([4, 9]), value, DATA[column])})
    with pytest.raises(rb.InputError, match=message):
        family_model(family, frame, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ color", 'color.*did you mean "colour"'),
        ("cuont ~ x", 'cuont.*did you mean "count"'),
        ("y ~ lg(x)", 'lg.*did you mean "log"'),
        ("y ~ W(x, degre=2) + (1 | g)", 'degre.*did you mean "degree"'),
        ("y ~ x +", "expected"),
        ("y ~ (1 | g", r"expected|bracket"),
        ("y x", "backticks"),
        ("", "~|empty|expected"),
        ("y ~ x - 1", "intercept"),
        ("y ~ poly(x, 0)", "degree"),
        ("y ~ log(x)", r"log\(x\)"),
        ("y ~ np.exp(x)", "exp"),
        ("colour ~ x", "colour"),
        ("y ~ s(x)", "not supported"),
        ("y ~ (1 + x | g)", "not supported"),
        ("y ~ (1 | g) + (1 | colour)", "not supported"),
        (None, "formula"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Model(formula, DATA)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (DATA.head(0), "no rows|empty"),
        (DATA.assign(x=np.nan), "missing"),
        ({"y": [1, 2, 3], "x": [1, 2]}, '"x"'),
        ("data.csv", "frame"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Model("y ~ x", frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poison"}, 'poison.*did you mean "poisson"'),
        ({"famly": "poisson"}, 'famly.*did you mean "family"'),
        ({"weights": "trails"}, 'trails.*did you mean "trials"'),
        ({"weights": DATA.trials}, "weights, a column's name"),
        ({"missing": "dorp"}, 'dorp.*"drop"'),
        ({"family": "binomial"}, "trials"),
        ({"family": "poisson", "trials": "trials"}, "trials"),
        ({"family": "poisson", "se": "se"}, r"\bse\b"),
        ({"anchor": np.nan}, "anchor"),
        ({"threads": 0}, "threads"),
        ({"priors": {"tau": 1}}, "priors"),
    ],
)
def test_bad_model_options(options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Model("count ~ x + (1 | g)", DATA, **options)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tau": 1.0}, "tau"),
        ({"tau": priors.HalfNormal(-1)}, "tau|HalfNormal"),
        ({"tau": priors.Gamma(0, 1)}, "tau|Gamma"),
        ({"tau": priors.LearnedScale()}, "tau"),
        ({"theta_ref": priors.Normal(0, 0)}, "theta_ref|Normal"),
        ({"theta_ref": priors.Normal(np.nan, 1)}, "theta_ref|Normal"),
        ({"theta_ref": priors.Normal("0", 1)}, "mean"),
        ({"a": priors.StudentT(-3, 0, 1)}, "StudentT|df"),
        ({"b": priors.Normal(0, 1)}, r"\bb\b"),
        ({"coef": {"xx": priors.Normal(0, 1)}}, 'xx.*did you mean "x"'),
        ({"slots": {"sigam": priors.HalfNormal(1)}}, 'sigam.*"sigma"'),
    ],
)
def test_bad_priors(given, message):
    with pytest.raises(rb.InputError, match=message):
        family_model("gaussian", DATA, priors=priors.Priors(**given))


def test_a_misspelt_prior():
    with pytest.raises(rb.InputError, match=r'theta_rf.*did you mean "theta_ref"'):
        priors.Priors(theta_rf=priors.Normal(0, 1))


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (rb.fit_eb, {"method": "REML"}, 'REML.*did you mean "reml"'),
        (rb.fit_eb, {"correction": "propogate"}, 'propogate.*did you mean "propagate"'),
        (rb.fit_eb, {"metod": "ml"}, 'metod.*did you mean "method"'),
        (rb.fit_eb, {"condition_limit": 0.5}, "condition_limit"),
        (rb.fit_eb, {"threads": -1}, "threads"),
        (full_bayes, {"chain": 2}, 'chain.*did you mean "chains"'),
        (full_bayes, {"chains": 0}, "chain"),
        (full_bayes, {"draws": 0}, "draws"),
        (full_bayes, {"draws": 10.5}, "draws"),
        (full_bayes, {"seed": -1}, "seed"),
        (full_bayes, {"seed": 2**64}, "seed"),
        (full_bayes, {"warmup": -1}, "warmup"),
        (full_bayes, {"target_acceptance": 1}, "target_acceptance"),
        (full_bayes, {"sampler": "nut"}, 'nut.*did you mean "nuts"'),
    ],
)
def test_bad_fit_options(model, fit, options, message):
    with pytest.raises(rb.InputError, match=message):
        fit(model, **options)


@both_fits
def test_a_fit_needs_a_model(fit):
    with pytest.raises(rb.InputError, match="Model"):
        fit("y ~ x")


@both_fits
@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (rb.Fit.coef, {"level": 95}, "level"),
        (rb.Fit.reference, {"level": np.nan}, "level"),
        (rb.Fit.scales, {"levle": 0.9}, 'levle.*did you mean "level"'),
        (rb.Fit.coef, {"slot": "sigm"}, 'sigm.*did you mean "sigma"'),
        (rb.Fit.groups, {"name": "school"}, 'school.*"g"'),
        (rb.Fit.predict, {"kind": "lnk"}, 'lnk.*did you mean "link"'),
        (rb.Fit.predict, {"groups": "zeros"}, 'zeros.*did you mean "zero"'),
        (rb.Fit.predict, {"frame": {"g": [1]}}, '"x"'),
    ],
)
def test_bad_table_options(model, fit, table, options, message):
    with pytest.raises(rb.InputError, match=message):
        table(fit(model), **options)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("x + z + I(x + 2 * z)", ['"x"', '"z"', "I(x"]),
        ("x + constant", ['"constant"']),
        ("x + b(x) + b(I(2 * x)) + (1 | g)", ['"b(x)"', "b(I("]),
        ("b(x) + W(x, degree=1) + (1 | g)", ["b(x)", "W(x)"]),
        ("C(g) + (1 | g)", ["C(g)", "(1 | g)"]),
        ("x + b(x)", ['"x"', '"b(x)"']),
        ("x + W(x, degree=1)", ['"x"', "W(x)"]),
        ("b(x) + W(x, degree=2)", ["b(x)", "W(x)"]),
        ("W(x, degree=2)", ["W(x)[1]", "W(x)[2]"]),
    ],
)
def test_colliding_terms_are_named(terms, names):
    options = {"anchor": -1} if "W" in terms else {}
    with pytest.raises(rb.IdentifiabilityError) as caught:
        rb.Model(f"y ~ {terms}", DATA.assign(constant=7), **options)
    assert [name for name in names if name not in str(caught.value)] == []


def test_modulation_without_groups_needs_an_anchor():
    with pytest.raises(rb.IdentifiabilityError, match=r"W\(x\).*anchor"):
        rb.Model("y ~ W(x, degree=1)", DATA)
    assert rb.Model("y ~ W(x, degree=1)", DATA, anchor=-1).anchor == -1


def test_modulation_drops_the_linear_part_that_b_holds():
    terms = rb.fit_eb(rb.Model("y ~ x + b(x) + W(x, degree=3) + (1 | g)", DATA)).coef().index
    assert sum(term.startswith("W(x)") for term in terms) == 2


def test_a_covariate_may_be_constant_within_groups():
    assert "x" in rb.fit_eb(family_model("gaussian", DATA.assign(x=DATA.g % 3))).coef().index


def test_the_outcome_cannot_be_its_own_covariate():
    with pytest.raises(rb.RobbinsError, match='"count"'):
        rb.fit_eb(rb.Model("count ~ x + count", DATA, "poisson"))
