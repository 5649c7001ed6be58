"""Runs autokg as a user would, but with a clean environment, a temporary HOME and no agent program on the PATH."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PROGRAMS = "bash sh env jq cat cp mv rm ln ls mkdir mktemp date sleep sed grep head tail tr wc tee touch true false \
dirname basename readlink chmod kill ps uname nohup find sort cut id df"
# The starter cases are rebuilt from time to time, and no other test should depend on what they hold.
TURNED_OFF = {"AUTOKG_DOWNLOADS": "off", "AUTOKG_SANDBOX": "off", "CBR_DISABLE_STARTER": "1"}
ENVIRONMENT = {"LANG": "C.UTF-8", "AUTOKG_PYTHON": sys.executable, "AUTOKG_FILL_IDLE_CORES": "off", **TURNED_OFF}
# What `warm.serving` has yielded, if it runs.
WARM_START = {}


class Sandbox:
    def __init__(self, base: Path):
        self.base = base
        self.bin = base / "bin"
        self.home = base / "home"
        # Every test runs in a path with a space and a letter outside ASCII.
        self.workspace = base / "wörk space"
        for folder in (self.bin, self.home, self.workspace):
            folder.mkdir(parents=True)
        self.allow(*PROGRAMS.split())
        self.env = {"PATH": str(self.bin), "HOME": str(self.home), **ENVIRONMENT, **WARM_START}
        self.started = []

    def start_cold(self):
        """For a test of the processes themselves: from now on, none is a fork of the server in tests/warm/."""
        self.env.pop("PYTHONPATH", None)

    def copy(self, other):
        """Take over another sandbox's workspace and home."""
        from autokg.base.workspace import Workspace
        from autokg.loop.data_check import DataCheck

        shutil.copytree(other.workspace, self.workspace, dirs_exist_ok=True)
        shutil.copytree(other.home, self.home, dirs_exist_ok=True)
        # The tables have new inodes, for which a run would load pandas to check them again.
        DataCheck(Workspace(self.workspace)).note_intact()

    def allow(self, *programs):
        for program in programs:
            if found := shutil.which(program):
                (self.bin / program).symlink_to(found)

    def program(self, name, body, interpreter="bash"):
        """Put a script on the sandbox's PATH."""
        path = self.bin / name
        # Writing through an allowed program's link would overwrite the machine's own.
        path.unlink(missing_ok=True)
        path.write_text(f"#!{sys.executable if interpreter == 'python' else '/usr/bin/env bash'}\n{body}\n")
        path.chmod(0o755)
        return path

    def start(self, *arguments, env=None, cwd=None):
        process = subprocess.Popen(
            [str(REPOSITORY / "autokg.sh"), *map(str, arguments)],
            cwd=cwd or self.workspace, env={**self.env, **(env or {})}, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        )  # fmt: skip
        self.started.append(process)
        return process

    def run(self, *arguments, code=0, timeout=180, **options):
        """Run a command to its end and check its exit code (None takes any)."""
        return self.finish(self.start(*arguments, **options), code, timeout)

    def finish(self, process, code=0, timeout=180):
        out, err = process.communicate(timeout=timeout)
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def read(self, name):
        text = (self.workspace / name).read_text()
        return json.loads(text) if name.endswith(".json") else text

    def write(self, name, text):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def configure(self, **sections):
        """Merge settings into the config, as in configure(agent={"cli_tool": "command"})."""
        path = self.workspace / ".autokg/config.json"
        config = json.loads(path.read_text()) if path.exists() else {}
        for section, settings in sections.items():
            config.setdefault(section, {}).update(settings)
        self.write(".autokg/config.new", json.dumps(config)).replace(path)

    def close(self):
        from autokg.base.workspace import Workspace
        from autokg.referee import queue

        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.wait()
        queue.stop_worker(Workspace(self.workspace))


def until(condition, seconds=90):
    """Wait for something to come true, and return it. The slower the check, the less often it is made."""
    give_up = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert began < give_up, "it never came true"
        time.sleep(min(max(0.05, time.monotonic() - began), 2))
