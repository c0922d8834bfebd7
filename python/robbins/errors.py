"""The package's exceptions and warnings."""


class RobbinsError(Exception):
    """The base of every error that robbins raises."""


class InputError(RobbinsError, ValueError):
    """The data, the formula or an option is not valid."""


class IdentifiabilityError(RobbinsError):
    """The data cannot tell some of the model's terms apart."""


class NumericalError(RobbinsError):
    """The arithmetic broke down on valid input."""


class MissingExtraError(RobbinsError, ImportError):
    """An optional package is needed, and is not installed."""


class RobbinsWarning(UserWarning):
    """The base of every warning that robbins gives."""


class DataWarning(RobbinsWarning):
    """Rows were left out, or the data may not be what was meant."""


class BoundaryWarning(RobbinsWarning):
    """The likelihood is highest at the edge of a parameter's range."""


class ConvergenceWarning(RobbinsWarning):
    """A check on the optimiser or the sampler failed."""
