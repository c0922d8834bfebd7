"""Peak resident megabytes above those held once the frame is loaded, each in a fresh process.

EB is `Model`, `fit_eb` and `coef`; FB is `Model` and `fit_fb`. The ratio is that peak, less the
draws, over the frame's size, and the target is its upper limit. Needs Linux with glibc.
"""

import ctypes
import multiprocessing
import re
from pathlib import Path

import suite
import workloads

import robbins as rb

MEGABYTE = 1e6


def fit_eb(model):
    rb.fit_eb(model).coef()
    return {}


def fit_fb(model):
    return rb.fit_fb(model, chains=4, draws=1000, seed=1).draws


# Each fit returns its draws. The number is the power of ten of its workloads' rows.
FITS = {"EB": (fit_eb, 6), "FB": (fit_fb, 5)}


def peak():
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / MEGABYTE


def peak_of(call):
    """The result of `call`, and the most megabytes that it held."""
    # Memory freed since loading would otherwise be reused without being counted.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    return call(), peak() - before


def in_fresh_process(call, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(call, arguments)


def measure(label, workload):
    frame = workload.load()
    size = frame.memory_usage(deep=True).sum() / MEGABYTE
    draws, used = peak_of(lambda: FITS[label][0](workload.model(frame)))
    kept = sum(values.nbytes for values in draws.values()) / MEGABYTE
    row = {"workload": workload.name, "fit": label, "input": size, "draws": kept, "peak": used}
    return suite.shown(row | {"ratio": (used - kept) / size})


if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Memory", __doc__, ["pandas"])
    suite.table(
        in_fresh_process(measure, label, workload) | {"target": 3}
        for label, (_, exponent) in FITS.items()
        for workload in suite.chosen(workloads.simulations(exponent), options.only)
    )
