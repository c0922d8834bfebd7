"""Effective draws a second for several slots or outcomes, measured as in the suite `fb`.

The models are those of `families_eb` but Tweedie. The peers are centred, and run one chain a core.
nutpie takes its default 1,000 draws after 400 of warm-up. CmdStan takes its default 1,000 after
1,000 at 500 rows, and 500 after 500 at 50,000 rows. Warm-up is timed, and compilation is not.
"""

import fb
import workloads

if __name__ == "__main__":
    everything = [each for each in workloads.families() if each.family != "tweedie"]
    fb.main("Families by full Bayes", __doc__, everything, target=10)
