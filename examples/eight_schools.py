"""Fits the eight schools both ways, and asks whether the fast fit would have done."""

import robbins as rb

model = rb.Model("effect ~ 1 + (1 | school)", rb.datasets.eight_schools(), se="se")
eb = rb.fit_eb(model)
fb = rb.fit_fb(model, seed=1)
print(eb.summary(), fb.summary(), rb.compare(eb, fb), sep="\n\n\n")
