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
        ("gaussian", "se", 0, {"precision": "se"}, '"se".*2 rows.*positive'),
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
    ("family", "value", "advice"),
    [
        ("beta", 0, "binomial"),
        ("beta", 1, "binomial"),
        ("gamma", 0, "tweedie"),
        ("lognormal", 0, "tweedie"),
        ("tweedie", -1, "gaussian"),
    ],
)
def test_values_outside_a_continuous_support(family, value, advice):
    frame = DATA.assign(se=DATA.se.mask(DATA.index.isin([4, 9]), value))
    with pytest.raises(rb.InputError, match=f'{value} in 2 rows.*4, 9.*"{advice}"'):
        rb.Model("se ~ x", frame, family)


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
        ("y ~ net(x, hiden=4)", 'did you mean "hidden"'),
        ("y ~ s(x):z", r"s\(x, by=z\)"),
        ("y ~ s(colour)", '"colour" must hold numbers'),
        ("y ~ s(x, k=2)", "k must be"),
        ("y ~ s(g, k=20)", "20 distinct values.*12"),
        ("y ~ W(s(x)) + (1 | g)", r"W\(x, k=8\)"),
        ("y ~ (s(x) | g)", "group term"),
        ("y ~ (0 | g)", "neither an intercept nor a slope"),
        ("y + y ~ x", "twice"),
        (["y ~ x", "y ~ z"], "twice"),
        ([], "outcome"),
        ("y + o ~ x + o", 'outcome "o"'),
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
        ({"family": ["poisson", "poisson"]}, "families has length 2"),
        ({"family": {"cuont": "poisson"}}, 'cuont.*did you mean "count"'),
        ({"slots": {"sigam": "x"}}, 'sigam.*did you mean "sigma"'),
        ({"slots": {"mu": "x"}}, "main formula"),
        ({"slots": {"sigma": "y ~ x"}}, "left side"),
        ({"slots": {"sigma": "count"}}, 'outcome "count"'),
        ({"slots": {"sigma": "x"}, "se": "se"}, '`se`.*"sigma"'),
        ({"family": "poisson", "link": "probit"}, 'probit.*"log", "identity"'),
        ({"link": "lgo"}, "lgo"),
        ({"family": "poisson", "precision": "se"}, "poisson.*precision"),
        ({"correlate_anchors": "no"}, "correlate_anchors"),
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
        ({"scales": {"tau[gg]": priors.HalfNormal(1)}}, r'did you mean "tau\[g\]"'),
        ({"scales": {"tau[g]": priors.Normal(0, 1)}}, r"tau\[g\] is positive"),
        ({"correlation": priors.LKJ(2)}, "no correlation"),
        ({"correlation": priors.LKJ(0)}, "LKJ.*positive"),
        ({"correlation": priors.Normal(0, 1)}, "LKJ"),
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
        ("(1 | g) + (1 + x | g)", ['"Intercept"', '"g"']),
        ("(1 | g/constant)", ['"g"', '"g:constant"']),
        ("(1 | g) + (1 | constant)", ["(1 | constant)"]),
        ("(1 + x + I(2 * x) | g)", ['"x"', "I(2", '"g"']),
        ("(1 | g) + (0 + colour | g)", ['"Intercept"', "colour[red]"]),
        ("s(x) + bs(x, df=5)", ["s(x)", "bs(x"]),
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


def test_an_outcome_as_a_covariate_collides_with_the_residual_correlation():
    formulas = ["y ~ x + o", "o ~ x"]
    with pytest.raises(rb.IdentifiabilityError, match=r'"o".*correlate_residuals'):
        rb.Model(formulas, DATA)
    assert ("y", "o") in rb.fit_eb(rb.Model(formulas, DATA, correlate_residuals=False)).coef().index


def test_the_limits_on_group_effects():
    with pytest.raises(rb.InputError, match=r'"g" has 40 effects.*32'):
        rb.Model("y ~ (1 + C(f) | g)", DATA.assign(f=DATA.index % 40))
    rows = np.arange(27_000)
    with pytest.raises(rb.InputError, match=r"9,?000 effects.*8,?000"):
        rb.Model("y ~ (1 | a) + (1 | b)", {"y": np.sin(rows), "a": rows % 9001, "b": rows // 3})


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("y + o ~ (1 | g)", rb.Fit.predict, {}, '`outcome`.*"y", "o"'),
        ("y + o ~ (1 | g)", rb.Fit.groups, {}, '`outcome`.*"y", "o"'),
        ("y + o ~ x", rb.Fit.coef, {"outcome": "yy"}, 'yy.*did you mean "y"'),
        ("y ~ (1 | g) + (1 | colour)", rb.Fit.groups, {}, '"g", "colour"'),
        ("y ~ (1 + x | g)", rb.Fit.groups, {"term": "z"}, '"z".*"Intercept", "x"'),
        ("y ~ x", rb.Fit.smooth, {}, "no smooths"),
        ("y ~ s(x) + s(z)", rb.Fit.smooth, {}, r'"s\(x\)", "s\(z\)"'),
        ("y ~ s(x)", rb.Fit.smooth, {"at": [np.nan]}, "finite"),
    ],
)
def test_a_table_says_what_to_choose_from(formula, table, options, message):
    with pytest.raises(rb.InputError, match=message):
        table(rb.fit_eb(rb.Model(formula, DATA)), **options)
