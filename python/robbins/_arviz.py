"""Hands a fit to ArviZ, before version 1 and from it on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robbins import _core
from robbins._arguments import extra
from robbins._display import label_index
from robbins.errors import InputError

if TYPE_CHECKING:
    from robbins.checks import Checkable

SAMPLE = ("chain", "draw")

_Variables = dict[str, tuple[tuple[str, ...], NDArray[np.float64]]]


def _name(name: str, taken: Collection[str] = SAMPLE) -> str:
    """A `DataTree` reads a slash as a path, and a dimension cannot share another's name."""
    name = name.replace("/", "\N{DIVISION SIGN}")
    while name in taken:
        name += "_"
    return name


def _posterior(
    checker: _core.Checks, draws: Mapping[str, Any]
) -> tuple[_Variables, dict[str, Any]]:
    """The draws, and the labels along each of their dimensions."""
    shape = next(iter(draws.values())).shape
    labels: dict[str, Any] = dict(zip(SAMPLE, map(np.arange, shape), strict=False))
    dimensions: dict[str, tuple[str, ...]] = dict.fromkeys(draws, SAMPLE)
    for name, grouping, levels in checker.effect_levels():
        dimension = _name(grouping, {*SAMPLE, "row", *draws})
        dimensions[name] = (*SAMPLE, dimension)
        labels[dimension] = label_index(levels).to_numpy()
    return {_name(name): (dimensions[name], draws[name]) for name in draws}, labels


def convert(fit: Checkable, log_likelihood: bool, predictive_seed: int | None) -> Any:
    arviz, xarray = extra("arviz", "arviz"), extra("xarray", "arviz")
    checker, index = fit._checker, fit.model._index
    weights = checker.frequencies()
    kept = slice(None) if weights.all() else np.flatnonzero(weights)
    outcomes = {name: _name(name, (*SAMPLE, "row")) for name in fit.model.slots}
    is_paired = log_likelihood or predictive_seed is not None
    posterior, labels = _posterior(checker, checker.draws() if is_paired else fit._free_draws())
    chains, draws = (len(labels[name]) for name in SAMPLE)
    is_labelled = index is not None and index.is_unique and index.nlevels == 1
    labels["row"] = np.asarray(index if is_labelled else np.arange(len(weights)))[kept]

    groups = {"posterior": posterior}
    groups["observed_data"] = {
        outcomes[name]: (("row",), checker.observed(name)[kept]) for name in outcomes
    }
    if (steps := fit._step_sizes()) is not None:
        groups["sample_stats"] = {"step_size": (SAMPLE, np.tile(steps[:, None], draws))}
    if (weights[kept] != 1).any():
        if log_likelihood:
            raise InputError(
                "ArviZ would count each row of the log-likelihood once, whatever its weight: "
                "use `loo`, or repeat the rows"
            )
        groups["constant_data"] = {"weight": (("row",), weights[kept])}
    if log_likelihood:
        joint = " + ".join(outcomes.values())
        groups["log_likelihood"] = {joint: ((*SAMPLE, "row"), fit.log_likelihood()[..., kept])}
    if predictive_seed is not None:
        groups["posterior_predictive"] = simulated = {}
        for name in outcomes:
            values = fit.simulate(chains * draws, predictive_seed, name).reshape(chains, draws, -1)
            simulated[outcomes[name]] = (*SAMPLE, "row"), values[..., kept]

    source = {"inference_library": "robbins", "inference_library_version": _core.__version__}
    datasets = {}
    for group, variables in groups.items():
        used = {name: labels[name] for names, _ in variables.values() for name in names}
        datasets[group] = xarray.Dataset(variables, used, source)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)
