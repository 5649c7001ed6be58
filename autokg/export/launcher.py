"""Unpacks the export into a temporary folder, and runs it in a subprocess so that no installed autokg interferes."""

import base64
import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def launch(entry: dict, code: dict[str, str], packed: str, arguments: list[str]) -> None:
    files = {**json.loads(lzma.decompress(base64.b64decode(packed))), **code, "entry.json": json.dumps(entry)}
    with tempfile.TemporaryDirectory(prefix="autokg-") as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        search = os.pathsep.join(filter(None, [str(Path(folder, "lib")), os.environ.get("PYTHONPATH")]))
        beside = Path(globals().get("__file__", "notebook")).absolute().parent
        command = [sys.executable, "-u", str(Path(folder, "lib", "run.py")), folder, str(beside), *arguments]
        # A notebook shows only what goes through its own sys.stdout.
        with subprocess.Popen(
            command, env={**os.environ, "PYTHONPATH": search}, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
        ) as process:  # fmt: skip
            for line in process.stdout or []:
                print(line, end="", flush=True)
    if process.returncode:
        raise RuntimeError("no submission was written: the reason is above") if is_notebook() else SystemExit(1)


def is_notebook() -> bool:
    """In a notebook, SystemExit would pass for success, and sys.argv is the kernel's."""
    return "ipykernel" in sys.modules
