"""Frames and files as people have them give the clean frame's result, or name the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_fits import every_fit, grouped

import robbins as rb

SITES = np.array(["Zürich", "Genève", "東京", "St. Gallen", "a,b", 'say "x"', "<b>", "O'Neil"])
CLEAN = grouped(8, 10).assign(
    g=lambda frame: SITES[frame.g],
    x=lambda frame: (1000 * frame.x).round(),
    y=lambda frame: (1500 + 400 * frame.y).round(2),
)[["y", "x", "colour", "g"]]
FORMULA = "y ~ x + colour + (1 | g)"
CSV = CLEAN.to_csv(index=False)
HEADER, *LINES = CSV.splitlines()
DAYS = pd.date_range("2024", periods=len(CLEAN))
READERS = {"pandas": pd.read_csv, "polars": pl.read_csv}


def figures(frame, formula=FORMULA, fit=rb.fit_eb):
    result = fit(rb.Model(formula, frame))
    return pd.concat([result.coef(), result.groups().iloc[:, :4]]).to_numpy()


def read(reader, text):
    return READERS[reader](io.BytesIO(text.encode()))


def with_cell(column, value):
    return CLEAN.astype(object).assign(**{column: CLEAN[column].mask(CLEAN.index == 5, value)})


@every_fit
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"g": "category", "colour": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"x": pd.SparseDtype(float, 0)}),
        lambda frame: frame.set_index(["g", "colour"], drop=False),
        pl.from_pandas,
        lambda frame: pl.concat(pl.from_pandas(frame).iter_slices(7), rechunk=False),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda frame: frame.to_dict("list"),
    ],
)
def test_every_kind_of_frame_gives_the_same_fit(fit, convert):
    assert_array_equal(figures(convert(CLEAN), fit=fit), figures(CLEAN, fit=fit))


@pytest.mark.parametrize("name", ["größe", "年齢", "dose (mg/kg)", "a~b | c", " x ", "2020", "log"])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("column", ["y", "x", "colour", "g"])
def test_any_name_works_in_backticks(name, make, column):
    formula = FORMULA.replace(column, f"`{name}`")
    assert_array_equal(figures(make(CLEAN.rename(columns={column: name})), formula), figures(CLEAN))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_dates_are_labels_of_groups(make):
    days = pd.Timestamp("2024-02-26") + pd.to_timedelta(pd.factorize(CLEAN.g, sort=True)[0], "D")
    assert_array_equal(figures(make(CLEAN.assign(g=days))), figures(CLEAN))
    with pytest.raises(rb.InputError, match='"x" holds dates'):
        rb.Model(FORMULA, make(CLEAN.assign(x=days)))


@every_fit
def test_groups_of_one_row_are_shrunk_the_most(fit):
    frame = CLEAN.assign(g=CLEAN.g.mask(CLEAN.index == 0, "alone"))
    assert fit(rb.Model(FORMULA, frame)).groups()["shrinkage"].idxmax() == "alone"


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        (FORMULA, CLEAN.assign(g="only"), "single group"),
        (FORMULA, CLEAN.assign(g=CLEAN.index), "has one row"),
        ("y ~ poly(x, 3) * colour", CLEAN.head(7), "7 rows cannot identify"),
        (FORMULA, CLEAN.assign(colour="red"), "colour"),
    ],
)
def test_too_little_data_is_named(formula, frame, message):
    with pytest.raises(rb.RobbinsError, match=message):
        rb.Model(formula, frame)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV,
        CSV.replace("\n", "\r\n"),
        CLEAN.to_csv(),
        CLEAN.to_csv(index=False, quoting=1),
        CLEAN.to_csv(index=False, float_format="%.8e"),
        CLEAN.assign(notes=None).to_csv(index=False),
    ],
    ids=["bom", "crlf", "index", "quoted", "scientific", "empty column"],
)
def test_ordinary_files_give_the_clean_result(reader, text):
    assert_allclose(figures(read(reader, text)), figures(CLEAN), rtol=1e-9)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("extra", [",,,", "123456.5,,,"])
def test_empty_rows_and_totals_are_left_out_with_a_warning(reader, extra):
    with pytest.warns(rb.DataWarning, match=r"\b2\b.* rows"):
        found = figures(read(reader, "\n".join([HEADER, extra, *LINES, extra])))
    assert_allclose(found, figures(CLEAN), rtol=1e-9)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.assign(g=1).round().to_csv(index=False, sep=";"), 'unknown column "[xyg]".*y;x'),
        (CSV.replace("y,x", "y, x", 1), 'did you mean " x"'),
        (CSV.replace("y,x", "Y,x", 1), 'did you mean "Y"'),
        ("Trial 7,,,\n" + CSV, "unknown column.*Trial 7"),
        (CSV + HEADER, '"[xy]"'),
        (CLEAN.assign(x=CLEAN.x.map("{:,.0f}".format)).to_csv(), '"x".*look like numbers'),
        (CLEAN.assign(x=CLEAN.x.map("${:.2f}".format)).to_csv(), '"x".*look like numbers'),
        (CLEAN.assign(x=CLEAN.x.map("{:.0f} mg".format)).to_csv(), '"x".*look like numbers'),
        (CLEAN.assign(y=CLEAN.y.astype(str).str.replace(".", ",")).to_csv(), '"y"'),
        (with_cell("x", "#DIV/0!").to_csv(), "#DIV/0!"),
        (with_cell("x", "<5").to_csv(), "<5"),
        (with_cell("y", "-").to_csv(), '"y".*"-"'),
        (CLEAN.assign(x=DAYS).to_csv(), '"x".*dates.*2024-01'),
        (CLEAN.assign(x=DAYS.strftime("%b %d, %Y")).to_csv(), '"x".*dates.*Feb'),
    ],
    ids=lambda value: value[:24],
)
def test_files_that_were_misread_are_named(reader, text, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Model(FORMULA, read(reader, text))


@pytest.mark.parametrize("column", ["colour", "g"])
@pytest.mark.parametrize("mark", ["NA", "N/A", "null", "#N/A", " "])
def test_a_label_that_may_mean_missing_is_shown(column, mark):
    with pytest.warns(rb.DataWarning, match=f'"{column}".*"{mark}"'):
        rb.Model(FORMULA, read("polars", with_cell(column, mark).to_csv()))


@pytest.mark.parametrize("reader", [pd.read_excel, pl.read_excel], ids=READERS)
def test_spreadsheets(reader):
    def sheet(frame, **options):
        frame.to_excel(file := io.BytesIO(), index=False, **options)
        return reader(io.BytesIO(file.getvalue()))

    assert_allclose(figures(sheet(CLEAN)), figures(CLEAN), rtol=1e-9)
    with pytest.raises(rb.InputError, match="see note"):
        rb.Model(FORMULA, sheet(with_cell("x", "see note")))
    with pytest.warns(rb.DataWarning, match=r"\b72\b.* rows"):
        rb.Model("y ~ x", sheet(CLEAN.assign(x=CLEAN.x.where(CLEAN.index % 10 == 0))))


def test_a_label_typed_as_a_number_and_as_text_is_shown():
    frame = CLEAN.assign(g=np.resize(np.array([1, 2, "2", 3, "x"], object), len(CLEAN)))
    with pytest.warns(rb.DataWarning, match='"g".*"2"'):
        rb.Model(FORMULA, frame)


@pytest.mark.parametrize("spelling", ["Zu\u0308rich", "Zürich."])
def test_two_spellings_of_one_label_are_shown(spelling):
    with pytest.warns(rb.DataWarning, match="rich"):
        rb.Model(FORMULA, with_cell("g", spelling))
