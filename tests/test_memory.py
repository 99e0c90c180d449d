"""Joins far larger than their memory limit, with the peak taken from outside the process."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from measure import COMMAND, MIB, following_advice, only_on_linux, within

M = 1_000_000
STRATEGIES = ["hash", "merge"]

pytestmark = only_on_linux


@pytest.fixture
def spill(tmp_path):
    (tmp_path / "spill").mkdir()
    return tmp_path / "spill"


@pytest.fixture
def limited(tmp_path, spill):
    """Joins on `k` within a limit, checks that it held, and gives the report."""

    def run(left, right, *options, mib=64, output=os.devnull):
        report = tmp_path / "report.json"
        words = ["join", left, right, "--on", "k", "-o", output, "--overwrite", "--quiet"]
        words += ["--spill-dir", spill, "--report", report, *options]
        words += ["--format", "arrows"] if output == os.devnull else []
        done = within(mib, words)
        assert (done.returncode, done.stderr) == (0, "")
        assert not list(spill.iterdir())
        return json.loads(report.read_text()) | {"bytes_read": done.bytes_read}

    yield run
    for file in tmp_path.glob("*.*"):
        file.unlink()


def parquet(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def repeated_text(path, keys, text):
    """Every row has `text`. The file stays small, and reads back as plain strings."""
    codes = pa.DictionaryArray.from_arrays(np.zeros(len(keys), np.int32), [text])
    return parquet(path, {"k": keys, "text": codes}, store_schema=False)


def notes(keys):
    return pc.binary_join_element_wise("a note on the key", pa.array(keys).cast(pa.string()), " ")


@pytest.fixture(scope="module")
def unique(tmp_path_factory):
    """5M keys a side, each once, shuffled and in one row group. `v` is 3k and `w` is k + 1."""
    folder, rng = tmp_path_factory.mktemp("unique"), np.random.default_rng(1)
    left, right = rng.permutation(5 * M), rng.permutation(5 * M)
    return (
        parquet(folder / "left.parquet", {"k": left, "v": 3 * left}, row_group_size=5 * M),
        parquet(folder / "right.parquet", {"k": right, "w": right + 1}, row_group_size=5 * M),
    )


@pytest.mark.parametrize("order", ["any", "left", "key"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_unique_keys_spill_and_come_out_whole_and_in_order(limited, unique, tmp_path, strategy, order):
    out = tmp_path / "out.parquet"
    report = limited(*unique, "--strategy", strategy, "--order", order, output=out)
    k, v, w = (column.to_numpy() for column in pq.read_table(out).columns)
    assert report["spilled_bytes"] > 0
    assert np.array_equal(v, 3 * k) and np.array_equal(w, k + 1)
    expected = pq.read_table(unique[0])["k"].to_numpy() if order == "left" else np.arange(5 * M)
    assert np.array_equal(np.sort(k) if order == "any" else k, expected)


def test_many_threads_keep_the_limit(limited, unique):
    assert limited(*unique, "--threads", "32", mib=128)["output_rows"] == 5 * M


def test_sorted_inputs_spill_nothing(limited, tmp_path):
    keys = np.arange(4 * M)
    left = parquet(tmp_path / "left.parquet", {"k": keys // 2, "note": notes(keys)})
    right = parquet(tmp_path / "right.parquet", {"k": keys, "note": notes(keys)})
    report = limited(left, right, output=tmp_path / "out.parquet")
    assert (report["strategy"], report["sorted_rows"], report["spilled_bytes"]) == ("merge", 0, 0)
    assert pq.read_table(tmp_path / "out.parquet")["note_right"].combine_chunks() == notes(keys // 2)


@pytest.mark.parametrize("plan", [("--build", "right"), ("--strategy", "merge")])
def test_one_key_of_thirty_million_rows(limited, tmp_path, plan):
    left = parquet(tmp_path / "left.parquet", {"k": [4, 4]})
    right = parquet(tmp_path / "right.parquet", {"k": np.full(30 * M, 4), "w": np.arange(30 * M)})
    assert limited(left, right, *plan)["output_rows"] == 60 * M


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("how", "rows"), [("semi", 4 * M), ("anti", M)])
def test_one_key_too_large_on_both_sides(limited, tmp_path, strategy, how, rows):
    rng, others = np.random.default_rng(2), np.arange(1, M + 1)
    left, right = (rng.permutation(np.append(np.zeros(4 * M, int), sign * others)) for sign in (1, -1))
    files = (
        parquet(tmp_path / "l.parquet", {"k": left, "v": left}),
        parquet(tmp_path / "r.parquet", {"k": right}),
    )
    report = limited(*files, "--strategy", strategy, "--how", how)
    assert (report["output_rows"], report["right"]["matched_rows"]) == (rows, 4 * M)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_sixteen_million_pairs_of_one_key(limited, tmp_path, strategy):
    side = parquet(tmp_path / "side.parquet", {"k": np.ones(4000, int), "v": np.arange(4000)})
    assert limited(side, side, "--strategy", strategy)["output_rows"] == 16 * M


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_long_string_matched_many_times(limited, tmp_path, strategy):
    left = parquet(tmp_path / "left.parquet", {"k": np.ones(2500, int)})
    right = repeated_text(tmp_path / "right.parquet", [1], "x" * MIB)
    assert limited(left, right, "--strategy", strategy)["output_rows"] == 2500


@pytest.mark.parametrize("mib", [64, 12_000])
def test_three_gibibytes_of_text_on_the_loaded_side(limited, tmp_path, mib):
    left = parquet(tmp_path / "left.parquet", {"k": [5, 49_000]})
    right = repeated_text(tmp_path / "right.parquet", np.arange(49_152), "y" * 65_536)
    limited(left, right, "--build", "right", mib=mib, output=tmp_path / "out.parquet")
    out = pq.read_table(tmp_path / "out.parquet").sort_by("k")
    assert out.to_pydict() == {"k": [5, 49_000], "text": ["y" * 65_536] * 2}


def test_a_small_file_that_is_huge_once_decoded_is_not_the_one_loaded(limited, tmp_path):
    keys = np.random.default_rng(3).permutation(200_000)
    huge = repeated_text(tmp_path / "huge.parquet", keys[:20_000], "z" * 20_000)
    plain = parquet(tmp_path / "plain.parquet", {"k": keys, "w": keys})
    assert huge.stat().st_size < plain.stat().st_size / 4
    report = limited(huge, plain, mib=128)
    assert (report["build_side"], report["spilled_bytes"], report["output_rows"]) == ("right", 0, 20_000)


def test_the_filter_before_the_spill_loses_no_row(limited, tmp_path):
    left = parquet(tmp_path / "left.parquet", {"k": np.arange(20 * M)})
    right = parquet(tmp_path / "right.parquet", {"k": np.arange(0, 20 * M, 2)})
    report = limited(left, right, "--how", "semi", "--strategy", "hash")
    assert report["output_rows"] == 10 * M and report["spilled_bytes"] > 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_hundreds_of_columns(limited, tmp_path, strategy):
    rng = np.random.default_rng(4)
    columns = {"k": rng.permutation(40_000)} | {
        f"c{i}": rng.integers(1 << 40, size=40_000) for i in range(300)
    }
    side, out = parquet(tmp_path / "side.parquet", columns), tmp_path / "out.parquet"
    limited(side, side, "--strategy", strategy, output=out)
    table = pq.read_table(out, columns=["k", "c299", "c299_right"]).sort_by("k")
    assert table["c299"] == table["c299_right"] == pa.table(columns).sort_by("k")["c299"]


@pytest.mark.parametrize("suffix", ["csv", "arrow"])
def test_text_keys_in_other_formats(limited, tmp_path, suffix):
    keys = np.random.default_rng(5).permutation(2 * M)
    table, side, out = (
        pa.table({"k": notes(keys), "v": keys}),
        tmp_path / f"in.{suffix}",
        tmp_path / f"o.{suffix}",
    )
    if suffix == "csv":
        pa.csv.write_csv(table, side)
    else:
        write_arrow(table, side)
    assert limited(side, side, output=out)["spilled_bytes"] > 0
    joined = pa.csv.read_csv(out) if suffix == "csv" else pa.ipc.open_file(out).read_all()
    assert joined["v"] == joined["v_right"] and np.array_equal(np.sort(joined["v"]), np.arange(2 * M))


@pytest.mark.parametrize("suffix", ["csv", "arrow", "parquet"])
@pytest.mark.parametrize("tool", ["join", "convert"])
def test_a_huge_row_is_refused_unread_with_a_limit_that_is_enough(tmp_path, suffix, tool):
    table, huge = pa.table({"k": [7, 9, 7], "s": ["x" * (40 * MIB), "a", "b"]}), tmp_path / f"huge.{suffix}"
    {"csv": pa.csv.write_csv, "arrow": write_arrow, "parquet": pq.write_table}[suffix](table, huge)
    other = [parquet(tmp_path / "other.parquet", {"k": [7]}), "--on", "k"] if tool == "join" else []
    words = [tool, huge, *other, "-o", tmp_path / "out.arrow"]
    following_advice(within(64, words), words)


@pytest.mark.parametrize("tool", ["join", "convert"])
@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
@pytest.mark.parametrize("count", [100_000, 400_000])
def test_the_categories_of_an_ordered_column_are_counted(tmp_path, tool, suffix, count):
    categories = pa.array([f"{number * 7919 % count:060}" for number in range(count)])
    ordered = pa.DictionaryArray.from_arrays(np.arange(count, dtype=np.int32), categories, ordered=True)
    table, source = pa.table({"k": np.arange(count), "grade": ordered}), tmp_path / f"ordered.{suffix}"
    {"arrow": write_arrow, "parquet": pq.write_table}[suffix](table, source)
    odd = [parquet(tmp_path / "odd.parquet", {"k": np.arange(1, count, 2)}), "--on", "k", "--order", "key"]
    words = [tool, source, *(odd if tool == "join" else []), "-o", tmp_path / "out.parquet"]
    if (done := within(64, words)).returncode:
        following_advice(done, words)
    written = pq.read_table(tmp_path / "out.parquet")["grade"]
    assert written.type.ordered and written.chunk(0).dictionary.equals(categories)


def test_the_dictionaries_of_thousands_of_columns_stay_within_the_limit(tmp_path):
    values, keys = np.random.default_rng(0).random(3000), np.arange(3000)
    wide = parquet(tmp_path / "wide.parquet", {"k": keys, **{f"c{n}": values for n in range(6000)}})
    most = parquet(tmp_path / "most.parquet", {"k": keys[keys % 10 > 0]})
    words = ["join", wide, most, "--on", "k", "-o", tmp_path / "out.parquet"]
    following_advice(within(64, words), words)
    assert pq.read_metadata(tmp_path / "out.parquet").num_rows == 2700


def test_very_long_keys_are_sorted_within_the_limit(limited, tmp_path):
    keys = pa.array([f"{number * 7919 % 1500}" + "x" * 100_000 for number in range(1500)])
    side = tmp_path / "side.arrow"
    write_arrow(pa.table({"k": keys}), side)
    assert limited(side, side, "--strategy", "merge")["output_rows"] == 1500
    assert within(64, ["verify", side, side, "--ignore-order"]).returncode == 0


def spilling_words(unique, spill, out):
    out.write_text("the old output")
    return ["join", *unique, "--on", "k", "--memory", "64MiB", "--spill-dir", spill, "-o", out, "--overwrite"]


def assert_nothing_changed(out, spill):
    assert out.read_text() == "the old output"
    assert sorted(out.parent.rglob("*")) == [out, spill]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_disk_that_fills_names_the_folder_and_the_remedy(command, unique, spill, tmp_path, strategy):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 * MIB, 4 * MIB))

    out = tmp_path / "out.parquet"
    words = [*spilling_words(unique, spill, out), "--strategy", strategy]
    done = command(*words, preexec_fn=small_disk, restore_signals=False)
    assert done.returncode == 1 and str(spill) in done.stderr and "--spill-dir" in done.stderr
    assert_nothing_changed(out, spill)


def test_a_spill_folder_that_cannot_be_written(command, unique, spill, tmp_path):
    out = tmp_path / "out.parquet"
    done = command(*spilling_words(unique, spill / "missing", out))
    assert done.returncode != 0 and str(spill / "missing") in done.stderr and "--spill-dir" in done.stderr
    assert_nothing_changed(out, spill)


def spill_files(pid, spill):
    """The modes of the files that a process has open in the folder."""
    modes = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if link.readlink().is_relative_to(spill):
                modes.append(link.stat())
        except FileNotFoundError:
            continue
    return modes


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_while_spilling_leaves_nothing(unique, spill, tmp_path, sent):
    out = tmp_path / "out.parquet"
    with subprocess.Popen([COMMAND, *spilling_words(unique, spill, out)], stderr=subprocess.PIPE) as process:
        while not (files := spill_files(process.pid, spill)):
            assert process.poll() is None
        process.send_signal(sent)
    assert process.returncode != 0
    assert all(file.st_nlink == 0 and file.st_mode & 0o077 == 0 for file in files)
    assert_nothing_changed(out, spill)


def test_a_dropped_result_closes_its_spill_files(unique, spill):
    import runjoin

    result = runjoin.join(*unique, on="k", memory="64MiB", spill_dir=spill)
    reader = pa.RecordBatchReader.from_stream(result)
    reader.read_next_batch()
    assert spill_files(os.getpid(), spill)
    del reader, result
    deadline = time.monotonic() + 60
    while spill_files(os.getpid(), spill):
        assert time.monotonic() < deadline
        time.sleep(0.01)
