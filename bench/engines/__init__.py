"""The engines, and the ways to set each one up. The fastest way is the one reported.

An engine's module has `in_memory(job, left, right)`, `on_files(job, scratch)` or both. They do what is not
timed, and return the function that is.
"""

from bench.model import Workload

ENGINES = ("runjoin", "duckdb", "polars", "datafusion", "pyarrow", "clickhouse")


def variants(engine: str, workload: Workload) -> list[str]:
    """The set-ups worth trying; none where the engine is no peer for this workload."""
    if engine == "runjoin":
        return ["auto"]
    if workload.whole_process:
        return ["command"] if engine == "duckdb" else []
    if workload.asof:
        # Unless the times ascend within each group, Polars must sort them, in either of two ways.
        sorts = [""] if workload.sorted else [", sort by time", ", sort by group"]
        ways = {
            "duckdb": ["to arrow"] if workload.in_memory else ["default"] * (workload.left.format != "ipc"),
            "polars": [way + sort for sort in sorts for way in ("streaming", "in-memory")],
        }
    elif workload.order == "left" or workload.left.format == "ipc":
        ways = {"polars": ["streaming", "in-memory"]}
    elif workload.order == "key" and workload.left.format == "csv":
        # Its keys are text, and so is their order.
        ways = {"duckdb": ["as text"], "polars": ["as text"]}
    elif workload.in_memory:
        ways = {
            "duckdb": ["to arrow", "to table"] if workload.order == "any" else ["to arrow"],
            "polars": ["streaming", "in-memory"],
            "datafusion": ["small batches", "large batches"],
            "pyarrow": ["default"] if workload.order == "any" else [],
        }
    elif workload.memory_mib and workload.limits_peers:
        ways = {
            "duckdb": ["default"],
            "polars": ["streaming"],
            "datafusion": ["hash", "merge"],
            "clickhouse": ["default"],
        }
    else:
        as_text = ["as text"] if workload.left.format == "csv" and not workload.output_format else []
        ways = {
            "duckdb": ["default", *as_text],
            "polars": ["streaming", "in-memory", *as_text],
            "datafusion": ["hash"],
            "clickhouse": ["default"],
        }
    return ways.get(engine, [])


def runjoin_options(workload: Workload, variant: str) -> dict[str, str]:
    """A variant of runjoin is a strategy, and perhaps a build side after it."""
    forced = dict(zip(("strategy", "build"), variant.split(), strict=False))
    memory = {"memory": f"{workload.memory_mib}MiB"} if workload.memory_mib else {}
    kind = {} if workload.asof else {"how": workload.how, **forced}
    return {**kind, **memory, **workload.options}
