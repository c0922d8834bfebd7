"""Turns the extension's figures and notes into tables, text and warnings."""

from __future__ import annotations

import functools
import html
import textwrap
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robbins.errors import BoundaryWarning, ConvergenceWarning, DataWarning

if TYPE_CHECKING:
    import pandas as pd

ESTIMATES = ("estimate", "sd", "lower", "upper")
WIDTH = 96
MOST_ROWS = 20

_WARNINGS = {"Data": DataWarning, "Boundary": BoundaryWarning, "Convergence": ConvergenceWarning}


class Text(str):
    """Text that a console or a notebook shows as it is, without quotes."""

    _parts: Sequence[str] = ()

    @classmethod
    def of(cls, parts: Sequence[str]) -> Text:
        """Paragraphs and blocks, with an empty line between each two."""
        whole = cls("\n\n".join(parts))
        whole._parts = parts
        return whole

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = "".join(map(_html, self._parts or [self]))
        # These classes stop a notebook from reading a label's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


class Summarised(ABC):
    """A result that a console or a notebook shows as its summary."""

    @abstractmethod
    def summary(self) -> Text: ...

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class _Block(str):
    """A titled table as text, which keeps its pieces to be shown as HTML."""

    pieces: tuple[str, pd.DataFrame, str]


def _html(part: str) -> str:
    if not isinstance(part, _Block):
        return f'<p style="white-space: pre-wrap">{html.escape(part)}</p>'
    title, shown, rest = part.pieces
    rows = shown.to_html(float_format="{:.4g}".format, escape=True, border=0)
    return f"<p><b>{html.escape(title)}</b></p>{rows}{_html(rest.strip()) if rest else ''}"


def announce(notes: Iterable[tuple[str, str]], depth: int, quiet: bool = False) -> tuple[str, ...]:
    """Warns of each note that deserves it, at the caller `depth` frames up. Returns the texts."""
    texts = []
    for kind, text in notes:
        if kind in _WARNINGS and not quiet:
            warnings.warn(text, _WARNINGS[kind], stacklevel=depth + 2)
        texts.append(text)
    return tuple(texts)


def label_index(labels: Sequence[Any], name: str | None = None) -> pd.Index[Any]:
    """An index of labels from the extension: integers stay integers and dates stay dates."""
    import pandas as pd

    index: pd.Index[Any] = pd.Index(labels, name=name)
    return index


# Building an index of text takes pandas longer than a small fit takes the crate, and the same few
# recur.
_shared_index = functools.lru_cache(maxsize=64)(label_index)


def text_index(labels: tuple[str, ...], name: str | None = None) -> pd.Index[Any]:
    """An index of terms or headings."""
    return _shared_index(labels, name).copy(deep=True)


def label_levels(levels: dict[str, list[str]]) -> pd.Index[Any]:
    """An index with a level for each name, which is a plain one if there is only one."""
    import pandas as pd

    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
    [(name, labels)] = levels.items()
    return text_index(tuple(labels), name)


def table(values: NDArray[np.float64], columns: tuple[str, ...], index: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(values, index=index, columns=text_index(columns), copy=False)


def block(title: str, frame: pd.DataFrame) -> str:
    """A titled table, cut to fit on a screen."""
    shown = frame.rename_axis([None] * frame.index.nlevels).head(MOST_ROWS)
    lines = shown.to_string(float_format="{:.4g}".format, col_space=9)
    rest = f"\n... and {len(frame) - MOST_ROWS} more" if len(frame) > MOST_ROWS else ""
    text = _Block(f"{title}\n{textwrap.indent(lines + rest, '  ')}")
    text.pieces = title, shown, rest
    return text


def paragraphs(label: str, texts: Sequence[str]) -> list[str]:
    return [textwrap.fill(f"{label}: {text}", WIDTH, subsequent_indent="  ") for text in texts]
