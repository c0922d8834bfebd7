"""Peak megabytes of EB on three levels, measured as in the suite `memory`.

There are ten rows an inner group, and ten inner groups an outer one. The ratio is the peak over the
frame's size, so it does not grow with the rows if memory is linear in them.
"""

import memory
import suite
import workloads

if __name__ == "__main__":
    options = suite.parser(__doc__).parse_args()
    suite.heading("Memory of three levels", __doc__, ["pandas"])
    chosen = suite.chosen([workloads.three_levels(5), workloads.three_levels(6)], options.only)
    suite.table(memory.in_fresh_process(memory.measure, "EB", workload) for workload in chosen)
