"""A model with its data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robbins import _core
from robbins._arguments import instance, known_keywords, number, optional_text, text, thread_count
from robbins._display import announce
from robbins._frames import Column, Payload, read_column, read_frame, read_matrix, row_index
from robbins.errors import InputError
from robbins.priors import Priors


class Model:
    """A hierarchical model and its data, checked and packed for `fit_eb` and `fit_fb`.

    Args:
        formula: Such as "score ~ age + (1 | school)".
        frame: A pandas, polars or Arrow frame, or a dict of arrays.
        family: "gaussian", "bernoulli", "binomial", "poisson" or "negative_binomial".
        se: The column of known standard errors, for "gaussian".
        trials: The column of trials, for "binomial".
        offset: A column that is added to the mean's predictor, on the link scale.
        weights: The column that says how many times each row counts.
        priors: Replacements for the default priors.
        anchor: The theta_g at which W has no effect; by default the intercept-only estimate.
        missing: "drop" leaves out incomplete rows with a warning; "raise" refuses them.
        threads: For packing the data; by default every core.
    """

    formula: str
    family: str
    notes: tuple[str, ...]

    @known_keywords
    def __init__(
        self,
        formula: str,
        frame: object,
        family: str = "gaussian",
        *,
        se: str | None = None,
        trials: str | None = None,
        offset: str | None = None,
        weights: str | None = None,
        priors: Priors | None = None,
        anchor: float | None = None,
        missing: str = "drop",
        threads: int | None = None,
    ) -> None:
        given = {"se": se, "trials": trials, "offset": offset, "weights": weights}
        special = {key: optional_text(f"{key}, a column's name,", given[key]) for key in given}
        names = _core.formula_columns(text("formula", formula))
        payload = read_frame(frame, names + [name for name in special.values() if name is not None])
        self.formula, self._index = formula, row_index(frame)
        self._matrix_names: list[str] | None = None
        options = {**special, "anchor": None if anchor is None else number("anchor", anchor)}
        self._build(formula, payload, options, (family, priors, missing, threads))

    @classmethod
    @known_keywords
    def from_arrays(
        cls,
        y: ArrayLike,
        x: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        family: str = "gaussian",
        *,
        names: Sequence[str] | None = None,
        se: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        priors: Priors | None = None,
        missing: str = "drop",
        threads: int | None = None,
    ) -> Model:
        """The model `y ~ x0 + x1 + ... + (1 | group)`, from arrays that are borrowed, not copied.

        `x` has a row for each observation and no column of ones; `names` names its columns.
        `groups` holds a label for each row. The other arrays mean what those columns do in `Model`.
        """
        model = cls.__new__(cls)
        arrays = {"se": se, "trials": trials, "offset": offset, "weights": weights}
        special = {key: None if values is None else key for key, values in arrays.items()}
        arrays = {"y": y, "group": groups, **arrays}
        present = {key: values for key, values in arrays.items() if values is not None}
        rows, columns, _ = read_frame(present, list(present))
        covariates = [] if x is None else matrix_columns(x, names)[1]
        terms = [name for name, _ in covariates]
        group = None if groups is None else "group"
        right = terms if group is None else [*terms, "(1 | group)"]
        model.formula = f"y ~ {' + '.join(right) or 1}"
        model._index, model._matrix_names = None, terms
        payload: Payload = (rows, columns + covariates, [])
        options = {**special, "anchor": None}
        model._build(("y", terms, group), payload, options, (family, priors, missing, threads))
        return model

    def _build(
        self,
        formula: str | tuple[str, list[str], str | None],
        payload: Payload,
        options: dict[str, Any],
        settings: tuple[str, Priors | None, str, int | None],
    ) -> None:
        self.family, priors, missing, threads = settings
        options["family"] = text("family", self.family)
        options["missing"] = text("missing", missing)
        options["priors"] = None if priors is None else instance("priors", priors, Priors)._encode()
        self._core = _core.Model(formula, payload, options, thread_count(threads))
        self.notes = announce(self._core.notes(), depth=3)

    def _read(self, frame: object, names: list[str]) -> Payload:
        """New data for a prediction. A model from arrays also takes a bare `x`."""
        if self._matrix_names is not None and isinstance(frame, np.ndarray):
            return (*matrix_columns(frame, self._matrix_names), [])
        return read_frame(frame, names)

    @property
    def rows(self) -> int:
        """The number of rows that enter a fit."""
        return self._core.rows()

    @property
    def anchor(self) -> float:
        """The value of theta_g at which W has no effect."""
        return self._core.anchor()

    def _description(self) -> str:
        grouping = self._core.grouping()
        groups = f" in {grouping[1]:,} groups" if grouping else ""
        return f"{self.formula}; {self.family}; {self.rows:,} rows{groups}"

    def __repr__(self) -> str:
        return f"<Model: {self._description()}>"


def matrix_columns(x: Any, names: Sequence[str] | None) -> tuple[int, list[tuple[str, Column]]]:
    """The rows and the named columns of `x`. C- or Fortran-ordered float64 is not copied."""
    matrix = read_matrix("x", x)
    if names is None:
        names = [str(name) for name in getattr(x, "columns", ())]
        names = names or [f"x{index}" for index in range(matrix.shape[1])]
    if isinstance(names, str) or len(names) != matrix.shape[1]:
        raise InputError(f"x has {matrix.shape[1]} columns, but the names are {names!r}")
    labels = [text("a column's name", name) for name in names]
    if matrix.dtype.kind not in "fiub":
        return len(matrix), [
            (name, read_column(name, matrix[:, k])) for k, name in enumerate(labels)
        ]
    matrix = np.require(matrix, np.float64, ["A"] if matrix.flags.forc else ["A", "C"])
    return len(matrix), [(name, (matrix, index)) for index, name in enumerate(labels)]
