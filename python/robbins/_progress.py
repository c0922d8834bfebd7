"""The progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from robbins._arguments import instance

PATIENCE = 1.0
"""The seconds that work may take before a bar appears unasked."""


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _is_watched() -> bool:
    """Whether a person, and not a log file, would see the bar."""
    is_terminal = getattr(sys.stderr, "isatty", None)
    return _in_notebook() or bool(is_terminal and is_terminal())


def _bar(done: int, planned: int, unit: str) -> Any:
    # Without the widgets, tqdm's notebook bar warns and then falls back on text.
    if _in_notebook() and find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm  # type: ignore[assignment]
    return tqdm(desc="Fitting", unit=f" {unit}", leave=False, initial=done, total=planned or None)


@contextmanager
def progress_bar(
    wanted: bool | None, unit: str = "draws"
) -> Iterator[Callable[[int, int], None] | None]:
    """What the extension reports to: always, never, or for None once watched work proves long."""
    if not (_is_watched() if wanted is None else instance("progress", wanted, bool)):
        yield None
        return
    with ExitStack() as stack:
        start, bar = time.monotonic(), stack.enter_context(_bar(0, 0, unit)) if wanted else None

        def report(done: int, planned: int) -> None:
            nonlocal bar
            if bar is not None:
                bar.total = planned or None
                bar.update(done - bar.n)
            elif time.monotonic() - start >= PATIENCE:
                bar = stack.enter_context(_bar(done, planned, unit))

        yield report
