"""TPC-H tables, from `tpchgen-cli`."""

import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from bench.data.store import random
from bench.model import WORK

# The keys and a few measures, as a query would read them.
NARROW = {
    "lineitem": ["l_orderkey", "l_partkey", "l_suppkey", "l_quantity", "l_extendedprice"],
    "orders": ["o_orderkey", "o_custkey", "o_totalprice", "o_orderdate", "o_orderpriority"],
    "partsupp": ["ps_partkey", "ps_suppkey", "ps_availqty", "ps_supplycost"],
}


def table(
    seed: int,
    name: str,
    factor: float,
    narrow: bool = False,
    shuffled: bool = False,
    keep: float = 1.0,
    with_year: bool = False,
) -> pa.Table:
    """The table `name`, or a random share `keep` of its rows."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        command = ["tpchgen-cli", "parquet", "--quiet", "-s", str(factor), "-T", name, "-o", folder]
        subprocess.run(command, check=True)
        made = pyarrow.parquet.read_table(
            Path(folder, f"{name}.parquet"), columns=NARROW[name] if narrow else None
        )
    # Not every peer takes string views.
    types = [(f.name, pa.string() if pa.types.is_string_view(f.type) else f.type) for f in made.schema]
    made = made.cast(pa.schema(types))
    if with_year:
        made = made.append_column("year", pc.year(made["l_shipdate"]))
    rng = random(seed, "tpch", name)
    if keep < 1:
        made = made.filter(rng.random(len(made)) < keep)
    return made.take(rng.permutation(len(made))) if shuffled else made
