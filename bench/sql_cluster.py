"""A cluster on loopback, for as long as it is measured."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.model import WORK, Failure

EXECUTORS = 2


@contextmanager
def cluster(program: str, threads: int) -> Iterator[str]:
    """Gives the address of a scheduler whose executors share `threads`."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=WORK))

        def start(*words: str) -> str:
            server = stack.enter_context(
                subprocess.Popen([program, *words], stderr=subprocess.PIPE, text=True)
            )
            stack.callback(server.terminate)
            assert server.stderr is not None
            line = server.stderr.readline()
            if not (ready := re.search(r"ready on (\S+)", line)):
                raise Failure(f"the {words[0]} did not start: {line}")
            return ready[1]

        scheduler = start("scheduler", "--port=0")
        for _ in range(EXECUTORS):
            limits = [f"--threads={max(1, threads // EXECUTORS)}", "--memory=4GiB", f"--spill-dir={folder}"]
            start("executor", f"--scheduler={scheduler}", *limits)
        yield scheduler
