"""Google's Gemini CLI: `gemini -o stream-json`."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from autokg.agents.adapters.events import Event, read_logs, tool_call
from autokg.agents.adapters.failures import kind_of
from autokg.agents.adapters.login import Payer
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Launch, LogEntry, Outcome, OutcomeKind, Request, Usage
from autokg.agents.reset_time import GOOGLE_QUOTA_ZONE, next_midnight
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import decode

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_KEY, _GOOGLE, _VERTEX = "gemini-api-key", "oauth-personal", "vertex-ai"
# Gemini CLI's conversation logs stay in the call's own home.
_NOT_SHARED = ("settings.json", "tmp", "history", "projects.json")
_SETTINGS = ".env GEMINI.md commands extensions gemini-credentials.json installation_id policies skills"
_EXIT_KINDS: dict[int, OutcomeKind] = {41: "logged_out", 44: "misconfigured", 52: "misconfigured", 55: "misconfigured"}
# After an API error the exit code is the HTTP status, modulo 256.
_STATUSES = {status % 256: status for status in (401, 402, 403, 404, 429, 500, 502, 503, 504)}
# For an unknown model the exit code is 1, and the event has only the server's message.
_NO_SUCH_MODEL = re.compile(r"Error when talking to Gemini API .{0,400}? ModelNotFoundError:")
# Start-up messages, and the fields of an error object after its first line.
_NOISE = re.compile(r"YOLO mode|Loaded cached credentials|Ripgrep is not|Warning: (256|True).color|  \w+: |\}$")
_PROJECT = re.compile(rb"^\s*(export\s+)?GOOGLE_CLOUD_PROJECT(_ID)?\s*=", re.MULTILINE)
_MAX_BUFFER = 4000


class Gemini(Program):
    name = "gemini"
    install = "Install it: npm install -g @google/gemini-cli"
    log_in = "Export GEMINI_API_KEY and add it to agent.pass_env: a personal Google account no longer signs in."
    keys = ("GEMINI_API_KEY",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._folder = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
        self._served_model = self.model or "default"
        self._buffer = ""
        self._last_error = ""
        self._model_unknown = False
        self._error: str | None = None
        self._stats = Event(None)

    @cached_property
    def _user_settings(self) -> Event:
        path = self._folder / "settings.json"
        try:
            text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", decode(path.read_bytes()))
            return Event(json.loads(text.strip() or "{}"))
        except FileNotFoundError:
            return Event(None)
        except ValueError as error:
            raise UserError(f"{path} is not valid JSON ({error}).", "Mend that line.") from None

    @property
    def _chosen_method(self) -> str:
        """The authentication method that the user has configured, or ""."""
        if chosen := self._user_settings.part("security", "auth").text("selectedType"):
            return chosen
        if os.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
            return _VERTEX
        signed_in = os.environ.get("GOOGLE_GENAI_USE_GCA") == "true" or (self._folder / "oauth_creds.json").exists()
        return _GOOGLE if signed_in else ""

    @cached_property
    def key(self) -> str | None:
        chosen = self._chosen_method == _KEY and os.environ.get("GEMINI_API_KEY")
        return "GEMINI_API_KEY" if chosen else super().key

    def find_payer(self) -> Payer:
        method = self._chosen_method
        if method in ("", _KEY):
            if os.environ.get("GEMINI_API_KEY"):
                return None
            # Gemini CLI may find a key in the system's keychain or in a file of its own.
            return "" if method or (self._folder / ".env").exists() else None
        if method == _GOOGLE:
            if not self._names_cloud_project():
                return None
            return "your Gemini Code Assist licence" if (self._folder / "oauth_creds.json").exists() else ""
        return "your Google Cloud project, by the token"

    def _names_cloud_project(self) -> bool:
        """Google refuses the sign-in of individuals. An organisation's licence still works, and has a project."""
        if os.environ.get("GOOGLE_CLOUD_PROJECT") or os.environ.get("GOOGLE_CLOUD_PROJECT_ID"):
            return True
        root = self.request.workspace.root
        folders = (root, *root.parents, self._folder.parent)
        files = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
        return any(_PROJECT.search(one.read_bytes()) for one in files if os.access(one, os.R_OK) and one.is_file())

    def launch(self) -> Launch:
        method = _KEY if self.key else self._chosen_method
        cloud = {_VERTEX: ("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"), _GOOGLE: ("GOOGLE_CLOUD_ACCESS_TOKEN",)}
        secrets = self.secrets(*cloud.get(method, ()))
        argv = ["gemini", "-o", "stream-json", "--skip-trust", "--approval-mode", "yolo"]
        if self.model:
            argv += ["-m", self.model]
        env = {
            "GEMINI_CLI_HOME": str(self._make_home(self._settings(method))),
            # Its own redaction would also take away what agent.pass_env grants. It sets GEMINI_CLI for the
            # agent's shell, which tells that from a Bash script that starts `gemini` and must keep the key.
            **self.shell_start_up(secrets, "BASH_ENV", when='[ -n "${GEMINI_CLI:-}" ]'),
            "GEMINI_CLI": "",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            # An expired login must fail, and not wait for someone at a browser.
            "NO_BROWSER": "true",
        }
        files = self.own_files(self._folder, _SETTINGS, "oauth_creds.json google_accounts.json")
        files.writable = [Path(env["GEMINI_CLI_HOME"])]
        files.settings += [Path.home() / ".config/gcloud"] * (method == _VERTEX)
        return Launch(argv, env | self.servers.environment(), secrets, files)

    def _make_home(self, settings: Json) -> Path:
        """A home folder with the call's settings and links to the user's other files. Settings have no flag."""
        folder = self.request.scratch / "gemini" / ".gemini"
        folder.mkdir(parents=True, exist_ok=True)
        for own in self._folder.iterdir() if self._folder.is_dir() else ():
            if own.name not in _NOT_SHARED and not (folder / own.name).is_symlink():
                (folder / own.name).symlink_to(own.absolute())
        (folder / "settings.json").write_text(json.dumps(settings))
        return folder.parent

    def _settings(self, method: str) -> Json:
        needed = {
            # In plan mode it would wait for an approval that nobody gives.
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "plan": {"enabled": False}},
            "tools": {"shell": {"inactivityTimeout": self.call_milliseconds // 1000}},
            # A workspace keeps its data and models out of git, and the agent must still read them.
            "context": {"fileFiltering": {"respectGitIgnore": False}},
            "security": {"auth": {"selectedType": method} if method else {}},
        }
        if self.request.config.agent.closed_book:
            excluded = [*self._user_settings.part("tools").texts("exclude"), "google_web_search", "web_fetch"]
            needed = _merged(needed, {"tools": {"exclude": excluded}})
        settings = _merged(_merged({"general": {"maxAttempts": 3}}, self._user_settings.fields), needed)
        return {**settings, "mcpServers": {server.name: server.entry("${%s}") for server in self.servers.usable}}

    def escape(self, prompt: bytes) -> bytes:
        """Escape each `@word`, as in MAP@3, which Gemini CLI would read as a file to include."""
        return re.sub(rb"(?<!\\)@(?=\S)", rb"\\@", prompt)

    def read_error(self, line: str) -> Iterable[LogEntry]:
        self._model_unknown |= bool(_NO_SUCH_MODEL.match(line))
        return [] if _NOISE.match(line) else super().read_error(line)

    def parse_event(self, event: Event) -> Iterator[LogEntry]:
        kind = event.text("type")
        if kind == "message":
            if event.text("role") == "assistant":
                yield from self._whole_lines(event.text("content"))
            return
        if self._buffer:
            yield LogEntry("text", self._buffer)
            self._buffer = ""
        match kind:
            case "init":
                self._served_model = event.text("model") or self._served_model
            case "tool_use":
                self.resume()
                yield tool_call(event.text("tool_name"), event.part("parameters"))
            case "tool_result":
                yield LogEntry("output", event.text("output") or event.part("error").text("message"))
            case "error":
                self._last_error = event.text("message")
                yield LogEntry("note", self._last_error)
            case "result":
                self._stats = event.part("stats")
                failed = event.text("status") != "success"
                self._error = (event.part("error").text("message") or self._last_error) if failed else None
                self.conclude(Outcome("ok"))

    def _whole_lines(self, chunk: str) -> Iterator[LogEntry]:
        """Buffer streamed text into whole lines: a chunk may end inside a secret, which redaction would then miss."""
        self.resume()
        lines, _, self._buffer = (self._buffer + chunk).rpartition("\n")
        if len(self._buffer) > _MAX_BUFFER:
            lines, self._buffer = f"{lines}\n{self._buffer}".lstrip("\n"), ""
        if lines:
            yield LogEntry("text", lines)

    def outcome(self, exit_code: int) -> Outcome:
        if not self.finished or self._error is None:
            return super().outcome(exit_code)
        status = _STATUSES.get(exit_code, 404 if self._model_unknown else None)
        kind = _EXIT_KINDS.get(exit_code) or kind_of(self._error[:4000], status)
        outcome = self.failure(self._error, kind)
        if kind == "rate_limited" and not outcome.until and "daily quota" in self._error:
            outcome.until = next_midnight(GOOGLE_QUOTA_ZONE, time.time())
        return outcome

    def unfinished(self, exit_code: int) -> Outcome:
        if exit_code in _EXIT_KINDS:
            return self.failure(self.error_output, _EXIT_KINDS[exit_code])
        return super().unfinished(exit_code)

    def usage(self) -> list[Usage]:
        if not self._stats:
            return self._from_log()
        models = self._stats.part("models").named_parts() or {self._served_model: self._stats}
        return [
            _tokens(model, used.count("input_tokens"), used.count("cached"), used.count("output_tokens"),
                    used.count("total_tokens"))
            for model, used in models.items() if used.count("input_tokens") or used.count("output_tokens")
        ]  # fmt: skip

    def _from_log(self) -> list[Usage]:
        """Token usage from the chat log, for a killed call with no totals. The log may repeat a reply."""
        replies: dict[str, dict[str, Event]] = {}
        for record in read_logs(self.request.scratch.glob("gemini/.gemini/tmp/*/chats/**/*.jsonl")):
            if tokens := record.part("tokens"):
                replies.setdefault(record.text("model") or self._served_model, {})[record.text("id")] = tokens
        names = ("input", "cached", "output", "total")
        return [
            _tokens(model, *(sum(tokens.count(name) for tokens in by_id.values()) for name in names))
            for model, by_id in replies.items()
        ]


def _tokens(model: str, prompt: int, cached: int, output: int, total: int) -> Usage:
    """Thinking tokens are billed as output, but are reported only in the total."""
    return Usage(model, max(prompt - cached, 0), max(output, total - prompt), cached)


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


ADAPTER = Gemini
