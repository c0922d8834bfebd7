"""Many models in one call give what each gives alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
from batches import design, experiments, genes
from pandas.testing import assert_frame_equal

import robbins as rb

FIGURES = ["estimate", "sd", "lower", "upper"]
TERMS = "x + f + (1 | donor)"
pytestmark = pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")


def assert_rows(table, label, alone):
    ours = table[table["model"] == label]
    assert list(table.columns[:2]) == ["model", "term"]
    np.testing.assert_array_equal(ours[list(alone.columns)], alone)


def assert_same_fit(batch, label, fit):
    assert_rows(batch.reference(), label, fit.reference())
    for slot in {slot for own in fit.model.slots.values() for slot in own}:
        for table in "coef", "scales", "correlations":
            assert_rows(getattr(batch, table)(slot=slot), label, getattr(fit, table)(slot=slot))


@pytest.mark.parametrize(
    ("terms", "family", "options"),
    [
        (TERMS, "gaussian", {}),
        (TERMS, "gaussian", {"priors": rb.priors.Priors(tau=rb.priors.HalfNormal(2))}),
        ("x + (1 + x | donor)", "gaussian", {"slots": {"sigma": "x"}, "offset": "shift"}),
        ("s(x, k=5) + (1 | donor)", "gaussian", {"anchor": 1.0}),
        ("x + b(x) + (1 | donor)", "gaussian", {}),
        (TERMS, "negative_binomial", {"offset": "shift"}),
        (TERMS, "poisson", {"weights": "w"}),
        ("x", "zero_inflated_poisson", {}),
    ],
)
def test_each_outcome_equals_its_own_fit(terms, family, options):
    frame, matrix = design(), genes(70, family)
    matrix[3, 5] = np.nan
    with pytest.warns(rb.DataWarning, match='1 of 70 models .* "5": missing values'):
        batch = rb.fit_many(f"~ {terms}", frame, family, outcomes=matrix, threads=1, **options)
    for column in 0, 1, 4, 5, 7, 69:
        own = frame.assign(y=matrix[:, column]).dropna()
        fit = rb.fit_eb(rb.Model(f"y ~ {terms}", own, family, **options))
        assert_same_fit(batch, column, fit)
        assert batch.status["log_marginal"][column] == fit.log_marginal


@pytest.mark.parametrize("option", ["offset", "weights", "precision", "se"])
def test_a_matrix_stands_for_a_column(option):
    frame, matrix = design(), genes(40, "gaussian")
    values = np.random.default_rng(1).integers(1, 4, matrix.shape)
    batch = rb.fit_many(f"~ {TERMS}", frame, outcomes=matrix, threads=1, **{option: values})
    for column in 0, 1, 39:
        own = frame.assign(y=matrix[:, column], v=values[:, column])
        assert_same_fit(batch, column, rb.fit_eb(rb.Model(f"y ~ {TERMS}", own, **{option: "v"})))


def test_every_storage_gives_the_same_tables(tmp_path):
    frame, counts = design(), genes(6, "poisson")
    np.save(tmp_path / "counts.npy", counts.astype(np.uint16))
    wanted = rb.fit_many(f"~ {TERMS}", frame, "poisson", outcomes=counts).coef()
    for matrix in [
        np.asfortranarray(counts, np.float32),
        np.repeat(counts, 2, axis=1)[:, ::2],
        counts.astype(">i4"),
        np.load(tmp_path / "counts.npy", mmap_mode="r"),
        scipy.sparse.csr_matrix(counts),
        scipy.sparse.csc_array(counts.astype(np.int32)),
        pd.DataFrame(counts).astype("Int64"),
    ]:
        assert_frame_equal(
            rb.fit_many(f"~ {TERMS}", frame, "poisson", outcomes=matrix).coef(), wanted
        )
    named = pl.DataFrame(counts, schema=list("uvwxyz"))
    status = rb.fit_many(f"~ {TERMS}", frame, "poisson", outcomes=named).status
    assert list(status["model"]) == list("uvwxyz")


@pytest.mark.parametrize("read", [pd.DataFrame, pl.from_pandas])
def test_each_experiment_equals_its_own_fit(read):
    frame, weights = experiments(9), {"f[T.b]": 1, "x": -2}
    batch = rb.fit_many(f"y ~ {TERMS}", read(frame), "bernoulli", by="trial", method="ml")
    assert batch.status["ok"].all()
    for label, own in frame.groupby("trial"):
        fit = rb.fit_eb(rb.Model(f"y ~ {TERMS}", own, "bernoulli"), "ml")
        assert_same_fit(batch, label, fit)
        assert_rows(batch.coef(0.8), label, fit.coef(0.8))
        assert_rows(batch.contrast(weights, 0.1), label, fit.contrast(weights, 0.1))
        assert_rows(groups := batch.groups(), label, fit.groups())
        assert list(groups["level"][groups["model"] == label]) == list(fit.groups().index)


def test_several_outcomes_and_smooths_are_named():
    frame, formula = experiments(2), "z + w ~ s(x, k=4) + (1 | donor)"
    batch = rb.fit_many(formula, frame, by="trial")
    fit = rb.fit_eb(rb.Model(formula, frame[frame["trial"] == "t1"]))
    assert_same_fit(batch, "t1", fit)
    assert_rows(batch.smooths(), "t1", fit.smooths())
    assert set(batch.coef()["outcome"]) == {"z", "w"}
    assert set(batch.coef(outcome="w")["outcome"]) == {"w"}


@pytest.mark.parametrize("options", [{"fit": "fb"}, {"correction": "bootstrap", "replicates": 100}])
def test_random_streams_follow_the_seed_and_the_label(options):
    frame, matrix, labels = design(), genes(5, "gaussian"), np.array(list("abcde"))

    def coef(columns, seed=7, **more):
        given = {"outcomes": matrix[:, columns], "labels": labels[columns], **options, **more}
        batch = rb.fit_many(f"~ {TERMS}", frame, seed=seed, **given)
        return batch, batch.coef().set_index(["model", "term"]).sort_index()

    batch, whole = coef([0, 1, 2, 3, 4], threads=1)
    assert_frame_equal(coef([4, 1], threads=3)[1], whole.loc[["b", "e"]], check_exact=True)
    assert batch.status["seed"].is_unique
    assert not set(batch.status["seed"]) & set(coef([0, 1], seed=8)[0].status["seed"])
    model, seed = rb.Model(f"y ~ {TERMS}", frame.assign(y=matrix[:, 2])), batch.status["seed"][2]
    is_fb = "fit" in options
    alone = rb.fit_fb(model, seed=seed) if is_fb else rb.fit_eb(model, seed=seed, **options)
    assert_same_fit(batch, "c", alone)


def test_a_failed_model_never_stops_the_rest():
    frame, matrix = design(), genes(5, "gaussian")
    matrix[:, 1], matrix[:, 3] = 4.0, np.nan
    with pytest.warns(rb.RobbinsWarning, match="2 of 5 models are not ok"):
        batch = rb.fit_many(f"~ {TERMS}", frame, outcomes=matrix)
    assert list(batch.status["ok"]) == [True, False, True, False, True]
    assert "constant" in batch.status["reason"][1]
    assert "no row is complete" in batch.status["reason"][3]
    assert set(batch.coef()["model"]) == {0, 2, 4}
    for column in 0, 2, 4:
        model = rb.Model(f"y ~ {TERMS}", frame.assign(y=matrix[:, column]))
        assert_same_fit(batch, column, rb.fit_eb(model))


def test_what_is_lost_is_said():
    frame = experiments(3)
    frame.loc[(frame["trial"] == "t0") & (frame["f"] == "c"), "f"] = "a"
    frame.loc[[4, 9], "trial"] = None
    with pytest.warns(rb.DataWarning, match='"trial" in 2 rows'):
        batch = rb.fit_many(f"z ~ {TERMS}", frame, by="trial")
    with pytest.warns(rb.DataWarning, match='1 of 3 models have no rows .* "t0"'):
        assert list(batch.contrast({"f[T.c]": 1})["model"]) == ["t1", "t2"]
    with pytest.raises(rb.InputError, match='unknown term "xx"'):
        batch.contrast({"xx": 1})
    with pytest.raises(rb.InputError, match='unknown slot "sigmaa"'):
        batch.coef(slot="sigmaa")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ x", {}, "either `by`"),
        ("~ xx", {"outcomes": np.ones((120, 2))}, 'unknown column "xx"'),
        ("w ~ x", {"outcomes": np.ones((120, 2))}, "no left side"),
        ("~ x", {"outcomes": np.ones((2, 120))}, "2 x 120, but needs the frame's 120 rows"),
        (
            "~ x",
            {"outcomes": np.ones((120, 2)), "offset": np.ones((120, 3))},
            "`offset` is 120 x 3",
        ),
        ("~ x", {"outcomes": np.ones((120, 2)), "labels": "aa"}, "listed twice"),
        ("~ x", {"outcomes": np.full((120, 2), "1")}, "real numbers"),
        ("~ x", {"outcomes": pd.DataFrame(np.ones((120, 2)))[::-1]}, "another order"),
        ("w ~ x", {"by": "donr"}, 'did you mean "donor"'),
        ("w ~ x", {"by": "f", "draws": 10}, 'fit="eb" has no option "draws"'),
        ("w ~ x", {"by": "f", "fit": "fb", "draws": 1}, "at least 4"),
        ("w ~ x", {"by": "f", "methd": "ml"}, 'did you mean "method"'),
        ("w ~ x", {"by": "f", "level": 95}, "between 0 and 1"),
    ],
)
def test_what_is_wrong_for_every_model_is_an_error(formula, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.fit_many(formula, design(), **options)


def test_a_second_pass_notices_changed_data():
    matrix = genes(3, "gaussian")
    batch = rb.fit_many("~ x", design(), outcomes=matrix, contrasts={"x": 2})
    matrix[0, 0] += 1
    assert len(batch.contrast({"x": 2})) == 3
    with pytest.raises(rb.InputError, match="have been changed"):
        batch.coef(0.5)


def test_shrinking_across_models_beats_the_raw_estimates_and_controls_false_signs():
    random, x = np.random.default_rng(2), np.repeat([0.0, 1.0], 4)
    effects = random.normal(0, 2, 4000) * (random.random(4000) < 0.2)
    sds = np.sqrt(8 / random.chisquare(8, 4000))
    matrix = np.outer(x, effects) + sds * random.normal(size=(8, 4000))
    batch = rb.fit_many("~ x", {"x": x}, outcomes=matrix, method="reml")
    table = batch.shrink("x")
    grid = np.linspace(-10, 10, 401)
    prior = 0.2 * 0.05 * scipy.stats.norm.pdf(grid, 0, 2) + 0.8 * (grid == 0)
    scores = (table[["raw"]].to_numpy() - grid) / table[["moderated_sd"]].to_numpy()
    oracle = prior * scipy.stats.t.pdf(scores, 14)
    oracle /= oracle.sum(axis=1, keepdims=True)
    errors = [np.mean((x - effects) ** 2) for x in (table["estimate"], oracle @ grid, table["raw"])]
    assert errors[0] < min(1.1 * errors[1], 0.6 * errors[2])
    called, sure = table["lfsr"] < 0.05, np.maximum(oracle @ (grid > 0), oracle @ (grid < 0)) > 0.95
    assert called.sum() > 0.6 * sure.sum()
    assert np.mean(np.sign(table["estimate"][called]) != np.sign(effects[called])) < 0.05

    squeezed = rb.shrink.variances(table["raw_sd"] ** 2, 6)
    np.testing.assert_allclose(table["moderated_sd"] ** 2, squeezed.mean, rtol=1e-4)
    np.testing.assert_allclose(table["df"], 6 + squeezed.prior.df, rtol=1e-3)
    null = (
        2 * scipy.stats.t.sf(abs(table["raw"] / table["moderated_sd"]), table["df"])[effects == 0]
    )
    assert scipy.stats.kstest(null, "uniform").pvalue > 0.01
    np.testing.assert_allclose(batch.shrink({"x": 1})["lfsr"], table["lfsr"], atol=1e-6)
