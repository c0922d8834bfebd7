"""Column coding against formulaic, and the reading of every kind of frame."""

import datetime as dt
import decimal
import itertools
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from robbins import InputError, _core
from robbins._display import label_index
from robbins._frames import read_frame, row_index


def design(formula, frame, weights=None):
    names = _core.formula_columns(formula) + ([weights] if weights else [])
    names, columns = _core.design_matrix(formula, read_frame(frame, names), weights)
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def oracle(formula, frame):
    functions = {"sqrt": np.sqrt, "log1p": np.log1p}
    return formulaic.model_matrix(formula, frame, context=functions).iloc[:, 1:]


def levels(frame):
    return _core.column_levels(read_frame(frame, ["g"]), "g")


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-10, atol=1e-12)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    rows = 120
    return pd.DataFrame(
        {
            "x": rng.gamma(3, size=rows),
            "z": rng.normal(size=rows),
            "i": rng.choice([1, 2, 10], rows),
            "tied": rng.integers(0, 12, rows).astype(float),
            "flag": rng.random(rows) < 0.5,
            "f": rng.choice(["b", "a", "C"], rows),
            "g": rng.choice(["Y", "N"], rows),
            "h": pd.Categorical(rng.choice(["low", "high"], rows), ["low", "high"]),
            "day": pd.to_datetime(rng.choice(["2020-01-31", "2019-12-01"], rows)),
            "odd name": rng.gamma(2, size=rows),
            "größe": rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize(
    "formula",
    [
        "x + i + flag + f + h",
        "x*f*g",
        "f:g:h",
        "x:f + z",
        "x:f:g + x",
        "x + z*f:g",
        "f/g/h",
        "(f + g)/x",
        "x/(f + g)",
        "(x + z):(f + g)",
        "(x + z + f + g)**2 - x:z",
        "(x + z + f + g)**3",
        "C(i) + C(flag) + C(tied) + C(day) + C(h):x",
        "log(x) + sqrt(x) + exp(z) + abs(z) + log10(x) + log2(x) + log1p(x) + log(x+1)",
        "I(x**2+ 1.50*(z-1)/(2*x)) + I(-x**2) + I((-x)**2) + I(x-(z-1)) + I(1e-3*x) + I((x*z)*i)",
        "I(x**-1) + I(2**z**2) + I(1e-7*x) + I(x/i/2) + I(x - -z)",
        "scale(x) + center(z) + scale(log(x)):f",
        "poly(x, 1) + poly(z, 5) + poly(tied, degree=2):g",
        "bs(x, df=3) + bs(z, df=8) + bs(tied, 6)",
        "bs(x, df=4):poly(z, 2)",
        "`odd name` + größe + `odd name`:f + log(`odd name`)",
    ],
)
def test_columns_equal_formulaics(data, formula):
    assert_same(design(formula, data), oracle(formula, data))


def test_contrasts_equal_formulaics_for_every_pair_of_interactions(data):
    terms = [":".join(t) for size in (1, 2, 3, 4) for t in itertools.combinations("fxgh", size)]
    for pair in itertools.permutations(terms, 2):
        formula = " + ".join(pair)
        assert_same(design(formula, data), oracle(formula, data))


def test_weights_act_like_repeated_rows(data):
    formula = "scale(x) + center(z) + poly(z, 3) + bs(x, df=7) + bs(tied, df=5) + f"
    counts = np.where(data.f == "C", 0, np.random.default_rng(2).integers(0, 5, len(data)))
    repeats = np.repeat(np.arange(len(data)), counts)
    weighted = design(formula, data.assign(w=counts), weights="w")
    assert_same(weighted.iloc[repeats], design(formula, data.iloc[repeats]))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: pa.concat_tables([pa.table(frame[:50]), pa.table(frame[50:])]),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.set_axis([0, 0, 1] * 40),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("series"),
        lambda frame: {name: frame[name].array for name in frame},
        lambda frame: {name: frame[name].to_numpy() for name in frame},
        lambda frame: {name: pa.array(frame[name]) for name in frame},
        lambda frame: pl.from_pandas(frame).to_dict(),
    ],
)
@pytest.mark.parametrize("holes", [False, True])
def test_every_kind_of_frame_gives_the_same_columns(data, convert, holes):
    formula = "x + i + C(i) + flag + f + C(day)"
    frame = data.astype({"i": "Int32", "flag": "boolean"}) if holes else data
    if holes:
        for row, name in enumerate(["x", "i", "flag", "f", "day"]):
            frame.loc[row, name] = None
    expected = design(formula, data[5:] if holes else data)
    converted = convert(frame)
    if holes and isinstance(converted, dict) and isinstance(converted["i"], np.ndarray):
        converted["i"] = frame.i.to_numpy(object)
    assert_same(design(formula, converted), expected)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": pd.Categorical(["10", "9", None], ["unused", "9", "10"])}),
        pl.DataFrame({"g": pl.Series(["10", "9", None], dtype=pl.Enum(["unused", "9", "10"]))}),
        pa.table({"g": pa.DictionaryArray.from_arrays([2, 1, None], ["unused", "9", "10"])}),
    ],
)
def test_a_categorical_keeps_its_order_and_drops_unused_levels(frame):
    assert list(design("g", frame)) == ["g[T.10]"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize(
    "labels",
    [
        [2**53, 2**53 + 1],
        [0.5, 2.0],
        [False, True],
        ["Z", "a"],
        [dt.date(1960, 1, 2), dt.date(2020, 1, 1)],
        [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, 0, 0, 1, 5)],
        [dt.datetime(2020, 1, day, tzinfo=dt.timezone(dt.timedelta(hours=2))) for day in (1, 2)],
    ],
)
def test_labels_come_back_in_their_type(make, labels):
    found = levels(make({"g": labels[::-1] * 2}))
    assert found == labels
    assert [type(label) for label in found] == [type(label) for label in labels]
    assert label_index(found, "g").get_loc(labels[1]) == 1


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([2**53 + 1, None], dtype="Int64"), [2**53 + 1]),
        (pd.array([3, None], dtype="UInt8"), [3]),
        (pl.Series([2**53 + 1, None]), [2**53 + 1]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["a", "b"]),
        (pl.Series([None, None]), []),
        (pa.array(["b", None], pa.string_view()), ["b"]),
        (pd.cut([1, 5], [0, 2, 10]), ["(0, 2]", "(2, 10]"]),
        (np.ma.array([1, 2], mask=[True, False]), [2]),
        (np.array(["b", "a"]), ["a", "b"]),
        ([decimal.Decimal("1.5"), None], [1.5]),
        (["b", float("nan"), None, pd.NA], ["b"]),
    ],
)
def test_less_common_columns(column, expected):
    assert levels({"g": column}) == expected


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_float64_and_int64_are_borrowed(make):
    frame = make({"x": np.arange(5.0), "i": np.arange(5), "unread": np.arange(5)})
    _, columns, _ = read_frame(frame, ["x", "i"])
    assert [name for name, _ in columns] == ["x", "i"]
    assert all(np.shares_memory(column, np.asarray(frame[name])) for name, column in columns)


def test_the_layout_of_an_array_does_not_matter():
    matrix = np.arange(12.0).reshape(4, 3)
    matrix.flags.writeable = False
    x = matrix[:, 1]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1)
    for values in [x, unaligned, *(x.astype(dtype) for dtype in ["f4", ">f8", "i1", "u8"])]:
        assert design("x", {"x": values}).x.tolist() == x.tolist()
    for whole in [matrix, np.asfortranarray(matrix)]:
        _, [column] = _core.design_matrix("x", (4, [("x", (whole, 1))], []))
        assert column.tolist() == x.tolist()


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        ("x", np.ones((2, 2)), "not ndarray"),
        ("x", pl.LazyFrame({"x": [1]}), "collect it first"),
        ("x", pd.DataFrame([[1, 2]], columns=["x", "x"]), 'two columns are named "x"'),
        ("x", pa.table([[1], [2]], names=["x", "x"]), "two columns"),
        ("x", {"x": np.ones((2, 2))}, "one dimension"),
        ("x", {"x": 1.0}, "one dimension"),
        ("x", {"x": [[1, 2], [3]]}, "one value in each row"),
        ("x + z", {"x": [1, 2], "z": [1]}, "differ in length"),
        ("x", {"x": np.array([1j])}, "complex128"),
        ("x", {"x": [b"a", b"b"]}, 'column "x".*bytes'),
        ("x", pd.DataFrame({"x": pd.to_timedelta([1], "D")}), "timedelta"),
        ("x", pl.DataFrame({"x": [[1]]}), "List"),
        ("x", {"x": np.array([2**63], dtype="u8")}, "convert labels to text"),
        ("x", {"x": [2**70]}, "convert labels to text"),
        ("x", {"x": [1, np.inf]}, "infinite in 1 row"),
        ("x", {"x": ["1,5", " 3.2", "12%", "n/a"]}, '"n/a", " 3.2", "1,5", "12%"'),
        ("x", {"x": [1.5, 2, "n/a"]}, "look like numbers"),
        ("x", {"x": [dt.date(2020, 1, 1)]}, "holds dates"),
        ("wieght", pd.DataFrame({"weight": [1]}), 'did you mean "weight"'),
    ],
)
def test_bad_data_are_named(formula, frame, message):
    with pytest.raises(InputError, match=message):
        design(formula, frame)


def test_numbers_as_text_are_labels_on_request():
    assert list(design("C(x)", {"x": ["1", "2"]})) == ["C(x)[T.2]"]
    assert list(design("x", {"x": ["18-24", "65+"]})) == ["x[T.65+]"]


def test_rows_are_counted_without_any_column(data):
    assert read_frame(data, [])[0] == read_frame(data.to_dict("list"), [])[0] == len(data)
    assert row_index(data) is data.index
    assert row_index({"x": [1]}) is None


def test_arrays_are_read_without_importing_a_frame_library():
    script = (
        "import sys, numpy; from robbins._frames import read_frame;"
        "read_frame({'x': numpy.ones(2)}, ['x']);"
        "assert not {'pandas', 'narwhals', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
