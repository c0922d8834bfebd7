"""How far a classical fit is from a peer's recorded one."""

import numpy as np

import robbins as rb

# Coefficients are in the peer's standard errors, and group SDs and standard errors are relative.
# lme4 and metafor hold the variances fixed in their standard errors, so those agree only roughly.
LIMITS = {"loglik": 1e-4, "coef": 0.01, "sd": 0.005, "se": 0.1, "fitted": 1e-3, "modes": 2e-3}


def gaps(case, frame):
    columns = {key: case[key] for key in ("se", "trials", "offset") if key in case}
    model = rb.Model(case["formula"], frame, case["family"], **columns)
    fit = rb.fit_eb(model, method=case["method"])
    assert fit.diagnostics.converged
    assert fit.diagnostics.boundary == case.get("boundary", False)

    found = {"loglik": [abs(fit.log_marginal - case["loglik"])], "coef": [], "se": []}
    for slot, terms in case["coef"].items():
        coef = fit.coef(slot=slot)
        assert set(coef.index) == set(terms)
        for term, (estimate, se) in terms.items():
            found["coef"].append(abs(coef.loc[term, "estimate"] - estimate) / se)
            found["se"].append(abs(coef.loc[term, "sd"] / se - 1))
    [(group, sds)] = case["sd"]["mu"].items()
    tau, peer_tau = fit.scales().loc[(group, "Intercept"), "estimate"], sds["Intercept"]
    found["sd"] = [abs(tau / peer_tau - 1) if peer_tau else np.inf * tau if tau else 0]

    fitted = np.array(case["fitted_head"])
    found["fitted"] = abs(fit.predict()["estimate"].to_numpy()[: len(fitted)] / fitted - 1)
    deviations = fit.groups(group)["deviation"].rename(str)
    modes = case["ranef_head"][group].items()
    found["modes"] = [abs(deviations[level] - mode) / (peer_tau or 1) for level, mode in modes]
    return {name: np.max(values) for name, values in found.items()}


def is_within_limits(found):
    return all(found[name] <= limit for name, limit in LIMITS.items())
