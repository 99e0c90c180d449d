"""runjoin's benchmark.

A child's peak memory starts from its parent's, so the driver imports no data library. The modules that do
(`data`, `engines.*`, `worker`, `checksum` and `plots`) run only in children, through `processes.call`.
"""
