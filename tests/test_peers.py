"""The classical criteria against the recorded fits of R packages."""

import json
from contextlib import nullcontext
from pathlib import Path

import public_data
import pytest
from peer_fits import gaps, is_within_limits

import robbins as rb

CASES = json.loads((Path(__file__).parent / "expected/peer_fits.json").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_classical_fit_matches_its_peer(case):
    with pytest.warns(rb.BoundaryWarning) if case.get("boundary") else nullcontext():
        found = gaps(case, public_data.load(case["source"]))
    assert is_within_limits(found), found
