"""Effective draws a second for slopes, crossed groups and a smooth, measured as in the suite `fb`.

The peers run one chain a core in the parametrisation that suits them: 1,000 draws after 1,000 of
warm-up for CmdStan, and after 400 for nutpie. Warm-up is timed, and compilation is not.
"""

import fb
import workloads

if __name__ == "__main__":
    fb.main("Hierarchies by full Bayes", __doc__, workloads.HIERARCHIES, target=10)
