"""OpenAI's Codex: `codex exec --json`."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from autokg.agents.adapters.events import Event, read_logs, tool_call
from autokg.agents.adapters.login import Payer, ask
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Launch, LogEntry, Outcome, Request, Usage
from autokg.agents.mcp import Server
from autokg.base.workspace import home
from autokg.sandbox.view import stand_in

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_SHELL_WRAPPER = re.compile(r"\S*/(?:ba|z|da)?sh -l?c (.*)", re.DOTALL)
# Codex limits its other retries by itself, but would wait for the network for ever.
_MOST_NETWORK_WAITS = 3


class Codex(Program):
    name = "codex"
    install = "Install it: npm install -g @openai/codex"
    log_in = "Log in: codex login"
    keys = ("CODEX_API_KEY",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        self._thread = ""
        self._used = Event(None)
        self._network_waits = 0

    @cached_property
    def _user_settings(self) -> Event:
        """The user's config.toml, read-only. Codex itself reports a broken one."""
        try:
            return Event(tomllib.loads((self._folder / "config.toml").read_text(encoding="utf-8")))
        except (OSError, ValueError):
            return Event(None)

    @property
    def _provider(self) -> tuple[str, Event]:
        """The name and the settings of a provider that the user has defined and chosen."""
        name = self._user_settings.text("model_provider")
        return name, self._user_settings.part("model_providers", name)

    def find_payer(self) -> Payer:
        name, provider = self._provider
        if name not in ("", "openai") and not provider.flag("requires_openai_auth"):
            key = provider.text("env_key")
            if key and not os.environ.get(key):
                self.log_in = f"Export {key}, which the provider {name} in Codex's config.toml needs."
                return None
            return f"the provider {name} in Codex's config.toml"
        answer = ask(["codex", "login", "status"])
        output = (answer.stderr + answer.stdout).lower() if answer else ""
        if answer is None or answer.returncode:
            return None if "not logged in" in output else ""
        return "your ChatGPT subscription" if "chatgpt" in output else "the API key that Codex keeps, by the token"

    def launch(self) -> Launch:
        secrets = self.secrets(*self._provider_secrets())
        # A user who turned the sandbox off has a reason, such as a container that it cannot start in.
        # Inside autokg's it is not needed, and might not start.
        unconfined = self._user_settings.text("sandbox_mode") == "danger-full-access" or self.request.sandbox
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", "--color", "never"]
        argv += ["-s", "danger-full-access" if unconfined else "workspace-write"]
        if home().is_dir() and not unconfined:
            argv += ["--add-dir", str(home())]
        if self.model:
            argv += ["-m", self.model]
        for key, value in self._settings(secrets).items():
            argv += ["-c", f"{key}={_toml(value)}"]
        files = self.own_files(self._folder, "config.toml AGENTS.md rules skills", "auth.json")
        return Launch([*argv, "-"], self.servers.environment(), secrets, files)

    def _provider_secrets(self) -> list[str]:
        provider = self._provider[1]
        headers = provider.part("env_http_headers")
        return list(filter(None, [provider.text("env_key"), *map(headers.text, headers.fields)]))

    def _settings(self, secrets: tuple[str, ...]) -> dict[str, Any]:
        own = self._user_settings
        excluded = own.part("shell_environment_policy").texts("exclude")
        settings: dict[str, Any] = {
            "approval_policy": "never",
            "web_search": "disabled" if self.request.config.agent.closed_book else "live",
            "sandbox_workspace_write.network_access": True,
            # A login shell resets the PATH, and with it which `autokg` and `python` the agent finds.
            "allow_login_shell": False,
            # A snapshot would write the environment to a file, and bring back what is excluded from it.
            "features.shell_snapshot": False,
            "shell_environment_policy.inherit": "all",
            "shell_environment_policy.ignore_default_excludes": True,
            "shell_environment_policy.exclude": [*excluded, *self.hidden(secrets)],
            # One poll may wait for a whole experiment, where each further poll would cost a request.
            "background_terminal_max_timeout": self.call_milliseconds,
            "check_for_update_on_startup": False,
        }
        name, provider = self._provider
        if provider and _BARE_KEY.fullmatch(name):
            for key in ("request_max_retries", "stream_max_retries"):
                settings[f"model_providers.{name}.{key}"] = provider.count(key) if key in provider.fields else 2
        for name in filter(_BARE_KEY.fullmatch, own.part("mcp_servers").fields):
            settings[f"mcp_servers.{name}.enabled"] = False
        for server in self.servers.usable:
            # Codex would merge a server into the user's own of the same name.
            taken = server.name in own.part("mcp_servers").fields
            settings[f"mcp_servers.{'autokg_' if taken else ''}{server.name}"] = _mcp_entry(server)
        return settings

    def parse_event(self, event: Event) -> Iterable[LogEntry]:
        match event.text("type"):
            case "thread.started":
                self._thread = event.text("thread_id")
            case "turn.started":
                self.resume()
            case "item.started" | "item.completed":
                return self._item(event.part("item"), done=event.text("type") == "item.completed")
            case "error":
                return self._warning(event.text("message"))
            case "turn.completed":
                self._used = event.part("usage")
                self.conclude(Outcome("ok"))
            case "turn.failed":
                self.conclude(self.failure(event.part("error").text("message")))
        return []

    def usage(self) -> list[Usage]:
        model, used = self._from_log()
        used = self._used or used
        if not used:
            return []
        read, written = used.count("cached_input_tokens"), used.count("cache_write_input_tokens")
        fresh = max(used.count("input_tokens") - read - written, 0)
        return [Usage(model or self.model or "default", fresh, used.count("output_tokens"), read, written)]

    def _from_log(self) -> tuple[str, Event]:
        """The model and token usage from Codex's session log. Its events omit the model, and a failed call's usage."""
        model, used = "", Event(None)
        if not _BARE_KEY.fullmatch(self._thread):
            return model, used
        with suppress(OSError):
            folder = stand_in(self.request.private, self._folder) if self.request.sandbox else self._folder
            for record in read_logs(folder.glob(f"sessions/*/*/*/rollout-*{self._thread}.jsonl")):
                if record.text("type") == "turn_context":
                    model = record.part("payload").text("model")
                used = record.part("payload", "info", "total_token_usage") or used
        return model, used

    def _warning(self, message: str) -> list[LogEntry]:
        if message.startswith("Reconnecting") and "waiting for network" in message:
            self._network_waits += 1
            if self._network_waits >= _MOST_NETWORK_WAITS:
                self.hopeless = self.failure(f"the model's server cannot be reached: {message}", "outage")
        return [LogEntry("note", message)]

    def _item(self, item: Event, done: bool) -> Iterator[LogEntry]:
        kind = item.text("type")
        if kind == "error":
            yield from self._warning(item.text("message"))
            return
        self._network_waits = 0
        match kind, done:
            case "command_execution", False:
                yield LogEntry("tool", _unwrapped(item.text("command")))
            case "command_execution", True:
                code = item.count("exit_code")
                yield LogEntry("output", item.text("aggregated_output") + (f"(exit code {code})" if code else ""))
            case "mcp_tool_call", False:
                yield tool_call(f"{item.text('server')}.{item.text('tool')}", item.part("arguments"))
            case "mcp_tool_call", True:
                yield LogEntry("output", item.part("result").content("content") or item.part("error").text("message"))
            case "file_change", True:
                yield from (LogEntry("tool", f"{one.text('kind')} {one.text('path')}") for one in item.parts("changes"))
            case "web_search", True:
                yield tool_call("web_search", item)
            case "agent_message", True:
                yield LogEntry("text", item.text("text"))


def _mcp_entry(server: Server) -> dict[str, Any]:
    # With nobody to approve a call, Codex would refuse it. A first start may have to download the server.
    common = {"default_tools_approval_mode": "approve", "startup_timeout_sec": 60}
    if server.transport == "http":
        return {"url": server.url, "env_http_headers": server.carriers, **common}
    argv = server.argv
    if server.carriers:
        # Codex forwards a variable only under its own name, so a shell gives each the name that the server expects.
        renames = "".join(f'export {name}="${carrier}"; ' for name, carrier in server.carriers.items())
        argv = ["/bin/sh", "-c", f'{renames}exec "$@"', "sh", *argv]
    return {"command": argv[0], "args": argv[1:], "env_vars": list(server.carriers.values()), **common}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _unwrapped(command: str) -> str:
    """The agent's command, without the `bash -c` that Codex puts around it."""
    with suppress(ValueError):
        if (found := _SHELL_WRAPPER.fullmatch(command)) and len(words := shlex.split(found[1])) == 1:
            return words[0]
    return command


ADAPTER = Codex
