"""Running the command under a memory limit, with its peak and its reads taken from outside the process."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

MIB = 1 << 20
COMMAND = str(Path(sysconfig.get_path("scripts"), "runjoin"))

# A child's peak starts from its parent's, so a small process stands between pytest and the command.
MEASURE = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024, open("/proc/self/io").read().split()[1])
sys.exit(os.waitstatus_to_exitcode(status))
"""

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's figures for a process")


def within(mib, words):
    """Runs the command under a limit, and checks that it held. The result also has `bytes_read`."""
    words = [sys.executable, "-S", "-c", MEASURE, COMMAND, *words, "--memory", f"{mib}MiB"]
    done = subprocess.run(words, capture_output=True, text=True)
    peak, done.bytes_read = map(int, done.stdout.split()[-2:])
    assert peak <= mib * MIB, f"a peak of {peak / MIB:.0f} MiB under a limit of {mib}"
    return done


def advised_mib(done):
    """The limit that a refusal names, or None."""
    found = re.search(r"set --memory to (\d+)MiB", done.stderr)
    return found and int(found[1])


def following_advice(refused, words):
    """Runs a refused command under the limit advised, which must be enough, while half of it is not."""
    mib = advised_mib(refused)
    assert refused.returncode == 1 and mib, refused.stderr
    if mib // 2 > 64:
        assert advised_mib(within(mib // 2 - 1, words)), f"{mib} MiB were advised, and half is enough"
    done = within(mib, words)
    assert done.returncode == 0, f"under the {mib} MiB advised: {done.stderr}"
    return done
