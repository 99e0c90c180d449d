"""Random work under a small memory limit, on files as other tools write them by default.

Each seed draws the writers, row widths, skews and orders of two tables and what is done with them, and
checks the answer, the peak resident size and the bytes read.

    RUNJOIN_MEMORY_SEEDS=17 pytest tests/test_memory_random.py         # replay one seed
    RUNJOIN_MEMORY_SEEDS=100..400 pytest tests/test_memory_random.py   # more seeds
"""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from measure import MIB, only_on_linux, within

import runjoin

pytestmark = only_on_linux

MOST_ROWS = 1_000_000
MOST_OUTPUT_BYTES = 250 * MIB
LARGEST_ROW = 2 * MIB
NO_KEY = -1


def seeds():
    first, _, end = os.environ.get("RUNJOIN_MEMORY_SEEDS", "0..24").partition("..")
    return range(int(first), int(end or int(first) + 1))


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def to_pandas(table):
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


WRITERS = {
    "pyarrow.parquet": pq.write_table,
    "pyarrow.arrow": write_arrow,
    "pyarrow.csv": pa.csv.write_csv,
    "pandas.parquet": lambda table, path: to_pandas(table).to_parquet(path),
    "pandas.feather": lambda table, path: to_pandas(table).to_feather(path),
    "polars.parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars.arrow": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "polars.csv": lambda table, path: pl.from_arrow(table).write_csv(path),
    "duckdb.parquet": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "duckdb.csv": lambda table, path: duckdb.from_arrow(table).write_csv(str(path)),
}

# The bytes of each row's text, for a table of about `size` bytes.
WIDTHS = {
    "narrow": lambda rng, size: rng.integers(1, 8, min(size // 24, MOST_ROWS)),
    "sentences": lambda rng, size: rng.integers(50, 350, size // 200),
    "pages": lambda rng, size: rng.integers(500, 1500, size // 1000),
    "documents": lambda rng, size: rng.integers(1000, 100_000, size // 50_000),
    "images": lambda rng, size: rng.integers(100_000, LARGEST_ROW, size // MIB + 1),
    "outliers": lambda rng, size: np.where(rng.random(size // 200) < 1e-4, LARGEST_ROW, 100),
    "growing": lambda rng, size: np.geomspace(1, 20_000, size // 2000).astype(int),
    "columns": lambda rng, size: np.ones(size // 1600, int),
}

SKEWS = {
    "unique": lambda rng, rows: np.arange(rows),
    "repeated": lambda rng, rows: rng.integers(rows // 8 + 1, size=rows),
    "zipf": lambda rng, rows: rng.zipf(1.3, rows) % rows,
    "heavy": lambda rng, rows: np.where(rng.random(rows) < 0.6, rows // 3, np.arange(rows)),
    "nulls": lambda rng, rows: np.where(rng.random(rows) < 0.5, NO_KEY, np.arange(rows)),
}


def in_stretches(rng, keys):
    return np.concatenate([np.sort(part) for part in np.array_split(rng.permutation(keys), 7)])


ARRANGEMENTS = {
    "shuffled": lambda rng, keys: rng.permutation(keys),
    "sorted": lambda rng, keys: np.sort(keys),
    "reversed": lambda rng, keys: np.sort(keys)[::-1],
    "stretches": in_stretches,
}


def texts(rng, lengths):
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    # One letter over and over makes a small file of large rows.
    letters = rng.integers(ord("g"), ord(pick(rng, "hzz")), offsets[-1], np.uint8)
    return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(letters))


def key_column(keys, prefix):
    """Numbers, or with a prefix text that ascends as they do."""
    numbers = pa.array(keys, mask=keys == NO_KEY)
    if prefix is None:
        return numbers
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(numbers.cast(pa.string()), 7, "0"), "")


@dataclass
class Side:
    """A table whose column `id` numbers its rows."""

    path: Path
    keys: np.ndarray = field(repr=False)
    lengths: np.ndarray = field(repr=False)
    table: pa.Table = field(repr=False)

    @classmethod
    def draw(cls, rng, folder, mib, prefix):
        width, skew, writer = pick(rng, WIDTHS), pick(rng, SKEWS), pick(rng, WRITERS)
        arrangement = pick(rng, [*ARRANGEMENTS, "shuffled", "shuffled"])
        lengths = WIDTHS[width](rng, mib * MIB)
        lengths = lengths[: mib * MIB // (len(prefix or "") + 1)]
        rows = len(lengths)
        keys = ARRANGEMENTS[arrangement](rng, SKEWS[skew](rng, rows))
        columns = {"k": key_column(keys, prefix), "id": np.arange(rows), "text": texts(rng, lengths)}
        if width == "columns":
            columns |= {f"c{number}": rng.integers(1 << 40, size=rows) for number in range(200)}
            lengths = lengths + 1600
        folder.mkdir()
        side = cls(
            folder / f"{mib}MiB-{width}-{skew}-{arrangement}-{writer}", keys, lengths, pa.table(columns)
        )
        WRITERS[writer](side.table, side.path)
        return side

    def counts(self):
        """How many rows have each key. The last count, which `NO_KEY` finds, is 0."""
        return np.bincount(self.keys[self.keys != NO_KEY], minlength=MOST_ROWS + 1)

    def check_rows(self, out, suffix=""):
        """Checks that the rows in `out` are whole, and returns their numbers, with -1 for none."""
        ids = out["id" + suffix].cast(pa.int64())
        expected = self.table["text"].cast(pa.large_string()).take(ids)
        assert out["text" + suffix].cast(pa.large_string()).equals(expected)
        return ids.fill_null(-1).to_numpy()


def read(path):
    if path.suffix == ".csv":
        blocks, nulls = (
            pa.csv.ReadOptions(block_size=1 << 30),
            pa.csv.ConvertOptions(strings_can_be_null=True),
        )
        return pa.csv.read_csv(path, blocks, convert_options=nulls)
    if path.suffix == ".parquet":
        return pq.read_table(path)
    return runjoin.decode(pa.ipc.open_file(path).read_all())


def check_order(order, left, right, left_ids, right_ids):
    last = np.iinfo(int).max
    if order == "left":
        assert np.all(np.diff(np.where(left_ids < 0, last, left_ids)) >= 0)
    elif order == "key":
        keys = np.where(left_ids < 0, right.keys[right_ids], left.keys[left_ids])
        assert np.all(np.diff(np.where(keys == NO_KEY, last, keys)) >= 0)


class Trial:
    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.task = pick(rng, [self.join] * 7 + [self.asof, self.convert, self.verify])
        prefix = None if self.task == self.asof else pick(rng, [None, None, "key ", "long key " * 30])
        self.left = Side.draw(rng, folder / "left", pick(rng, [20, 60, 100]), prefix)
        self.right = Side.draw(rng, folder / "right", pick(rng, [1, 20, 60]), prefix)
        self.out = folder / pick(rng, ["out.parquet", "out.parquet", "out.arrow", "out.csv"])
        self.report = folder / "report.json"
        self.mib, self.threads = pick(rng, [64, 64, 64, 80, 128]), pick(rng, [1, 2, 2, 16])

    def run(self, *words):
        words = [*words, "--threads", str(self.threads)]
        print("runjoin", *words, f"--memory {self.mib}MiB")
        done = within(self.mib, words)
        assert done.returncode == 0, done.stderr
        return done

    def run_pair(self, command, *options):
        """Runs a join of either kind, checks what it read and wrote on the way, and gives its output."""
        left, right = self.left, self.right
        files = [left.path, right.path, "-o", self.out, "--report", self.report]
        done = self.run(command, *files, "--on", "k", "--quiet", *options)
        out, spilled = read(self.out), json.loads(self.report.read_text())["spilled_bytes"]
        stored = sum(max(side.path.stat().st_size, side.table.nbytes) for side in (left, right))
        # An input and the output may each be sorted, and the sort of a wide table takes several passes.
        assert spilled <= 8 * (stored + out.nbytes)
        assert done.bytes_read <= 6 * stored + 3 * spilled + 2 * out.nbytes
        return out

    def join(self):
        rng, left, right = self.rng, self.left, self.right
        left_matches, right_matches = right.counts()[left.keys], left.counts()[right.keys]
        pair_bytes = left_matches @ (left.lengths + 300) + right_matches @ right.lengths
        kinds = ["inner", "left", "right", "full"] * 2 * int(pair_bytes < MOST_OUTPUT_BYTES)
        how, order = pick(rng, [*kinds, "semi", "anti"]), pick(rng, ["any", "left", "key"])
        plan = pick(rng, [[], [], ["--strategy", "hash"], ["--strategy", "merge"]])
        out = self.run_pair("join", "--how", how, "--order", order, *plan)

        left_ids = left.check_rows(out)
        if how in ("semi", "anti"):
            assert np.array_equal(np.sort(left_ids), np.flatnonzero((left_matches > 0) == (how == "semi")))
            return check_order(order, left, left, left_ids, left_ids)
        right_ids = right.check_rows(out, "_right")
        paired = (left_ids >= 0) & (right_ids >= 0)
        assert np.array_equal(left.keys[left_ids[paired]], right.keys[right_ids[paired]])
        assert np.all(np.diff(np.sort(left_ids[paired] * MOST_ROWS + right_ids[paired])) > 0)
        for ids, matches, side in [(left_ids, left_matches, "left"), (right_ids, right_matches, "right")]:
            assert np.array_equal(np.bincount(ids[paired], minlength=len(matches)), matches)
            lone = np.flatnonzero(matches == 0) if how in (side, "full") else []
            assert np.array_equal(np.sort(ids[~paired & (ids >= 0)]), lone)
        check_order(order, left, right, left_ids, right_ids)

    def asof(self):
        left, right = self.left, self.right
        by_time = np.argsort(right.keys, kind="stable")[np.count_nonzero(right.keys == NO_KEY) :]
        latest = np.append(by_time, -1)[np.searchsorted(right.keys[by_time], left.keys, "right") - 1]
        if right.lengths[latest].sum() > MOST_OUTPUT_BYTES:
            return self.join()
        order = pick(self.rng, ["any", "left", "key"])
        out = self.run_pair("asof", "--order", order, "--strategy", pick(self.rng, ["auto", "merge"]))
        left_ids, right_ids = left.check_rows(out), right.check_rows(out, "_right")
        assert np.array_equal(np.sort(left_ids), np.arange(len(left.keys)))
        assert np.array_equal(right_ids, latest[left_ids])
        check_order(order, left, right, left_ids, right_ids)

    def convert(self):
        self.run("convert", self.left.path, "-o", self.out)
        assert np.array_equal(self.left.check_rows(read(self.out)), np.arange(len(self.left.keys)))

    def verify(self):
        shuffled = self.out.with_name("shuffled.arrow")
        write_arrow(self.left.table.take(self.rng.permutation(len(self.left.keys))), shuffled)
        done = self.run("verify", self.left.path, shuffled, "--ignore-order")
        assert done.bytes_read <= 20 * self.left.table.nbytes


@pytest.mark.parametrize("seed", seeds())
def test_the_answer_the_peak_and_the_bytes_read(seed, tmp_path):
    Trial(seed, tmp_path).task()
    shutil.rmtree(tmp_path)
