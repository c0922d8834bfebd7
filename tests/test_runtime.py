"""Processes, signals, threads and the progress bar."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from small_fits import every_family, family_model, full_bayes, grouped

import robbins as rb

FORK = """
import multiprocessing

def slopes(threads):
    model = family_model("poisson", grouped(200, 100), threads=threads)
    fits = rb.fit_eb(model, threads=threads), full_bayes(model, draws=50, threads=threads)
    return [fit.coef().estimate["x"] for fit in fits]

first = [slopes(None), slopes(2)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(slopes, [None, 2]).get(timeout=20) == first)
"""

INTERRUPT = """
import signal, threading, time
import numpy as np

signal.signal(signal.SIGINT, signal.default_int_handler)
model = family_model("negative_binomial", grouped({size}), "{terms} + (1 | g)")
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
start = time.monotonic()
try:
    {call}
except KeyboardInterrupt:
    print(time.monotonic() - start - 0.5)
print(full_bayes(family_model("poisson", grouped())).diagnostics.rhat)
"""


def output_of(script):
    imports = "import robbins as rb\nfrom small_fits import family_model, full_bayes, grouped\n"
    command = [sys.executable, "-c", imports + script]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True, timeout=30)


def test_a_forked_pool_can_fit_after_its_parent():
    assert output_of(FORK) == "True\n"


@pytest.mark.parametrize(
    ("call", "size", "terms"),
    [
        ("full_bayes(model, draws=20_000)", "20, 2500", "x"),
        ("rb.fit_eb(model).sample(draws=20_000, seed=1)", "20, 2500", "x"),
        ("rb.fit_eb(model, threads=1)", "100_000, 6", "x + b(x) + W(z, df=6)"),
        (
            "rb.fit_many('~ x + (1 | g)', grouped(20, 100), outcomes=np.eye(2000), fit='fb')",
            "5, 5",
            "x",
        ),
    ],
    ids=["fb", "sample", "eb", "many"],
)
def test_ctrl_c_stops_a_long_fit_and_the_next_one_works(call, size, terms):
    script = INTERRUPT.format(call=call, size=size, terms=terms)
    delay, rhat = map(float, output_of(script).split())
    assert delay < 1
    assert rhat < 1.01


@pytest.mark.parametrize(("fit", "groups"), [(rb.fit_eb, 2000), (full_bayes, 50)], ids=["eb", "fb"])
def test_python_runs_during_a_fit(fit, groups):
    model = family_model("negative_binomial", grouped(groups, 100))
    ticks = [time.monotonic()]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(fit, model, threads=1)
        while not running.done():
            time.sleep(0.001)
            ticks.append(time.monotonic())
    running.result()
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 2


@every_family
def test_eb_gives_the_same_bits_on_any_number_of_threads(family):
    frame = grouped(1000, 100)
    one, two = (rb.fit_eb(family_model(family, frame, threads=n), threads=n) for n in (1, 2))
    assert one.log_marginal == two.log_marginal
    assert_array_equal(one.coef(), two.coef())
    assert_array_equal(one.groups(), two.groups())


def test_the_progress_bar_shows_on_request_and_changes_nothing(capsys):
    model = family_model("poisson", grouped())
    quiet = full_bayes(model)
    assert capsys.readouterr() == ("", "")
    shown = full_bayes(model, progress=True)
    assert "Fitting" in capsys.readouterr().err
    np.testing.assert_equal(shown.draws, quiet.draws)
