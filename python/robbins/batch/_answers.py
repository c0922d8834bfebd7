"""The extension's answers for some models, and the long tables that show them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from robbins._arguments import hint
from robbins.errors import DataWarning, InputError, RobbinsWarning

if TYPE_CHECKING:
    import pandas as pd

Warn = Callable[[str, type[Warning]], None]


@dataclass(frozen=True)
class View:
    """One table out of a question's answers.

    Attributes:
        where: The values that some of a row's labels must have.
        labels: Those that are shown, after the model and the term.
        hidden: The figures that are not.
    """

    where: Mapping[str, str | None]
    labels: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answers:
    labels: pd.Index[Any]
    checks: dict[str, Any]
    tables: dict[Any, dict[str, Any]]
    notes: list[tuple[str, str]]
    has_several_outcomes: bool

    def _tally(self, texts: list[tuple[int, str]], what: str) -> str:
        number, first = texts[0]
        counts = f"{len(texts):,} of {len(self.labels):,} models"
        return f'{counts} {what}; the first is "{self.labels[number]}": {first}'

    def announce(self, warn: Warn) -> None:
        for _, text in self.notes:
            warn(text, DataWarning)
        if self.checks["data"]:
            warn(self._tally(self.checks["data"], "have notes on their data"), DataWarning)
        if self.checks["reason"]:
            warn(
                self._tally(self.checks["reason"], "are not ok, as `status` shows"), RobbinsWarning
            )

    def status(self) -> pd.DataFrame:
        import pandas as pd

        def column(texts: list[tuple[int, str]]) -> pd.Index[Any]:
            places = np.zeros(len(self.labels), np.intp)
            places[[number for number, _ in texts]] = np.arange(1, len(texts) + 1)
            return pd.Index(["", *(text for _, text in texts)], dtype=str).take(places)

        reason, notes = column(self.checks["reason"]), column(self.checks["notes"])
        first = {"model": self.labels, "ok": np.asarray(reason == ""), "reason": reason}
        return pd.DataFrame({**first, **self.checks["figures"], "notes": notes})

    def table(self, question: object, view: View, warn: Warn) -> pd.DataFrame:
        import pandas as pd

        answer = self.tables[question]
        keys, failures = answer["keys"], answer["failures"]
        if failures and not keys["term"]:
            raise InputError(failures[0][1])
        if failures:
            warn(self._tally(failures, "have no rows in this table"), DataWarning)
        is_shown = np.ones(len(keys["term"]), bool)
        for name, value in view.where.items():
            if name != "kind" and value is not None and keys[name] and value not in keys[name]:
                known = list(dict.fromkeys(keys[name]))
                raise InputError(f'unknown {name} "{value}"; {hint(value, known)}')
            is_shown &= np.array([value in (own, None) for own in keys[name]], bool)
        rows = np.flatnonzero(is_shown[answer["places"]])
        outcome = ("outcome",) if self.has_several_outcomes and view.where else ()
        columns: dict[str, Any] = {"model": self.labels.take(answer["models"][rows])}
        for name in ("term", *outcome, *view.labels):
            labels = pd.Index(keys[name], dtype=None if name == "level" else str)
            columns[name] = labels.take(answer["places"][rows])
        for name, values in zip(answer["columns"], answer["values"].T, strict=True):
            if name not in view.hidden:
                columns[name] = values[rows]
        return pd.DataFrame(columns, copy=False)
