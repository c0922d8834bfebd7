"""How far a classical fit is from a peer's recorded one, and a variational fit from full Bayes."""

import numpy as np

import robbins as rb

# Coefficients are in the peer's standard errors, and group SDs and standard errors are relative.
# lme4 and metafor hold the variances fixed in their standard errors, so those agree only roughly.
# A smooth's basis is not the peer's: its fitted values are in residual SDs, as a root mean square.
LIMITS = {
    "loglik": 1e-4,
    "coef": 0.01,
    "sd": 0.005,
    "cor": 0.005,
    "se": 0.1,
    "fitted": 1e-3,
    "modes": 2e-3,
    "curve": 0.1,
    "edf": 1.5,
    "VI mean": 0.15,
    "VI sd": 0.15,
}


def model_of(case, frame):
    columns = {key: case[key] for key in ("se", "trials", "offset", "slots") if key in case}
    return rb.Model(case["formula"], frame, case["family"], **columns)


def variational_gaps(model, **options):
    """Over the references and coefficients, the largest errors of VI as shares of FB's SD."""
    fits = rb.fit_vi(model, seed=1, **options), rb.fit_fb(model, seed=1)
    ours, exact = (np.vstack([fit.reference(), fit.coef()]) for fit in fits)
    mean, sd = np.max(abs(ours - exact)[:, :2] / exact[:, 1:2], axis=0)
    return {"VI mean": mean, "VI sd": sd}


def gaps(case, frame):
    fit = rb.fit_eb(model_of(case, frame), method=case["method"])
    assert fit.diagnostics.converged
    assert fit.diagnostics.boundary == case.get("boundary", False)

    if "edf" in case:
        misses = fit.predict()["estimate"].to_numpy() - case["fitted"]
        edf = abs(fit.smooths()["edf"].item() - case["edf"])
        return {"curve": np.sqrt(np.mean(misses**2)) / case["sigma"], "edf": edf}

    found = {"loglik": [abs(fit.log_marginal - case["loglik"])], "coef": [], "se": []}
    for slot, terms in case["coef"].items():
        coef = fit.coef(slot=slot)
        assert set(coef.index) == set(terms)
        for term, (estimate, se) in terms.items():
            found["coef"].append(abs(coef.loc[term, "estimate"] - estimate) / se)
            found["se"].append(abs(coef.loc[term, "sd"] / se - 1))
    found["sd"], found["cor"], found["modes"] = [0], [0], [0]
    for slot, groups in case["sd"].items():
        scales = fit.scales(slot=slot)["estimate"]
        assert set(scales.index) == {(group, term) for group in groups for term in groups[group]}
        for (group, term), tau in scales.items():
            peer = groups[group][term]
            found["sd"].append(abs(tau / peer - 1) if peer else np.inf * tau if tau else 0)
    for slot, groups in case.get("cor", {}).items():
        for (group, *terms), value in fit.correlations(slot=slot)["estimate"].items():
            found["cor"].append(abs(value - groups[group][",".join(terms)]))

    fitted = np.array(case["fitted_head"])
    found["fitted"] = abs(fit.predict()["estimate"].to_numpy()[: len(fitted)] / fitted - 1)
    for group, modes in case["ranef_head"].items():
        deviations = fit.groups(group, term="Intercept")["deviation"].rename(str)
        unit = case["sd"]["mu"][group]["Intercept"] or 1
        found["modes"] += [abs(deviations[level] - mode) / unit for level, mode in modes.items()]
    return {name: np.max(values) for name, values in found.items()}


def is_within_limits(found):
    return all(gap <= LIMITS[name] for name, gap in found.items())
