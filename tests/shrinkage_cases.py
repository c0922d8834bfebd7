"""How far a shrinkage fit is from a peer's recorded one, as (gap, limit) by name."""

import numpy as np

import robbins as rb

PARAMETRIC = 1e-6
# A mixture's weights are ill-determined, so its posteriors agree less closely than its loglik.
MIXTURE = 1e-3
SHORTFALL = 0.1


def relative(found, expected):
    """The largest difference over the largest expected value. None stands for infinity."""
    if found is None or expected is None:
        return 0.0 if found is expected else np.inf
    return np.max(np.abs(np.subtract(found, expected))) / (np.max(np.abs(expected)) or 1)


def options(case):
    given = case["options"]
    if case["estimator"] == "james_stein":
        return given | {"center": 0 if given["center"] == "zero" else given["center"]}
    if case["estimator"] in ("normal", "beta_binomial", "gamma_poisson"):
        return {"method": given["method"]}
    return {"method": "raw"} if case["estimator"] == "robbins" else {}


def heads(fit, case):
    found = {}
    for name in ("mean", "sd", "lfsr"):
        if expected := case[f"{name}_head"]:
            head = getattr(fit, name)[: len(expected)]
            is_probability = name == "lfsr"
            found[name] = max(abs(head - expected)) if is_probability else relative(head, expected)
    return found


def parametric_gaps(fit, case, frame):
    found = heads(fit, case)
    for name, expected in (case["prior"] or {}).items():
        found[f"prior.{name}"] = relative(getattr(fit.prior, name), expected)
    if case["loglik"] is not None:
        found["loglik"] = relative(fit.loglik, case["loglik"])
    if "sure" in case:
        # The peer's figure is the criterion, which takes the prior as known.
        known = fit.prior.apply(**{name: frame[key] for name, key in case["columns"].items()})
        found["sure"] = relative(known.sure / len(frame), case["sure"])
    for name, expected in case.get("squared_error", {}).items():
        estimate = fit.mean if name == "shrunk" else rb.shrink.raw(frame.x, frame.se).mean
        found[f"{name} error"] = relative(np.sum((estimate - frame.truth) ** 2), expected)
    if table := case.get("by_count"):
        by_count = frame.assign(shrunk=fit.mean).groupby("counts").shrunk.first()
        found["table"] = relative(by_count[table["count"]].to_numpy(), table["mean"])
    return found


def gaps(case, frame):
    estimator = getattr(rb.shrink, case["estimator"])
    data = {name: frame[column] for name, column in case["columns"].items()}
    fit = estimator(**data, **options(case))
    if "loglik_gap" not in case:
        return {name: (gap, PARAMETRIC) for name, gap in parametric_gaps(fit, case, frame).items()}

    on_grid = estimator(**data, grid=case["prior"]["grid"])
    return {
        "loglik": (case["loglik"] - fit.loglik, SHORTFALL),
        "loglik on its grid": (abs(case["loglik"] - on_grid.loglik), SHORTFALL),
        **{name: (gap, MIXTURE) for name, gap in heads(on_grid, case).items()},
    }
