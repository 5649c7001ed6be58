"""The adapter of the built-in `api` agent, in autokg/agents/api/."""

import json
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict

from autokg.agents.api import health
from autokg.agents.api.models import Model, missing_key, with_fallbacks
from autokg.agents.contract import Adapter, Finding, Launch, LogEntry, Outcome, OwnFiles, Request, Usage
from autokg.base import statefile
from autokg.base.config import Agent
from autokg.base.errors import UserError
from autokg.base.text import duration


class Api(Adapter):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._used: dict[str, Usage] = {}
        self._result: Outcome | None = None
        self._error_message = ""

    def launch(self) -> Launch:
        request = self.request
        keys = tuple(model.key_variable for model in self._models() if model.key_variable)
        # A snapshot, since the user may be halfway through editing the config.
        settings = request.scratch / "config.json"
        statefile.write(settings, asdict(request.config))
        # With -P, a file in the workspace cannot shadow a module.
        argv = [sys.executable, "-P", "-m", "autokg.agents.api", f"--config={settings}"]
        argv.append(f"--model={request.model or Agent.model}")
        if request.cost_left is not None:
            argv.append(f"--cost-left={request.cost_left}")
        return Launch(argv, secrets=keys, files=OwnFiles(logins=[health.path()]))

    def read(self, line: str) -> Iterable[LogEntry]:
        try:
            event = json.loads(line)
            kind = event.pop("type")
            if kind == "usage":
                self._used[event["model"]] = Usage(**event)
            elif kind == "result":
                self._result, self.finished = Outcome(**event), True
            elif kind != "alive":
                return [LogEntry(kind if kind in ("text", "tool", "output") else "note", event["text"])]
        except (ValueError, KeyError, TypeError, AttributeError):
            return [LogEntry("note", line)]
        return []

    def read_error(self, line: str) -> Iterable[LogEntry]:
        if line.startswith("autokg: "):
            self._error_message = line.removeprefix("autokg")
        return super().read_error(line)

    def outcome(self, exit_code: int) -> Outcome:
        return self._result or Outcome("crashed", f"it exited with code {exit_code} and no result{self._error_message}")

    def usage(self) -> list[Usage]:
        return list(self._used.values())

    def checks(self) -> list[Finding]:
        try:
            models = self._models()
        except UserError as error:
            return [Finding("model", "fail", error.cause, error.remedy)]
        return [
            finding for model in models for finding in _findings(model, "model" if model is models[0] else "fallback")
        ]

    def _models(self) -> list[Model]:
        return with_fallbacks(self.request.model, self.request.config.api)


def _findings(model: Model, topic: str) -> Iterable[Finding]:
    if model.lacks_key:
        error = missing_key(model)
        yield Finding(topic, "warn", error.cause, error.remedy)
        return
    detail = f"{model.label}, with a window of {model.window:,} tokens"
    if until := health.limited_until(model):
        yield Finding(topic, "warn", f"{detail}, is limited for another {duration(until - time.time())}")
    else:
        yield Finding(topic, "ok", detail)
    if model.key_variable:
        yield Finding("billing", "ok", f"{model.name} is billed by the token to the owner of {model.key_variable}")
    else:
        yield Finding("billing", "ok", f"no key is sent to {model.host}")
    if model.price is None:
        yield Finding(
            "cost",
            "warn",
            f"the price of {model.name} is unknown, so --max-cost cannot limit it",
            f'Add "{model.name}": {{"price": {{"input": …, "output": …}}}} under api.models, in US dollars '
            "per million tokens, or set rate_limiting.daily_token_budget.",
        )


ADAPTER = Api
