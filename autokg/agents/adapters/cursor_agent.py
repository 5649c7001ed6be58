"""Cursor's agent: `cursor-agent -p --output-format stream-json`. Written from its documentation."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from autokg.agents.adapters.events import Event, tool_call
from autokg.agents.adapters.failures import kind_of
from autokg.agents.adapters.login import Payer, ask
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Launch, LogEntry, Outcome, Request, Usage
from autokg.base import schema, statefile

# The prefix of autokg's MCP servers, which share Cursor's one file with the user's.
_PREFIX = "autokg-"


class CursorAgent(Program):
    name = "cursor-agent"
    install = "Install it as https://cursor.com/cli says."
    log_in = "Log in: cursor-agent login"
    keys = ("CURSOR_API_KEY",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._served_model = self.model or "default"
        self._used = Event(None)

    def find_payer(self) -> Payer:
        answer = ask([self.name, "status"])
        text = (answer.stdout + answer.stderr).lower() if answer else ""
        if any(words in text for words in ("not logged in", "not authenticated", "authentication required")):
            return None
        return "your Cursor plan" if answer and not answer.returncode else ""

    def launch(self) -> Launch:
        self._share_servers()
        argv = [self.name, "-p", "--output-format", "stream-json", "--trust", "--force"]
        if self.servers.usable:
            argv.append("--approve-mcps")
        if self.model:
            argv += ["--model", self.model]
        files = self.own_files(
            Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "cursor"), "", "auth.json"
        )
        files.copied = [Path.home() / ".cursor/cli-config.json"]
        files.settings = [Path.home() / name for name in (".cursor/rules", ".local/share/cursor-agent")]
        return Launch(argv, self.servers.environment(), self.secrets(), files)

    def _share_servers(self) -> None:
        path = self.request.workspace.root / ".cursor" / "mcp.json"
        if not (self.servers.usable or path.exists()):
            return
        settings = schema.read_edited(path) if path.exists() else {}
        before = Event(settings).part("mcpServers").fields
        servers = {name: entry for name, entry in before.items() if not name.startswith(_PREFIX)}
        servers |= {_PREFIX + s.name: s.entry("${env:%s}") for s in self.servers.usable if s.name not in servers}
        if servers != before:
            statefile.write_text(path, json.dumps({**settings, "mcpServers": servers}, indent=2) + "\n")

    def parse_event(self, event: Event) -> Iterator[LogEntry]:
        match event.text("type"):
            case "system":
                self._served_model = event.text("model") or self._served_model
            case "assistant":
                self.resume()
                yield LogEntry("text", event.part("message").content("content"))
            case "tool_call":
                self.resume()
                for name, call in event.part("tool_call").named_parts().items():
                    started = event.text("subtype") == "started"
                    yield tool_call(name.removesuffix("ToolCall"), call.part("args")) if started else _output(call)
            case "result":
                self._used = event.part("usage")
                self.conclude(self._classify(event))

    def _classify(self, result: Event) -> Outcome:
        if not result.flag("is_error"):
            return Outcome("ok")
        # `result` is the agent's own text, so it cannot be used to classify the failure.
        return self.failure(result.text("error") or self.error_output)

    def unfinished(self, exit_code: int) -> Outcome:
        """Cursor reports a failure in mid-call on stderr alone."""
        if exit_code >= 0 and kind_of(self.error_output) != "crashed":
            return self.failure(self.error_output)
        return super().unfinished(exit_code)

    def usage(self) -> list[Usage]:
        names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        uncached, output, cache_read, cache_write = map(self._used.count, names)
        return [Usage(self._served_model, uncached, output, cache_read, cache_write)] if self._used else []


def _output(call: Event) -> LogEntry:
    """A tool call's output. Its result has one field, named after the outcome."""
    parts = call.part("result").named_parts().values()
    names = ("stdout", "stderr", "content", "errorMessage", "reason")
    return LogEntry("output", "\n".join(filter(None, (part.content(name) for part in parts for name in names))))


ADAPTER = CursorAgent
