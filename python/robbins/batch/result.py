"""The tables of many fits."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from robbins import _core, shrink
from robbins._arguments import known_keywords, number, optional_text, text
from robbins._progress import progress_bar
from robbins.batch._answers import Answers, View
from robbins.batch._job import (
    PARAMETERS,
    Job,
    Part,
    Question,
    choose,
    contrast_question,
    group_question,
)
from robbins.errors import InputError
from robbins.questions import Weights

if TYPE_CHECKING:
    import pandas as pd

_ESTIMATORS = "scale_mixture", "point_normal", "point_laplace", "normal", "npmle"


class Batch(ABC):
    """The result of `fit_many`. Its tables are pandas frames, or lazy Dask ones under Dask.

    Each is a single fit's table in long form, with the columns `model` and `term` first. A model
    that could not be fitted has no rows. The fits are not kept, so a `level`, a contrast, groups or
    smooths that `fit_many` was not given take another pass over the same data.

    Attributes:
        seed: The seed that gives the same random numbers again, if any are used.
    """

    def __init__(self, job: Job, request: tuple[Sequence[Question], float]) -> None:
        self._job, self._level, self.seed = job, request[1], job.seed
        self._first = self._run(request)
        self._answers = {(question, self._level): self._first for question in request[0]}

    @abstractmethod
    def _run(self, request: tuple[Sequence[Question], float]) -> Any:
        """Fits every model, or plans to."""

    @abstractmethod
    def _show(self, answers: Any, question: Question, view: View) -> Any:
        """One table of what `_run` gave."""

    @property
    @abstractmethod
    def status(self) -> Any:
        """A row for each model: `ok`, the `reason` if not, its checks and its other `notes`."""

    def _collect(self, *tables: Any) -> tuple[pd.DataFrame, ...]:
        return tables

    def _ask(self, question: Question, level: object, view: View) -> Any:
        key = question, self._level if level is None else number("level", level)
        if key not in self._answers:
            self._answers[key] = self._run(([question], key[1]))
        return self._show(self._answers[key], question, view)

    def _parameters(self, kind: str, chosen: tuple[Any, Any, Any], *labels: str) -> Any:
        level, slot, outcome = chosen
        names = {"outcome": optional_text("outcome", outcome), "slot": optional_text("slot", slot)}
        hidden = () if kind in ("reference", "coef") else ("df",)
        return self._ask(PARAMETERS, level, View({**names, "kind": kind}, labels, hidden))

    @known_keywords
    def reference(
        self, level: float | None = None, slot: str | None = None, outcome: str | None = None
    ) -> Any:
        """theta_ref, by slot."""
        return self._parameters("reference", (level, slot, outcome), "slot")

    @known_keywords
    def coef(self, level: float | None = None, slot: str = "mu", outcome: str | None = None) -> Any:
        """The coefficients, with `df`, the degrees of freedom of each interval."""
        return self._parameters("coef", (level, text("slot", slot), outcome))

    @known_keywords
    def scales(
        self, level: float | None = None, slot: str = "mu", outcome: str | None = None
    ) -> Any:
        """The SDs of the group effects."""
        return self._parameters("scales", (level, text("slot", slot), outcome), "group")

    @known_keywords
    def correlations(
        self, level: float | None = None, slot: str = "mu", outcome: str | None = None
    ) -> Any:
        """The correlations of those effects, and of residuals."""
        chosen = level, text("slot", slot), outcome
        return self._parameters("correlations", chosen, "other", "group")

    @known_keywords
    def smooths(
        self, level: float | None = None, slot: str = "mu", outcome: str | None = None
    ) -> Any:
        """Each smooth's scale and effective degrees of freedom."""
        return self._ask(Question("smooths", choose(outcome, slot)), level, View({"outcome": None}))

    @known_keywords
    def groups(
        self,
        name: str | None = None,
        level: float | None = None,
        slot: str = "mu",
        outcome: str | None = None,
        term: str | None = None,
    ) -> Any:
        """As `Fit.groups`, with each group's label in the column `level`."""
        question = group_question(name, term, choose(outcome, slot))
        return self._ask(question, level, View({}, ("group", "level")))

    @known_keywords
    def contrast(
        self,
        weights: Weights | Iterable[Weights] | Mapping[str, Weights],
        threshold: float = 0,
        level: float | None = None,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> Any:
        """As `Fit.contrast`, for every model, with each contrast's label as its `term`."""
        question = contrast_question(weights, threshold, choose(outcome, slot))
        return self._ask(question, level, View({}))

    @known_keywords
    def shrink(
        self,
        term: str | Weights,
        estimator: str = "scale_mixture",
        level: float | None = None,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """One coefficient, or one contrast, shrunk across the models that are ok.

        Its variances are moderated by `shrink.variances`, and then the `estimator` of `rb.shrink`
        gives the posteriors and `lfsr`. `attrs["prior"]` is the prior that it fitted.
        """
        if estimator not in _ESTIMATORS:
            raise InputError(f"the estimator must be one of {_ESTIMATORS}, not {estimator!r}")
        if isinstance(term, str):
            chosen = {"outcome": outcome, "slot": slot, "kind": "coef", "term": term}
            rows = self._ask(PARAMETERS, None, View(chosen))
        else:
            rows = self.contrast(term, slot=slot, outcome=outcome)
        rows, status = self._collect(rows, self.status)
        rows = rows[rows["model"].isin(status["model"][status["ok"]])].reset_index(drop=True)
        if rows.empty or rows["model"].duplicated().any():
            raise InputError(
                f"{term!r} must have one row for each model, but has {len(rows)} for "
                f"{status['ok'].sum()} that are ok: name one coefficient and outcome"
            )
        raw = [np.ascontiguousarray(rows[name]) for name in ("estimate", "sd", "df")]
        sd, df, se = _core.moderate(raw).T
        shrunk = getattr(shrink, estimator)(raw[0], se)
        posterior = shrunk.to_frame(self._level if level is None else level)
        result = rows[["model", "term"]].assign(
            **posterior, raw=raw[0], raw_sd=raw[1], moderated_sd=sd, df=df
        )
        result.attrs["prior"] = shrunk.prior.to_dict()
        return result


class LocalBatch(Batch):
    """A batch that was fitted in this process."""

    def __init__(
        self, job: Job, part: Part, request: tuple[Sequence[Question], float], progress: bool | None
    ) -> None:
        self._part, self._progress = part, progress
        super().__init__(job, request)
        self._first.announce(partial(warnings.warn, stacklevel=4))

    def _run(self, request: tuple[Sequence[Question], float]) -> Answers:
        with progress_bar(self._progress, "models") as report:
            answers = self._job.run(self._part, request, report)
        if hasattr(self, "_first") and not self._first.status().equals(answers.status()):
            raise InputError("the data were borrowed, and have been changed since `fit_many`")
        return answers

    def _show(self, answers: Answers, question: Question, view: View) -> pd.DataFrame:
        return answers.table(question, view, partial(warnings.warn, stacklevel=6))

    @cached_property
    def status(self) -> pd.DataFrame:
        answers: Answers = self._first
        return answers.status()

    def __repr__(self) -> str:
        return f"<Batch: {len(self.status):,} models, {self.status['ok'].sum():,} ok>"
