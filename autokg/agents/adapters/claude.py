"""Claude Code: `claude -p --output-format stream-json`."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from autokg.agents.adapters.events import Event, tool_call
from autokg.agents.adapters.failures import kind_of
from autokg.agents.adapters.login import Payer, ask
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Launch, LogEntry, Outcome, OutcomeKind, Request, Usage
from autokg.base.text import decode

# The tools that work unattended. Leaving out the rest also shortens every request.
_TOOLS = ["Bash", "Read", "Edit", "Write", "Glob", "Grep"]
_WEB_TOOLS = ["WebSearch", "WebFetch"]
_LOGIN_SECRETS = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE")
# Each provider's credential variables, by the setting that selects it.
_PROVIDER_SECRETS = {
    "ANTHROPIC_BASE_URL": ("ANTHROPIC_AUTH_TOKEN",),
    "CLAUDE_CODE_USE_BEDROCK": (
        "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "CLAUDE_CODE_USE_FOUNDRY": ("ANTHROPIC_FOUNDRY_API_KEY", "AZURE_CLIENT_SECRET"),
}  # fmt: skip
# Where a provider's login is kept in the home folder, by one of its variables.
_CLOUD_LOGINS = {"AWS_ACCESS_KEY_ID": ".aws", "GOOGLE_APPLICATION_CREDENTIALS": ".config/gcloud"}
_SETTINGS = "settings.json CLAUDE.md agents commands hooks plugins rules skills"
_CLOUDS = {"bedrock": "Amazon Bedrock", "vertex": "Google Vertex AI", "foundry": "Microsoft Foundry"}
_KINDS: dict[str, OutcomeKind] = {
    "authentication_failed": "logged_out", "billing_error": "out_of_credit", "rate_limit": "rate_limited",
    "server_error": "outage", "overloaded": "outage", "model_not_found": "misconfigured",
}  # fmt: skip


def is_ready() -> bool:
    """Whether `claude` is installed and logged in. An API key in the environment does not count."""
    return bool(_login(seconds=5))


class Claude(Program):
    name = "claude"
    install = "Install it: npm install -g @anthropic-ai/claude-code"
    log_in = "Log in: claude auth login"
    keys = ("ANTHROPIC_API_KEY",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._served_model = request.model or "default"
        self._error = ""
        # The rate limit that rejected a request, until the model replies again.
        self._limit = Event(None)
        # The usage totals of the last result event, and the usage since then by message id.
        self._totals: list[Usage] = []
        self._since: dict[str, Usage] = {}

    @property
    def model(self) -> str | None:
        return self.request.model

    def find_payer(self) -> Payer:
        return _login(seconds=20)

    def launch(self) -> Launch:
        scratch, secrets = self.request.scratch, self.secrets(*_login_secrets())
        servers = {server.name: server.entry("${%s}") for server in self.servers.usable}
        (scratch / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        tools = _TOOLS if self.request.config.agent.closed_book else _TOOLS + _WEB_TOOLS
        argv = [
            "claude", "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence",
            # Skipping permissions outright is refused to root. This grants the same tools to anyone.
            "--permission-mode", "dontAsk", "--tools", ",".join(tools),
            "--allowedTools", ",".join([*tools, *(f"mcp__{name}" for name in servers)]),
            "--mcp-config", str(scratch / "mcp.json"), "--strict-mcp-config",
        ]  # fmt: skip
        if self.model:
            argv += ["--model", self.model]
        if self.request.cost_left is not None:
            argv += ["--max-budget-usd", f"{max(self.request.cost_left, 0.0001):.4f}"]
        env = {
            **self.shell_start_up(secrets, "CLAUDE_ENV_FILE"),
            # Enough for a brief outage. The loop waits out a longer one, where the user can see it.
            "CLAUDE_CODE_MAX_RETRIES": os.environ.get("CLAUDE_CODE_MAX_RETRIES", "5"),
            "BASH_DEFAULT_TIMEOUT_MS": str(self.call_milliseconds),
            "BASH_MAX_TIMEOUT_MS": str(self.call_milliseconds),
            # A command in the background would be ended with the call, unseen by the agent.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            # Otherwise an `@word` in a forum post would be read as a file to include.
            "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        files = self.own_files(_folder(), _SETTINGS, ".credentials.json")
        files.copied = [Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")]
        files.settings += [Path.home() / name for secret, name in _CLOUD_LOGINS.items() if secret in secrets]
        return Launch(argv, env | self.servers.environment(), secrets, files)

    def parse_event(self, event: Event) -> Iterable[LogEntry]:
        self.idling = event.text("type") in ("tool_progress", "keep_alive")
        match event.text("type"):
            case "system":
                return self._system(event)
            case "assistant":
                return self._assistant(event)
            case "user":
                results = (block for block in event.part("message").parts("content") if block.text("tool_use_id"))
                return [LogEntry("output", block.content("content")) for block in results]
            case "rate_limit_event":
                limit = event.part("rate_limit_info")
                covered = limit.flag("isUsingOverage") or limit.text("overageStatus").startswith("allowed")
                self._limit = limit if limit.text("status") == "rejected" and not covered else Event(None)
            case "result":
                self._record_totals(event)
                self.conclude(self._classify(event))
        return []

    def usage(self) -> list[Usage]:
        since: dict[str, Usage] = {}
        for used in self._since.values():
            since[used.model] = used.plus_tokens(since.get(used.model, Usage(used.model)))
        return [*self._totals, *since.values()]

    def unfinished(self, exit_code: int) -> Outcome:
        if kind := self._reported_kind():
            return self.failure(self._error.replace("_", " ") or "usage limit", kind, self._limit.number("resetsAt"))
        return super().unfinished(exit_code)

    def _system(self, event: Event) -> Iterator[LogEntry]:
        match event.text("subtype"):
            case "init":
                self.resume()
                self._served_model = event.text("model") or self._served_model
                for server in event.parts("mcp_servers"):
                    if server.text("status") not in ("connected", "pending"):
                        yield LogEntry("note", f"MCP server {server.text('name')}: {server.text('status')}")
            case "api_retry":
                tries = f"{event.count('attempt')} of {event.count('max_retries')}"
                yield LogEntry("note", f"retry {tries} after {event.text('error') or 'an error'}")
            case "model_fallback":
                yield LogEntry("note", event.text("content") or "Claude Code fell back to another model")
            case "compact_boundary":
                yield LogEntry("note", "the conversation was compacted")

    def _assistant(self, event: Event) -> Iterator[LogEntry]:
        self.resume()
        message = event.part("message")
        self._error = event.text("error")
        # Claude Code generated this message itself, and the result event repeats it.
        if self._error or message.text("model") == "<synthetic>":
            return
        self._limit = Event(None)
        if message.part("usage"):
            # Each block of a message comes as an event of its own, with the whole message's usage.
            self._since[message.text("id")] = _tokens(
                message.text("model") or self._served_model, message.part("usage")
            )
        for block in message.parts("content"):
            if block.text("type") == "text":
                yield LogEntry("text", block.text("text"))
            elif block.text("type") == "tool_use":
                yield tool_call(block.text("name"), block.part("input"))

    def _record_totals(self, result: Event) -> None:
        totals = [
            Usage(
                model, used.count("inputTokens"), used.count("outputTokens"),
                used.count("cacheReadInputTokens"), used.count("cacheCreationInputTokens"), _cost(used, "costUSD"),
            )
            for model, used in result.part("modelUsage").named_parts().items()
        ]  # fmt: skip
        overall = _tokens(self._served_model, result.part("usage"), _cost(result, "total_cost_usd"))
        if not (totals or self._totals) and (overall.input_tokens or overall.output_tokens or overall.cost):
            totals = [overall]
        if totals:
            self._totals, self._since = totals, {}

    def _classify(self, result: Event) -> Outcome:
        subtype = result.text("subtype")
        if subtype == "error_max_budget_usd":
            if self._totals and all(used.cost is not None for used in self._totals):
                return Outcome("stopped", "the call used up what was left of --max-cost")
            # The run cannot count this cost and goes on, so the call must use up a loop, or it would repeat for ever.
            return Outcome("crashed", "the call reached what was left of --max-cost, by a price that is only a guess")
        # A failed request has the subtype "success" too.
        if not (result.flag("is_error") or self._error or self._limit or subtype.startswith("error")):
            return Outcome("ok")
        message = result.text("result") or " ".join(result.texts("errors")) or subtype
        kind = self._reported_kind() or kind_of(message[:4000], result.count("api_error_status"))
        return self.failure(message, kind, self._limit.number("resetsAt"))

    def _reported_kind(self) -> OutcomeKind | None:
        return _KINDS.get(self._error) or ("rate_limited" if self._limit else None)


def _tokens(model: str, used: Event, cost: float | None = None) -> Usage:
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    uncached, output, cache_read, cache_write = map(used.count, names)
    return Usage(model, uncached, output, cache_read, cache_write, cost)


def _cost(used: Event, name: str) -> float | None:
    """The reported cost, or None where Claude Code guessed the price of an unknown model."""
    return None if used.text("costBasis") == "unknown" else used.number(name)


def _folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _login_secrets() -> tuple[str, ...]:
    settings = dict(os.environ)
    with suppress(OSError, RuntimeError):
        settings |= Event.parse(decode((_folder() / "settings.json").read_bytes())).part("env").fields
    chosen = (names for key, names in _PROVIDER_SECRETS.items() if settings.get(key) not in (None, "", "0", "false"))
    return (*_LOGIN_SECRETS, *(name for names in chosen for name in names))


def _login(seconds: float) -> Payer:
    secrets = _login_secrets()
    answer = ask(["claude", "auth", "status"], secrets, seconds)
    status = Event.parse(answer.stdout if answer else "")
    if "loggedIn" not in status.fields:
        return ""
    if not status.flag("loggedIn"):
        return None
    if (provider := status.text("apiProvider")) not in ("", "firstParty"):
        return f"your {_CLOUDS.get(provider, provider)} account, by the token"
    if "ANTHROPIC_AUTH_TOKEN" in secrets and os.environ.get("ANTHROPIC_AUTH_TOKEN"):
        return "the account of ANTHROPIC_AUTH_TOKEN, at ANTHROPIC_BASE_URL"
    if source := status.text("apiKeySource"):
        return f"the API key that Claude Code keeps ({source}), by the token"
    return " ".join(["your Claude", *status.text("subscriptionType").title().split(), "subscription"])


ADAPTER = Claude
