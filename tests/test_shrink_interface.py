"""What every estimator shares: its input, its result and its prior."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shrinkage_data import ESTIMATORS, assert_same_units, estimates

import robbins as rb
from robbins import shrink

every_estimator = pytest.mark.parametrize(
    ("estimator", "make"), ESTIMATORS.values(), ids=ESTIMATORS
)
X, SE = estimates(300)


def read_only(values):
    return np.frombuffer(values.tobytes())


LAYOUTS = [
    list,
    read_only,
    pd.Series,
    lambda values: np.repeat(values, 2)[::2],
    lambda values: values[::-1].copy()[::-1],
    *(lambda values, kind=kind: values.astype(kind) for kind in ("f4", ">f8", "i8", "i2")),
]


@every_estimator
def test_layouts_and_types_give_the_same_result(estimator, make):
    data = [np.ceil(values).astype(float) for values in make(300)]
    expected = estimator(*data)
    for layout in LAYOUTS:
        found = estimator(*map(layout, data))
        assert_array_equal([found.mean, found.sd], [expected.mean, expected.sd])


def test_covariates_can_be_in_either_order_or_a_frame():
    covariates = np.random.default_rng(7).normal(size=(300, 2))
    expected = shrink.normal(X, SE, covariates=covariates)
    for layout in (np.asfortranarray, pd.DataFrame):
        assert_same_units(shrink.normal(X, SE, covariates=layout(covariates)), expected)
    assert_same_units(expected.prior.apply(X, SE, covariates=covariates), expected, 1e-9)


@pytest.mark.parametrize("name", ["normal", "npmle", "beta_binomial", "gamma_poisson", "variances"])
def test_a_scalar_stands_for_every_unit(name):
    estimator, make = ESTIMATORS[name]
    observed, size = make(300)
    size = np.full(300, np.median(size) if make is estimates else size.max())
    assert_same_units(estimator(observed, size[0]), estimator(observed, size), 1e-6)


@every_estimator
def test_the_result_is_the_same_on_one_thread_and_two(estimator, make):
    data = make(20_000)
    one, two = estimator(*data, threads=1), estimator(*data, threads=2)
    assert one.prior == two.prior
    assert_array_equal([one.mean, one.sd], [two.mean, two.sd])
    assert_array_equal(one.loglik, two.loglik)


@every_estimator
def test_a_prior_shrinks_units_as_its_fit_did_also_after_saving(estimator, make):
    data = make(300)
    fit = estimator(*data)
    saved = json.dumps(fit.prior.to_dict(), allow_nan=False)
    for prior in (shrink.Prior.from_dict(json.loads(saved)), pickle.loads(pickle.dumps(fit.prior))):
        assert prior == fit.prior
        few = prior.apply(*(values[:5] for values in data))
        assert_allclose(few.to_frame(), fit.to_frame()[:5], rtol=1e-6, atol=1e-9)


def test_priors_of_different_data_differ():
    assert shrink.normal(X, SE).prior != shrink.normal(X + 1, SE).prior


def test_an_infinite_parameter_is_none_and_survives_json():
    with pytest.warns(rb.BoundaryWarning):
        prior = shrink.gamma_poisson([3, 4, 3, 4], method="ml").prior
    assert (prior.shape, prior.rate) == (None, None)
    assert shrink.Prior.from_dict(json.loads(json.dumps(prior.to_dict(), allow_nan=False))) == prior


def test_the_frame_keeps_a_series_index():
    index = np.arange(300) // 2
    fit = shrink.normal(pd.Series(X, index), SE)
    frame = fit.to_frame(level=0.8)
    assert list(frame) == ["estimate", "sd", "lower", "upper", "lfsr"]
    assert_array_equal(frame.index, index)
    assert_array_equal(frame.T, [fit.mean, fit.sd, *fit.interval(0.8), fit.lfsr])
    assert list(shrink.gamma_poisson([1, 9, 4]).to_frame()) == ["estimate", "sd", "lower", "upper"]


def test_changing_borrowed_data_is_noticed():
    x = X.copy()
    fit = shrink.scale_mixture(x, SE)
    x[7] += 1
    with pytest.raises(rb.InputError, match="changed"):
        fit.interval()


BAD_CALLS = {
    "empty": lambda: shrink.normal([], []),
    "lengths": lambda: shrink.normal(X, SE[1:]),
    "matrix": lambda: shrink.normal(X.reshape(2, -1), 1),
    "text": lambda: shrink.normal(["1,5", "2", "n/a"], 1),
    "infinite_x": lambda: shrink.npmle(np.append(X, np.inf), 1),
    "negative_se": lambda: shrink.point_normal(X, -SE),
    "negative_tau": lambda: shrink.known_prior(X, SE, -1),
    "negative_limit": lambda: shrink.james_stein(X, 1, limit=-1),
    "center": lambda: shrink.james_stein(X, 1, center="median"),
    "method": lambda: shrink.normal(X, SE, method="rml"),
    "intervals": lambda: shrink.normal(X, SE, intervals="moris"),
    "keyword": lambda: shrink.normal(X, SE, metod="ml"),
    "covariate_length": lambda: shrink.normal(X, SE, covariates=SE[1:]),
    "covariate_missing": lambda: shrink.normal(X, SE, covariates=np.append(SE[1:], np.nan)),
    "covariates_left_out": lambda: shrink.normal(X, SE, covariates=SE).prior.apply(X, SE),
    "negative_grid": lambda: shrink.scale_mixture(X, SE, grid=[-1, 1]),
    "empty_grid": lambda: shrink.npmle(X, SE, grid=[]),
    "too_many_successes": lambda: shrink.beta_binomial([1, 9, 2], [5, 5, 5]),
    "fractional_count": lambda: shrink.gamma_poisson([1, 2.5, 7]),
    "negative_count": lambda: shrink.robbins([1, -1, 2]),
    "count_without_exposure": lambda: shrink.gamma_poisson([1, 2, 7], [1, 0, 1]),
    "negative_variance": lambda: shrink.variances([1, -1, 2], 4),
    "level": lambda: shrink.raw(X, SE).interval(95),
    "threads": lambda: shrink.raw(X, SE, threads=0),
    "prior_kind": lambda: shrink.Prior.from_dict({"kind": "cauchy"}),
    "prior_value": lambda: shrink.Prior.from_dict(
        shrink.point_normal(X, SE).prior.to_dict() | {"null_weight": 2}
    ),
    "risk_units": lambda: shrink.risk([1, 2], 1),
    "risk_se": lambda: shrink.bayes_risk(10, -1, 1),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_is_refused(call):
    with pytest.raises(rb.InputError):
        call()
