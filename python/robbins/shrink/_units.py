"""The caller's arrays, in the forms that the extension borrows."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robbins import _core
from robbins._arguments import number, thread_count
from robbins._frames import read_matrix, read_numbers, row_index
from robbins.errors import InputError


class Units:
    """Observations and their sizes, each under the name that the caller knows it by."""

    def __init__(self, named: dict[str, Any], threads: int | None, covariates: Any = None) -> None:
        observed, size = (_values(name, values) for name, values in named.items())
        matrix = np.empty((0, 0)) if covariates is None else read_matrix("covariates", covariates)
        columns = [real_array(f"covariate {k}", column) for k, column in enumerate(matrix.T)]
        self.index, other = map(row_index, named.values())
        if self.index is not None and other is not None and not self.index.equals(other):
            raise InputError(f"{' and '.join(named)} have different indexes: align them first")
        self.arrays, self.threads = (observed, size, columns), thread_count(threads)

    @property
    def core(self) -> _core.Units:
        return _core.Units(self.arrays, self.threads)


def _values(name: str, values: Any) -> object:
    number = values.item() if isinstance(values, np.ndarray) and values.ndim == 0 else values
    return float(number) if isinstance(number, Real) else read_numbers(name, values)


def real_array(name: str, values: Any) -> NDArray[np.float64]:
    return np.asarray(read_numbers(name, values), dtype=np.float64)


def fixed_center(center: object) -> float | None:
    """The point to shrink towards, or None for the grand mean."""
    if not isinstance(center, str):
        return number("center", center)
    if center != "grand_mean":
        raise InputError(f'center must be "grand_mean" or a number, not "{center}"')
    return None
