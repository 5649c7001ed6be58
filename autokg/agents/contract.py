"""The adapter interface: a call's inputs and results."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from autokg.base.config import Config
from autokg.base.usage import TOKENS
from autokg.base.workspace import Workspace
from autokg.sandbox import policy
from autokg.sandbox.policy import Policy

# The first four use up one of the phase's loops. The others are waited out; `stopped` ends the run.
OutcomeKind = Literal[
    "ok", "crashed", "timed_out", "stalled",
    "rate_limited", "logged_out", "out_of_credit", "outage", "misconfigured", "stopped",
]  # fmt: skip


@dataclass
class Request:
    workspace: Workspace
    config: Config
    model: str | None
    # A private folder outside the workspace for the adapter's own files. It exists only during a call.
    scratch: Path
    # What is left of --max-cost, in US dollars.
    cost_left: float | None = None

    @property
    def sandbox(self) -> Policy | None:
        return policy.decide(self.workspace, self.config.sandbox)

    @property
    def private(self) -> Path:
        """Holds the sandbox's private folders, such as its home, each under its path there."""
        return self.scratch / "private"


@dataclass
class OwnFiles:
    """What a program needs in the sandbox, where the home folder is empty. Any of them may be missing."""

    # Read-only, since a hook that an agent added would run in the user's own sessions.
    settings: list[Path] = field(default_factory=list)
    # JSON files that it gets a copy of. Its changes to the first are dropped, and those to the second are kept.
    copied: list[Path] = field(default_factory=list)
    logins: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    # Further programs that it starts, each with its arguments.
    commands: list[list[str]] = field(default_factory=list)


@dataclass
class Launch:
    """The command to run. It gets the prompt on stdin, and the workspace as its working directory."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # The secret variables that the program needs for its own login. It is given no others.
    secrets: tuple[str, ...] = ()
    files: OwnFiles = field(default_factory=OwnFiles)


@dataclass
class LogEntry:
    """One transcript entry: the agent's text, a tool call, that call's output, or a note from autokg."""

    kind: Literal["text", "tool", "output", "note"]
    text: str


@dataclass
class Usage:
    model: str
    # `input_tokens` leaves out the tokens that were read from or written to a cache.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # In US dollars. None means unknown.
    cost: float | None = None

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def plus_tokens(self, other: "Usage") -> "Usage":
        """The sum of the token counts, with an unknown cost."""
        return Usage(self.model, **{name: getattr(self, name) + getattr(other, name) for name in TOKENS})


@dataclass
class Outcome:
    kind: OutcomeKind
    # For the user: the cause and, if it needs their action, the remedy.
    reason: str = ""
    # When a limit ends, in seconds since the epoch, if the tool said so.
    until: float | None = None


@dataclass
class Finding:
    """One line of `autokg check`. `fail` means that a run could not start."""

    topic: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str = ""


class Adapter(ABC):
    """Starts one agent call and parses its output."""

    # Whether its calls count against the hourly limit and the budgets.
    metered = True
    # Whether it runs only code that comes with autokg. The workspace then needs no recovery after its calls, no time
    # is reserved for auditing its experiments, and it may end a run by saying that it has nothing left to try.
    trusted = False
    # Whether it acts on the prompt's text, and so can study the task and be told of damage.
    reads_prompt = True

    def __init__(self, request: Request) -> None:
        self.request = request
        # Whether the last event was the final one. A process that lingers after it is killed.
        self.finished = False
        # Whether the last event was only a keep-alive, which does not reset the inactivity timer.
        self.idling = False
        # Set when the events show that waiting is pointless: the call is then ended with this outcome.
        self.hopeless: Outcome | None = None

    @property
    def sandbox(self) -> Policy | None:
        """The one that its call runs in."""
        return None if self.trusted else self.request.sandbox

    @abstractmethod
    def launch(self) -> Launch:
        """Raises UserError if the settings do not allow a call."""

    def escape(self, prompt: bytes) -> bytes:
        """Escape whatever the program would interpret in the prompt."""
        return prompt

    def read(self, line: str) -> Iterable[LogEntry]:
        """Parse one line of stdout."""
        return [LogEntry("text", line)]

    def read_error(self, line: str) -> Iterable[LogEntry]:
        """Parse one line of stderr."""
        return [LogEntry("note", line)]

    def outcome(self, exit_code: int) -> Outcome:
        """The outcome of a call that ended by itself. One that lingered after `finished` gets exit code 0."""
        return Outcome("ok") if exit_code == 0 else Outcome("crashed", f"it exited with code {exit_code}")

    def usage(self) -> list[Usage]:
        """The call's known token usage. Also called after a killed call."""
        return []

    def checks(self) -> list[Finding]:
        """The program's version, its login and who is billed, and its model. Sends no prompt."""
        return []


def search_path() -> str:
    """The PATH that agents get, which has the programs that were installed with autokg."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
