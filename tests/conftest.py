import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pyarrow as pa
import pytest

# Only there to turn a deadlock into a failure.
PATIENCE_SECONDS = 300


@pytest.fixture
def left():
    return pa.table({"k": [1, 2, 2, None, 4], "v": ["a", "b", "c", "d", "e"]})


@pytest.fixture
def right():
    return pa.table({"k": [2, 3, None, 1], "w": [20, 30, 0, 10]})


@pytest.fixture(scope="session")
def command():
    """Runs the installed `runjoin` command."""

    def run(*args, **options):
        words = [Path(sysconfig.get_path("scripts"), "runjoin"), *args]
        return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)

    return run


@pytest.fixture
def script(tmp_path):
    """Runs Python in a process of its own, expects a clean exit, and gives what it printed."""

    def run(source):
        source = "import os, signal, threading, time, pyarrow as pa, runjoin\n" + textwrap.dedent(source)
        done = subprocess.run(
            [sys.executable, "-c", source],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            cwd=tmp_path,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
