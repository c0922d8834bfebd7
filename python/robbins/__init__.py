"""Hierarchical models by empirical Bayes and full Bayes, and a comparison of the two."""

from robbins import datasets, plot, priors, shrink
from robbins._core import __version__
from robbins.advice import Evidence, Recommendation, fit_auto, recommend
from robbins.batch import Batch, fit_many
from robbins.calibration import Calibration, SamplerCalibration, calibrate, calibrate_sampler
from robbins.checks import Loo, compare_loo
from robbins.comparison import Comparison, Risk, compare
from robbins.eb import Correction, EbDiagnostics, EbFit, fit_eb
from robbins.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    DataWarning,
    IdentifiabilityError,
    InputError,
    MissingExtraError,
    NumericalError,
    RobbinsError,
    RobbinsWarning,
)
from robbins.fb import FbDiagnostics, FbFit, fit_fb
from robbins.fit import Fit
from robbins.loading import load
from robbins.model import Model
from robbins.vi import ViDiagnostics, ViFit, fit_vi

__all__ = [
    "Batch",
    "BoundaryWarning",
    "Calibration",
    "Comparison",
    "ConvergenceWarning",
    "Correction",
    "DataWarning",
    "EbDiagnostics",
    "EbFit",
    "Evidence",
    "FbDiagnostics",
    "FbFit",
    "Fit",
    "IdentifiabilityError",
    "InputError",
    "Loo",
    "MissingExtraError",
    "Model",
    "NumericalError",
    "Recommendation",
    "Risk",
    "RobbinsError",
    "RobbinsWarning",
    "SamplerCalibration",
    "ViDiagnostics",
    "ViFit",
    "__version__",
    "calibrate",
    "calibrate_sampler",
    "compare",
    "compare_loo",
    "datasets",
    "fit_auto",
    "fit_eb",
    "fit_fb",
    "fit_many",
    "fit_vi",
    "load",
    "plot",
    "priors",
    "recommend",
    "shrink",
]
