"""Runs work in processes of its own."""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.model import Failure


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, stderr: int | None = None
) -> tuple[float, int]:
    """Runs a command, and gives its seconds and the system's figure for its peak resident bytes."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=stderr or log,
            env={**os.environ, **(environment or {})},
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise Failure(log.read().strip() or f"exit status {child.returncode}")
    return seconds, usage.ru_maxrss * 1024


@contextlib.contextmanager
def terminal() -> Iterator[int]:
    """The descriptor of a terminal whose text is thrown away."""
    screen, device = os.openpty()
    termios.tcsetwinsize(device, (40, 120))

    def discard() -> None:
        # Reading fails once the other end is closed.
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as text:
            while text.read(1 << 16):
                pass

    threading.Thread(target=discard, daemon=True).start()
    try:
        yield device
    finally:
        os.close(device)


def call(function: str, *arguments: object, environment: Mapping[str, str] | None = None) -> Any:
    """Calls `function`, written `module:name`, in a new interpreter."""
    with tempfile.TemporaryDirectory() as folder:
        message = Path(folder, "message")
        message.write_bytes(pickle.dumps(arguments))
        run([sys.executable, "-m", __name__, function, str(message)], environment)
        return pickle.loads(message.read_bytes())


def _answer_call(function: str, message: Path) -> None:
    module, name = function.split(":")
    try:
        result = getattr(importlib.import_module(module), name)(*pickle.loads(message.read_bytes()))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    message.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _answer_call(sys.argv[1], Path(sys.argv[2]))
