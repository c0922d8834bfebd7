"""Networks for deviations whose form is not known."""

import numpy as np
import pytest
import simulated
from pandas.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingRegressor

import robbins as rb

NET, LINE = "y ~ net(x1, x2, x3) + (1 | g)", "y ~ x1 + x2 + x3 + (1 | g)"
INPUTS = ["x1", "x2", "x3", "g"]


def error(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def halves(linear):
    frame = simulated.curved(2, 40, 150, linear=linear)
    return frame[:3000], frame[3000:]


@pytest.fixture(scope="module")
def curved():
    seen, unseen = halves(linear=False)
    return seen, unseen, rb.fit_vi(rb.Model(NET, seen), seed=1, draws=1000)


def test_it_beats_the_line_and_boosting_and_its_intervals_cover(curved):
    seen, unseen, fit = curved
    ours = error(fit.predict(unseen, "link")["estimate"], unseen["eta"])
    line = rb.fit_eb(rb.Model(LINE, seen)).predict(unseen, "link")["estimate"]
    trees = HistGradientBoostingRegressor(categorical_features=["g"], random_state=0)
    assert ours < 0.5 * error(line, unseen["eta"])
    assert ours < error(trees.fit(seen[INPUTS], seen["y"]).predict(unseen[INPUTS]), unseen["eta"])
    new = fit.predict(unseen, "observation", level=0.9)
    assert 0.87 < unseen["y"].between(new["lower"], new["upper"]).mean() < 0.93


def test_it_loses_little_on_linear_data():
    seen, unseen = halves(linear=True)
    fits = rb.fit_vi(rb.Model(NET, seen), seed=1, draws=400), rb.fit_eb(rb.Model(LINE, seen))
    ours, line = (error(fit.predict(unseen)["estimate"], unseen["y"]) for fit in fits)
    assert ours < 1.03 * line


def test_the_function_is_centred_and_anchored(curved):
    seen, _, fit = curved
    for theta in None, -1.0, 2.0:
        assert abs(fit.net(seen, theta)["estimate"].mean()) < 1e-9
    assert_frame_equal(fit.net(seen[:5]), fit.net(seen[:5], fit.model.anchor))
    reference = fit.reference().iloc[0]
    assert abs(reference["estimate"] - seen["eta"].mean()) < reference["sd"]
    assert list(fit.coef().index) == ["Intercept", "x1", "x2", "x3"]
    gap = (fit.net(seen, 1.5) - fit.net(seen, -0.5))["estimate"]
    assert error(gap, 2 * np.tanh(1) * seen["x1"]) < 0.3


def test_a_row_is_predicted_alike_alone_and_after_loading(curved, tmp_path):
    _, unseen, fit = curved
    fit.save(tmp_path / "net")
    again, whole = rb.load(tmp_path / "net"), fit.predict(unseen[:300])
    assert_frame_equal(again.predict(unseen[:300]), whole, check_exact=True)
    assert_frame_equal(again.predict(unseen[277:278]), whole[277:278], check_exact=True)


def test_a_network_in_the_spread_without_groups():
    random = np.random.default_rng(1)
    x = random.uniform(-2, 2, 2000)
    frame = {"x": x, "y": random.normal(0, np.exp(np.sin(2 * x)))}
    fit = rb.fit_vi(rb.Model("y ~ 1", frame, slots={"sigma": "net(x, hidden=16)"}), 1, draws=400)
    assert error(fit.predict(kind="link", slot="sigma")["estimate"], np.sin(2 * x)) < 0.1


@pytest.mark.parametrize("call", [rb.fit_eb, rb.fit_fb, rb.fit_auto, rb.Model.simulate])
def test_the_other_fits_say_to_use_fit_vi(call):
    with pytest.raises(rb.InputError, match=r"net\(x1, x2, x3\): fit the model with fit_vi"):
        call(rb.Model(NET, simulated.curved(1, 5, 10)))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("net(x1) + net(x2)", "one net"),
        ("net(x1, hidden=[4, 4, 4, 4, 4])", "at most 4 layers"),
        ("net(x1, hidden=1000)", "from 2 to 256"),
        ("net(hidden=4)", "takes columns"),
        ("net(s(x1))", "takes columns"),
        ("net(x1, x2) - x1", "cannot be removed"),
        ("log([1, 2])", "list has no meaning"),
    ],
)
def test_misuse_is_named(terms, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Model(f"y ~ {terms}", simulated.curved(1, 5, 10))
