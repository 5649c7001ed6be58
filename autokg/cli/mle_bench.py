"""autokg as an agent of MLE-bench: one closed-book run that ends on time, and always leaves a submission."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from autokg.base import comments, processes, statefile
from autokg.base.config import TOOLS
from autokg.base.errors import UserError, reported
from autokg.base.text import duration, one_line
from autokg.base.workspace import Workspace, autokg_command
from autokg.referee import entry, queue

_NOTE = (
    "\n\n# About this copy\n\nThis is an offline copy with its own split into train and test. Where the text above and "
    "the files differ, the files hold. What is handed in is always one CSV file like the sample, and no notebook.\n"
)
# Kept back for the last validation and for copying the logs: a share of the time, within these bounds in seconds.
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.05, 10, 900
_MOST_STARTS = 5
# The codes with which a run ends by itself.
_ENDED = (0, 21, 22)
# What goes into the two other folders that the harness keeps.
_RECORDS = {
    "code": ("competition.json", "*.py", "src/**/*.py", "models/*/experiment.py", "models/*/modules/**/*.py"),
    "logs": ("report.html", ".autokg/entry.json", ".autokg/usage.json", "rounds/*/*", "models/*/result.json"),
}


class Submission:
    """The file that is graded. It is replaced atomically, and never by one that the validation server refuses."""

    def __init__(self, path: Path, server: str) -> None:
        self._path, self._server = path, server
        self._offered: str | None = None
        self._is_valid = False
        self._refusals: set[str] = set()

    def offer(self, source: Path, seconds: float) -> str | None:
        """Returns the server's reason for a refusal, the first time that it gives that reason."""
        if entry.digest(source) in (None, self._offered):
            return None
        shutil.copyfile(source, draft := self._path.with_name(f".{self._path.name}"))
        self._offered = entry.digest(draft)
        # Any file beats none, even while the server is still thinking.
        if not self._path.exists():
            with statefile.replacing(self._path) as first:
                shutil.copyfile(draft, first)
        is_valid, said = self._verdict(draft, seconds)
        # With no verdict autokg's own validation counts, unless the server has disagreed with it before.
        is_taken = is_valid or not self._is_valid or (is_valid is None and not self._refusals)
        draft.replace(self._path) if is_taken else draft.unlink()
        self._is_valid |= bool(is_valid)
        print(f"{self._path.name} {'is now' if is_taken else 'stays as it is, in spite of'} {source.name}. {said}")
        if is_valid is not False or said in self._refusals:
            return None
        self._refusals.add(said)
        return said

    def _verdict(self, path: Path, seconds: float) -> tuple[bool | None, str]:
        """The server answers 200 whether or not the file is valid."""
        try:
            with requests.Session() as session, path.open("rb") as file:
                session.trust_env = False
                response = session.post(self._server, files={"file": file}, timeout=max(1, seconds))
            said = one_line(str(response.json()["result"]), 600)
        except (requests.RequestException, LookupError, TypeError) as error:
            return None, f"The validation server gave no verdict ({type(error).__name__})."
        return {"Submission is valid": True, "Submission invalid": False}.get(said.partition("!")[0].rstrip(".")), said


class Attempt:
    def __init__(self, given: argparse.Namespace, seconds: float) -> None:
        self._given, self._home = given, given.home
        self._data, self._workspace = self._home / "data", Workspace(self._home / "agent" / "workspace")
        self._submission = Submission(self._home / "submission" / "submission.csv", given.server)
        self._margin = min(max(_MARGIN_SHARE * seconds, _LEAST_MARGIN), _MOST_MARGIN, seconds / 2)
        self._ends = time.monotonic() + seconds

    def run(self) -> None:
        for name in ("submission", "logs", "code"):
            (self._home / name).mkdir(exist_ok=True)
        self._offer_sample()
        try:
            if self._workspace.competition.exists() or self._init():
                # The entry that needs no model, such as a span's whole text, may be far better than the sample.
                self._call("blend")
                self._offer_entry()
                self._improve()
        finally:
            self._offer_entry()
            queue.stop_worker(self._workspace)
            self._hand_in_records()

    def _left(self, margins: float) -> float:
        return self._ends - time.monotonic() - margins * self._margin

    def _offer_sample(self) -> None:
        """By its name alone, since reading the data may take long, or fail."""
        named = (path for path in self._data.glob("*") if "submission" in path.name.lower() and ".csv" in path.name)
        if not (sample := min(named, key=lambda path: ("sample" not in path.name.lower(), path.name), default=None)):
            return
        from autokg.contest.reading import archives

        with tempfile.TemporaryDirectory() as folder, suppress(UserError, IndexError):
            archives.gather(sample, Path(folder), link=True)
            self._submission.offer(archives.visible_files(Path(folder))[0], self._margin / 4)

    def _init(self) -> bool:
        agent = {"cli_tool": self._given.agent, "closed_book": True}
        statefile.write(self._workspace.config, {"agent": agent, "round": {"max_rounds": self._given.max_rounds}})
        description, spec = self._data / "description.md", self._home / "agent" / "description.md"
        spec.write_bytes((description.read_bytes() if description.exists() else b"") + _NOTE.encode())
        name = os.environ.get("COMPETITION_ID") or "competition"
        flags = ["--data", self._data, "--link", "--spec", spec, "--agent", self._given.agent]
        return self._call("init", name, *flags) == 0

    def _improve(self) -> None:
        """A run that dies, as for want of memory, is started again, and goes on from where it was."""
        options = [("--model", self._given.model), ("--max-cost", self._given.max_cost)]
        flags = [word for pair in options if pair[1] for word in pair]
        for _ in range(_MOST_STARTS):
            if (seconds := int(self._left(1))) < 1:
                return
            if self._call("run", "--time-limit", f"{seconds}s", *flags, meanwhile=self._offer_entry) in _ENDED:
                return

    def _call(self, *arguments: object, meanwhile: Callable[[], None] = lambda: None) -> int | None:
        """The exit code, or None if the command had to be killed for the time limit."""
        process = subprocess.Popen(
            autokg_command(*arguments), cwd=self._workspace.root, stdin=subprocess.DEVNULL, start_new_session=True
        )
        try:
            while (left := self._left(0.6)) > 0:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, self._margin / 10))
                meanwhile()
            print(f"`autokg {arguments[0]}` is ended, since the time is up.")
            return None
        finally:
            processes.kill(process)

    def _offer_entry(self) -> None:
        refusal = self._submission.offer(self._workspace.best, min(self._margin / 2, self._left(0.3)))
        # Autopilot could do nothing about it.
        if refusal and self._given.agent != "autopilot":
            comments.add(self._workspace, f"The host's validator refuses the entry's file. It says: {refusal!r}")

    def _hand_in_records(self) -> None:
        root = self._workspace.root
        for folder, patterns in _RECORDS.items():
            for path in (path for pattern in patterns for path in root.glob(pattern)):
                if path.is_file() and self._left(0.1) > 0:
                    (copy := self._home / folder / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)


def main() -> None:
    parser = argparse.ArgumentParser(prog="start.sh", description=__doc__)
    parser.add_argument("--agent", choices=TOOLS, default="autopilot")
    parser.add_argument("--model")
    parser.add_argument("--max-rounds", type=int, default=1_000_000, metavar="N")
    parser.add_argument("--max-cost", metavar="USD")
    parser.add_argument("--home", type=Path, default="/home", help="holds data/, and gets submission/ and the rest")
    parser.add_argument("--server", default="http://localhost:5000/validate", help="the validation server")
    given, limit = parser.parse_args(), os.environ.get("TIME_LIMIT_SECS", "")
    if not limit.isdecimal() or not int(limit):
        raise UserError(
            f"TIME_LIMIT_SECS is {limit!r}, and no number of seconds.", "Set it in the agent's config.yaml."
        )
    given.home = given.home.absolute()
    print(f"autokg has {duration(int(limit))}, with {given.agent}.")
    Attempt(given, int(limit) - (time.time() - psutil.Process().create_time())).run()
    sys.exit(not (given.home / "submission" / "submission.csv").exists())


if __name__ == "__main__":
    with reported():
        main()
