"""Python runs this as it starts. It imports only what is built in, since every process of a test pays for it."""

import marshal
import os
import sys

_MODULES = (
    "autokg.cli",
    "autokg.referee.worker.server",
    "autokg.referee.audit",
    "autokg.lifecycle.task_changes.changes",
)
# These become the loop or the dashboard, whose place among the processes matters.
_COLD_COMMANDS = {"run", "demo", "campaign", "--monitor"}
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "OMP_NUM", "OPENBLAS")
_INHERITED = ("Umask", "Uid", "Gid", "SigIgn", "NoNewPrivs", "Seccomp", "Cpus_allowed")


def context():
    """All that a fork cannot take over from its proxy. Where it differs from the server's, the process starts cold."""
    with open("/proc/self/status") as status, open("/proc/self/limits") as limits:
        inherited = [line for line in status if line.startswith(_INHERITED)], limits.read()
    namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net", "pid", "user")]
    variables = {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)}
    return sys.executable, inherited, namespaces, variables | {"PYTHONUTF8": "1"}, os.nice(0)


def _may_be_warm(words):
    if len(words) < 3 or words[:2] != ["-P", "-m"] or words[2] not in _MODULES:
        return False
    # What an agent runs must be below its supervisor, and a fork has no controlling terminal.
    is_agents = words[2] == "autokg.cli" and "AUTOKG_ROLE" in os.environ
    is_cold = words[3:4] != ["experiment"] and _COLD_COMMANDS.intersection(words)
    return not (is_agents or is_cold or any(map(os.isatty, range(3))))


def _hand_over():
    """Returns only if the server has not taken the process."""
    import _signal
    import _socket

    held = [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]
    if held[:3] != [0, 1, 2]:
        return
    request = marshal.dumps((context(), sys.orig_argv, dict(os.environ), os.getcwd(), held))
    server = _socket.socket(_socket.AF_UNIX)
    try:
        server.connect(os.path.join(os.path.dirname(__file__), "socket"))
        lifeline = os.pipe()
        rights = b"".join(number.to_bytes(4, sys.byteorder) for number in (lifeline[0], *held))
        server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        if not (fork := server.recv(8)):
            for end in lifeline:
                os.close(end)
            return
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            _signal.signal(getattr(_signal, name), lambda number, _: _pass_on(int(fork), number))
        for number in held:
            os.close(number)
        code = int(server.recv(8) or 1)
    finally:
        server.close()
    if code < 0:
        if code != -_signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _pass_on(pid, number):
    try:  # noqa: SIM105
        os.kill(pid, number)
    except ProcessLookupError:
        pass


if _may_be_warm(sys.orig_argv[1:]):
    try:  # noqa: SIM105
        _hand_over()
    except (ConnectionError, FileNotFoundError):
        pass
