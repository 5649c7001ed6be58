"""Cursor's agent: `cursor-agent -p --output-format stream-json`. Written from its documentation."""

import json
from collections.abc import Iterator

from autokg.agents.adapters.events import Event, tool_call
from autokg.agents.adapters.failures import kind_of
from autokg.agents.adapters.login import Login, ask
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Launch, LogEntry, Outcome, Request, Usage
from autokg.base import schema, statefile

# Marks autokg's servers among the user's own, in the one file that Cursor reads them from.
_OURS = "autokg-"


class CursorAgent(Program):
    name = "cursor-agent"
    install = "Install it as https://cursor.com/cli says."
    log_in = "Log in: cursor-agent login"
    keys = ("CURSOR_API_KEY",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._serving = self.model or "default"
        self._used = Event(None)

    def find_login(self) -> Login:
        answer = ask([self.name, "status"])
        said = (answer.out + answer.err).lower() if answer else ""
        if any(words in said for words in ("not logged in", "not authenticated", "authentication required")):
            return Login(None)
        return Login("your Cursor plan" if answer and not answer.code else "")

    def launch(self) -> Launch:
        self._share_servers()
        argv = [self.name, "-p", "--output-format", "stream-json", "--trust", "--force"]
        if self.servers.usable:
            argv.append("--approve-mcps")
        if self.model:
            argv += ["--model", self.model]
        return Launch(argv, self.servers.environment(), self.secrets())

    def _share_servers(self) -> None:
        path = self.request.workspace.root / ".cursor" / "mcp.json"
        if not (self.servers.usable or path.exists()):
            return
        settings = schema.read_edited(path) if path.exists() else {}
        before = Event(settings).part("mcpServers").fields
        servers = {name: entry for name, entry in before.items() if not name.startswith(_OURS)}
        servers |= {_OURS + s.name: s.entry("${env:%s}") for s in self.servers.usable if s.name not in servers}
        if servers != before:
            statefile.write_text(path, json.dumps({**settings, "mcpServers": servers}, indent=2) + "\n")

    def take(self, event: Event) -> Iterator[LogEntry]:
        match event.text("type"):
            case "system":
                self._serving = event.text("model") or self._serving
            case "assistant":
                self.go_on()
                yield LogEntry("text", event.part("message").content("content"))
            case "tool_call":
                self.go_on()
                for name, call in event.part("tool_call").named_parts().items():
                    started = event.text("subtype") == "started"
                    yield tool_call(name.removesuffix("ToolCall"), call.part("args")) if started else _output(call)
            case "result":
                self._used = event.part("usage")
                self.conclude(self._judge(event))

    def _judge(self, result: Event) -> Outcome:
        if not result.flag("is_error"):
            return Outcome("ok")
        # `result` is everything that the agent said, so it cannot tell what went wrong.
        return self.failure(result.text("error") or self.complaint)

    def unfinished(self, exit_code: int) -> Outcome:
        """Cursor reports a failure in mid-call on stderr alone."""
        if exit_code >= 0 and kind_of(self.complaint) != "crashed":
            return self.failure(self.complaint)
        return super().unfinished(exit_code)

    def usage(self) -> list[Usage]:
        names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        fresh, written, read, cached = map(self._used.count, names)
        return [Usage(self._serving, fresh, written, read, cached)] if self._used else []


def _output(call: Event) -> LogEntry:
    """A result has one part, named for how the call went."""
    parts = call.part("result").named_parts().values()
    names = ("stdout", "stderr", "content", "errorMessage", "reason")
    return LogEntry("output", "\n".join(filter(None, (part.content(name) for part in parts for name in names))))


ADAPTER = CursorAgent
