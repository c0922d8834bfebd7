"""Saving and pickling, for models and fits to inherit. `robbins.loading` undoes both."""

from __future__ import annotations

import json
import os
import warnings
from typing import TYPE_CHECKING, Any

from robbins import _core
from robbins._labels import encode_index
from robbins.errors import DataWarning, InputError

if TYPE_CHECKING:
    from robbins.model import Model


def file_path(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be text or a Path, not {type(path).__name__}")
    return os.fsdecode(path)


def presentation(model: Model) -> dict[str, Any]:
    """What Python knows of a model and the crate does not."""
    return {"formula": model.formula, "matrix_names": model._matrix_names, "index": model._index}


def reduce(core: _core.Model | _core.Tables, model: Model) -> tuple[Any, ...]:
    """How pickle and copy remake the model or the fit that wraps `core`."""
    from robbins.loading import unpickle

    return unpickle, (*_core.to_bytes(core), presentation(model))


class Saveable:
    model: Model
    _tables: _core.Tables

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit, with its model and the model's data, to one file for `robbins.load`.

        If that fails, a file already at `path` stays whole.
        """
        path, known = file_path(path), presentation(self.model)
        if known["index"] is not None:
            known["index"] = encode_index(known["index"])
            if known["index"] is None:
                text = (
                    "a file cannot hold the frame's index, so the loaded fit will number its rows "
                    "from 0: use plain labels, such as text, numbers or dates"
                )
                warnings.warn(text, DataWarning, stacklevel=2)
        _core.save_file(self._tables, json.dumps(known), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce(self._tables, self.model)
