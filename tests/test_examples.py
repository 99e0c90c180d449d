"""Runs the code blocks of docs/examples.md, and holds them to the output that the page shows."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "examples.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A prompt, a command with its continuation lines, and the output up to the next prompt.
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run(words, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        words,
        cwd=folder,
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def run_console(block, folder):
    steps = STEP.findall(block)
    assert steps
    status = 0
    for line, shown in steps:
        # Each command has a shell of its own, which is handed the last one's status as `$?`.
        done = run(["sh", "-c", f"(exit {status}); {line}"], folder)
        status = done.returncode
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {line}\n{done.stdout}"
        assert (status != 0) == shown.startswith("error:"), line


def run_section(title, folder):
    blocks = BLOCK.findall(SECTIONS[title])
    assert blocks
    for language, block in blocks:
        if language == "python":
            done = run([sys.executable, "-c", block], folder)
            assert done.returncode == 0, done.stdout
        else:
            assert language == "console"
            run_console(block, folder)


def test_every_job_on_the_page_has_a_test_here():
    assert len(SECTIONS) == 3


def test_reconciling_two_exports(tmp_path):
    shutil.copytree(ROOT / "examples" / "reconcile", tmp_path, dirs_exist_ok=True)
    run_section("Reconcile two exports", tmp_path)


def test_enriching_sensor_readings(tmp_path):
    shutil.copytree(ROOT / "examples" / "sensors", tmp_path, dirs_exist_ok=True)
    run_section("Enrich sensor readings", tmp_path)


def test_adding_a_column_to_a_data_set_larger_than_memory(tmp_path):
    run_section("Add a column to a data set larger than memory", tmp_path)

    named = pq.read_table(tmp_path / "named.parquet")
    assert named.num_rows == pc.count_distinct(named["sale"]).as_py() == 4_000_000
    assert named["name"].null_count == 40_000
    numbers = pc.utf8_slice_codeunits(named["name"], 8, 15).cast("int64")
    assert pc.all(pc.equal(numbers, named["product"])).as_py()

    unlisted = pq.read_table(tmp_path / "unlisted.parquet")
    assert unlisted.num_rows == 40_000
    assert pc.min(unlisted["product"]).as_py() == 990_000
