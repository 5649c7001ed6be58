"""Moves a fork into a sandbox, with its data and libraries loaded. Starting Python again would cost a second a fold.

Bubblewrap builds the namespaces around a shell that only waits. The fork joins them, and gives up all that it gained.
"""

import ctypes
import fcntl
import json
import os
import signal
import stat
import struct
import subprocess
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from autokg.base.text import one_line
from autokg.sandbox import links
from autokg.sandbox.view import INSIDE, View

_NS_GET_USERNS = 0xB701
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_CAPABILITY_VERSION = 0x20080522
# Bubblewrap fails if a file is replaced just as it is being mounted.
_ATTEMPTS = 3


def enter(view: View, keep: Collection[int] = ()) -> None:
    """Returns in a new process inside, which has only the standard descriptors and those to `keep`.

    The caller must have one thread. It stays behind, and ends as that process does, once nothing is left inside.
    """
    # Only the process inside decides what becomes of a request to end. The others follow it.
    on_term = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    holder, pid = _hold(view)
    _join(pid, ["mnt", "pid", "ipc", *([] if view.network else ["net"])])
    if child := os.fork():
        _follow(child, holder)
    signal.signal(signal.SIGTERM, on_term)
    os.chdir(view.folder)
    os.environ[INSIDE] = "1"
    _disable_descriptors({0, 1, 2, *keep})
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
    if not view.may_link:
        rules = ctypes.create_string_buffer(program := links.seccomp_filter())
        header = struct.pack("HP", len(program) // 8, ctypes.addressof(rules))
        _call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0)


def _hold(view: View) -> tuple["subprocess.Popen[bytes]", int]:
    """Bubblewrap's process, and the id of the shell inside, once that runs."""
    for _ in range(_ATTEMPTS):
        reading, writing = os.pipe()
        with open(reading, "rb") as info:
            holder = view.start(
                ["/bin/sh", "-c", "echo; read line"], "--as-pid-1", "--info-fd", str(writing), pass_fds=[writing],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                env={"PATH": os.environ.get("PATH", os.defpath)},
            )  # fmt: skip
            os.close(writing)
            assert holder.stdout
            if holder.stdout.readline():
                return holder, json.loads(info.read())["child-pid"]
            complaint = holder.communicate()[1]
    raise OSError(one_line(complaint.decode(errors="replace")) or "bubblewrap gave no reason")


def _join(pid: int, kinds: list[str]) -> None:
    """Without root, the shell's user namespace is a child of the one that owns the others."""
    user, *others = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", *kinds))
    owner = fcntl.ioctl(others[0], _NS_GET_USERNS)
    for namespace in (owner, *others, *([] if os.path.sameopenfile(owner, user) else [user])):
        _call("setns", namespace, 0)


def _follow(child: int, holder: "subprocess.Popen[bytes]") -> NoReturn:
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # The shell is process 1, so the kernel kills all others as it exits.
    holder.communicate()
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code & 0xFF)


def _disable_descriptors(kept: Collection[int]) -> None:
    """They lead outside. Closing one would free its number, while some object still believes that it owns it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if descriptor not in kept and not stat.S_ISCHR(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


def _call(function: str, *arguments: int | bytes) -> None:
    wide = (ctypes.c_ulong(one) if isinstance(one, int) else one for one in arguments)
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*wide):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")
