"""Thousands of models in one call."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robbins._arguments import extra, instance, number, optional_text, thread_count
from robbins._settings import ByOutcome
from robbins.batch._job import COMPANIONS, PARAMETERS, Job, Part, contrast_question, group_question
from robbins.batch.result import Batch, LocalBatch
from robbins.errors import InputError
from robbins.questions import Weights

__all__ = ["Batch", "fit_many"]


def fit_many(
    formula: str | Sequence[str],
    frame: object,
    family: ByOutcome[str] | Sequence[str] = "gaussian",
    *,
    by: str | None = None,
    outcomes: object = None,
    labels: Iterable[Any] | None = None,
    fit: str = "eb",
    level: float = 0.95,
    contrasts: Weights | Iterable[Weights] | Mapping[str, Weights] | None = None,
    groups: bool | str = False,
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    **options: Any,
) -> Batch:
    """Fits one model for each level of the column `by`, or for each column of `outcomes`.

    Args:
        formula: As for `Model`; with `outcomes` it has no left side, as in "~ x + (1 | donor)".
        frame: As for `Model`, or a Dask DataFrame.
        outcomes: A matrix with the frame's rows: an array, a memory map, a SciPy sparse matrix, a
            frame or a Dask array.
        labels: For its columns; by default their names or numbers.
        fit: "eb" or "fb".
        level: Of the intervals.
        contrasts, groups: What `Batch.contrast` and `Batch.groups` will be asked for. Given here,
            they take no second pass over the data.
        threads: By default every core; under Dask, one for each task.
        client: A `distributed.Client`, whose workers start on the fits and keep their results.
        options: Those of `Model`, and of `fit_eb` or `fit_fb`. With `outcomes`, each of `offset`,
            `weights`, `precision`, `se` and `trials` can be a matrix of the same shape.
    """
    if (by is None) == (outcomes is None):
        raise InputError("give either `by`, a column's name, or `outcomes`, a matrix")
    if by is not None and labels is not None:
        raise InputError("`labels` is for a matrix of outcomes; `by` has its own")
    matrices = {
        name: options.pop(name)
        for name in COMPANIONS
        if by is None and not isinstance(options.get(name), str | None)
    }
    job = Job.of(formula, family, fit, options, thread_count(threads))
    part = Part.of(frame, optional_text("by", by), outcomes, labels, matrices)
    questions = [PARAMETERS]
    if contrasts is not None:
        questions.append(contrast_question(contrasts))
    if groups is not False:
        questions.append(
            group_question(None if groups is True else instance("groups", groups, str))
        )
    level = number("level", level)
    dask = sys.modules.get("dask")
    inputs = frame, outcomes, *matrices.values()
    if client is None and not (dask and any(map(dask.is_dask_collection, inputs))):
        return LocalBatch(job, part, (questions, level), progress)
    extra("distributed", "dask")
    from robbins.batch.cluster import LazyBatch

    if progress:
        raise InputError("under Dask, follow the progress on its dashboard")
    return LazyBatch(job, part, (questions, level), client)
