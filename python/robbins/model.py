"""A model with its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins import _core
from robbins._arguments import (
    instance,
    known_keywords,
    optional_text,
    simulation,
    text,
    thread_count,
)
from robbins._display import Text, announce, paragraphs
from robbins._frames import Column, Payload, read_column, read_frame, read_matrix, row_index
from robbins._settings import ByOutcome, by_outcome
from robbins._storage import reduce
from robbins.errors import InputError
from robbins.priors import Priors


class Model:
    """A hierarchical model and its data, checked and packed for `fit_eb` and `fit_fb`.

    With several outcomes, each argument from `family` to `precision`, `anchor`, and each formula in
    `slots` can also be a dict by outcome. `family` can be a list too.

    Args:
        formula: Such as "score ~ age + (1 | school)" or "y1 + y2 ~ x", or a list of formulas.
        frame: A pandas, polars or Arrow frame, or a dict of arrays.
        family: Such as "gaussian", "bernoulli", "poisson", "beta" or "zero_inflated_poisson".
        slots: Terms for slots other than the mean's, such as {"sigma": "x + (1 | g)"}.
        link: The mean's link, in place of the family's own: "probit", "cloglog", "log", ...
        se: The column of known standard errors, for "gaussian".
        trials: The column of trials, for "binomial" and "beta_binomial".
        offset: A column that is added to the mean's predictor, on the link scale.
        precision: A column that divides each row's dispersion.
        weights: The column that says how many times each row counts.
        priors: Replacements for the default priors.
        anchor: The theta_g at which W has no effect; by default the intercept-only estimate.
        correlate_anchors: Whether one group's anchors are correlated across outcomes.
        correlate_residuals: Whether the residuals of Gaussian outcomes are correlated.
        missing: "drop" leaves out incomplete rows with a warning; "raise" refuses them.
        threads: For packing the data; by default every core.

    Attributes:
        formula: The formulas, joined by "; ".
        family: The outcomes' families, joined by ", " unless they are all the same.
        slots: For each outcome, the names of its slots.
    """

    formula: str
    family: str
    slots: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]

    @known_keywords
    def __init__(
        self,
        formula: str | Sequence[str],
        frame: object,
        family: ByOutcome[str] | Sequence[str] = "gaussian",
        *,
        slots: Mapping[str, ByOutcome[str]] | None = None,
        link: ByOutcome[str] | None = None,
        se: ByOutcome[str] | None = None,
        trials: ByOutcome[str] | None = None,
        offset: ByOutcome[str] | None = None,
        precision: ByOutcome[str] | None = None,
        weights: str | None = None,
        priors: Priors | None = None,
        anchor: ByOutcome[float] | None = None,
        correlate_anchors: bool = True,
        correlate_residuals: bool = True,
        missing: str = "drop",
        threads: int | None = None,
    ) -> None:
        columns = {"se": se, "trials": trials, "offset": offset, "precision": precision}
        self.formula, specification = specify(
            formula,
            slots,
            weights,
            priors,
            correlate_anchors,
            correlate_residuals,
            missing,
            family=family,
            link=link,
            anchor=anchor,
            **columns,
        )
        payload = read_frame(frame, specification.columns())
        self._index = row_index(frame)
        self._matrix_names: list[str] | None = None
        self._build(specification, payload, threads)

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
        link: str | None = None,
        se: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        precision: ArrayLike | None = None,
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
        arrays = {"se": se, "trials": trials, "offset": offset, "precision": precision}
        special = {key: None if values is None else key for key, values in arrays.items()}
        arrays = {"y": y, "group": groups, "weights": weights, **arrays}
        present = {key: values for key, values in arrays.items() if values is not None}
        rows, columns, _ = read_frame(present, list(present))
        covariates = [] if x is None else matrix_columns(x, names)[1]
        terms = [name for name, _ in covariates]
        group = None if groups is None else "group"
        right = terms if group is None else [*terms, "(1 | group)"]
        model.formula = f"y ~ {' + '.join(right) or 1}"
        model._index, model._matrix_names = None, terms
        payload: Payload = (rows, columns + covariates, [])
        options = {
            **by_outcome({"family": text("family", family), "link": link, **special}, None),
            "weights": None if weights is None else "weights",
            "correlate_anchors": True,
            "correlate_residuals": True,
        }
        model._build(_specify(("y", terms, group), options, priors, missing), payload, threads)
        return model

    def _build(
        self, specification: _core.Specification, payload: Payload, threads: int | None
    ) -> None:
        self._adopt(_core.Model(specification, payload, thread_count(threads)))

    def _adopt(self, core: _core.Model, quiet: bool = False) -> None:
        self._core = core
        outcomes = self._core.outcomes()
        self.slots = {name: tuple(slots) for name, _, slots in outcomes}
        families = [family for _, family, _ in outcomes]
        self.family = ", ".join(families if len(set(families)) > 1 else families[:1])
        self.notes = announce(self._core.notes(), depth=4, quiet=quiet)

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
    def anchor(self) -> float | dict[str, float]:
        """The theta_g at which the mean's W has no effect; by outcome if there are several."""
        anchors = self._core.anchors()
        return anchors[0] if len(anchors) == 1 else dict(zip(self.slots, anchors, strict=True))

    @known_keywords
    def simulate(
        self,
        draws: int = 200,
        seed: int | None = None,
        outcome: str | None = None,
        *,
        threads: int | None = None,
    ) -> NDArray[np.float64]:
        """Data sets from the prior, shaped (draw, input row), with NaN for rows left out.

        One seed gives every `outcome` its part of the same data sets. A flat prior is refused.
        """
        request = simulation(draws, seed, outcome)
        values = _core.simulate_prior(self._core, request, thread_count(threads))
        return values.reshape(request[0], -1)

    def _description(self) -> str:
        sizes = " and ".join(f"{size:,}" for _, size in self._core.groupings())
        groups = f" in {sizes} groups" if sizes else ""
        return f"{self.formula}; {self.family}; {self.rows:,} rows{groups}"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce(self._core, self)

    def __repr__(self) -> str:
        return f"<Model: {self._description()}>"

    def _repr_html_(self) -> str:
        slots = (f"Slots of {name}: {', '.join(own)}" for name, own in self.slots.items())
        groups = (f"Groups of {name}: {size:,}" for name, size in self._core.groupings())
        lines = [f"Model: {self.formula}", f"{self.family}; {self.rows:,} rows", *slots, *groups]
        return Text.of(["\n".join(lines), *paragraphs("Note", self.notes)])._repr_html_()


def specify(
    formula: object,
    slots: object,
    weights: object,
    priors: Priors | None,
    correlate_anchors: object,
    correlate_residuals: object,
    missing: str,
    **settings: object,
) -> tuple[str, _core.Specification]:
    """The formulas as one text, and the checked arguments of `Model`."""
    several = formula if isinstance(formula, list | tuple) else [formula]
    formulas = [text("formula", one) for one in several]
    options = {
        **by_outcome(settings, slots),
        "weights": optional_text("weights, a column's name,", weights),
        "correlate_anchors": instance("correlate_anchors", correlate_anchors, bool),
        "correlate_residuals": instance("correlate_residuals", correlate_residuals, bool),
    }
    return "; ".join(formulas), _specify(formulas, options, priors, missing)


def _specify(
    formula: list[str] | tuple[str, list[str], str | None],
    options: dict[str, Any],
    priors: Priors | None,
    missing: str,
) -> _core.Specification:
    encoded = None if priors is None else instance("priors", priors, Priors)._encode()
    return _core.Specification(
        formula, {**options, "missing": text("missing", missing), "priors": encoded}
    )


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
