"""Turns a model's keyword arguments into the options that the extension takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from robbins._arguments import instance, number, text

T = TypeVar("T")

ByOutcome: TypeAlias = T | Mapping[str, T]
"""One value for every outcome that can take it, or a mapping from outcomes to their own."""

_COLUMNS = "se", "trials", "offset", "precision"


def _blank() -> dict[str, Any]:
    return {**dict.fromkeys(("family", "link", "anchor", *_COLUMNS)), "slots": {}}


def by_outcome(settings: Mapping[str, object], slots: object) -> dict[str, Any]:
    """Sorts `settings` and `slots` into those that are shared and those of single outcomes."""
    shared = _blank()
    outcomes: dict[str, dict[str, Any]] = {}

    def targets(
        name: str, value: object, check: Callable[[str, object], object]
    ) -> list[tuple[dict[str, Any], object]]:
        if not isinstance(value, Mapping):
            return [] if value is None else [(shared, check(name, value))]
        own = {text(f"an outcome in {name}", key): check(name, value[key]) for key in value}
        return [(outcomes.setdefault(key, _blank()), own[key]) for key in own]

    families = None
    for key, given in settings.items():
        if key == "family" and isinstance(given, list | tuple):
            families = [text("family", name) for name in given]
            continue
        name = f"{key}, a column's name," if key in _COLUMNS else key
        for target, value in targets(name, given, number if key == "anchor" else text):
            target[key] = value
    formulas = {} if slots is None else instance("slots", slots, Mapping)  # type: ignore[type-abstract]
    for slot, given in formulas.items():
        for target, value in targets(f"the formula for {slot!r}", given, text):
            target["slots"][text("a key of slots", slot)] = value
    return {"shared": shared, "outcomes": outcomes, "families": families}
