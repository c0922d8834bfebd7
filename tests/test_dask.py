"""Batches on a cluster of two worker processes give the local results."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pytest
import scipy.sparse
from batches import design, experiments, genes
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import robbins as rb

TERMS = "x + f + (1 | donor)"


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings)
    with cluster, Client(cluster) as client:
        yield client


def assert_same(computed, local):
    tables = [table.sort_values("model", kind="stable") for table in (computed, local)]
    tables = [table.reset_index(drop=True) for table in tables]
    assert_frame_equal(*tables, check_exact=True, check_dtype=False)


def test_a_dask_frame_gives_lazy_tables_that_go_to_parquet(client, tmp_path):
    frame, options = experiments(5), {"by": "trial", "fit": "fb", "seed": 1}
    local = rb.fit_many(f"y ~ {TERMS}", frame, "bernoulli", **options)
    spread = dd.from_pandas(frame, npartitions=3)
    lazy = rb.fit_many(f"y ~ {TERMS}", spread, "bernoulli", client=client, **options)
    assert isinstance(lazy.coef(), dd.DataFrame)
    lazy.coef().to_parquet(tmp_path / "coef", write_index=False)
    assert_same(pd.read_parquet(tmp_path / "coef"), local.coef())
    assert_same(lazy.status.compute(), local.status)
    assert_same(lazy.groups().compute(), local.groups().astype({"level": str}))


def test_series_pair_by_position_as_they_do_locally(client):
    frame = dict(experiments(3).items())
    frame["x"] = frame["x"].set_axis(frame["x"].index[::-1])
    local, lazy = (
        rb.fit_many(f"y ~ {TERMS}", frame, "bernoulli", by="trial", client=own)
        for own in (None, client)
    )
    assert_same(lazy.coef().compute(), local.coef())


@pytest.mark.parametrize("store", [lambda m: da.from_array(m, (50, 7)), scipy.sparse.csr_array])
def test_a_matrix_is_split_by_its_columns(client, store):
    counts = genes(30, "poisson")
    options = {"offset": genes(30, "gaussian") / 10, "labels": [f"g{k}" for k in range(30)]}
    local = rb.fit_many(f"~ {TERMS}", design(), "poisson", outcomes=counts, **options)
    lazy = rb.fit_many(
        f"~ {TERMS}", design(), "poisson", outcomes=store(counts), client=client, **options
    )
    assert_same(lazy.scales().compute(), local.scales())
    assert_same(lazy.contrast({"x": 2}).compute(), local.contrast({"x": 2}))
    assert_same(lazy.shrink("x"), local.shrink("x"))


def test_a_misspelt_column_is_an_error_at_once(client):
    with pytest.raises(rb.InputError, match='unknown column "xx"'):
        rb.fit_many("z ~ xx", experiments(2), by="trial", client=client)
    with pytest.raises(rb.InputError, match='unknown column "xx"'):
        rb.fit_many("~ xx", design(), outcomes=genes(2, "gaussian"), client=client)


@pytest.mark.filterwarnings("ignore::robbins.RobbinsWarning")
def test_the_results_survive_a_worker_that_is_killed_midway(client):
    options = {"outcomes": genes(96, "poisson"), "fit": "fb", "seed": 2}
    local = rb.fit_many(f"~ {TERMS}", design(), "poisson", **options)
    processes = client.run(os.getpid)
    lazy = rb.fit_many(f"~ {TERMS}", design(), "poisson", client=client, **options)

    def is_midway(address):
        held, running = client.has_what()[address], client.processing()[address]
        return running and any("announced" in str(key) for key in held)

    deadline, victim = time.monotonic() + 60, None
    while victim is None:
        assert time.monotonic() < deadline
        victim = next(filter(is_midway, processes), None)
    os.kill(processes[victim], signal.SIGKILL)
    assert_same(lazy.coef().compute(), local.coef())
    assert processes[victim] not in client.run(os.getpid).values()
