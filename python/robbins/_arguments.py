"""Checks on the types of arguments. The crate checks their values."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

from robbins.errors import InputError, MissingExtraError

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 1024
MOST_LISTED = 20


def hint(name: str, known: Sequence[str]) -> str:
    """What to say of an unknown name: the nearest known one, or else the first few."""
    from difflib import get_close_matches

    if close := get_close_matches(name, known, n=1):
        return f'did you mean "{close[0]}"?'
    listed = ", ".join(f'"{own}"' for own in known[:MOST_LISTED])
    return f"the choices are {listed}{', ...' if len(known) > MOST_LISTED else ''}"


def refuse_unknown(caller: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f'{caller} has no option "{name}"; {hint(name, known)}')


def extra(module: str, name: str) -> Any:
    """A module that comes with the extra `name`."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f'this needs {module}: install it with pip install "robbins[{name}]"'
        raise MissingExtraError(message) from error


def known_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Makes an unknown keyword an `InputError` that names the nearest known one."""
    code = function.__code__
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    known, names = [name for name in arguments if name not in ("self", "cls")], set(arguments)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if not kwargs.keys() <= names:
            refuse_unknown(function.__qualname__.removesuffix(".__init__"), kwargs, known)
        return function(*args, **kwargs)

    return checked


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def text(name: str, value: object) -> str:
    return instance(name, value, str)


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def number(name: str, value: object) -> float:
    if not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    return float(value)


def whole(name: str, value: object, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)


def choice(outcome: object, slot: object, level: object) -> tuple[str | None, str, float]:
    return optional_text("outcome", outcome), text("slot", slot), number("level", level)


def thread_count(threads: object) -> int | None:
    return None if threads is None else whole("threads", threads, 1, MOST_THREADS)


def seed_or_fresh(seed: object) -> int:
    if seed is None:
        return int.from_bytes(os.urandom(4), "little")
    return whole("seed", seed, 0, 2**64 - 1)


def simulation(draws: object, seed: object, outcome: object) -> tuple[int, int, str | None]:
    return whole("draws", draws, 1), seed_or_fresh(seed), optional_text("outcome", outcome)
