"""The paths of a workspace, and of the files that ship with autokg."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.home import home as home

TAG = "[0-9a-f]{4}"


class Workspace:
    # What `find` gives in a process that serves an agent, which could lay out a false workspace in its own folders.
    pinned: ClassVar[Path | None] = None

    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / ".autokg"
        self.config = self.state / "config.json"
        self.round_state = self.state / "round_state.json"
        self.answer = self.state / "status.json"
        self.kill = self.state / ".kill"
        self.approval = self.state / "approval.json"
        self.calls = self.state / "calls.json"
        self.heartbeat = self.state / ".heartbeat"
        self.log = self.state / "run.log"
        self.ledger = self.state / "ledger.json"
        self.queue = self.state / "queue"
        self.cache = self.state / "cache"
        self.tasks = self.state / "tasks"
        self.competition = root / "competition.json"
        self.clones = root / "clones"
        self.report = root / "report.html"
        self.research = root / "research"
        self.profile = self.research / "data.md"
        self.raw = root / "data" / "raw"
        self.external = root / "data" / "external"
        self.src = root / "src"
        self.models = root / "models"
        self.submissions = root / "submissions"
        # A download lies here until it is whole, so that a second try can go on with it.
        self.downloads = root / ".autokg-download"
        # These exist even when they are empty.
        self.folders = (self.src, self.models, self.submissions, self.research, self.external)

    @cached_property
    def clone(self) -> str:
        """The tag of a git clone, which is empty in the original. See `clones.py`."""
        with suppress(UserError, TypeError):
            if re.fullmatch(TAG, tag := statefile.read(self.state / "clone.json", {}).get("tag", "")):
                return tag
        return ""

    @property
    def own(self) -> Path:
        """The folder of the files that every clone writes for itself."""
        return self.clones / self.clone if self.clone else self.root

    @property
    def leaderboard(self) -> Path:
        return self.own / "leaderboard.json"

    @property
    def comments(self) -> Path:
        return self.own / "master_comments.json"

    @property
    def controls(self) -> Path:
        return self.own / "controls.json"

    @property
    def knowledge(self) -> Path:
        return self.own / "knowledge_base.json"

    @property
    def rounds(self) -> Path:
        return self.own / "rounds"

    @property
    def new_src(self) -> Path:
        """Where new experiment files go, so that two clones never add different files of one name."""
        return self.src / self.clone

    def tagged(self, name: str) -> str:
        """A name that no other clone gives out."""
        return f"{name}--{self.clone}" if self.clone else name

    def require_data(self) -> None:
        if self.clone and not any(self.raw.glob("*")):
            raise UserError(
                "this clone has no data/raw, since git does not carry the competition's files.",
                "Get them back with `autokg data restore DIR|ZIP`, from the download or another clone's data/raw. "
                "For a competition on Kaggle, `autokg data restore` downloads them.",
            )

    @property
    def best(self) -> Path:
        """The entry's file. It has the suffix of the file that the host wants, which only a task file can change."""
        name = "submission.csv"
        with suppress(UserError, LookupError, TypeError):
            task = statefile.read(self.tasks / "current.json")
            name = task["files"]["sample"] or name if task["kind"] == "unknown" else task["task_file"]["submission"]
        return self.submissions / f"best{suffix_of(name)}"

    @property
    def best_name(self) -> str:
        """The entry's file as messages name it."""
        return f"submissions/{self.best.name}"

    @classmethod
    def find(cls) -> "Workspace":
        """The workspace that holds the current folder, or else the one whose run started this process."""
        here = cls.pinned or Path.cwd()
        inherited = [Path(os.environ["AUTOKG_WORKSPACE"])] if os.environ.get("AUTOKG_WORKSPACE") else []
        for folder in (here, *here.parents, *inherited):
            # The task's copy identifies a workspace whose competition.json an agent has deleted.
            if (folder / "competition.json").is_file() or (cls(folder).tasks / "current.json").is_file():
                return cls(folder)
        raise UserError(
            f"{here} is not in a workspace.", "Make one with `autokg init <name> --data DIR`, or try `autokg demo`."
        )

    def round(self, number: int) -> Path:
        return self.rounds / f"round_{number}"

    def lock(self, name: str) -> Path:
        return self.state / "locks" / name

    def is_running(self) -> bool:
        """A run locks the workspace's folder itself, which nothing that an agent deletes can undo."""
        return statefile.is_locked(self.root)

    def progress(self) -> statefile.Json:
        """The loop's state. Only the loop writes it."""
        return {"round": 0, "phase": "setup", "loop": 0, "history": [], **statefile.read(self.round_state, {})}

    def all_comments(self) -> list[statefile.Json]:
        return statefile.read(self.comments, {}).get("comments", [])

    def unread_comments(self) -> list[statefile.Json]:
        return [comment for comment in self.all_comments() if not comment["read"]]


def suffix_of(name: str) -> str:
    return ".tar.gz" if name.endswith(".tar.gz") else Path(name).suffix


def shipped(name: str) -> Path:
    """A file that comes with autokg: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parent.parent
    return (package / "_shell" if (package / "_shell").is_dir() else package.parent) / name


def autokg_command(*arguments: object) -> list[str]:
    """The command line that runs this installation's autokg.sh."""
    return [os.environ.get("AUTOKG_BASH", "bash"), str(shipped("autokg.sh")), *map(str, arguments)]
