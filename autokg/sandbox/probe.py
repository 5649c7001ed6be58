"""Whether the sandbox works on this machine, and how to get it if not."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from autokg.base.errors import UserError
from autokg.sandbox import links
from autokg.sandbox.view import View

_CONTAINER = "Run autokg in its container image: see docs/container.md."
_NAMESPACES = "Allow user namespaces for bubblewrap: see docs/sandbox.md. In a container, that is the boundary already."


@cache
def obstacle() -> UserError | None:
    if sys.platform != "linux":
        return UserError("bubblewrap needs Linux", _CONTAINER)
    if os.uname().machine not in links.SYSTEM_CALLS:
        return UserError(f"it does not support {os.uname().machine} processors", _CONTAINER)
    if not shutil.which("bwrap"):
        return UserError("bubblewrap is not installed", "Install it: sudo apt install bubblewrap")
    if complaint := _try_entering():
        return UserError(f"bubblewrap does not work here ({complaint})", _NAMESPACES)
    _create_gpu_devices()
    return None


def _try_entering() -> str:
    from autokg.sandbox import entering

    view = View(Path("/"), None, network=False)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            entering.enter(view, keep=[writing])
            os.write(writing, b"\0")
        except BaseException as error:
            os.write(writing, str(error).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        said = pipe.read()
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    return "" if said == b"\0" else said.decode(errors="replace") or "its process died"


def _create_gpu_devices() -> None:
    """CUDA makes /dev/nvidia-uvm at its first use, through a setuid program that cannot do so from inside."""
    if os.path.exists("/dev/nvidiactl") and not os.path.exists("/dev/nvidia-uvm"):
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["nvidia-modprobe", "-u", "-c", "0"], capture_output=True, timeout=60, check=False)
