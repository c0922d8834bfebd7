"""What a batch is asked, and the call that answers it for one part of the data."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robbins import _core
from robbins._arguments import number, optional_text, refuse_unknown, seed_or_fresh, text
from robbins._display import label_index
from robbins._frames import read_frame, read_matrix, row_index
from robbins.batch._answers import Answers
from robbins.eb import eb_options, fit_eb
from robbins.errors import InputError
from robbins.fb import fb_options, fit_fb
from robbins.model import Model, specify
from robbins.questions import labelled_sums

if TYPE_CHECKING:
    import pandas as pd

COMPANIONS = "offset", "weights", "precision", "se", "trials"

_Sums = tuple[tuple[str, tuple[tuple[str, float], ...]], ...]


class Question(NamedTuple):
    kind: str
    outcome_and_slot: tuple[str | None, str] = (None, "mu")
    grouping_and_term: tuple[str | None, str | None] = (None, None)
    sums_and_threshold: tuple[_Sums, float] = ((), 0.0)


PARAMETERS = Question("parameters")


def choose(outcome: object = None, slot: object = "mu") -> tuple[str | None, str]:
    return optional_text("outcome", outcome), text("slot", slot)


def contrast_question(
    weights: object, threshold: object = 0, chosen: tuple[str | None, str] = (None, "mu")
) -> Question:
    sums = tuple((label, tuple(terms)) for label, terms in labelled_sums(weights))
    return Question("contrasts", chosen, sums_and_threshold=(sums, number("threshold", threshold)))


def group_question(
    name: object, term: object = None, chosen: tuple[str | None, str] = (None, "mu")
) -> Question:
    return Question("groups", chosen, (optional_text("name", name), optional_text("term", term)))


@dataclass(frozen=True)
class Part:
    """A frame with the name of the column that splits it, or with its matrices and their labels."""

    frame: Any
    by: str | None
    matrices: Mapping[str, Any]
    labels: pd.Index[Any] | None

    @classmethod
    def of(
        cls,
        frame: object,
        by: str | None,
        outcomes: Any,
        labels: Iterable[Any] | None,
        companions: Mapping[str, Any],
    ) -> Part:
        if by is not None:
            return cls(frame, by, {}, None)
        matrices = {"outcomes": outcomes, **companions}
        rows, columns = row_index(frame), _column_names(outcomes)
        for name, matrix in matrices.items():
            own_rows, own_columns = row_index(matrix), _column_names(matrix)
            if _is_reordered(rows, own_rows) or _is_reordered(columns, own_columns):
                raise InputError(
                    f"`{name}` is matched by position, but has its labels in another order: "
                    "reindex it first"
                )
        return cls(frame, None, matrices, columns if labels is None else label_index(list(labels)))

    def split(self) -> Any:
        if self.by is not None:
            return self.by
        (_, outcomes), *others = [(key, _matrix(key, own)) for key, own in self.matrices.items()]
        return outcomes, None if self.labels is None else self.labels.tolist(), others


def _column_names(matrix: Any) -> pd.Index[Any] | None:
    names = getattr(matrix, "column_names", getattr(matrix, "columns", None))
    return None if names is None else label_index(list(names))


def _is_reordered(first: pd.Index[Any] | None, second: pd.Index[Any] | None) -> bool:
    if first is None or second is None:
        return False
    return len(first) == len(second) and not first.equals(second) and bool(first.isin(second).all())


def _matrix(name: str, values: Any) -> tuple[Any, Any]:
    """The values with any sparse indices, borrowed where the extension can read their type."""
    sparse, indices = sys.modules.get("scipy.sparse"), None
    if sparse and sparse.issparse(values):
        values = values.tocsc()
        places = [
            np.require(part, requirements=["A", "C"]) for part in (values.indptr, values.indices)
        ]
        values, indices = values.data, (values.shape[0], places)
    matrix = read_matrix(name, values)
    if matrix.dtype == bool:
        return matrix.view(np.uint8), indices
    if matrix.dtype.char in "fdbBhHiIlLqQ" and matrix.dtype.isnative and matrix.flags.aligned:
        return matrix, indices
    if matrix.dtype.kind not in "fiuO":
        raise InputError(f"{name} must hold real numbers, but has type {matrix.dtype}")
    import pandas as pd

    try:
        return np.where(pd.isna(matrix), np.nan, matrix).astype(np.float64), indices
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The options of `function` that a batch passes on."""
    parameters = inspect.signature(function).parameters.values()
    own = "family", "threads", "progress"
    return {p.name: p.default for p in parameters if p.default is not p.empty and p.name not in own}


@dataclass(frozen=True)
class Job:
    """How to fit each model. It can be sent to another process."""

    formula: str | Sequence[str]
    settings: Mapping[str, Any]
    engine: tuple[Any, ...]
    seed: int | None
    threads: int | None

    @classmethod
    def of(
        cls,
        formula: str | Sequence[str],
        family: object,
        fit: str,
        options: Mapping[str, Any],
        threads: int | None,
    ) -> Job:
        if fit not in ("eb", "fb"):
            raise InputError(f'fit must be "eb" or "fb", not {fit!r}')
        model, engine = _defaults(Model.__init__), _defaults(fit_eb if fit == "eb" else fit_fb)
        refuse_unknown(f'fit_many with fit="{fit}"', options, [*model, *engine])
        for name, value in options.items():
            (model if name in model else engine)[name] = value
        if fit == "fb":
            engine["seed"] = seed_or_fresh(engine["seed"])
        checked = eb_options(**engine) if fit == "eb" else fb_options(**engine)
        return cls(formula, {**model, "family": family}, checked, engine["seed"], threads)

    def columns(self, part: Part) -> list[str]:
        return _core.batch_columns(specify(self.formula, **self.settings)[1], part.split())

    def run(
        self,
        part: Part,
        request: tuple[Sequence[Question], float],
        report: Callable[[int, int], None] | None = None,
    ) -> Answers:
        specification, split = specify(self.formula, **self.settings)[1], part.split()
        data = read_frame(part.frame, _core.batch_columns(specification, split)), split
        labels, status, tables, notes = _core.fit_many(
            specification, data, (self.engine, *request), self.threads, report
        )
        index = label_index(labels) if part.labels is None else part.labels
        answered = dict(zip(request[0], tables, strict=True))
        return Answers(index, status, answered, notes, specification.outcomes() > 1)
