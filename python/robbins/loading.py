"""Fits and models from files and pickles."""

from __future__ import annotations

import json
import os
from typing import Any

from robbins import _core
from robbins._arguments import known_keywords, thread_count
from robbins._labels import decode_index
from robbins._storage import file_path
from robbins.eb import EbFit
from robbins.errors import InputError
from robbins.fb import FbFit
from robbins.fit import Fit
from robbins.model import Model
from robbins.vi import ViFit


@known_keywords
def load(path: str | os.PathLike[str], *, threads: int | None = None) -> EbFit | FbFit | ViFit:
    """Opens a file that `fit.save` wrote, in this release or an earlier one. It runs no code.

    The fit keeps its `notes`, but does not warn of them again.

    Args:
        threads: For the fit's tables and predictions; by default every core.
    """
    model, fit, attachment = _core.load_file(file_path(path), thread_count(threads))
    if fit is None:
        raise InputError("the file holds a model that the crate saved, and no fit")
    return _fit(_model(model, _presentation(model, attachment)), fit)


def unpickle(data: bytes, threads: int | None, known: dict[str, Any]) -> Model | Fit:
    """Pickles refer to this by its name, which must therefore stay."""
    core, fit, _ = _core.from_bytes(data, threads)
    model = _model(core, known)
    return model if fit is None else _fit(model, fit)


def _presentation(model: _core.Model, attachment: str) -> dict[str, Any]:
    if not attachment:
        # The crate saved this file, and it does not keep a formula's text.
        outcomes = " + ".join(name for name, _, _ in model.outcomes())
        return {"formula": f"{outcomes} ~ ...", "matrix_names": None, "index": None}
    try:
        saved = json.loads(attachment)
        index = None if saved["index"] is None else decode_index(saved["index"])
        if index is not None and len(index) != model.input_rows():
            raise ValueError("the index has the wrong length")
        return {"formula": saved["formula"], "matrix_names": saved["matrix_names"], "index": index}
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"the file's formula and row labels cannot be read: {error}") from error


def _model(core: _core.Model, known: dict[str, Any]) -> Model:
    model = Model.__new__(Model)
    model.formula, model._index = known["formula"], known["index"]
    model._matrix_names = known["matrix_names"]
    model._adopt(core, quiet=True)
    return model


def _fit(model: Model, core: _core.EbFit | _core.FbFit | _core.ViFit) -> EbFit | FbFit | ViFit:
    if isinstance(core, _core.EbFit):
        return EbFit(model, core, quiet=True)
    return (FbFit if isinstance(core, _core.FbFit) else ViFit)(model, core, quiet=True)
