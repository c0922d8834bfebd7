"""The questions that every kind of fit answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from robbins import _core
from robbins._arguments import known_keywords, number, optional_text, text
from robbins._display import ESTIMATES, Text, announce, block, paragraphs, table
from robbins._frames import label_index, row_index
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd


class Fit(ABC):
    """A fitted model. Its tables start with `estimate, sd, lower, upper`, in the user's units.

    Attributes:
        model: What was fitted.
        notes: What the fit has to say, including every warning that it gave.
    """

    def __init__(self, model: Model, tables: _core.Tables) -> None:
        self.model = model
        self.notes = announce(tables.notes(), depth=4)
        self._tables = tables

    @known_keywords
    def reference(self, level: float = 0.95, slot: str | None = None) -> pd.DataFrame:
        """theta_ref, the value for an average row on the link scale, by slot."""
        slots, _, values = self._tables.reference(
            optional_text("slot", slot), number("level", level)
        )
        return table(values, ESTIMATES, label_index(slots, "slot"))

    @known_keywords
    def coef(self, level: float = 0.95, slot: str = "mu") -> pd.DataFrame:
        """The coefficients by term. `Intercept` is the usual one, at covariates = 0."""
        _, terms, values = self._tables.coef(text("slot", slot), number("level", level))
        return table(values, ESTIMATES, label_index(terms, "term"))

    @known_keywords
    def scales(self, level: float = 0.95, slot: str = "mu") -> pd.DataFrame:
        """The SDs of the group effects, by group and term."""
        import pandas as pd

        groups, terms, values = self._tables.scales(text("slot", slot), number("level", level))
        index = pd.MultiIndex.from_arrays([groups, terms], names=["group", "term"])
        return table(values, ESTIMATES, index)

    @known_keywords
    def groups(
        self, name: str | None = None, level: float = 0.95, slot: str = "mu"
    ) -> pd.DataFrame:
        """Each group's anchor theta_g, by its label.

        The further columns are `deviation` from theta_ref; `n`, the rows counted by their weights;
        `raw`, the group's own estimate given the covariates' effects; and `shrinkage`, the weight
        of theta_ref in the estimate.
        """
        values = self._tables.groups(
            optional_text("name", name), text("slot", slot), number("level", level)
        )
        grouping = self.model._core.grouping()
        index = label_index(self.model._core.levels(), grouping[0] if grouping else None)
        return table(values, (*ESTIMATES, "deviation", "n", "raw", "shrinkage"), index)

    @known_keywords
    def predict(
        self,
        frame: object = None,
        kind: str = "mean",
        groups: str = "fitted",
        level: float = 0.95,
        slot: str = "mu",
    ) -> pd.DataFrame:
        """One prediction for each row of `frame`, or of the model's own data, with its index.

        Args:
            frame: New data. A row that lacks a value, or was left out of the fit, gets NaN.
            kind: "mean" of the outcome, or the predictor on the "link" scale.
            groups: "fitted" uses each row's group, and a new draw for an unseen one; "new" draws a
                group for every row; "zero" uses theta_ref.
        """
        request = text("kind", kind), text("groups", groups), text("slot", slot)
        options = (*request, number("level", level))
        if frame is None:
            return table(self._tables.predict(None, options), ESTIMATES, self.model._index)
        payload = self.model._read(frame, self._tables.prediction_columns(options))
        return table(self._tables.predict(payload, options), ESTIMATES, row_index(frame))

    @known_keywords
    def summary(self, level: float = 0.95) -> Text:
        """The fit on one screen."""
        parts = [
            f"{self._title()}\n{self.model._description()}\n{self._checks()}",
            block(
                f"Reference, on the link scale, with {100 * level:g}% intervals",
                self.reference(level),
            ),
        ]
        if len(coef := self.coef(level)) > 1:
            parts.append(block("Coefficients", coef))
        if len(scales := self.scales(level)):
            parts.append(block("Scales", scales))
        if (grouping := self.model._core.grouping()) and grouping[1] <= 10:
            parts.append(block(f"Groups: {grouping[0]}", self.groups(level=level)))
        return Text("\n\n".join(parts + paragraphs("Note", self.model.notes + self.notes)))

    @abstractmethod
    def _title(self) -> str:
        """The summary's line on how the fit was made."""

    @abstractmethod
    def _checks(self) -> str:
        """The summary's line on how it went."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model._description()}>"
