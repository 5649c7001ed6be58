"""The base class of the coding agents' adapters: login, MCP servers, and a stream of JSON events."""

import os
import re
import shlex
import shutil
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from autokg.agents import mcp
from autokg.agents.adapters.events import Event
from autokg.agents.adapters.failures import kind_of
from autokg.agents.adapters.login import Payer, ask, key_to_bill
from autokg.agents.contract import Adapter, Finding, LogEntry, Outcome, OutcomeKind, OwnFiles, Request
from autokg.agents.reset_time import reset_time
from autokg.base.text import one_line

_CLAUDE_ALIAS = re.compile(r"(opus|sonnet|haiku|fable|mythos|opusplan|best|default)(\[1m\])?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_STACK_FRAME = re.compile(r"\s+at \S")
# The programs keep times in 32-bit milliseconds.
_LONGEST_MILLISECONDS = 2**31 - 1


class Program(Adapter):
    """A subclass turns each event into entries, and calls `conclude` on the final one."""

    name: str
    # How to install it and how to log in, as remedies.
    install: str
    log_in: str
    check_remedy = "Check the model and the program: autokg check --live"
    # The API keys that it would prefer to its own login.
    keys: tuple[str, ...] = ()

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._conclusion: Outcome | None = None
        self._began = False
        self._stderr_lines: deque[str] = deque(maxlen=30)

    @abstractmethod
    def parse_event(self, event: Event) -> Iterable[LogEntry]:
        """Parse one event."""

    @abstractmethod
    def find_payer(self) -> Payer:
        """The payer when none of `keys` is in the environment."""

    @cached_property
    def payer(self) -> Payer:
        return self.find_payer()

    @cached_property
    def key(self) -> str | None:
        return key_to_bill(self.request, self.name, self.keys, lambda: self.payer)

    @cached_property
    def servers(self) -> mcp.Servers:
        agent = self.request.config.agent
        return mcp.Servers() if agent.closed_book else mcp.load(self.request.workspace.root / agent.mcp_config)

    @property
    def model(self) -> str | None:
        """None leaves the choice to the program. A Claude alias, such as the default, means that for other programs."""
        return None if _CLAUDE_ALIAS.fullmatch(self.request.model or "default") else self.request.model

    @property
    def call_milliseconds(self) -> int:
        """The timeout of one shell command: that of the whole call, since the supervisor ends one that hangs."""
        return min(max(int(self.request.config.agent.timeout_minutes * 60_000), 120_000), _LONGEST_MILLISECONDS)

    def secrets(self, *others: str) -> tuple[str, ...]:
        return (self.key, *others) if self.key else others

    def own_files(self, folder: Path, settings: str, logins: str) -> OwnFiles:
        """`settings` and `logins` name files in the program's folder, with spaces between."""
        shown, kept = ([folder / name for name in names.split()] for names in (settings, logins))
        return OwnFiles(shown, logins=kept, commands=[server.argv for server in self.servers.usable if server.argv])

    def hidden(self, secrets: Iterable[str]) -> list[str]:
        """The variables that the program needs and its shell should not see."""
        shown = self.request.config.agent.pass_env
        return [*(name for name in secrets if name not in shown), *self.servers.environment()]

    def shell_start_up(self, secrets: Iterable[str], variable: str, when: str = "true") -> dict[str, str]:
        """Point `variable` at a script that hides the secrets from each shell in which the test `when` holds."""
        script, own = self.request.scratch / "shell.sh", os.environ.get(variable)
        lines = [
            f". {shlex.quote(own)}" if own else "",
            f"if {when}; then",
            f"unset {' '.join([*self.hidden(secrets), variable])}",
            # The user's profile may have reset the PATH.
            f'export PATH={shlex.quote(str(self.request.scratch / "bin"))}:"$PATH"',
            "fi",
        ]
        script.write_text("\n".join(lines) + "\n")
        return {variable: str(script)}

    def read(self, line: str) -> Iterable[LogEntry]:
        event = Event.parse(line)
        if not event.text("type"):
            return self.read_error(line)
        opening = [] if self._began else self._opening_notes()
        self._began = True
        return [*opening, *self.parse_event(event)]

    def read_error(self, line: str) -> Iterable[LogEntry]:
        line = _COLOUR.sub("", line)
        if not line.strip() or _STACK_FRAME.match(line):
            return []
        self._stderr_lines.append(one_line(line[:2000], 400))
        return [LogEntry("note", line)]

    def conclude(self, outcome: Outcome) -> None:
        self._conclusion, self.finished = outcome, True

    def resume(self) -> None:
        """Discard an earlier conclusion, because more events have followed it."""
        self._conclusion, self.finished = None, False

    def outcome(self, exit_code: int) -> Outcome:
        """The final event decides, whatever the exit code: a rate limit can come with exit code 0."""
        return self._conclusion or self.unfinished(exit_code)

    def unfinished(self, exit_code: int) -> Outcome:
        """The outcome of a call with no final event. After the first event, stderr may quote the agent."""
        kind = "crashed" if self._began else kind_of(self.error_output)
        if kind != "crashed":
            return self.failure(self.error_output, kind)
        ending = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
        detail = f": {self.error_output}" if self._stderr_lines else ""
        return Outcome("crashed", f"{self.name} {ending} before its final event{detail}")

    @property
    def error_output(self) -> str:
        """The program's latest non-event output, from the line that names a failure. Warnings precede that line."""
        lines = list(self._stderr_lines)
        known = [at for at, line in enumerate(lines) if kind_of(line) != "crashed"]
        errors = [at for at, line in enumerate(lines) if "error" in line.lower()]
        return " ".join(lines[(known or errors or [-1])[-1] :])

    def failure(self, message: str, kind: OutcomeKind | None = None, until: float | None = None) -> Outcome:
        """The outcome for the program's own error message, with a remedy if the user must act."""
        message = one_line(message[:4000], 4000)
        kind = kind or kind_of(message)
        if kind == "rate_limited":
            until = until or reset_time(message, time.time())
        remedy = {
            "logged_out": f"Check {self.key}." if self.key else self.log_in,
            "out_of_credit": "Add credit, or name another agent in .autokg/config.json.",
            "misconfigured": self.check_remedy,
        }.get(kind, "")
        detail = one_line(message, 260).rstrip(".") or "it failed and gave no reason"
        return Outcome(kind, f"{self.name}: {detail}. {remedy}".strip(), until if kind == "rate_limited" else None)

    def is_installed(self) -> bool:
        return bool(shutil.which(self.name))

    def checks(self) -> list[Finding]:
        answer = ask([self.name, "--version"])
        if answer is None or answer.returncode:
            detail = one_line(answer.stderr or answer.stdout) if answer else "it gave no answer"
            return [Finding("program", "fail", f"`{self.name} --version` failed: {detail}", self.install)]
        model = self.model or f"{self.name}'s own default"
        return [
            Finding("program", "ok", one_line(answer.stdout, 80) or self.name),
            *self._login_findings(),
            Finding("model", "ok", model),
        ]

    def _login_findings(self) -> list[Finding]:
        if self.key:
            return [Finding("login", "ok", f"the key in {self.key}"), Finding("billed", "ok", self._key_bill())]
        unused = [
            Finding("billed", "ok", f"{key} is set, and kept from {self.name}. To bill it, add it to agent.pass_env")
            for key in self.keys
            if os.environ.get(key)
        ]
        if self.payer is None:
            return [Finding("login", "fail", "not logged in", self.log_in), *unused]
        if not self.payer:
            return [Finding("login", "warn", "could not be confirmed", "Try it: autokg check --live"), *unused]
        return [Finding("login", "ok", "logged in"), Finding("billed", "ok", self.payer), *unused]

    def _key_bill(self) -> str:
        return f"the account of {self.key}, by the token"

    def _opening_notes(self) -> list[LogEntry]:
        notes = [f"MCP server {name} is left out: {why.cause}" for name, why in self.servers.left_out.items()]
        return [LogEntry("note", note) for note in ([f"billed to {self._key_bill()}"] if self.key else []) + notes]
