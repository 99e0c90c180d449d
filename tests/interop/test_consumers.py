"""Runs other Arrow libraries on runjoin's output, and holds docs/interoperability.md to what they do."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import jpype
import pyarrow as pa
import pytest
import sample
from consumers import CONSUMERS, ArrowCpp

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs" / "interoperability.md"
# Only there to turn a deadlock into a failure.
PATIENCE_SECONDS = 300

ROUTES = {"file": "IPC file", "stream": "IPC stream", "c": "C stream"}
ROUTES_OF = {"ArrowJava": ["file", "stream"], "DuckDB": ["c"], "Pandas": ["file", "c"]}
METHODS = {"Polars": "to_polars", "Pandas": "to_pandas"}
OFFERS = {
    "auto": "REE",
    "plain": '`encoding="plain"`',
    "requested_schema": "`requested_schema`",
    "to_polars": "`to_polars()`",
    "to_pandas": "`to_pandas()`",
}
RIGHT = {"runs", "decoded", "yes"}
HEADER = "| Route | Given | Read | Slice | Filter | Write back |\n|---|---|---|---|---|---|\n"


def verdict(outcome, offer):
    if "error" in outcome:
        return "error"
    expected = sample.EXPECTED[outcome["step"]]
    if outcome["length"] != len(expected):
        return "**wrong length**"
    if outcome["rows"] != expected:
        rounded = [[row, state, level and float(level)] for row, state, level in expected]
        return "**rounded**" if outcome["rows"] == rounded else "**wrong values**"
    if outcome["runs"]:
        return "runs"
    return "decoded" if offer == "auto" else "yes"


def probe(name, route, offer):
    """The verdict on each step."""
    with TemporaryDirectory() as directory:
        done = subprocess.run(
            [sys.executable, HERE / "probe.py", name, route, offer],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            cwd=directory,
        )
    # A signal is the consumer's crash; an exit code is the probe's own failure.
    assert done.returncode <= 0, done.stderr
    outcomes = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    for outcome in outcomes:
        if "error" in outcome:
            print(name, route, offer, outcome["step"], outcome["error"])
    verdicts = [verdict(outcome, offer) for outcome in outcomes]
    return [*verdicts, "**crash**", "not reached", "not reached", "not reached"][: len(sample.EXPECTED)]


def trials(name, route):
    """The verdicts on REE and, if any step failed, on what runjoin offers instead."""
    found = {"auto": probe(name, route, "auto")}
    if not RIGHT.issuperset(found["auto"]):
        offers = ["plain"]
        if route == "c":
            offers += ["requested_schema", *([METHODS[name]] if name in METHODS else [])]
        found |= {offer: probe(name, route, offer) for offer in offers}
    return found


def test_the_sample_is_run_end_encoded():
    table = pa.table(sample.join("auto"))
    assert ArrowCpp().observe(table) == (len(sample.ROWS), sample.ROWS, True)
    for name in sample.RUN_COLUMNS:
        (chunk,) = table[name].chunks
        assert chunk.values.null_count > 0


@pytest.mark.parametrize("name", CONSUMERS)
def test_the_page_says_what_the_consumer_does(name, monkeypatch):
    if name == "ArrowJava" and (java := shutil.which("java")):
        # JPype does not search the PATH.
        monkeypatch.setenv("JAVA_HOME", os.environ.get("JAVA_HOME", str(Path(java).resolve().parents[1])))
    elif name == "ArrowJava":
        try:
            jpype.getDefaultJVMPath()
        except jpype.JVMNotFoundException:
            pytest.skip("no Java is installed, so Arrow Java's table is not checked")

    routes = ROUTES_OF.get(name, list(ROUTES))
    with ThreadPoolExecutor() as pool:
        found = dict(zip(routes, pool.map(lambda route: trials(name, route), routes), strict=True))

    assert any(RIGHT.issuperset(steps) for offers in found.values() for steps in offers.values()), found
    table = HEADER + "".join(
        f"| {' | '.join([ROUTES[route], OFFERS[offer], *steps])} |\n"
        for route, offers in found.items()
        for offer, steps in offers.items()
    )
    section = f"\n### {CONSUMERS[name].name}\n\n{table}\n"

    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = PAGE.read_text().split(start)
    documented, after = rest.split(end)
    if os.environ.get("RUNJOIN_REWRITE_DOCS"):
        PAGE.write_text(before + start + section + end + after)
    else:
        assert documented == section, "RUNJOIN_REWRITE_DOCS=1 rewrites the page"
