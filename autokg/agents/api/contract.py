"""The provider interface: a request's prompt and its reply."""

import json
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from autokg.agents.contract import Usage
from autokg.base.statefile import Json


@dataclass
class Tool:
    name: str
    description: str
    # A JSON schema.
    parameters: Json


@dataclass
class Call:
    name: str
    # None if they could not be read.
    arguments: Json | None
    id: str = ""
    result: str = ""


@dataclass
class Step:
    """One turn: the model's reply, followed by each call's result and then a remark from the loop."""

    text: str
    calls: list[Call] = field(default_factory=list)
    remark: str = ""
    # The reply in the provider's format, which must be sent back unchanged to keep its thinking signatures.
    native: Any = None


@dataclass
class Prompt:
    system: str
    # The first message, in parts. The first part never changes, which lets a provider cache it.
    opening: list[str]
    steps: list[Step]
    tools: list[Tool]
    max_output: int


@dataclass
class Reply:
    """Filled in as the stream arrives, so that a broken stream still has its usage."""

    usage: Usage
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    native: Any = None
    # The finish reason, or None until it arrives. The reply is complete only with `stop`.
    finish: Literal["stop", "cut", "malformed", "looping", "refusal"] | None = None


class Provider(Protocol):
    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        """Send one request and fill in `reply`. Yields each event's new text, thinking or tool arguments.

        Raises Failure, and never retries. Closing the generator closes the connection.
        """


def encodable(value: Any) -> Any:
    """Replace lone surrogates, which JSON allows but which can be neither run nor sent back."""
    return json.loads(
        json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
