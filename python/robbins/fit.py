"""The questions that every kind of fit answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins import _core
from robbins._arguments import choice as _choice
from robbins._arguments import known_keywords, number, optional_text, text
from robbins._display import (
    ESTIMATES,
    Text,
    announce,
    block,
    label_index,
    label_levels,
    paragraphs,
    table,
)
from robbins._frames import row_index
from robbins._storage import Saveable
from robbins.checks import Checkable
from robbins.errors import InputError
from robbins.model import Model
from robbins.questions import Questions

if TYPE_CHECKING:
    import pandas as pd


class Fit(Checkable, Questions, Saveable, ABC):
    """A fitted model. Its tables start with `estimate, sd, lower, upper`, in the user's units.

    Attributes:
        model: What was fitted.
        notes: What the fit has to say, including every warning that it gave.
    """

    def __init__(self, model: Model, tables: _core.Tables, quiet: bool = False) -> None:
        self.model = model
        self.notes = announce(tables.notes(), depth=4, quiet=quiet)
        self._tables = tables

    def _table(
        self, rows: _core._Table, names: dict[str, int], by_outcome: bool = False
    ) -> pd.DataFrame:
        """`names` gives each level of the index its place among the rows' labels."""
        labels, values = rows
        if by_outcome and len(self.model.slots) > 1:
            names = {"outcome": 0, **names}
        return table(values, ESTIMATES, label_levels({key: labels[names[key]] for key in names}))

    @known_keywords
    def reference(
        self, level: float = 0.95, slot: str | None = None, outcome: str | None = None
    ) -> pd.DataFrame:
        """theta_ref, the value for an average row on the link scale, by slot.

        With several outcomes and no `outcome`, the index begins with a level that names it, as do
        those of `coef`, `scales` and `smooths`.
        """
        names = optional_text("outcome", outcome), optional_text("slot", slot)
        rows = self._tables.reference(*names, number("level", level))
        return self._table(rows, {"slot": 1}, outcome is None)

    @known_keywords
    def coef(
        self, level: float = 0.95, slot: str = "mu", outcome: str | None = None
    ) -> pd.DataFrame:
        """The coefficients by term. `Intercept` is the usual one, at covariates = 0."""
        rows = self._tables.coef(_choice(outcome, slot, level))
        return self._table(rows, {"term": 2}, outcome is None)

    @known_keywords
    def scales(
        self, level: float = 0.95, slot: str = "mu", outcome: str | None = None
    ) -> pd.DataFrame:
        """The SDs of the group effects, by group and term, for the covariates as given."""
        rows = self._tables.scales(_choice(outcome, slot, level))
        return self._table(rows, {"group": 1, "term": 2}, outcome is None)

    @known_keywords
    def correlations(
        self, level: float = 0.95, slot: str = "mu", outcome: str | None = None
    ) -> pd.DataFrame:
        """The correlations of those effects, and of Gaussian outcomes' "residual"s."""
        rows = self._tables.correlations(_choice(outcome, slot, level))
        return self._table(rows, {"group": 1, "term": 2, "other": 3})

    @known_keywords
    def smooths(
        self, level: float = 0.95, slot: str = "mu", outcome: str | None = None
    ) -> pd.DataFrame:
        """Each smooth's scale, and then `edf`, its effective degrees of freedom."""
        rows, edf = self._tables.smooths(_choice(outcome, slot, level))
        return self._table(rows, {"term": 2}, outcome is None).assign(edf=edf)

    @known_keywords
    def smooth(
        self,
        name: str | None = None,
        at: ArrayLike | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """One smooth's curve on the link scale, at the values `at` or at 100 over its range."""
        points = None if at is None else [number("at", x) for x in np.ravel(at)]
        choice = _choice(outcome, slot, level)
        argument, points, values = self._tables.smooth(optional_text("name", name), points, choice)
        return table(values, ESTIMATES, label_index(points, argument))

    @known_keywords
    def groups(
        self,
        name: str | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
        term: str | None = None,
    ) -> pd.DataFrame:
        """Each group's anchor theta_g, by its label; or its own coefficient for a `term`.

        The further columns are `deviation` from the population's; `n`, the rows counted by their
        weights; `raw`, the group's own estimate given everything else; and `shrinkage`, the weight
        of the population in the estimate.
        """
        names = optional_text("name", name), optional_text("term", term)
        grouping, levels, values = self._tables.groups(*names, _choice(outcome, slot, level))
        columns = *ESTIMATES, "deviation", "n", "raw", "shrinkage"
        return table(values, columns, label_index(levels, grouping))

    @known_keywords
    def predict(
        self,
        frame: object = None,
        kind: str = "mean",
        groups: str = "fitted",
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """One prediction for each row of `frame`, or of the model's own data, with its index.

        Args:
            frame: New data. A row that lacks a value, or was left out of the fit, gets NaN.
            kind: "mean" of the outcome, the predictor on the "link" scale, or a new "observation".
            groups: "fitted" uses each row's groups, and a new draw for an unseen one; "new" draws
                groups for every row; "zero" uses theta_ref; "average" averages over all groups.
        """
        options = text("kind", kind), text("groups", groups), _choice(outcome, slot, level)
        if frame is None:
            return table(self._tables.predict(None, options), ESTIMATES, self.model._index)
        payload = self.model._read(frame, self._tables.prediction_columns(options))
        return table(self._tables.predict(payload, options), ESTIMATES, row_index(frame))

    @known_keywords
    def summary(self, level: float = 0.95) -> Text:
        """The fit on one screen."""
        percent = 100 * number("level", level)
        title = f"Reference, on the link scale, with {percent:g}% intervals"
        parts = [
            f"{self._title()}\n{self.model._description()}\n{self._checks()}",
            block(title, self.reference(level)),
        ]
        for slot in dict.fromkeys(slot for own in self.model.slots.values() for slot in own):
            parts += self._slot_summary(slot, level)
        return Text.of(parts + paragraphs("Note", self.model.notes + self.notes))

    def _slot_summary(self, slot: str, level: float) -> list[str]:
        coef, scales = self.coef(level, slot), self.scales(level, slot)
        has_terms = any(coef.index.get_level_values("term") != "Intercept")
        tables = {
            "Coefficients": coef if has_terms else coef[:0],
            "Scales": scales[scales.index.get_level_values("group") != "smooth"],
            "Correlations": self.correlations(level, slot),
            "Smooths": self.smooths(level, slot),
        }
        if len(self.model.slots) == 1 and slot == "mu":
            for name, size in self.model._core.groupings():
                if size <= 10 and (name, "Intercept") in scales.index:
                    tables[f"Groups: {name}"] = self.groups(name, level)
        suffix = "" if slot == "mu" else f" of {slot}"
        return [block(title + suffix, rows) for title, rows in tables.items() if len(rows)]

    @abstractmethod
    def _title(self) -> str:
        """The summary's line on how the fit was made."""

    @abstractmethod
    def _checks(self) -> str:
        """The summary's line on how it went."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model._description()}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class SampledFit(Fit):
    """A fit that is made of draws.

    Attributes:
        seed: The seed that gives these draws again.
    """

    def __init__(self, model: Model, core: _core.FbFit | _core.ViFit, quiet: bool = False) -> None:
        super().__init__(model, core.tables(), quiet)
        self.seed = core.seed()
        self._core = core

    @cached_property
    def draws(self) -> Mapping[str, NDArray[np.float64]]:
        """Read-only arrays shaped (chain, draw), or (chain, draw, level) for group effects."""
        return self._core.draws()

    def _draws(self, seed: int | None) -> Mapping[str, NDArray[np.float64]]:
        if seed is not None:
            raise InputError("this fit has its draws already, so it takes no seed here")
        return self.draws
