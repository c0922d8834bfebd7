"""A pandas index as plain JSON values, and back."""

from __future__ import annotations

import base64
import datetime as dt
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def encode_index(index: pd.Index[Any]) -> dict[str, Any] | None:
    """The plain form of `index`, or None unless it gives back the same labels and types."""
    try:
        encoded = _encode(index)
        again = decode_index(encoded)
    except (TypeError, ValueError, KeyError):
        return None
    is_same = again.equals(index) and (again.dtype, again.names) == (index.dtype, index.names)
    return encoded if is_same else None


def _encode(index: Any) -> dict[str, Any]:
    return {"names": [_encode_label(name) for name in index.names], **_encode_values(index)}


def _encode_values(index: Any) -> dict[str, Any]:
    import pandas

    pd: Any = pandas
    if isinstance(index, pd.RangeIndex):
        return {"is": "range", "range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.MultiIndex):
        levels, codes = map(_encode, index.levels), map(_pack, index.codes)
        return {"is": "levels", "levels": list(levels), "codes": list(codes)}
    if isinstance(index, pd.CategoricalIndex):
        parts = {"categories": _encode(index.categories), "codes": _pack(index.codes)}
        return {"is": "categories", "ordered": bool(index.dtype.ordered), **parts}
    if isinstance(index, pd.IntervalIndex):
        return {
            "is": "intervals",
            "ends": [_encode(index.left), _encode(index.right)],
            "closed": index.closed,
        }
    if isinstance(index, pd.PeriodIndex):
        return {"is": "periods", "values": _pack(index.array.asi8), "dtype": str(index.dtype)}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        zone = getattr(index, "tz", None)
        values = _pack((index.tz_convert(None) if zone else index).to_numpy())
        return {"is": "times", "values": values, "zone": zone and str(zone), "step": index.freqstr}
    if isinstance(index.dtype, np.dtype) and index.dtype != object:
        return {"is": "numbers", "values": _pack(index.to_numpy())}
    labels = [_encode_label(label) for label in index.tolist()]
    dtype = f"string[{index.dtype.storage}]" if str(index.dtype) == "string" else str(index.dtype)
    return {"is": "labels", "labels": labels, "dtype": dtype}


def decode_index(encoded: dict[str, Any]) -> pd.Index[Any]:
    index: pd.Index[Any] = _decode_values(encoded)
    return index.set_names([_decode_label(name) for name in encoded["names"]])


def _decode_values(encoded: dict[str, Any]) -> Any:
    import pandas

    pd: Any = pandas
    match encoded:
        case {"is": "range", "range": bounds}:
            return pd.RangeIndex(*bounds)
        case {"is": "levels", "levels": levels, "codes": codes}:
            return pd.MultiIndex(list(map(decode_index, levels)), list(map(_unpack, codes)))
        case {"is": "categories", "categories": categories, "codes": codes, "ordered": ordered}:
            return pd.Index(
                pd.Categorical.from_codes(_unpack(codes), decode_index(categories), ordered)
            )
        case {"is": "intervals", "ends": [left, right], "closed": closed}:
            return pd.IntervalIndex.from_arrays(decode_index(left), decode_index(right), closed)
        case {"is": "periods", "values": values, "dtype": dtype}:
            return pd.Index(pd.arrays.PeriodArray(_unpack(values), dtype=dtype))
        case {"is": "times", "values": values, "zone": zone, "step": step}:
            times = pd.Index(_unpack(values))
            times = times.tz_localize("UTC").tz_convert(zone) if zone else times
            return type(times)(times, freq=step)
        case {"is": "numbers", "values": values}:
            return pd.Index(_unpack(values))
        case {"is": "labels", "labels": labels, "dtype": dtype}:
            return pd.Index(list(map(_decode_label, labels)), dtype=dtype, tupleize_cols=False)
    raise ValueError("an unknown kind of index")


def _pack(values: Any) -> list[str]:
    return [values.dtype.str, base64.b64encode(values.tobytes()).decode()]


def _unpack(packed: list[str]) -> Any:
    return np.frombuffer(base64.b64decode(packed[1]), packed[0]).copy()


def _encode_label(label: object) -> object:
    if label is None or type(label) in (str, int, float, bool):
        return label
    import pandas as pd

    if label is pd.NA:
        return {"missing": None}
    if isinstance(label, np.str_ | np.integer | np.float64 | np.bool_):
        return label.item()
    if type(label) is tuple:
        return [_encode_label(part) for part in label]
    if type(label) is dt.date:
        return {"date": label.isoformat()}
    raise TypeError(f"{label!r} is not a plain label")


def _decode_label(label: Any) -> Any:
    if isinstance(label, list):
        return tuple(map(_decode_label, label))
    if not isinstance(label, dict):
        return label
    import pandas as pd

    return pd.NA if "missing" in label else dt.date.fromisoformat(label["date"])
