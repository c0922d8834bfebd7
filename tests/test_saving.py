"""Fits come back from files and pickles unchanged, and bad files are refused."""

import copy
import datetime as dt
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import zlib
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from saved_fits import MODELS, SAVED, answers, fits, simulate, tables

import robbins as rb

FRAME = simulate()
unix_only = pytest.mark.skipif(os.name != "posix", reason="needs Unix files")


@pytest.fixture(scope="module")
def fit():
    return rb.fit_eb(rb.Model("y ~ x + (1 | g)", FRAME))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.robbins"


def reloaded(fit, path):
    fit.save(path)
    return rb.load(path)


def sealed(contents, version=1):
    body = b"\x89robbins" + version.to_bytes(4, "little") + contents
    return body + zlib.crc32(body).to_bytes(4, "little")


def everything(eb, fb):
    comparison = rb.compare(eb, fb)
    figures = comparison.distance.to_numpy().tobytes(), repr(comparison.risk), comparison.summary()
    return answers(eb, FRAME), answers(fb, FRAME), figures


def everything_in(folder):
    return everything(rb.load(folder / "eb"), rb.load(folder / "fb"))


@pytest.fixture(scope="module")
def fresh_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield pool


@pytest.mark.parametrize("name", MODELS)
def test_a_fresh_process_gives_the_same_bits(name, tmp_path, fresh_process):
    eb, fb = fits(name, FRAME)
    eb.save(tmp_path / "eb")
    fb.save(str(tmp_path / "fb"))
    assert fresh_process.apply_async(everything_in, [tmp_path]).get(120) == everything(eb, fb)


@pytest.mark.filterwarnings("ignore::robbins.RobbinsWarning")
@pytest.mark.parametrize("name", ["nested", "curves", "outcomes"])
def test_a_loaded_model_fits_again(name, path):
    eb, fb = fits(name, FRAME)
    again = rb.fit_eb(reloaded(fb, path).model)
    assert everything(again, fb) == everything(eb, fb)


@pytest.mark.parametrize(("method", "correction"), [("ml", "none"), ("reml", "inflate")])
def test_a_boundary_fit_keeps_its_notes_and_does_not_warn_again(method, correction, path):
    y = [9, 10, 11, 8, 10, 12, 7, 10, 13, 9.5, 10, 10.5, np.nan]
    frame = pd.DataFrame({"y": y, "g": np.arange(13) // 3})
    with pytest.warns(rb.DataWarning):
        model = rb.Model("y ~ (1 | g)", frame)
    with pytest.warns(rb.BoundaryWarning):
        fit = rb.fit_eb(model, method, correction)
    for again in (reloaded(fit, path), copy.deepcopy(fit)):
        assert again.notes
        assert answers(again, frame) == answers(fit, frame)


def test_arrays_and_a_fixed_upper_level(path):
    x = FRAME[["x", "z"]].to_numpy()
    model = rb.Model.from_arrays(FRAME["y"], x, FRAME["h"], names=["odd name", "z"])
    fit = rb.fit_fb(model, seed=2**64 - 1, fixed=rb.fit_eb(model))
    again = reloaded(fit, path)
    assert again.diagnostics.parameters["rhat"].isna().any()
    assert again.predict(x, groups="new").equals(fit.predict(x, groups="new"))
    new = pd.DataFrame({"odd name": [1.0], "z": [np.nan], "group": [2]})
    assert answers(again, new) == answers(fit, new)


def test_models_and_fits_pickle_copy_and_cross_processes(fresh_process):
    eb, fb = fits("slopes", FRAME)
    expected = everything(eb, fb)
    assert everything(*pickle.loads(pickle.dumps((eb, fb)))) == expected
    assert everything(copy.deepcopy(eb), copy.copy(fb)) == expected
    assert everything(fresh_process.apply_async(rb.fit_eb, [eb.model]).get(60), fb) == expected


ROWS = np.arange(len(FRAME))
INDEXES = {
    "range": pd.RangeIndex(500, 500 - 2 * len(ROWS), -2, name="row"),
    "repeats": pd.Index(ROWS // 2, dtype="uint8"),
    "floats": pd.Index(np.where(ROWS % 5, ROWS / 7, np.nan)),
    "flags": pd.Index(ROWS > 3),
    "text": pd.Index([f"é{row}" if row else None for row in ROWS], name=("a", 1)),
    "strings": pd.Index([None, *FRAME["g"][1:]], dtype="string[python]"),
    "nullable": pd.Index([None, *ROWS[1:]], dtype="Int64"),
    "mixed": pd.Index([1, "1", 1.5, None, (1, "a"), dt.date(2020, 1, 1)] * 20, dtype=object),
    "categories": pd.CategoricalIndex(FRAME["f"], ["red", "green", "blue"], ordered=True),
    "times": pd.date_range("2020-03-01", periods=len(ROWS), tz="Europe/Paris"),
    "durations": pd.to_timedelta(ROWS, "s"),
    "periods": pd.period_range("2020-01", periods=len(ROWS), freq="M"),
    "intervals": pd.interval_range(0, len(ROWS)),
    "levels": pd.MultiIndex.from_frame(FRAME[["day", "g", "other"]]),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_the_index_keeps_its_type(kind, path):
    fit = rb.fit_eb(rb.Model("y ~ x", FRAME.set_axis(INDEXES[kind])))
    pd.testing.assert_index_equal(reloaded(fit, path).predict().index, INDEXES[kind], exact=True)


def test_an_index_of_other_objects_is_dropped_with_a_warning_but_pickles(path):
    index = pd.Index([Decimal(int(row)) / 2 for row in ROWS])
    fit = rb.fit_eb(rb.Model("y ~ x", FRAME.set_axis(index)))
    with pytest.warns(rb.DataWarning, match="cannot hold the frame's index"):
        assert reloaded(fit, path).predict().index.tolist() == ROWS.tolist()
    assert copy.deepcopy(fit).predict().index.equals(index)


def test_a_truncation_or_a_changed_byte_is_refused(path):
    rb.fit_eb(rb.Model("y ~ 1", FRAME[:8])).save(path)
    whole = path.read_bytes()
    for at in [*range(16), *range(16, len(whole), 37), len(whole) - 1]:
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(data)
            with pytest.raises(rb.InputError, match=r"damaged|not saved by robbins|newer"):
                rb.load(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"y,x\n1,2\n", "not saved by robbins"),
        (pickle.dumps({"a": 1}), "not saved by robbins"),
        (sealed(b"\xa0", version=2), "format 2.*upgrade"),
        (sealed(b"\xa0"), "release: it is missing"),
        (sealed(b"\x81" * 5000 + b"\0"), "damaged"),
        *[(sealed(bytes([kind]) + b"\x0f" * 8), "damaged") for kind in (0x5B, 0x7B, 0x9B, 0xBB)],
    ],
    ids=range(9),
)
def test_foreign_newer_and_overlong_contents_are_refused(data, message, path):
    path.write_bytes(data)
    with pytest.raises(rb.InputError, match=message):
        rb.load(path)


def test_a_field_from_a_later_release_is_not_ignored(fit, path):
    fit.save(path)
    contents = path.read_bytes()[12:-4]
    path.write_bytes(sealed(bytes([contents[0] + 1]) + contents[1:] + b"\x65later\x01"))
    with pytest.raises(rb.InputError, match=r'newer release.*unknown field "later"'):
        rb.load(path)


def test_the_systems_errors_are_os_errors_and_leave_no_litter(fit, path, tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        rb.load(path)
    assert caught.value.filename == str(path)
    with pytest.raises(FileNotFoundError):
        fit.save(path / "fit")
    path.mkdir()
    with pytest.raises((IsADirectoryError, PermissionError)):
        fit.save(path)
    with pytest.raises(rb.InputError, match="path must be"):
        fit.save(3)
    assert list(tmp_path.iterdir()) == [path]


@unix_only
def test_a_save_that_runs_out_of_room_leaves_the_old_file(fit, path, tmp_path):
    fit.save(path)
    before = path.read_bytes()
    script = (
        "import resource, sys, robbins; fit = robbins.load(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); fit.save(sys.argv[1])"
    )
    result = subprocess.run(
        [sys.executable, "-B", "-c", script, path], capture_output=True, text=True
    )
    assert "OSError" in result.stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@unix_only
def test_links_and_permissions_stay_and_pipes_are_refused(fit, path, tmp_path):
    path.touch(0o600)
    (tmp_path / "link").symlink_to(path)
    fit.save(tmp_path / "link")
    assert rb.load(path).log_marginal == fit.log_marginal
    assert path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    for use in (fit.save, rb.load):
        with pytest.raises(rb.InputError, match="not a regular file"):
            use(tmp_path / "pipe")


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*.robbins")), ids=lambda path: path.stem)
def test_what_earlier_releases_saved_still_opens(saved):
    fit, expected = rb.load(saved), json.loads(saved.with_suffix(".json").read_text())
    found = tables(fit, pd.DataFrame(expected["frame"]).astype({"day": "datetime64[us]"}))
    for key, figures in expected["figures"].items():
        ours = found[key].head(6).to_numpy().tolist()
        np.testing.assert_allclose(ours, figures, rtol=1e-6, atol=1e-9, err_msg=key)
    assert fit.predict(outcome=next(iter(fit.model.slots))).index.names == ["site", "visit"]
    draws = fit.sample(20, seed=1) if isinstance(fit, rb.EbFit) else fit.draws
    assert all(np.isfinite(values).all() for values in draws.values())
