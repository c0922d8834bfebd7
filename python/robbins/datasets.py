"""Small published data sets, as dicts of columns."""

from typing import Any


def eight_schools() -> dict[str, list[Any]]:
    """The effect of coaching on SAT scores in eight schools, with standard errors (Rubin 1981)."""
    return {
        "school": list("ABCDEFGH"),
        "effect": [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0],
        "se": [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0],
    }
