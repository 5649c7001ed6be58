"""What every provider is given, and what it gives back."""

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
    """One reply of the model, and what it was told in return: each call's result, then a remark."""

    text: str
    calls: list[Call] = field(default_factory=list)
    remark: str = ""
    # The reply in the provider's own form, where it must be sent back whole to keep its thinking signatures.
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
    """Filled in as the stream arrives, so that a broken one still shows what it cost."""

    usage: Usage
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    native: Any = None
    # None until the provider has said that the reply is over. Only after `stop` is it whole.
    finish: Literal["stop", "cut", "malformed", "looping", "refusal"] | None = None


class Provider(Protocol):
    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        """Send one request and fill in `reply`. Yields whatever each event adds: words, thinking or arguments.

        Raises Failure, and never retries. Closing the generator closes the connection.
        """
