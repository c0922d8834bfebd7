"""Public data sets, against the recorded fits of R packages."""

import json
from contextlib import nullcontext
from pathlib import Path

import public_data
import pytest
from checks import assert_mixed, assert_recovers
from peer_fits import gaps, is_within_limits

import robbins as rb

CASES = json.loads((Path(__file__).parent / "expected/peer_fits.json").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_classical_fit_matches_its_peer(case):
    with pytest.warns(rb.BoundaryWarning) if case.get("boundary") else nullcontext():
        found = gaps(case, public_data.load(case["source"]))
    assert is_within_limits(found), found


@pytest.mark.parametrize("name", ["sleepstudy_slopes_reml", "penicillin_reml", "verbagg", "mcycle"])
def test_full_bayes_needs_no_tuning_and_is_near_the_peer(name):
    case = CASES[name]
    model = rb.Model(case["formula"], public_data.load(case["source"]), case["family"])
    fb = rb.fit_fb(model, seed=1)
    assert_mixed(fb)
    if "fitted" in case:
        assert_recovers(fb.predict(), case["fitted"], limit=1)
    else:
        coef = fb.coef()
        assert_recovers(coef, [case["coef"]["mu"][term][0] for term in coef.index], limit=0.25)
