"""The machine on which the Kaggle stand-in runs a notebook: no autokg, no network, and read-only inputs.

Where the system allows no namespaces, the network is there and the inputs can be written.
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import pytest
from uv import find_uv_bin

from autokg.base import statefile

OVERRAN = "Your notebook was stopped because it exceeded the max allowed execution duration."
# Kaggle's own Python, with its libraries, can be given here. Otherwise `image` installs them for this Python.
GIVEN_IMAGE = os.environ.get("KAGGLE_IMAGE_PYTHON")
_REAL_ENVIRONMENT = dict(os.environ)
_UNSHARE = [shutil.which("unshare") or "unshare", "--map-root-user", "--net", "--mount"]
_MOUNT = shutil.which("mount")
# Loopback stays, as it does on Kaggle.
_ENTER = """
import fcntl, os, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
subprocess.run([sys.argv[1], "--bind", "-o", "ro", sys.argv[2], sys.argv[2]], check=True)
os.execv(sys.argv[3], sys.argv[3:])
"""


@cache
def is_offline():
    with suppress(OSError):
        probe = [*_UNSHARE, sys.executable, "-S", "-c", ""]
        return bool(_MOUNT) and not subprocess.run(probe, capture_output=True, check=False).returncode
    return False


def image():
    """An interpreter with the libraries of kaggle_image.txt. They are installed once, inside this environment."""
    if GIVEN_IMAGE:
        return Path(GIVEN_IMAGE)
    pins = Path(__file__).with_name("kaggle_image.txt")
    folder = Path(sys.prefix) / f"kaggle-image-{hashlib.sha256(pins.read_bytes()).hexdigest()[:8]}"
    with statefile.locked(folder.with_suffix(".lock")):
        if not (folder / "ready").exists():
            for step in (["venv", "--clear", "--python", sys.executable, folder],
                         ["pip", "install", "--python", folder, "--requirements", pins]):  # fmt: skip
                done = subprocess.run([find_uv_bin(), *step], env=_REAL_ENVIRONMENT, capture_output=True, check=False)
                if done.returncode:
                    pytest.skip(f"the libraries of Kaggle's image cannot be installed: {done.stderr[-300:]}")
            (folder / "ready").touch()
    return folder / "bin" / "python"


def beyond_image(packages, folder):
    """Links, in `folder`, to what `packages` has and the image lacks. So an installed torch stands in for Kaggle's."""
    (present,) = image().parent.parent.glob("lib/*/site-packages")
    taken = {path.name.partition("-")[0] for path in present.iterdir()}
    folder.mkdir(parents=True)
    for path in packages.iterdir():
        if path.name.partition("-")[0] not in taken:
            (folder / path.name).symlink_to(path)
    return folder


class Session:
    """One run of a notebook, in a thread. `inputs` has the content of each file by its path below /kaggle/input."""

    def __init__(self, root, python, kernel, inputs, seconds, variables):
        self.working, self.status, self.message, self.log, self.seconds = root / "working", "RUNNING", "", "", 0
        self.working.mkdir(parents=True)
        (root / "input").mkdir()
        for name, content in inputs.items():
            (root / "input" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "input" / name).write_bytes(content)
        code = kernel["text"]
        if kernel["kernelType"] == "notebook":
            code = "\n".join(cell["source"] for cell in json.loads(code)["cells"] if cell["cell_type"] == "code")
        (root / "notebook.py").write_text(code.replace("/kaggle/", f"{root}/"))
        command = [python, "-P", root / "notebook.py"]
        if is_offline() and not kernel.get("enableInternet", True):
            command = [*_UNSHARE, sys.executable, "-S", "-c", _ENTER, _MOUNT, root / "input", *command]
        env = {"HOME": str(root), "PATH": os.defpath, "AUTOKG_INPUT": str(root / "input"), "LANG": "C.UTF-8"}
        # The two cards of a GPU machine exist only by their numbers.
        env["CUDA_VISIBLE_DEVICES"] = "0,1" if kernel.get("machineShape") else ""
        self._process = subprocess.Popen(
            command, cwd=self.working, env=env | variables, start_new_session=True, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
        )  # fmt: skip
        self._thread = threading.Thread(target=self._watch, args=(seconds,), daemon=True)
        self._thread.start()

    def has_ended(self, patience):
        self._thread.join(patience)
        return not self._thread.is_alive()

    def outputs(self):
        return {path.relative_to(self.working).as_posix(): path for path in self.working.rglob("*") if path.is_file()}

    def kill(self):
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _watch(self, seconds):
        began = time.monotonic()
        try:
            self.log = self._process.communicate(timeout=seconds)[0]
            self.status = "ERROR" if self._process.returncode else "COMPLETE"
        except subprocess.TimeoutExpired:
            self.kill()
            self.log, self.status, self.message = self._process.communicate()[0], "CANCEL_ACKNOWLEDGED", OVERRAN
        self.seconds = time.monotonic() - began


def unpacked(name, content):
    """The files that an upload becomes in a dataset: Kaggle unpacks a .zip."""
    if not name.endswith(".zip"):
        return {name: content}
    with zipfile.ZipFile(BytesIO(content)) as archive:
        return {one: archive.read(one) for one in archive.namelist() if not one.endswith("/")}
