"""The fork server. It imports when the first request comes, and ends when its stdin is closed."""

import atexit
import ctypes
import fcntl
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import sitecustomize

_PRELOADED = """
typer psutil argparse pyarrow.csv pyarrow.parquet scipy.optimize charset_normalizer markdown_it
autokg.referee.worker.server autokg.lifecycle.creation autokg.lifecycle.task_changes.reruns
autokg.contest.hosts.kaggle.client autokg.views.status autokg.views.scores autokg.views.experiment autokg.views.report
"""


def preload():
    gc.disable()
    for module in _PRELOADED.split():
        import_module(module)
    import_module("autokg.referee.worker.preloading").for_models()
    gc.freeze()
    gc.enable()


def serve(listener):
    context, forks = sitecustomize.context(), {}
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        return
    preload()
    while sys.stdin not in (ready := select.select([listener, sys.stdin, *forks], [], [])[0]):
        for ended in forks.keys() & ready:
            pid, proxy = forks.pop(ended)
            os.close(ended)
            with proxy, suppress(ConnectionError):
                proxy.send(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if listener in ready:
            proxy = listener.accept()[0]
            message, descriptors, *_ = socket.recv_fds(proxy, 1 << 20, 200)
            try:
                theirs, *request = marshal.loads(message)
            except EOFError:
                theirs = None
            if theirs != context:
                proxy.close()
            elif pid := os.fork():
                forks[os.pidfd_open(pid)] = pid, proxy
                with suppress(ConnectionError):
                    proxy.send(b"%8d" % pid)
            else:
                try:
                    become(descriptors, *request)
                    os._exit(run(sys.orig_argv[3]))
                finally:
                    os._exit(1)
            for descriptor in descriptors:
                os.close(descriptor)
    for pid, _ in forks.values():
        os.kill(pid, signal.SIGKILL)


def become(descriptors, command, env, folder, numbers):
    """Makes this fork what the proxy would have been."""
    os.setsid()
    lifeline, *held = (fcntl.fcntl(one, fcntl.F_DUPFD_CLOEXEC, 700) for one in descriptors)
    os.closerange(0, 700)
    for descriptor, number in zip(held, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # A proxy cannot pass SIGKILL on, so the kernel sends it when the proxy's end of this pipe closes.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        os._exit(1)

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    import_module("numpy.random").seed()
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        errors = "backslashreplace" if number == 2 else "surrogateescape"
        stream = os.fdopen(number, "w" if number else "r", 1 if number == 2 else -1, None, errors, "\n", False)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)

    sys.orig_argv, sys.argv = command, command[3:]
    # The worker is known by its command line.
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    ctypes.memmove(
        start, b"\0".join(map(os.fsencode, command))[: end - start - 1].ljust(end - start, b"\0"), end - start
    )


def run(module):
    """As `python -m` would. Returns the exit code."""
    if not hasattr(sys.modules.get(module), "__path__"):
        sys.modules.pop(module, None)
    code = 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if not isinstance(code := stop.code or 0, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    return code


serve(socket.socket(fileno=int(sys.argv[1])))
