"""The messages between `lib/clerk.sh` and the clerk, and their conversion to and from Python's types.

A request is a step's name and its NAME=VALUE arguments, and a reply is NAME=VALUE facts. Each field ends with a NUL,
and an empty field ends the message. False and None are the empty string, and a list is words with spaces between.
"""

import inspect
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from autokg.base.statefile import Json
from autokg.base.text import printable

Step = Callable[..., Json | None]
# Seconds since the epoch, or None for never. Bash has only integers, so it uses milliseconds, and 0 for never.
Moment = Annotated[float | None, "moment"]

_PARSERS: dict[Any, Callable[[str], Any]] = {
    int: int,
    bool: bool,
    list[str]: str.split,
    float | None: lambda text: float(text) if text else None,
    Moment: lambda text: int(text) / 1000 or None,
}


def requests(descriptor: int) -> Iterator[list[str]]:
    unread = b""
    while chunk := os.read(descriptor, 1 << 16):
        *whole, unread = (unread + chunk).split(b"\0\0")
        yield from (request.decode(errors="replace").split("\0") for request in whole)


def call(step: Step, fields: list[str]) -> Json:
    """Run a step, with each argument converted to the type in the step's signature."""
    parameters, arguments = inspect.signature(step).parameters, (field.split("=", 1) for field in fields)
    return step(**{name: _PARSERS.get(parameters[name].annotation, str)(text) for name, text in arguments}) or {}


def reply(facts: Json) -> bytes:
    return "".join([*(f"{name}={printable(_text(value))}\0" for name, value in facts.items()), "\0"]).encode()


def milliseconds(seconds: float | None) -> int:
    return int((seconds or 0) * 1000)


def _text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return " ".join(value) if isinstance(value, list) else str(value)
