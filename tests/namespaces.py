"""Puts a sandbox's autokg where there is no network but loopback, and where a test may mount small disks."""

import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

_HOLD = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
print("ready", flush=True)
sys.stdin.read()
"""


@contextmanager
def apart(box):
    """Yields the words that run a command in there. Where the system allows no namespaces, the test is skipped."""
    unshare, nsenter = shutil.which("unshare"), shutil.which("nsenter")
    if not (unshare and nsenter):
        pytest.skip("needs unshare and nsenter")
    command = [unshare, "--map-root-user", "--net", "--mount", sys.executable, "-c", _HOLD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=box.env) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        enter = [nsenter, f"--target={holder.pid}", "--user", "--net", "--mount", "--preserve-credentials"]
        inside = f"""exec {shlex.join(enter)} sh -c 'cd "$0" && exec "$@"' "$PWD" {shlex.quote(sys.executable)} "$@\""""
        box.env["AUTOKG_PYTHON"] = str(box.program("python-apart", inside))
        yield enter
