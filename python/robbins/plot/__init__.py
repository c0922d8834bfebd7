"""Pictures of fits. Each function takes `ax=` and returns the axes.

They need matplotlib, which is imported on first use: `pip install "robbins[plot]"`.
"""

from robbins.plot.checks import comparison, elbo, predictive, profile, trace
from robbins.plot.estimates import caterpillar, shrinkage, smooth
from robbins.plot.priors import prior

__all__ = [
    "caterpillar",
    "comparison",
    "elbo",
    "predictive",
    "prior",
    "profile",
    "shrinkage",
    "smooth",
    "trace",
]
