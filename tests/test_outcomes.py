"""Several outcomes and several slots, against separate fits and dense Gaussian algebra."""

import numpy as np
import outcome_families as families
import pandas as pd
import pytest
from checks import assert_same
from dense_mixed import DenseMixed, assert_matches, covariance, group_design
from numpy.testing import assert_allclose
from scipy import linalg, stats
from small_fits import both_fits, full_bayes

import robbins as rb

every_method = pytest.mark.parametrize("method", ["marginal", "ml", "reml"])
APART = {"correlate_anchors": False, "correlate_residuals": False}
pytestmark = pytest.mark.filterwarnings("ignore:.*missing:robbins.DataWarning")


def with_holes(frame):
    """Each outcome lacks some rows, and y2 the whole of a group."""
    lacks = frame.index % 7
    return frame.assign(
        y1=frame.y1.mask(lacks == 0), y2=frame.y2.mask((lacks == 1) | (frame.g == 3))
    )


def correlated(groups=12, size=5):
    random = np.random.RandomState(5)
    g = np.repeat(np.arange(groups), size)
    x = random.normal(2, 1, len(g))
    y = random.multivariate_normal([1, 40], [[1, 6], [6, 100]], groups)[g] + np.outer(x, [0.5, -4])
    y += random.multivariate_normal([0, 0], [[1, -3], [-3, 36]], len(g))
    return pd.DataFrame({"y1": y[:, 0], "y2": y[:, 1], "x": x, "g": g})


def assert_separate(fit, chosen, frame, tolerance):
    """Returns the joint fit and then the separate ones."""
    model = rb.Model("y1 + y2 ~ x + (1 | g)", frame, chosen, **APART, **families.options(chosen))
    fits = [fit(model)]
    for outcome, family in zip(("y1", "y2"), chosen, strict=True):
        own = frame.dropna(subset=outcome)
        alone = fit(rb.Model(f"{outcome} ~ x + (1 | g)", own, family, **families.options([family])))
        pairs = [
            (fits[0].coef(slot=s, outcome=outcome), alone.coef(slot=s))
            for s in model.slots[outcome]
        ]
        pairs += [
            (fits[0].reference(outcome=outcome), alone.reference()),
            (fits[0].scales(outcome=outcome), alone.scales()),
            (fits[0].groups(outcome=outcome).loc[own.g.unique()], alone.groups()),
            (fits[0].predict(own[::20], outcome=outcome), alone.predict(own[::20])),
        ]
        for found, expected in pairs:
            assert_same(found, expected, tolerance)
        fits.append(alone)
    return fits


@every_method
@pytest.mark.parametrize("holes", [False, True], ids=["complete", "holes"])
@pytest.mark.parametrize(
    "chosen",
    [["gaussian", "lognormal"], ["gaussian", "bernoulli"], ["beta", "zero_inflated_poisson"]],
    ids="+".join,
)
def test_uncorrelated_outcomes_are_their_separate_fits(chosen, holes, method):
    frame = families.simulate(chosen)
    frame = with_holes(frame) if holes else frame
    joint, *apart = assert_separate(lambda model: rb.fit_eb(model, method), chosen, frame, 5e-3)
    assert joint.log_marginal == pytest.approx(sum(fit.log_marginal for fit in apart), abs=1e-3)
    assert joint.correlations().empty


def test_uncorrelated_outcomes_have_their_separate_posteriors():
    chosen = ["gaussian", "poisson"]
    frame = with_holes(families.simulate(chosen))
    assert_separate(lambda model: full_bayes(model, draws=4000), chosen, frame, 0.25)


def dense_pair(frame, method):
    """The fit, and the design of every row of y1 and then of y2. Each is in units of its SD."""
    units, seen = frame[["y1", "y2"]].std().to_numpy(), frame[["y1", "y2"]].notna().to_numpy().T
    y = (frame[["y1", "y2"]] / units).to_numpy().T[seen]
    rows, which = len(frame), np.repeat(np.eye(2), len(frame), axis=0)
    x = np.concatenate([(frame.x - frame.x[own].mean()) / frame.x[own].std() for own in seen])
    design = np.c_[which, which * x[:, None], group_design(np.tile(frame.g, 2), which)[1]]
    held, seen = {"ml": 4, "marginal": 2, "reml": 0}[method], seen.ravel()
    slopes = np.eye(4) / 2.5**2 * (method == "marginal")

    def precisions(scales):
        anchors = np.kron(np.eye(frame.g.nunique()), linalg.inv(covariance(scales[:3], 2)))
        noise = np.kron(covariance(scales[3:], 2), np.eye(rows))[seen][:, seen]
        return linalg.block_diag(slopes, anchors)[held:, held:], np.linalg.inv(noise)

    def log_prior(scales):
        """Half-t and LKJ(2), as densities of the log SDs and of Fisher's z."""
        logs, squares = scales[[0, 1, 3, 4]], scales[[2, 5]] ** 2
        halves = logs - 2 * np.log1p(np.exp(2 * logs) / 3)
        return (halves.sum() - 2 * np.log1p(squares).sum()) * (method == "marginal")

    parts = design[seen, :held], design[seen, held:]
    dense = DenseMixed(y, *parts, precisions, np.zeros(6), log_prior)
    jacobian = -np.log(which @ units)[seen].sum()
    if method == "reml":
        spreads = [frame.x[frame[name].notna()].std() for name in ("y1", "y2")]
        jacobian += np.log(units**2 / spreads).sum()
    return dense, design * (which @ units)[:, None], dense.log_marginal + jacobian


@every_method
@pytest.mark.parametrize("holes", [False, True], ids=["complete", "holes"])
def test_correlated_gaussian_outcomes_match_dense_algebra(holes, method):
    frame = (
        with_holes(correlated()).dropna(how="all", subset=["y1", "y2"]) if holes else correlated()
    )
    fit = rb.fit_eb(rb.Model("y1 + y2 ~ x + (1 | g)", frame), method)
    dense, design, log_marginal = dense_pair(frame, method)
    assert fit.log_marginal == pytest.approx(log_marginal, abs=1e-3)
    found = fit.correlations().estimate.droplevel([1, 2])[["g", "residual"]]
    assert_allclose(found, np.sin(np.arctan(dense.scales[[2, 5]])), atol=1e-3)
    assert_allclose(
        fit.scales().estimate, np.exp(dense.scales[:2]) * frame[["y1", "y2"]].std(), 2e-3
    )
    predictions = [fit.predict(frame, outcome=outcome) for outcome in ("y1", "y2")]
    assert_matches(pd.concat(predictions), dense.table(design))


def test_location_and_scale_by_reml_match_dense_algebra():
    frame = families.simulate(["gaussian"], groups=10, size=8)
    fit = rb.fit_eb(rb.Model("y1 ~ x + (1 | g)", frame, slots={"sigma": "x"}), "reml")
    design = np.c_[np.ones(80), frame.x, np.eye(10)[frame.g]]

    def precisions(scales):
        noise = np.exp(-2 * design[:, :2] @ scales[:2])
        return np.diag([0, 0] + [np.exp(-2 * scales[2])] * 10), np.diag(noise)

    dense = DenseMixed(frame.y1.to_numpy(), design[:, :0], design, precisions, np.zeros(3))
    assert fit.log_marginal == pytest.approx(dense.log_marginal, abs=1e-4)
    assert_allclose(fit.coef(slot="sigma").estimate, dense.scales[:2], atol=1e-3)
    assert_matches(
        pd.concat([fit.coef(), fit.predict()]), dense.table(np.r_[np.eye(2, 12), design])
    )


def test_a_lognormal_outcome_is_correlated_as_its_logarithm():
    frame, formula = correlated(), "y1 + y2 ~ x + (1 | g)"
    plain = rb.fit_eb(rb.Model(formula, frame))
    logged = rb.fit_eb(
        rb.Model(formula, frame.assign(y1=np.exp(frame.y1)), ["lognormal", "gaussian"])
    )
    assert_same(logged.correlations(), plain.correlations())
    assert logged.log_marginal == pytest.approx(plain.log_marginal - frame.y1.sum())


@both_fits
def test_a_row_that_lacks_an_outcome_counts_for_the_other(fit):
    frame = with_holes(correlated())
    fitted = fit(rb.Model("y1 + y2 ~ x + (1 | g)", frame))
    assert fitted.model.rows == len(frame.dropna(how="all", subset=["y1", "y2"]))
    for outcome in ("y1", "y2"):
        own, passed = fitted.predict(outcome=outcome), fitted.predict(frame, outcome=outcome)
        assert own.estimate.isna().equals(frame[outcome].isna())
        assert passed.notna().all(axis=None)
        assert_same(own.dropna(), passed[frame[outcome].notna()], 1e-6)
        assert_allclose(fitted.groups(outcome=outcome).n, frame.groupby("g")[outcome].count())


@pytest.mark.parametrize(
    ("chosen", "shape"),
    [
        (["poisson"], ()),
        (["poisson", "bernoulli"], (2, 2)),
        (["gaussian"], (2, 1, 1)),
        (["zero_inflated_negative_binomial"] * 2, (3, 2, 2)),
        (["gaussian", "poisson"], (2, 2, 2)),
    ],
    ids=str,
)
def test_the_correction_and_condition_numbers_follow_slots_and_outcomes(chosen, shape):
    outcomes = ["y1", "y2"][: len(chosen)]
    model = rb.Model(f"{' + '.join(outcomes)} ~ x + (1 | g)", families.simulate(chosen), chosen)
    fit = rb.fit_eb(model)
    assert np.shape(fit.correction.constant) == shape
    slots, kappa = model.slots["y1"], stats.norm.ppf(0.975) ** 2 / 2
    tensor = np.reshape(fit.correction.constant, (len(slots), len(chosen), len(chosen)))
    for slot, matrix in zip(slots, tensor, strict=True):
        present = np.array([slot in model.slots[outcome] for outcome in outcomes])
        assert (np.isfinite(matrix) == np.outer(present, present)).all()
        assert_allclose(matrix, matrix.T)
        assert_allclose(np.diag(matrix)[present], kappa * fit.reference(slot=slot).sd ** 2, 1e-6)

    numbers = fit.diagnostics.slot_condition_numbers
    assert tuple(numbers) == slots
    assert all(1 <= own <= fit.diagnostics.condition_number + 1e-9 for own in numbers.values())
