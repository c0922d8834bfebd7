"""Draws the figures of docs/eb-or-fb.md, and prints the numbers behind them."""

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import outcome_families
import pandas as pd
import suite
from scipy import stats

import robbins as rb

FOLDER = Path(__file__).parent.parent / "docs" / "figures"
TAU = 0.5
STYLES = {
    "plug-in": {"label": "plug-in EB", "color": "#d55e00", "marker": "v"},
    "corrected": {"label": "corrected EB", "color": "#0072b2", "marker": "o"},
    "fb": {"label": "FB", "color": "#333333", "marker": "s"},
}
GUIDE = {"color": "#888888", "linestyle": ":"}
SHAPES = "normal", "heavy", "skewed", "clusters"


def model(family, groups, rows, seed):
    """Anchors about 0 with an SD of `TAU`, and one covariate. A Gaussian's sigma is 1."""
    random = np.random.RandomState(seed)
    g, x = np.repeat(np.arange(groups), rows), random.normal(size=groups * rows)
    eta = {"mu": random.normal(0, TAU, groups)[g] + 0.3 * x, "sigma": 0.0}
    y = outcome_families.draw(random, family, eta)
    return rb.Model("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, family)


def typical_fit(family, groups, rows):
    """The fit whose tau is nearest `TAU`, since a calibration takes the estimate as the truth."""
    fits = (rb.fit_eb(model(family, groups, rows, seed)) for seed in range(40))
    return min(fits, key=lambda fit: abs(fit.upper_level["tau[g]"] - TAU))


@functools.cache
def gaps(family, groups, rows):
    """How far apart the two fits put the anchors: the median over nine data sets."""
    records = []
    for seed in range(9):
        own = model(family, groups, rows, seed)
        result = rb.compare(rb.fit_eb(own), rb.fit_fb(own, draws=2500, seed=seed))
        distance, risk = result.distance.filter(like="theta[", axis=0).mean(), result.risk
        records.append(
            {
                "plug-in": distance.tv_before,
                "corrected": distance.tv_after,
                "noise": distance.noise_floor,
                "gap": risk.gap / risk.posterior_variance,
                "bound": risk.bound / risk.posterior_variance,
            }
        )
    return {
        "family": family,
        "groups": groups,
        "n": groups * rows,
        **pd.DataFrame(records).median(),
    }


def panels(count, height=2.7, **options):
    size = min(3.4 * count, 10), height
    return plt.subplots(1, count, figsize=size, layout="constrained", **options)[1]


def distance():
    growing = [(groups, 5) for groups in (5, 15, 50, 150, 500)]
    designs = {
        "Gaussian, 5 rows a group": ("gaussian", growing),
        "Poisson, 5 rows a group": ("poisson", growing),
        "Poisson, as many rows a group as groups": ("poisson", [(k, k) for k in (5, 10, 25, 50)]),
    }
    axes, tables = panels(3, sharey=True), []
    for axis, (title, (family, sizes)) in zip(axes, designs.items(), strict=True):
        table = pd.DataFrame([gaps(family, *size) for size in sizes])
        for method in ("plug-in", "corrected"):
            axis.semilogx(table.n, table[method], **STYLES[method])
        axis.semilogx(table.n, table.noise, label="two FB runs", **GUIDE)
        axis.set(title=title, xlabel="rows, n")
        tables.append(table.drop(columns=["gap", "bound"]))
    axes[0].set(ylabel="total variation from FB", ylim=(0, None))
    axes[0].legend()
    return pd.concat(tables)


def risk():
    axes, tables = panels(2, sharey=True), []
    for axis, family in zip(axes, ("gaussian", "poisson"), strict=True):
        table = pd.DataFrame([gaps(family, groups, 5) for groups in (5, 15, 50, 150, 500)])
        axis.loglog(table.groups, table.gap, **STYLES["corrected"] | {"label": "measured"})
        axis.loglog(table.groups, table.bound, label="first-order bound", **GUIDE)
        axis.set(title=f"{family.capitalize()}, 5 rows a group", xlabel="groups")
        tables.append(table[["family", "groups", "gap", "bound"]])
    axes[0].set(ylabel="squared gap / FB variance")
    axes[0].legend()
    return pd.concat(tables)


def plot_scores(axis, places, scores, figure, dodge=0.0, **options):
    """One series for each method, with bars of two Monte Carlo errors."""
    for step, (method, style) in enumerate(STYLES.items(), -1):
        own = scores.xs(method, level="method")
        bars = 2 * own[f"{figure}_se"]
        axis.errorbar(np.add(places, step * dodge), own[figure], bars, **style, **options)
    if figure == "coverage":
        axis.axhline(0.95, **GUIDE)


def coverage():
    counts, tables = (5, 10, 20, 50, 100), {}
    axes = panels(4, sharey=True)
    for pair, family in zip(axes.reshape(2, 2), ("gaussian", "poisson"), strict=True):
        results = {k: rb.calibrate(typical_fit(family, k, 5), 500, seed=1).table for k in counts}
        table = pd.concat(results, names=["groups"])
        for axis, (quantity, name) in zip(
            pair, [("theta[g]", "anchors"), ("theta_ref", "theta_ref")], strict=True
        ):
            tables[family, name] = table.xs(quantity, level="quantity")
            plot_scores(axis, counts, tables[family, name], "coverage")
            axis.set(title=f"{family.capitalize()}: {name}", xlabel="groups", xscale="log")
            axis.set_xticks(counts, map(str, counts))
    axes[0].set(ylabel="coverage of 95% intervals")
    axes[1].legend(loc="lower right")
    return pd.concat(tables, names=["family", "quantity"]).coverage.unstack().reset_index()


def shapes():
    fit = typical_fit("poisson", 50, 10)
    results = {shape: rb.calibrate(fit, 400, shape, seed=1).table for shape in SHAPES}
    table, columns = pd.concat(results, names=["effects"]), {}
    views = {
        "Coverage of the anchors": ("theta[g]", "coverage"),
        "Risk of the anchors": ("theta[g]", "risk"),
        "Coverage of tau": ("tau[g]", "coverage"),
    }
    axes = panels(3)
    for axis, (title, (quantity, figure)) in zip(axes, views.items(), strict=True):
        scores = table.xs(quantity, level="quantity")
        plot_scores(axis, range(len(SHAPES)), scores, figure, dodge=0.17, linestyle="")
        axis.set(title=title, xticks=range(len(SHAPES)), xticklabels=SHAPES)
        columns[title] = scores[figure]
    axes[2].legend()
    return pd.DataFrame(columns).reset_index()


def means(y, se, **options):
    frame = {"y": np.asarray(y, float), "se": np.asarray(se, float), "g": np.arange(len(y))}
    return rb.Model("y ~ (1 | g)", frame, se="se", **options)


def partings():
    schools = rb.datasets.eight_schools()
    counts = {"y": [0, 0, 1, 0, 4], "g": range(5)}
    prior = rb.priors.Priors(theta_ref=rb.priors.Normal(0, 2))
    # Precise groups that agree want a small tau, and vague ones that disagree a large one.
    rivals = [47, -47] + [0.1, -0.1] * 3, [9, 9] + [0.1] * 6
    random = np.random.RandomState(1)
    clustered = random.normal(random.choice([-2, 2], 100), np.hypot(0.4, 1))
    clustered[0] = 0.4
    examples = {
        "Weak information": (rb.Model("y ~ (1 | g)", counts, "poisson"), "theta[g]", (-7, 3)),
        "A strong prior": (
            means(schools["effect"], schools["se"], priors=prior),
            "theta_ref",
            (-10, 25),
        ),
        "Several modes": (means(*rivals), "theta[g]", (-10, 70)),
        "A wrong prior shape": (means(clustered, np.ones(100)), "theta[g]", (-4, 4)),
    }
    axes, rows = panels(4), []
    for axis, (title, (own, name, limits)) in zip(axes, examples.items(), strict=True):
        eb, fb = rb.fit_eb(own), rb.fit_fb(own, draws=10_000, seed=1)
        edges, row = np.linspace(*limits, 51), {"example": title, "R-hat": fb.diagnostics.rhat}
        for method, draws in ("fb", fb.draws), ("corrected", eb.sample(10_000, seed=1)):
            values = draws[name].reshape(40_000, -1)[:, 0]
            density = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
            label, color, is_fb = STYLES[method]["label"], STYLES[method]["color"], method == "fb"
            axis.stairs(
                density, edges, label=label, color="#cccccc" if is_fb else color, fill=is_fb
            )
            row |= {f"{label} mean": values.mean(), f"{label} SD": values.std()}
        axis.set(title=title, xlabel=name.replace("theta[g]", "one group's anchor"), yticks=[])
        rows.append(row)
    grid = np.linspace(-4, 4, 400)
    exact = stats.norm.pdf(abs(grid), 2, 0.4) * stats.norm.pdf(clustered[0], grid)
    exact /= exact.sum() * (grid[1] - grid[0])
    axes[3].plot(grid, exact, color="#009e73", label="under the true prior")
    axes[3].set_ylim(0, 1.6 * exact.max())
    axes[3].legend(loc="upper left")
    return pd.DataFrame(rows)


def cpu_milliseconds(fit, own):
    times = []
    while sum(times) < 0.3:
        start = time.process_time()
        fit(own, threads=1)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def cost():
    (seconds, ratio), rows = panels(2), []
    sample = functools.partial(rb.fit_fb, seed=1)
    for family, color in {"gaussian": "#009e73", "bernoulli": "#cc79a7"}.items():
        sizes = 100, 1000, 10_000, 100_000
        models = [model(family, n // 20, 20, 1) for n in sizes]
        eb, fb = (np.array([cpu_milliseconds(f, m) for m in models]) for f in (rb.fit_eb, sample))
        name = family.capitalize()
        seconds.loglog(sizes, fb, "s-", color=color, label=f"{name}, FB")
        seconds.loglog(sizes, eb, "o--", color=color, label=f"{name}, EB")
        ratio.semilogx(sizes, fb / eb, "o-", color=color, label=name)
        columns = {"family": family, "n": sizes, "EB ms": eb, "FB ms": fb, "ratio": fb / eb}
        rows.append(pd.DataFrame(columns))
    seconds.set(title="CPU time, ms", xlabel="rows, n")
    ratio.set(title="FB over EB", xlabel="rows, n", ylim=(0, None))
    seconds.legend(fontsize=7)
    ratio.legend()
    return pd.concat(rows)


class Figure(NamedTuple):
    name: str
    draw: Callable[[], pd.DataFrame]


def main():
    pattern = suite.parser(__doc__, timed=False).parse_args().only
    suite.heading("EB or FB?", "The figures are written to docs/figures.", ["matplotlib"])
    plt.switch_backend("agg")
    plt.rc("font", size=9)
    plt.rc("axes", titlesize=9.5)
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("lines", markersize=4, linewidth=1.3)
    plt.rc("legend", frameon=False)
    # Several examples are built to draw a warning.
    warnings.simplefilter("ignore", rb.RobbinsWarning)
    FOLDER.mkdir(exist_ok=True)
    figures = [Figure(f.__name__, f) for f in (distance, risk, coverage, partings, shapes, cost)]
    for figure in suite.chosen(figures, pattern):
        suite.table(figure.draw().to_dict("records"))
        plt.savefig(FOLDER / f"{figure.name}.png", dpi=100, metadata={"Software": None})
        plt.close()


if __name__ == "__main__":
    main()
