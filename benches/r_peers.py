"""Runs the peers that live in R."""

import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd


def rscript(*arguments, seconds=0):
    """Stops it after `seconds`, unless that is 0."""
    limited = ["timeout", str(seconds), "Rscript", *arguments]
    command = ["micromamba", "run", "-p", os.environ["ROBBINS_PEERS_R"], *limited]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def version(package):
    return rscript("-e", f"cat('{package}', format(packageVersion('{package}')))")


def fit(package, call, frame, seconds=0):
    """The milliseconds of a call on the frame `d`, and the answers that regressions.R names."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "d.csv"), index=False)
        Path(folder, "call.R").write_text(call)
        rscript(Path(__file__).with_name("regressions.R"), package, folder, seconds=seconds)
        answers = pd.read_csv(Path(folder, "out.csv"), index_col="name")["value"]
    return answers["milliseconds"], answers
