"""Processes, signals, threads and the progress bar."""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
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

THREADS = """
import os, time

frame = grouped(1000, 100)
before = len(os.listdir("/proc/self/task"))
model = family_model("poisson", frame, threads={threads})
rb.fit_eb(model, threads={threads}).predict()
time.sleep(0.05)
print(len(os.listdir("/proc/self/task")) - before)
"""

INTERRUPT = """
import signal, threading, time, warnings
import numpy as np

def model(groups, size, terms="x"):
    frame = grouped(groups, size).assign(f=lambda frame: frame.index % 3000)
    return family_model("negative_binomial", frame, terms + "+ (1 | g)")

warnings.simplefilter("ignore")
signal.signal(signal.SIGINT, signal.default_int_handler)
given = {given}
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
start = time.monotonic()
try:
    while True:
        {call}
except KeyboardInterrupt:
    print(time.monotonic() - start - 0.5)
print(full_bayes(family_model("poisson", grouped())).diagnostics.rhat)
"""
LONG_CALLS = {
    "model": ("None", "model(100, 60, 'C(f)')"),
    "eb": ("model(100_000, 6, 'x + b(x) + W(z, df=6)')", "rb.fit_eb(given, threads=1)"),
    "wide eb": ("model(50, 50, 'poly(x, 3) * C(trials) * bs(z, df=4)')", "rb.fit_eb(given)"),
    "fb": ("model(20, 2500)", "full_bayes(given, draws=20_000)"),
    "vi": ("model(2000, 200)", "rb.fit_vi(given)"),
    "net": ("model(200, 100, 'net(x, z)')", "rb.fit_vi(given)"),
    "sample": ("rb.fit_eb(model(20, 2500))", "given.sample(draws=20_000)"),
    "bootstrap": ("model(200, 100)", "rb.fit_eb(given, correction='bootstrap', replicates=10**5)"),
    "calibrate": ("rb.fit_eb(model(200, 100))", "rb.calibrate(given, replicates=10**5)"),
    "loo": ("rb.fit_eb(model(20, 2500))", "given.loo()"),
    "predict": ("full_bayes(model(20, 10)), grouped(20, 10**4)", "given[0].predict(given[1])"),
    "many": (
        "grouped(20, 100), np.eye(2000)",
        "rb.fit_many('~ x + (1 | g)', given[0], outcomes=given[1], fit='fb')",
    ),
    "shrink": ("np.random.normal(0, 3, 5 * 10**6)", "rb.shrink.npmle(given, 1)"),
}


def output_of(script):
    imports = "import robbins as rb\nfrom small_fits import family_model, full_bayes, grouped\n"
    command = [sys.executable, "-c", imports + script]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True, timeout=30)


def test_a_forked_pool_can_fit_after_its_parent():
    assert output_of(FORK) == "True\n"


def figures(model):
    return rb.fit_eb(model).coef().to_numpy(), full_bayes(model, draws=200).coef().to_numpy()


@pytest.mark.filterwarnings("ignore::robbins.ConvergenceWarning")
@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))]
)
def test_threads_and_spawned_workers_share_models(pool):
    models = [family_model(family, grouped(100, 20)) for family in ("poisson", "bernoulli")] * 3
    with pool(2) as workers:
        np.testing.assert_equal(list(workers.map(figures, models)), list(map(figures, models)))


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
@pytest.mark.parametrize(("threads", "expected"), [(None, 3), (5, 5), (1, 0)])
def test_the_number_of_threads_is_the_option_or_else_the_variable(monkeypatch, threads, expected):
    monkeypatch.setenv("RAYON_NUM_THREADS", "3")
    assert int(output_of(THREADS.format(threads=threads))) == expected


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_and_the_next_fit_works(name):
    given, call = LONG_CALLS[name]
    script = INTERRUPT.format(given=given, call=call)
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
