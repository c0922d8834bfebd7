"""Hierarchical models by empirical Bayes and full Bayes, and a comparison of the two."""

from robbins.errors import InputError, RobbinsWarning

__all__ = ["InputError", "RobbinsWarning"]
