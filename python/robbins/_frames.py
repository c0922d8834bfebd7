"""Reads the named columns of any frame into arrays that the extension borrows."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from robbins.errors import InputError

if TYPE_CHECKING:
    import narwhals as nw
    import pandas as pd

# Codes (negative where missing), their labels, and whether the column was declared categorical.
Factor: TypeAlias = tuple[NDArray[np.int32], list[Any], bool]
# A C- or Fortran-ordered matrix and the position of one of its columns.
MatrixColumn: TypeAlias = tuple[NDArray[np.float64], int]
Column: TypeAlias = NDArray[np.float64] | NDArray[np.int64] | Factor | MatrixColumn
# The number of rows, the columns, and the names to suggest if a column was not found.
Payload: TypeAlias = tuple[int, list[tuple[str, Column]], list[str]]

MISSING_INTEGER = -(2**63)


def read_frame(frame: object, names: Sequence[str]) -> Payload:
    """Converts the columns in `names`, without copying contiguous float64 or int64 data.

    A name that the frame lacks is left out. The extension reports it when it is asked for, with
    the nearest match.
    """
    table: Any = frame
    # Wrapping a pandas frame in narwhals takes longer than fitting a small model to it.
    if not (_is_pandas(frame, "DataFrame") or isinstance(frame, Mapping)):
        table = _wrap(frame)
    is_mapping = isinstance(table, Mapping)
    keys = _by_name(table if is_mapping else table.columns)
    wanted = dict.fromkeys(names)
    columns = [(name, read_column(name, table[keys[name]])) for name in wanted if name in keys]
    rows = _common_length(table, [keys[name] for name, _ in columns]) if is_mapping else len(table)
    return rows, columns, [] if len(columns) == len(wanted) else list(keys)


def read_column(name: str, values: Any) -> Column:
    """Converts one array, list or series. `name` is for messages."""
    if type(values) is np.ndarray:
        return _from_numpy(name, values)
    if _is_pandas(values, "Series") or _is_pandas(values, "Index"):
        return _from_pandas(name, values.array)
    if (pandas := sys.modules.get("pandas")) and isinstance(
        values, pandas.api.extensions.ExtensionArray
    ):
        return _from_pandas(name, values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple | range):
        return _from_objects(name, np.fromiter(values, dtype=object, count=len(values)))

    import narwhals as nw

    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_narwhals(name, series)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.Array):
        return read_column(name, arrow.chunked_array([values]))
    return _from_numpy(name, np.asarray(values))


def read_numbers(name: str, values: Any) -> NDArray[np.float64] | NDArray[np.int64]:
    """As `read_column`, for a column that must be numeric. A missing value is NaN."""
    column = read_column(name, values)
    if isinstance(column, np.ndarray):
        if column is not values and column.dtype == np.int64 and MISSING_INTEGER in column:
            return np.where(column == MISSING_INTEGER, np.nan, column)
        return column
    codes, labels = cast("Factor", column)[:2]
    if wrong := [label for label in labels if not isinstance(label, int | float)]:
        raise InputError(f"{name} must hold numbers, but has {wrong[0]!r}")
    return np.append(np.array(labels, dtype=np.float64), np.nan)[codes]


def read_matrix(name: str, values: Any) -> NDArray[Any]:
    """An array with a row for each observation. One of one dimension is a single column."""
    try:
        is_masked = isinstance(values, np.ma.MaskedArray)
        matrix = np.ma.filled(values.astype(float), np.nan) if is_masked else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix: {error}") from None
    if matrix.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, but has shape {matrix.shape}")
    return matrix if matrix.ndim == 2 else matrix[:, np.newaxis]


def row_index(frame: Any) -> pd.Index[Any] | None:
    """The index of a pandas frame or series. Others have none."""
    is_indexed = _is_pandas(frame, "DataFrame") or _is_pandas(frame, "Series")
    index: pd.Index[Any] | None = frame.index if is_indexed else None
    return index


def _is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def _wrap(frame: Any) -> nw.DataFrame[Any]:
    import narwhals as nw

    if (arrow := sys.modules.get("pyarrow")) and isinstance(frame, arrow.RecordBatch):
        frame = arrow.table(frame)
    try:
        wrapped = nw.from_native(frame, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"two columns have the same name: {error}") from None
    if isinstance(wrapped, nw.DataFrame):
        return wrapped
    advice = "; collect it first" if isinstance(wrapped, nw.LazyFrame) else ""
    raise InputError(
        "the data must be a pandas, polars or Arrow frame, or a dict of arrays, "
        f"not {type(frame).__name__}{advice}"
    )


def _by_name(keys: Any) -> dict[str, Any]:
    """Each key under the name that a formula would call it."""
    listed = keys.tolist() if _is_pandas(keys, "Index") else list(keys)
    by_name = {str(key): key for key in listed}
    if len(by_name) < len(listed):
        [(name, _)] = Counter(map(str, listed)).most_common(1)
        raise InputError(f'two columns are named "{name}"')
    return by_name


def _common_length(table: Mapping[Any, Any], keys: list[Any]) -> int:
    if not keys and table:
        # A formula such as "~ 1" reads no column, but still has a row for each row of the data.
        keys = [next(iter(table))]
        read_column(str(keys[0]), table[keys[0]])
    lengths = {len(table[key]): key for key in keys}
    if len(lengths) > 1:
        found = ", ".join(f'"{key}" has {length}' for length, key in lengths.items())
        raise InputError(f"the columns differ in length: {found}")
    return next(iter(lengths), 0)


def _from_numpy(name: str, values: NDArray[Any]) -> Column:
    if values.ndim != 1:
        raise InputError(f'column "{name}" must have one dimension, but has shape {values.shape}')
    kind = values.dtype.kind
    if kind == "f":
        return _borrowable(values, np.float64)
    if kind in "iu":
        if kind == "u":
            _require_signed(name, values.max(initial=0))
        return _borrowable(values, np.int64)
    if kind == "b":
        return _factor(values, [False, True])
    if kind == "O":
        return _from_objects(name, values)
    if kind in "UT":
        return _factorize(name, values.astype(object))
    if kind == "M":
        import pandas as pd

        return _factorize(name, pd.DatetimeIndex(values))
    raise _unsupported(name, values.dtype)


def _from_objects(name: str, values: NDArray[np.object_]) -> Column:
    import pandas as pd

    if len(values) and isinstance(values[0], str):
        return _factorize(name, values)
    missing = pd.isna(values)
    inferred = pd.api.types.infer_dtype(values[~missing] if missing.any() else values)
    if inferred in ("floating", "mixed-integer-float", "decimal"):
        return np.where(missing, np.nan, values).astype(np.float64)
    if inferred != "integer":
        return _factorize(name, values)
    try:
        return np.where(missing, MISSING_INTEGER, values).astype(np.int64)
    except OverflowError:
        raise _too_large(name) from None


def _from_pandas(name: str, array: Any) -> Column:
    import pandas as pd

    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        # The bins that pandas.cut makes, and periods, are known by how they print.
        if isinstance(labels, pd.IntervalIndex | pd.PeriodIndex):
            labels = labels.astype(str)
        return _factor(array.codes, labels.tolist(), declared=True)
    if isinstance(dtype, pd.ArrowDtype):
        return read_column(name, array.__arrow_array__())
    if isinstance(dtype, pd.StringDtype | pd.DatetimeTZDtype):
        return _factorize(name, array)
    if isinstance(array, pd.arrays.BooleanArray):
        return _factor(array.to_numpy(np.int32, na_value=-1), [False, True])
    if isinstance(array, pd.arrays.IntegerArray):
        if dtype.kind == "u":
            _require_signed(name, array.to_numpy(np.uint64, na_value=0).max(initial=0))
        return _from_numpy(name, array.to_numpy(np.int64, na_value=MISSING_INTEGER))
    if isinstance(array, pd.arrays.FloatingArray):
        return _from_numpy(name, array.to_numpy(np.float64, na_value=np.nan))
    return _from_numpy(name, np.asarray(array))


def _from_narwhals(name: str, series: nw.Series[Any]) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if series.implementation.is_pandas_like():
        return _from_pandas(name, series.to_pandas().array)
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if dtype.is_integer():
        if dtype in (nw.UInt64, nw.Int128, nw.UInt128):
            _require_signed(name, max(series.max(), -series.min()))
        if series.null_count():
            series = series.cast(nw.Int64).fill_null(MISSING_INTEGER)
        return _from_numpy(
            name, (series if dtype == nw.Int64 else series.cast(nw.Int64)).to_numpy()
        )
    if dtype.is_numeric():
        return _from_numpy(
            name, (series if dtype.is_float() else series.cast(nw.Float64)).to_numpy()
        )
    if dtype == nw.Boolean:
        return _factor(series.cast(nw.Int32).fill_null(-1).to_numpy(), [False, True])
    if dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Date, nw.Datetime):
        raise _unsupported(name, dtype)
    # narwhals has no factorisation, so each library's own is used.
    factorize = _factorize_polars if series.implementation.is_polars() else _factorize_arrow
    codes, labels = factorize(series.to_native())
    return _factor(codes, labels, declared=dtype in (nw.Categorical, nw.Enum))


def _factorize_polars(series: Any) -> tuple[NDArray[Any], list[Any]]:
    polars = sys.modules["polars"]
    if series.dtype.is_temporal():
        labels = series.unique().drop_nulls().sort()
        codes = series.rank("dense").cast(polars.Int32) - 1
    else:
        if series.dtype != polars.Enum:
            series = series.cast(polars.String)
            series = series.cast(polars.Enum(series.unique().drop_nulls().sort()))
        labels = series.dtype.categories
        codes = series.to_physical().cast(polars.Int32)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy(), labels.to_list()


def _factorize_arrow(chunks: Any) -> tuple[NDArray[Any], list[Any]]:
    encoded = chunks.dictionary_encode().combine_chunks()
    return encoded.indices.cast("int32").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _factorize(name: str, values: Any) -> Factor:
    import pandas as pd

    try:
        codes, labels = pd.factorize(values)
    except TypeError as error:
        raise InputError(f'column "{name}" must hold one value in each row: {error}') from None
    return _factor(codes, labels.tolist())


def _factor(codes: NDArray[Any], labels: list[Any], *, declared: bool = False) -> Factor:
    return _borrowable(codes, np.int32), labels, declared


def _borrowable(values: NDArray[Any], dtype: type[Any]) -> NDArray[Any]:
    """The array itself if the extension can read it in place, or else a copy."""
    values = np.ascontiguousarray(values, dtype=dtype)
    return values if values.flags.aligned else values.copy()


def _require_signed(name: str, largest: int) -> None:
    if int(largest) >= 2**63:
        raise _too_large(name)


def _too_large(name: str) -> InputError:
    return InputError(
        f'column "{name}" has integers of 2**63 or more; convert labels to text, '
        "or quantities to floats"
    )


def _unsupported(name: str, dtype: object) -> InputError:
    return InputError(
        f'column "{name}" has type {dtype}; convert it to numbers, text, booleans or dates'
    )
