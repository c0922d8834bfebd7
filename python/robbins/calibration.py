"""How the fits behave on outcomes that are simulated on the user's own design."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robbins import _core
from robbins._arguments import (
    instance,
    known_keywords,
    number,
    seed_or_fresh,
    text,
    thread_count,
    whole,
)
from robbins._display import (
    Summarised,
    Text,
    announce,
    block,
    label_index,
    label_levels,
    paragraphs,
    table,
)
from robbins._progress import progress_bar
from robbins.eb import EbFit
from robbins.model import Model

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = "bias", "risk", "coverage", "width", "excess_risk"
_COLUMNS = tuple(figure + suffix for figure in _FIGURES for suffix in ("", "_se"))


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Summarised):
    """The result of `calibrate`.

    Attributes:
        table: By quantity and method ("plug-in", "corrected" or "fb"): the `bias`, the `risk` (mean
            squared error), and the intervals' `coverage` and mean `width`. Where FB was run,
            `excess_risk` is the risk less FB's on the same data sets. Each has its Monte Carlo
            error beside it, such as `bias_se`. A set of group effects is one quantity, and so is
            a smooth's curve.
        failures: Why each replicate that failed did so, by its number. No method is scored on it.
        seed: The seed that gives this result again.
    """

    table: pd.DataFrame
    replicates: int
    effects: str
    level: float
    seed: int
    failures: dict[int, str]
    notes: tuple[str, ...]

    def _by_method(self, figure: str, digits: str) -> pd.DataFrame:
        import pandas as pd

        cells: dict[str, dict[str, str]] = {}
        rows = zip(self.table.index, self.table[figure], self.table[f"{figure}_se"], strict=True)
        for (quantity, method), mean, error in rows:
            cells.setdefault(method, {})[quantity] = f"  {mean:{digits}} ({error:#.2g})"
        return pd.DataFrame(cells)

    def summary(self) -> Text:
        """Each figure by quantity and method, with its Monte Carlo error in brackets."""
        import pandas as pd

        title = (
            f"Calibration: {self.replicates - len(self.failures):,} data sets simulated from the "
            f'fit, effects "{self.effects}", seed {self.seed}\nMonte Carlo errors are in brackets.'
        )
        # A correction leaves the estimates as they are, so EB has one bias and one risk.
        errors = {
            f"{name} {figure}": cells[method]
            for figure in ("bias", "risk")
            for cells in [self._by_method(figure, "#.3g")]
            for method, name in (("corrected", "EB"), ("fb", "FB"))
            if method in cells
        }
        parts = [
            block(
                f"Coverage of {100 * self.level:g}% intervals", self._by_method("coverage", ".3f")
            ),
            block("Mean width", self._by_method("width", "#.3g")),
            block("Bias and risk (mean squared error)", pd.DataFrame(errors)),
        ]
        return Text.of([title, *parts, *paragraphs("Note", self.notes)])


@dataclass(frozen=True, eq=False, repr=False)
class SamplerCalibration(Summarised):
    """The result of `calibrate_sampler`.

    Attributes:
        ranks: By replicate and quantity, how many of 49 thinned draws lay below the truth. The
            quantities are the parameters, the first group of each effect, and the log-likelihood.
        p_values: For each quantity, against its ranks being uniform.
        p_value: The lowest of those times their number, up to 1.
        passed: Whether that is at least 0.01.
        verdict: The same, in a sentence.
        failures: Why each replicate that failed did so, by its number. It has no ranks.
        seed: The seed that gives this result again.
    """

    ranks: pd.DataFrame
    p_values: pd.Series[float]
    p_value: float
    passed: bool
    verdict: str
    seed: int
    failures: dict[int, str]
    notes: tuple[str, ...]

    def summary(self) -> Text:
        """The p-values from the lowest up, and the verdict."""
        title = f"Calibration of the sampler, seed {self.seed}"
        closing = paragraphs("Note", self.notes) + paragraphs("Verdict", [self.verdict])
        return Text.of([block(title, self.p_values.sort_values().to_frame()), *closing])


@known_keywords
def calibrate(
    eb: EbFit,
    replicates: int = 200,
    effects: str = "normal",
    fb: bool = True,
    level: float = 0.95,
    seed: int | None = None,
    *,
    draws: int = 500,
    threads: int | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Scores plug-in EB, corrected EB and FB on data sets simulated from `eb`.

    The fit's estimates are the truth. Each replicate draws new group effects and outcomes, and is
    fitted with the same options, priors and anchors.

    Args:
        effects: The shape of the group effects: "normal", "heavy" (Student's t with 5 degrees of
            freedom), "skewed" (exponential) or "clusters" (two). All have the fitted covariance.
        fb: Whether to score FB too. It takes most of the time.
        seed: One seed gives the same result on any number of threads. By default a fresh one.
        draws: The draws that each of FB's two chains keeps.
    """
    core, seed = instance("eb", eb, EbFit)._core, seed_or_fresh(seed)
    sizes = whole("replicates", replicates), whole("draws", draws), seed
    options = text("effects", effects), instance("fb", fb, bool), number("level", level)
    with progress_bar(progress, "replicates") as report:
        result = _core.calibrate(core, sizes, options, thread_count(threads), report)
    (quantities, methods, values), (failures, notes) = result
    columns = _COLUMNS if fb else _COLUMNS[:-2]
    index = label_levels({"quantity": quantities, "method": methods})
    return Calibration(
        table=table(values[:, : len(columns)], columns, index),
        replicates=sizes[0],
        effects=effects,
        level=options[2],
        seed=seed,
        failures=dict(failures),
        notes=announce(notes, 2),
    )


@known_keywords
def calibrate_sampler(
    model: Model,
    replicates: int = 200,
    seed: int | None = None,
    *,
    draws: int = 500,
    threads: int | None = None,
    progress: bool | None = None,
) -> SamplerCalibration:
    """Checks that `fit_fb` samples the posterior of `model`, by simulation-based calibration.

    Each replicate draws parameters from the priors, simulates outcomes, and ranks the truth among
    the draws of a fit to them. The default priors are wide enough to simulate absurd counts, so
    give the model priors that you believe.

    Args:
        seed: One seed gives the same result on any number of threads. By default a fresh one.
        draws: The draws that each of a replicate's two chains keeps.
    """
    import pandas as pd

    core, seed = instance("model", model, Model)._core, seed_or_fresh(seed)
    sizes = whole("replicates", replicates), whole("draws", draws), seed
    with progress_bar(progress, "replicates") as report:
        result = _core.calibrate_sampler(core, sizes, thread_count(threads), report)
    rows, verdict, (failed, notes) = result
    names, ranks, p_values = zip(*rows, strict=True)
    quantities, failures = label_index(names, "quantity"), dict(failed)
    kept = label_index([k for k in range(sizes[0]) if k not in failures], "replicate")
    return SamplerCalibration(
        pd.DataFrame(ranks, quantities, kept).T,
        pd.Series(p_values, quantities, float, "p_value"),
        *verdict,
        seed=seed,
        failures=failures,
        notes=announce(notes, 2),
    )
