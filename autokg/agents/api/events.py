"""The agent's output: JSON lines, which the adapter parses."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Literal, TextIO

from autokg.agents.contract import Outcome, Usage
from autokg.base.secrets import redactor

# The keep-alive interval. The supervisor treats silence as a stall.
KEEP_ALIVE_SECONDS = 5


class Events:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._redact = redactor()
        self._keys: dict[str, str] = {}

    def hide(self, variables: Iterable[str]) -> None:
        """Redact these variables too: `key_env` may not look like a secret. A very short key is only a placeholder."""
        values = {name: os.environ.get(name, "").strip() for name in variables}
        self._keys = {value: f"[{name}]" for name, value in values.items() if len(value) >= 8}

    def redact(self, text: str) -> str:
        for key, name in self._keys.items():
            text = text.replace(key, name)
        return self._redact(text)

    def say(self, kind: Literal["text", "tool", "output", "note"], text: str) -> None:
        if text:
            self._print(type=kind, text=self.redact(text))

    def alive(self) -> None:
        self._print(type="alive")

    def usage(self, total: Usage) -> None:
        """One model's total so far, which replaces the one before."""
        self._print(type="usage", **asdict(total))

    def result(self, outcome: Outcome) -> None:
        self._print(type="result", kind=outcome.kind, reason=self.redact(outcome.reason), until=outcome.until)

    def _print(self, **event: Any) -> None:
        print(json.dumps(event), file=self._out, flush=True)
