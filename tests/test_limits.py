"""Past a limit, a call is refused at once with the size it needed, under a cap on memory."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import robbins as rb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
SPARE_BYTES = 2**30


def model(formula, rows=1000, **options):
    row = np.arange(rows)
    columns = {"y": np.sin(row), "x": np.cos(row), "z": np.cos(2 * row)}
    cycles = {f"c{levels}": row % levels for levels in (10, 40, 99, 101, 3001, 9001, 9007)}
    return rb.Model(formula, columns | cycles, threads=1, **options)


def load_sparse_file(folder):
    with open(folder / "huge", "wb") as file:
        file.write(b"\x89robbins")
        file.truncate(2**37)
    rb.load(folder / "huge")


WIDE = "W(C(c99), df=60) + (1 | c101)"
SPLINES = " + ".join(f"bs(x + {k}, df=200)" for k in range(12))
REFUSALS = {
    "200003 bytes.*100000": lambda _: model("y ~" + " x +" * 50_000),
    "32 deep": lambda _: model("y ~ " + "(" * 10_000 + "x" + ")" * 10_000),
    "5000 terms": lambda _: model("y ~ (" + " + ".join(f"v{k}" for k in range(40)) + ")**8"),
    "399960 columns": lambda _: model("y ~ x:C(c40):C(c99):C(c101)"),
    r"1000000 rows by 3000 columns would take 22\.4 GiB": lambda _: model("y ~ C(c3001)", 10**6),
    r"rows by 2400 columns would take 17\.9 GiB": lambda _: model(f"y ~ {SPLINES}", 10**6),
    "parameters, and the limit is 10000": lambda _: model(f"y + z ~ {WIDE}"),
    "40 outcomes.*32": lambda _: model(" + ".join(f"I(y + {k})" for k in range(40)) + " ~ x"),
    "40 effects.*32": lambda _: model("y ~ (1 + C(c40) | c101)", 10_000),
    "9001 effects.*618 MiB": lambda _: model("y ~ (1 | c9001) + (1 | c9007)", 50_000),
    r"400000000 draws by \d+ values.*GiB": lambda _: rb.fit_fb(model("y ~ x"), draws=10**8),
    r"1000000000 draws by \d+ values.*GiB": lambda _: rb.fit_vi(model("y ~ x"), draws=10**9),
    r"draws by \d+ values.*GiB": lambda _: rb.fit_eb(model("y ~ x")).sample(draws=10**9),
    "1000 rows by 10000000 draws": lambda _: rb.fit_eb(model("y ~ x")).simulate(10**7),
    r"128\.0 GiB, over the limit of 64": load_sparse_file,
}


def cap_memory():
    import resource

    rb.fit_fb(model("y ~ x + (1 | c10)")).coef()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)


def seconds_to_refuse(message, folder):
    start = time.process_time()
    with pytest.raises(rb.InputError, match=message):
        REFUSALS[message](folder)
    return time.process_time() - start


@pytest.fixture(scope="module")
def capped():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap_memory) as pool:
        yield pool


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_is_immediate_and_gives_the_size(capped, message, tmp_path):
    assert capped.submit(seconds_to_refuse, message, tmp_path).result(timeout=30) < 2
