"""Each writer's every type, down each path, means the same to that writer afterwards."""

import json
import re
import shutil
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sql_processes import Sql
from writers import ROWS, WRITERS, differences

import runjoin

IDS = range(ROWS)


@pytest.fixture(scope="module", params=WRITERS)
def saved(request, tmp_path_factory):
    """A writer's file, how that writer reads it, and a file of its ids in another order and two more."""
    if request.param.startswith("spark") and not shutil.which("java"):
        pytest.skip("Spark needs Java")
    writer, folder = WRITERS[request.param], tmp_path_factory.mktemp(request.param)
    path, ids = folder / "typed.parquet", folder / "ids.parquet"
    writer.write(path, IDS)
    pq.write_table(pa.table({"id": [*reversed(IDS), -1, -2]}), ids)
    return SimpleNamespace(writer=writer, path=path, ids=ids, seen=writer.read(path, writer.names))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


@pytest.fixture
def run(command, tmp_path):
    def run(name, *args):
        report = tmp_path / "report.json"
        done = command(name, *args, *(["--report", report] if name == "join" else []))
        assert done.returncode == 0, done.stderr
        return json.loads(report.read_text()) if name == "join" else None

    return run


def assert_same(saved, path, names=None):
    names = names or saved.writer.names
    assert differences(saved.writer.read(path, names), {name: saved.seen[name] for name in names}) == {}


def in_any_layout(seen):
    """SQL gives all text and binary one layout."""
    return {name: (re.sub("large_|_view", "", str(of)), values) for name, (of, values) in seen.items()}


def test_copied(saved, run, out):
    options = ["--how", "left", "--build", "right", "--compression", saved.writer.codec]
    run("join", saved.path, saved.ids, "--on", "id", *options, "-o", out)
    assert_same(saved, out)


def test_encoded_again(saved, run, out):
    run("join", saved.ids, saved.path, "--on", "id", "--build", "right", "-o", out)
    assert_same(saved, out)


def test_converted_there_and_back(saved, run, out):
    run("convert", saved.path, "-o", out.with_suffix(".arrow"), "--encoding", "keep")
    run("convert", out.with_suffix(".arrow"), "-o", out)
    assert_same(saved, out)
    run("verify", saved.path, out)


@pytest.mark.parametrize("strategy", ["hash", "merge"])
def test_spilled(saved, run, out, strategy):
    padded = out.with_name("padded.parquet")
    saved.writer.write(padded, IDS, pad=6000)
    plan = ["--build", "right"] if strategy == "hash" else ["--strategy", "merge", "--order", "left"]
    assert run("join", saved.ids, padded, "--on", "id", *plan, "--memory", "80MiB", "-o", out)[
        "spilled_bytes"
    ]
    assert_same(saved, out)


def test_in_a_folder(saved, run, out):
    folder = out.with_name("folder")
    for part, ids in enumerate([IDS[:1000], IDS[1000:]]):
        (folder / f"part={part}").mkdir(parents=True)
        saved.writer.write(folder / f"part={part}" / "data.parquet", ids)
    run("join", folder, saved.ids, "--on", "id", "-o", out)
    assert_same(saved, out)


def test_beside_the_nulls_of_a_full_join(saved, run, out):
    assert (
        run("join", saved.ids, saved.path, "--on", "id", "--how", "full", "-o", out)["output_rows"]
        == ROWS + 2
    )
    # pyarrow cannot read a null among lists of a fixed size.
    assert_same(saved, out, [name for name in saved.writer.names if name != "tensor"])


def test_as_the_keys_of_a_full_join(saved, run, out):
    left, right = out.with_name("left.parquet"), out.with_name("right.parquet")
    saved.writer.write(left, IDS[:5000])
    saved.writer.write(right, IDS[3000:])
    keys = [name for name in saved.writer.names if name not in saved.writer.no_keys]
    on = ",".join(["id", *keys])
    report = run("join", left, right, "--on", on, "--select", on, "--how", "full", "--nulls-equal", "-o", out)
    assert report["left"]["matched_rows"] == 2000
    assert_same(saved, out, keys)


@pytest.mark.parametrize("condition", ["", "where ids.id % 2 < 5"], ids=["on-the-files", "by-datafusion"])
def test_through_sql(saved, out, condition):
    query = f"select typed.* from ids join typed on ids.id = typed.id {condition}"
    done = Sql().run(query, "-o", out, ids=saved.ids, typed=saved.path)
    assert done.returncode == 0, done.stderr
    got, wanted = saved.writer.read(out, saved.writer.names), saved.seen
    assert differences(in_any_layout(got), in_any_layout(wanted)) == {}


def test_to_csv(saved, run, out):
    names = [name for name in saved.writer.names if name not in saved.writer.no_text]
    run(
        "join",
        saved.path,
        saved.ids,
        "--on",
        "id",
        "--select",
        ",".join(["id", *names]),
        "-o",
        out.with_suffix(".csv"),
    )
    assert (
        differences(
            saved.writer.read_text(out.with_suffix(".csv"), names), {name: saved.seen[name] for name in names}
        )
        == {}
    )


@pytest.mark.parametrize("name", ["pyarrow", "pandas", "polars"])
def test_through_arrow_files(name, run, tmp_path):
    writer, (typed, ids, out) = (
        WRITERS[name],
        (tmp_path / f"{name}.arrow" for name in ("typed", "ids", "out")),
    )
    writer.write(typed, IDS)
    runjoin.join(pa.table({"id": IDS[::-1]}), pa.table({"id": IDS}), on="id").write(ids)
    run("join", ids, typed, "--on", "id", "--build", "right", "-o", out)
    assert differences(writer.read(out, writer.names), writer.read(typed, writer.names)) == {}


@pytest.mark.parametrize("name", ["pyarrow", "pandas", "polars"])
def test_in_memory(name):
    writer = WRITERS[name]
    given = writer.table(IDS) if name == "pyarrow" else writer.frame(IDS)
    result = runjoin.join(pa.table({"id": IDS[::-1]}), given, on="id", build="right")
    got = {"pyarrow": result.to_arrow, "pandas": result.to_pandas, "polars": result.to_polars}[name]()
    assert differences(writer.seen(got, writer.names), writer.seen(given, writer.names)) == {}
