"""What every adapter is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from autokg.base.config import Config
from autokg.base.workspace import Workspace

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


@dataclass
class Launch:
    """The prompt goes to this command's stdin, and the workspace is its working directory."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # The secret variables that the program needs for its own login. It is given no others.
    secrets: tuple[str, ...] = ()


@dataclass
class LogEntry:
    """One piece of the transcript: the agent's words, a tool call, that call's output, or a remark about the call."""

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


@dataclass
class Outcome:
    kind: OutcomeKind
    # For a person: the cause and, where only they can mend it, the remedy.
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
    """Serves one call."""

    # Whether its calls count against the hourly limit and the budgets.
    metered = True

    def __init__(self, request: Request) -> None:
        self.request = request
        # True while the last event was the tool's final one: a process that lingers after that is ended.
        self.finished = False
        # True while the last event only said that the tool still waits for a command: that is no sign of progress.
        self.idling = False
        # Set when the events show that more waiting is pointless: the call is ended with this outcome.
        self.hopeless: Outcome | None = None

    @abstractmethod
    def launch(self) -> Launch:
        """Raises UserError if the settings do not allow a call."""

    def escape(self, prompt: bytes) -> bytes:
        """The prompt as the program must be sent it to take it for plain text."""
        return prompt

    def read(self, line: str) -> Iterable[LogEntry]:
        """Take in one line of stdout."""
        return [LogEntry("text", line)]

    def read_error(self, line: str) -> Iterable[LogEntry]:
        """Take in one line of stderr."""
        return [LogEntry("note", line)]

    def outcome(self, exit_code: int) -> Outcome:
        """Judge a call that ended by itself. A call that lingered after `finished` is judged with exit code 0."""
        return Outcome("ok") if exit_code == 0 else Outcome("crashed", f"it exited with code {exit_code}")

    def usage(self) -> list[Usage]:
        """What the call used, as far as is known. Asked for after a killed call too."""
        return []

    def checks(self) -> list[Finding]:
        """The program's version, its login and who is billed, and its model. Sends no prompt."""
        return []
