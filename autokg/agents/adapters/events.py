"""Lenient access to a program's JSON events, whose schema changes between releases."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from autokg.agents.contract import LogEntry

_LARGEST_NUMBER = 1e15
# The arguments that best summarise a built-in tool's call, in order of preference.
_MAIN_ARGUMENTS = ("file_path", "path", "pattern", "query", "url", "dir_path", "description")


class Event:
    """A JSON object, in which a field that is missing or of another type reads as empty."""

    def __init__(self, value: Any) -> None:
        self.fields: dict[str, Any] = value if isinstance(value, dict) else {}

    @classmethod
    def parse(cls, text: str) -> "Event":
        try:
            return cls(json.loads(text))
        except (ValueError, RecursionError):
            return cls(None)

    def __bool__(self) -> bool:
        return bool(self.fields)

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return value if isinstance(value, str) else ""

    def flag(self, name: str) -> bool:
        return self.fields.get(name) is True

    def number(self, name: str) -> float | None:
        value: Any = self.fields.get(name)
        return value if type(value) in (int, float) and 0 <= value < _LARGEST_NUMBER else None

    def count(self, name: str) -> int:
        return int(self.number(name) or 0)

    def part(self, *path: str) -> "Event":
        return Event(self.fields.get(path[0])).part(*path[1:]) if path else self

    def parts(self, name: str) -> list["Event"]:
        return [Event(item) for item in self._list(name)]

    def texts(self, name: str) -> list[str]:
        return [item for item in self._list(name) if isinstance(item, str)]

    def named_parts(self) -> dict[str, "Event"]:
        return {name: Event(value) for name, value in self.fields.items() if isinstance(value, dict)}

    def content(self, name: str) -> str:
        """A field that is either text or a list of blocks of text."""
        return self.text(name) or "\n".join(filter(None, (block.text("text") for block in self.parts(name))))

    def _list(self, name: str) -> list[Any]:
        value = self.fields.get(name)
        return value if isinstance(value, list) else []


def read_logs(paths: Iterable[Path]) -> Iterator[Event]:
    # Opening a pipe would block for ever.
    for path in filter(Path.is_file, paths):
        with path.open(encoding="utf-8", errors="replace") as lines:
            yield from map(Event.parse, lines)


def tool_call(name: str, arguments: Event) -> LogEntry:
    """A tool call's transcript entry: a shell command verbatim, and otherwise the tool's name and main argument."""
    if command := arguments.text("command"):
        return LogEntry("tool", command)
    subject = next(filter(None, map(arguments.text, _MAIN_ARGUMENTS)), None)
    plain = (f"{key}={value!r}" for key, value in arguments.fields.items() if not isinstance(value, dict | list))
    return LogEntry("tool", f"{name} {subject or ' '.join(plain)}".strip())
