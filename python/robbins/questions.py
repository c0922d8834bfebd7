"""What is asked of a fit beyond its tables: contrasts, ranks, and shares of the variance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robbins import _core
from robbins._arguments import (
    choice,
    instance,
    known_keywords,
    number,
    optional_text,
    text,
    whole,
)
from robbins._display import ESTIMATES, label_index, table
from robbins.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Draws = Mapping[str, NDArray[np.float64]]
Weights = Mapping[str, float]

_TAILS = (*ESTIMATES, "p_above", "p_below")


class Questions(ABC):
    """The part of `Fit` that compares and combines its estimates."""

    _tables: _core.Tables

    @abstractmethod
    def _draws(self, seed: int | None) -> Draws:
        """The draws that `derive` works on."""

    @property
    def _questions(self) -> _core.Questions:
        return _core.Questions(self._tables)

    @known_keywords
    def contrast(
        self,
        weights: Weights | Iterable[Weights] | Mapping[str, Weights],
        threshold: float = 0,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """Weighted sums on the link scale, with `p_above` and `p_below` the `threshold`.

        Args:
            weights: Such as {"x": 1, "z": -1}; or a list of those, or a dict of them by label. A
                key is a term of `coef`, or a name among the draws such as "theta[school][A]".
        """
        labels, sums = zip(*labelled_sums(weights), strict=True)
        cut, chosen = number("threshold", threshold), choice(outcome, slot, level)
        values = self._questions.contrasts(sums, cut, chosen)
        return table(values, _TAILS, label_index(labels, "contrast"))

    @known_keywords
    def derive(
        self,
        function: Callable[[Draws], ArrayLike | Mapping[str, ArrayLike]],
        threshold: float = 0,
        level: float = 0.95,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Any function of the draws, with `p_above` and `p_below` the `threshold`.

        Args:
            function: Takes the mapping of draws. Returns an array shaped (chain, draw) or
                (chain, draw, k), or a dict of those by label.
            seed: For an EB fit's `sample`; 0 by default. An FB fit has its draws already.
        """
        if not callable(function):
            raise InputError(f"function must be callable, not {type(function).__name__}")
        cuts, draws = (number("threshold", threshold), number("level", level)), self._draws(seed)
        labels, rows = _derived_rows(function(draws), next(iter(draws.values())).shape)
        values = self._questions.summarise([str(label) for label in labels], rows, *cuts)
        return table(values, _TAILS, label_index(labels, "quantity"))

    def _league(
        self, name: object, term: object, chosen: _core._Choice
    ) -> tuple[_core._League, pd.Index[Any]]:
        league = optional_text("name", name), optional_text("term", term), chosen
        grouping, levels = self._questions.levels(league)
        return league, label_index(levels, grouping)

    @known_keywords
    def ranks(
        self,
        name: str | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
        term: str | None = None,
        *,
        descending: bool = False,
        top: int = 1,
    ) -> pd.DataFrame:
        """Each group's mean rank, and `p_top`, its probability of being among the first `top`.

        Rank 1 is the lowest of the values in `groups`, or if `descending` the highest.
        """
        league, index = self._league(name, term, choice(outcome, slot, level))
        order = instance("descending", descending, bool), whole("top", top, 1, len(index))
        return table(self._questions.ranks(league, order), (*ESTIMATES, "p_top"), index)

    @known_keywords
    def exceedance(
        self,
        threshold: float,
        name: str | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
        term: str | None = None,
        *,
        relative: bool = False,
    ) -> pd.DataFrame:
        """Each group's value, with `p_above` and `p_below` a `threshold` on the link scale.

        If `relative`, the value is the group's deviation from the population's. `lfsr` is always
        that deviation's local false sign rate, min(P(deviation >= 0), P(deviation <= 0)).
        """
        league, index = self._league(name, term, choice(outcome, slot, level))
        settings = number("threshold", threshold), instance("relative", relative, bool)
        return table(self._questions.exceedance(league, *settings), (*_TAILS, "lfsr"), index)

    @known_keywords
    def differences(
        self,
        name: str | None = None,
        level: float = 0.95,
        slot: str = "mu",
        outcome: str | None = None,
        term: str | None = None,
        *,
        pairs: Iterable[tuple[Any, Any]] | None = None,
        threshold: float = 0,
    ) -> pd.DataFrame:
        """The `first` group less the `second`, for `pairs` of labels or else for every pair."""
        import pandas as pd

        league, index = self._league(name, term, choice(outcome, slot, level))
        wanted = None if pairs is None else _places(pairs, index)
        places, values = self._questions.differences(league, wanted, number("threshold", threshold))
        sides = [index[side] for side in np.array(places, dtype=np.intp).reshape(-1, 2).T]
        return table(values, _TAILS, pd.MultiIndex.from_arrays(sides, names=["first", "second"]))

    @known_keywords
    def variance_fractions(
        self, level: float = 0.95, slot: str = "mu", outcome: str | None = None
    ) -> pd.DataFrame:
        """Each grouping's share of the variance that the covariates leave, and its `variance`.

        All is on the link scale, with slopes averaged over the rows. There is a "residual" row for
        an outcome with a `sigma` or `se` and the identity link, and for a Bernoulli or binomial one
        with a logit, probit or cloglog link. Otherwise the groupings share the whole.
        """
        sources, values = self._questions.variance_fractions(choice(outcome, slot, level))
        return table(values, (*ESTIMATES, "variance"), label_index(sources, "source"))

    @known_keywords
    def heterogeneity(self, level: float = 0.95, outcome: str | None = None) -> pd.DataFrame:
        """For a model with `se`: `tau2`, `I2` (from 0 to 1), `H2`, `new_study` and Cochran's `Q`.

        `new_study` is the true effect of a new study whose moderators are average. `Q` is a
        statistic of the data: it has no interval, and it alone has a `df` and a `p_value`.
        """
        chosen = optional_text("outcome", outcome), number("level", level)
        rows, test = self._questions.heterogeneity(*chosen)
        values = np.full((5, 6), np.nan)
        values[:4, :4], values[4, [0, 4, 5]] = rows, test
        index = label_index(["tau2", "I2", "H2", "new_study", "Q"], "measure")
        return table(values, (*ESTIMATES, "df", "p_value"), index)


def labelled_sums(weights: Any) -> list[tuple[str, list[tuple[str, float]]]]:
    example = 'weights must be like {"x": 1, "z": -1}, or a list or a dict of those'
    given: list[tuple[str | None, Any]] = [(None, weights)]
    if isinstance(weights, Mapping):
        if any(isinstance(value, Mapping) for value in weights.values()):
            given = [(text("a contrast's label", key), one) for key, one in weights.items()]
    elif isinstance(weights, Iterable):
        given = [(None, one) for one in weights]
    if not given or not all(isinstance(one, Mapping) for _, one in given):
        raise InputError(example)
    labelled = []
    for label, one in given:
        terms = [(text("a term", k), number(f'the weight of "{k}"', w)) for k, w in one.items()]
        labelled.append((_written(terms) if label is None else label, terms))
    return labelled


def _written(terms: list[tuple[str, float]]) -> str:
    """Such as "x - 2 z"."""
    parts = (
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{name}"
        for name, weight in terms
    )
    return " ".join(parts).removeprefix("+ ")


def _derived_rows(result: Any, shape: tuple[int, ...]) -> tuple[list[Any], NDArray[np.float64]]:
    """A label and a row of draws for each quantity in what a user's function returned."""
    is_named = isinstance(result, Mapping)
    labels: list[Any] = []
    rows = []
    for label, values in result.items() if is_named else [("value", result)]:
        array = np.asarray(values)
        if array.dtype.kind not in "fiub" or array.shape[:2] != shape or array.ndim > 3:
            raise InputError(
                f'"{label}" must be numbers shaped {shape}, as the draws are, with at most one '
                f"more axis; but it is {array.dtype} shaped {array.shape}"
            )
        if array.ndim == 2:
            labels.append(label)
        else:
            labels += [f"{label}[{k}]" if is_named else k for k in range(array.shape[2])]
        rows.append(np.atleast_3d(array).transpose(2, 0, 1).reshape(-1, shape[0] * shape[1]))
    if not labels:
        raise InputError("the function returned no quantities")
    return labels, np.ascontiguousarray(np.concatenate(rows), dtype=np.float64)


def _places(pairs: Any, index: pd.Index[Any]) -> list[list[int]]:
    """Where the two labels of each pair are in `index`."""
    listed = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    for pair in listed:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"pairs must be a list of (first, second) labels, but has {pair!r}")
    labels = [label for pair in listed for label in pair]
    places = index.get_indexer(label_index(labels))
    if (places < 0).any():
        known = ", ".join(map(repr, index[:5].tolist())) + (", ..." if len(index) > 5 else "")
        label = labels[int(places.argmin())]
        raise InputError(f'"{index.name}" has no group {label!r}; its labels are {known}')
    return [list(map(int, pair)) for pair in places.reshape(-1, 2)]
