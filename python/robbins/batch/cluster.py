"""Batches on Dask: one task for each partition of the models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import narwhals as nw
import numpy as np
import pandas as pd

from robbins._arguments import instance
from robbins.batch._answers import Answers, View
from robbins.batch._job import Job, Part, Question
from robbins.batch.result import Batch
from robbins.errors import InputError

# Data that are not split already get this many tasks for each of the cluster's threads.
TASKS_A_THREAD = 4
_ORDER = ["partition[]", "row[]"]

_Request = tuple[Sequence[Question], float]


def _numbered(frame: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    """A shuffle loses the order of the rows, and the last digits of every sum depend on that."""
    number = partition_info["number"] if partition_info else 0
    return frame.assign(**{_ORDER[0]: number, _ORDER[1]: np.arange(len(frame))})


def _fit(job: Job, request: _Request, frame: Any, rest: tuple[Any, ...], *blocks: Any) -> Answers:
    by, names, labels = rest
    if by is None:
        return job.run(Part(frame, None, dict(zip(names, blocks, strict=True)), labels), request)
    answers = job.run(Part(frame.sort_values(_ORDER), by, {}, None), request)
    # Every partition's tables need the same types, even where it has no models.
    kind = frame[by].dtype
    kind = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    return replace(answers, labels=answers.labels.astype(kind))


def _announced(answers: Answers) -> Answers:
    answers.announce(distributed.warn)
    return answers


def _table(answers: Answers, question: Question, view: View) -> pd.DataFrame:
    table = answers.table(question, view, distributed.warn)
    return table.astype({"level": str}) if "level" in view.labels else table


def _by_level(job: Job, part: Part, tasks: int) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """The arguments of `_fit` for no models, and for each partition."""
    frame, rest = part.frame, (part.by, (), None)
    if not dask.is_dask_collection(frame):
        if isinstance(frame, dict):
            # Rows pair by position, but pandas would pair those of series by their indexes.
            table = pd.DataFrame({key: getattr(own, "array", own) for key, own in frame.items()})
        else:
            table = nw.from_native(frame).to_pandas()
        frame = dd.from_pandas(table.reset_index(drop=True), npartitions=tasks)
    empty = replace(part, frame=frame._meta)
    job.run(empty, ([], 0.5))
    frame = frame[list(dict.fromkeys(job.columns(empty)))].map_partitions(_numbered)
    frame = frame.shuffle(part.by, npartitions=max(tasks, frame.npartitions), ignore_index=True)
    return (frame._meta, rest), [(partition, rest) for partition in frame.to_delayed()]


def _by_column(part: Part, tasks: int) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """Likewise, for each block of the matrices' columns."""
    frame = part.frame.compute() if dask.is_dask_collection(part.frame) else part.frame
    arrays = {name: _array(name, matrix) for name, matrix in part.matrices.items()}
    rows, count = shape = arrays["outcomes"].shape
    labels = pd.RangeIndex(count) if part.labels is None else part.labels
    if any(array.shape != shape for array in arrays.values()) or len(labels) != count:
        raise InputError(
            f"the outcomes are {rows} x {count}, and the labels and matrices must match"
        )
    if not labels.is_unique:
        raise InputError(f'the label "{labels[labels.duplicated()][0]}" is listed twice')
    widest = da.core.normalize_chunks((-1, "auto"), shape, dtype=np.float64)[1][0]
    chunks = -1, max(1, min(widest, -(-count // tasks)))
    split = [array.rechunk(chunks) for array in arrays.values()]
    bounds, shared = (
        pairwise(np.cumsum([0, *split[0].chunks[1]])),
        dask.delayed(frame, traverse=False),
    )
    blocks = zip(bounds, *(array.to_delayed()[0] for array in split), strict=True)
    empty = frame, (None, tuple(arrays), labels[:0]), *[np.empty((rows, 0))] * len(arrays)
    return empty, [(shared, (None, tuple(arrays), labels[a:b]), *own) for (a, b), *own in blocks]


def _array(name: str, matrix: Any) -> Any:
    if isinstance(matrix, dd.DataFrame):
        matrix = matrix.to_dask_array(lengths=True)
    if not isinstance(matrix, da.Array):
        is_sparse = hasattr(matrix, "tocsc")
        matrix = matrix.tocsc() if is_sparse else np.asanyarray(matrix)
        matrix = da.from_array(matrix, chunks=-1, asarray=not is_sparse, name=False)
    if matrix.ndim != 2 or np.isnan(matrix.shape).any():
        raise InputError(f"{name} must be a matrix of known shape, but has shape {matrix.shape}")
    return matrix


class LazyBatch(Batch):
    """A batch whose tables are Dask frames."""

    def __init__(self, job: Job, part: Part, request: _Request, client: Any) -> None:
        self._client = None if client is None else instance("client", client, distributed.Client)
        cores = sum(client.nthreads().values()) if client else dask.system.CPU_COUNT
        tasks = TASKS_A_THREAD * max(1, cores)
        self._empty, self._parts = (
            _by_level(job, part, tasks) if part.by else _by_column(part, tasks)
        )
        # Dask runs a task on each core already.
        super().__init__(replace(job, threads=job.threads or 1), request)

    def _run(self, request: _Request) -> tuple[Answers, list[Any]]:
        fit = partial(_fit, self._job, request)
        example = fit(*self._empty)
        tasks = [dask.delayed(fit, name="fit_many", pure=False)(*part) for part in self._parts]
        if not hasattr(self, "_first"):
            tasks = [dask.delayed(_announced)(task) for task in tasks]
        return example, self._client.persist(tasks) if self._client else tasks

    def _frame(self, answers: tuple[Answers, list[Any]], show: Callable[[Answers], Any]) -> Any:
        example, tasks = answers
        return dd.from_delayed([dask.delayed(show)(task) for task in tasks], meta=show(example))

    def _show(self, answers: tuple[Answers, list[Any]], question: Question, view: View) -> Any:
        return self._frame(answers, partial(_table, question=question, view=view))

    def _collect(self, *tables: Any) -> tuple[pd.DataFrame, ...]:
        return tuple(dask.compute(*tables, scheduler=self._client))

    @cached_property
    def status(self) -> Any:
        return self._frame(self._first, Answers.status)

    def __repr__(self) -> str:
        return f"<Batch: lazy, in {len(self._parts):,} partitions>"
