"""Slopes, nested and crossed groups, against dense Gaussian algebra."""

import warnings

import numpy as np
import pandas as pd
import pytest
from checks import assert_mixed, assert_same
from dense_mixed import DenseMixed, assert_matches, covariance, group_design, group_precision
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from small_fits import both_fits, full_bayes

import robbins as rb


def hierarchy(rows=130):
    """a holds b, which holds c. h crosses them all, but never meets a = 0 at h = 0."""
    random = np.random.RandomState(4)
    a, b, c, h, f = (random.randint(count, size=rows) for count in (9, 2, 2, 8, 3))
    columns = {"a": a, "b": b, "c": c, "h": np.where((a == 0) & (h == 0), 1, h)}
    return pd.DataFrame(columns).assign(x=random.normal(1.5, 1, rows), f=np.array(list("pqr"))[f])


ROWS = hierarchy()
# An unseen pair of seen levels; then a, h, b and c unseen in turn; and then all of them.
NEW = pd.DataFrame(
    {
        "x": [0.0, 3, -1, 2, 1, 4],
        "a": [0, 9, 1, 2, 3, 9],
        "h": [0, 1, 9, 2, 3, 9],
        "b": [0, 0, 1, 9, 1, 9],
        "c": [0, 1, 0, 0, 9, 9],
        "f": list("pqrpqr"),
    }
)
INTERCEPT, SLOPE = ["Intercept"], ["Intercept", "x"]
STRUCTURES = {
    "(1 + x | a)": [("a", SLOPE)],
    "(1 + x || a)": [("a", INTERCEPT), ("a", ["x"])],
    "(0 + x | a)": [("a", ["x"])],
    "(1 + f | a)": [("a", ["Intercept", "f[T.q]", "f[T.r]"])],
    "(0 + f | a)": [("a", ["f[p]", "f[q]", "f[r]"])],
    "(1 | a/b/c)": [("a", INTERCEPT), ("a:b", INTERCEPT), ("a:b:c", INTERCEPT)],
    "(1 | a) + (1 | h)": [("a", INTERCEPT), ("h", INTERCEPT)],
    "(1 | a/b) + (1 + x | h)": [("a", INTERCEPT), ("a:b", INTERCEPT), ("h", SLOPE)],
}


def columns_of(frame, terms):
    plain = {"Intercept": np.ones(len(frame)), "x": frame.x}
    return np.column_stack([plain.get(term, frame.f == term[-2:-1]) for term in terms]) * 1.0


def labels_of(frame, group):
    return frame[group.split(":")].astype(str).agg(":".join, axis=1).to_numpy(str)


def simulated(structure):
    random = np.random.RandomState(1)
    y = random.normal(3 + 0.5 * ROWS.x, 0.5)
    for group, own in STRUCTURES[structure]:
        design = group_design(labels_of(ROWS, group), columns_of(ROWS, own))[1]
        y += design @ random.normal(0, 2 / 2 ** group.count(":"), design.shape[1])
    return ROWS.assign(y=y)


def dense_fit(frame, terms, method):
    """The fit, the design of `frame` and `NEW`, and each coefficient's (group, level, term)."""
    both, rows = pd.concat([frame, NEW]), len(frame)
    blocks = [group_design(labels_of(both, g), columns_of(both, own)) for g, own in terms]
    design = np.column_stack([columns_of(both, SLOPE), *(block for _, block in blocks)])
    pairs = [(g, own, levels) for (g, own), (levels, _) in zip(terms, blocks, strict=True)]
    names = SLOPE + [(g, level, t) for g, own, levels in pairs for level in levels for t in own]
    shapes = [(len(levels), len(own)) for _, own, levels in pairs]
    held = 2 if method == "ml" else 0

    def precisions(scales):
        effects = linalg.block_diag(np.zeros((2, 2)), group_precision(scales[1:], shapes))
        return effects[held:, held:], np.eye(rows) * np.exp(-2 * scales[0])

    start = np.zeros(1 + sum(size * (size + 1) // 2 for _, size in shapes))
    parts = design[:rows, :held], design[:rows, held:]
    return DenseMixed(frame.y.to_numpy(), *parts, precisions, start), design, names


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_structure_matches_dense_algebra(structure, method):
    terms, frame = STRUCTURES[structure], simulated(structure)
    fit = rb.fit_eb(rb.Model(f"y ~ x + {structure}", frame), method)
    dense, design, names = dense_fit(frame, terms, method)
    assert fit.log_marginal == pytest.approx(dense.log_marginal, abs=1e-5)

    tables, weights = [fit.coef(), fit.predict(), fit.predict(NEW)], [np.eye(2, len(names)), design]
    first = 1
    for group, own in terms:
        last = first + len(own) * (len(own) + 1) // 2
        matrix, first = covariance(dense.scales[first:last], len(own)), last
        sds = np.sqrt(np.diag(matrix))
        assert_allclose(fit.scales().estimate[group][own], sds, rtol=2e-3)
        for i, j in zip(*np.triu_indices(len(own), 1), strict=True):
            found = fit.correlations().estimate[group, own[i], own[j]]
            assert found == pytest.approx(matrix[i, j] / sds[i] / sds[j], abs=2e-3)
        for term in own:
            tables.append(fit.groups(group, term=term))
            wanted = [(term, (group, str(level), term)) for level in tables[-1].index]
            weights.append([[name in pair for name in names] for pair in wanted])
    assert_matches(pd.concat(tables), dense.table(np.vstack(weights)))


@both_fits
def test_anchors_are_at_the_average_row_and_intercepts_at_zero(fit):
    fitted = fit(rb.Model("y ~ x + (1 + x | a)", simulated("(1 + x | a)")))
    for term, x in [(None, ROWS.x.mean()), ("Intercept", 0.0)]:
        rows = pd.DataFrame({"a": range(9), "x": x})
        found, expected = fitted.groups(term=term), fitted.predict(rows)
        assert_allclose(found[["estimate", "sd"]], expected[["estimate", "sd"]], rtol=1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_full_bayes_mixes_and_is_near_empirical_bayes(structure):
    model = rb.Model(f"y ~ x + {structure}", simulated(structure))
    eb, fb = rb.fit_eb(model), full_bayes(model)
    assert_mixed(fb)
    assert rb.compare(eb, fb).distance.standardised.abs().max() < 0.3
    found, expected = fb.predict(NEW), eb.predict(NEW)
    assert_allclose((found.estimate - expected.estimate) / expected.sd, 0, atol=0.2)
    assert (fb.predict().sd / eb.predict().sd).between(0.85, 1.2).all()


def test_full_bayes_adds_each_draws_variance_for_an_unseen_level():
    structure = "(1 | a/b) + (1 + x | h)"
    fb = full_bayes(rb.Model(f"y ~ x + {structure}", simulated(structure)))
    draws, row = fb.draws, NEW.iloc[[2]]
    at_zero, slope = draws["tau[h]"], draws["tau[h, x]"] * row.x.item()
    unseen = at_zero**2 + slope**2 + 2 * draws["cor[h, Intercept, x]"] * at_zero * slope
    seen = draws["coef[Intercept]"] + draws["coef[x]"] * row.x.item() - 2 * draws["theta_ref"]
    for group, level in [("a", 1), ("a:b", "1:1")]:
        seen = seen + draws[f"theta[{group}]"][..., fb.groups(group).index.get_loc(level)]
    found = fb.predict(row)
    assert found.sd.item() == pytest.approx(np.sqrt(seen.var() + unseen.mean()), rel=0.05)
    assert found.estimate.item() == pytest.approx(seen.mean(), abs=0.05 * found.sd.item())


@pytest.mark.parametrize("method", ["marginal", "ml", "reml"])
@pytest.mark.parametrize(
    ("structure", "origin"), [("(1 | a/b) + (1 + x | h)", 2000), ("(1 + x || a)", 0)]
)
def test_units_and_origin_change_nothing(structure, origin, method):
    def moved(frame):
        return frame.assign(x=1e6 * (frame.x + origin))

    plain = rb.fit_eb(rb.Model(f"y ~ x + {structure}", simulated(structure)), method)
    frame = moved(simulated(structure)).assign(y=lambda frame: 1000 * frame.y + 1e6)
    other = rb.fit_eb(rb.Model(f"y ~ x + {structure}", frame), method)
    assert_same((other.predict(moved(NEW)) - [1e6, 0, 1e6, 1e6]) / 1000, plain.predict(NEW))
    slopes = [fit.scales().xs("x", level="term") for fit in (other, plain)]
    assert_same(slopes[0] * 1000, slopes[1])


@pytest.mark.parametrize("method", ["marginal", "ml", "reml"])
def test_weights_are_repeated_rows(method):
    frame = simulated("(1 | a/b) + (1 + x | h)")
    frame["y"] += np.sin(2 * frame.x)
    formula, counts = "y ~ s(x, k=5) + (1 | a/b) + (1 + x | h)", np.arange(len(ROWS)) % 3 + 1
    weighted = rb.fit_eb(rb.Model(formula, frame.assign(w=counts), weights="w"), method)
    repeated = rb.fit_eb(rb.Model(formula, frame.loc[frame.index.repeat(counts)]), method)
    assert weighted.log_marginal == pytest.approx(repeated.log_marginal, abs=1e-4)
    assert_same(weighted.predict(NEW), repeated.predict(NEW))
    assert_same(weighted.correlations(), repeated.correlations())


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("share", [0, 0.5], ids=["no slopes", "slopes follow intercepts"])
def test_a_singular_covariance_is_named_and_leaves_finite_errors(share, method):
    random = np.random.RandomState(1)
    g, x = np.repeat(np.arange(10), 4), np.tile([-3.0, -1, 1, 3], 10)
    noise = np.tile([1, -1, -1, 1], 10) * random.normal(size=10)[g]
    y = x + random.normal(0, 3, 10)[g] * (1 + share * x) + noise
    with pytest.warns(rb.BoundaryWarning, match=r'"x"|tau\[g, x\]'):
        fit = rb.fit_eb(rb.Model("y ~ x + (1 + x | g)", {"y": y, "x": x, "g": g}), method)
    assert fit.diagnostics.boundary
    assert fit.diagnostics.converged
    for table in (fit.coef(), fit.scales(), fit.groups(term="x"), fit.predict()):
        assert np.isfinite(table.iloc[:, :4]).all(axis=None), table
    assert (fit.coef().sd > 0).all()


def best_likelihood(y, fixed, designs, random):
    """The highest of several climbs over the roots of the covariances, in units of sigma."""
    places = [
        (k, i, j) for k, own in enumerate(designs) for i in range(len(own)) for j in range(i + 1)
    ]

    def deviance(entries):
        columns = {}
        for entry, (term, i, j) in zip(entries, places, strict=True):
            columns[term, j] = columns.get((term, j), 0) + entry * designs[term][i]
        spread = np.hstack(list(columns.values()))
        root = np.linalg.cholesky(np.eye(len(y)) + spread @ spread.T)
        white = np.linalg.solve(root, np.c_[fixed, y])
        misfit = np.linalg.qr(white, "r")[-1, -1] ** 2
        return len(y) * (1 + np.log(2 * np.pi * misfit / len(y))) + 2 * np.log(np.diag(root)).sum()

    starts = random.normal(size=(3, len(places))) * [[0.2], [1], [3]]
    return -min(optimize.minimize(deviance, start, tol=1e-3).fun for start in starts) / 2


@pytest.mark.parametrize("structure", ["(1 + x | a)", "(1 + x || a)", "(1 | a) + (1 | h)"])
def test_the_search_never_stops_at_a_zero_that_is_not_the_optimum(structure):
    shortfalls, boundaries = {}, 0
    for seed in range(40):
        random = np.random.RandomState(seed)
        a, h = np.arange(24) % 6, random.permutation(24) % 4
        x, u = random.normal(1, 1, 24), random.normal(0, 0.4, (3, 6))
        y = random.normal(u[0, a] + u[1, a] * x + u[2, h])
        frame = pd.DataFrame({"y": y, "x": x, "a": a, "h": h, "f": ""})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rb.RobbinsWarning)
            fit = rb.fit_eb(rb.Model(f"y ~ x + {structure}", frame), "ml")
        assert fit.diagnostics.converged, seed
        designs = [
            [group_design(frame[group], columns_of(frame, [term]))[1] for term in own]
            for group, own in STRUCTURES[structure]
        ]
        best = best_likelihood(y, columns_of(frame, SLOPE), designs, random)
        shortfalls[seed] = best - fit.log_marginal
        boundaries += fit.diagnostics.boundary
    assert {seed: gap for seed, gap in shortfalls.items() if gap > 1e-4} == {}
    assert boundaries >= 10
