"""What every suite shares: its command line, its table and its exit status."""

import argparse
import os
import re
import statistics
import sys
import time
from importlib.metadata import version

import cpuinfo
from tabulate import tabulate


def parser(description, timed=True):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--only", default="", metavar="REGEX", help="the workloads to run")
    if timed:
        result.add_argument("--alone", action="store_true", help="time robbins without its peers")
    return result


def chosen(workloads, pattern):
    for workload in workloads:
        if re.search(pattern, workload.name):
            print(f"running {workload.name}", file=sys.stderr)
            yield workload


def repeat(call, seconds):
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return times, result


def best_of(call, seconds=2):
    """The shortest time in milliseconds of the calls that fit in `seconds`, and the last result."""
    times, result = repeat(call, seconds)
    return 1000 * min(times), result


def median_of(call):
    """The median time in seconds of the calls that fit in one, and the last result."""
    times, result = repeat(call, 1)
    return statistics.median(times), result


def heading(title, method, packages, programs=()):
    versions = [f"{package} {version(package)}" for package in ["robbins", *packages]]
    hardware = f"{cpuinfo.get_cpu_info()['brand_raw']}, {os.cpu_count()} cores"
    print(f"## {title}\n\n{method}\n{hardware}; {', '.join([*versions, *programs])}.\n", flush=True)


def shown(row):
    """Reports a row as soon as it is known, ahead of its table."""
    print(", ".join(f"{key}: {rounded(value)}" for key, value in row.items()), file=sys.stderr)
    return row


def table(rows):
    cells = [{key: rounded(value) for key, value in row.items()} for row in rows]
    print(tabulate(cells, headers="keys", tablefmt="github", disable_numparse=True), end="\n\n")


def rounded(value):
    if not isinstance(value, float):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def require_agreement(label, gap, limit, unit):
    """Ends the suite, since the time to a wrong answer means nothing. A NaN gap fails too."""
    if not gap <= limit:
        sys.exit(f"{label}: the answers differ by {gap:.3g} {unit}, and the limit is {limit}")
