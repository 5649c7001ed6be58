"""One streamed request, watched as it arrives."""

import time
from dataclasses import replace

from autokg.agents.api.contract import Prompt, Provider, Reply
from autokg.agents.api.conversation import BYTES_PER_TOKEN, size
from autokg.agents.api.events import PULSE_SECONDS
from autokg.agents.api.failures import Failure
from autokg.agents.api.meter import Meter
from autokg.agents.api.models import Model
from autokg.agents.api.repetition import Echo
from autokg.agents.contract import Usage


def send(provider: Provider, model: Model, prompt: Prompt, meter: Meter) -> Reply:
    """A reply whose end was seen. Raises Failure otherwise."""
    reply, echo = Reply(Usage(model.name)), Echo()
    heard, shown = 0, None
    pieces = provider.stream(prompt, reply)
    try:
        for piece in pieces:
            heard += len(piece)
            if shown is None or time.monotonic() - shown > PULSE_SECONDS:
                shown = time.monotonic()
                meter.show(model, _used(reply, prompt, heard))
            if echo.repeats(piece):
                reply.finish = "looping"
                break
    # The SDKs trust the shape of an event, and a server that only imitates an API may not keep to it.
    except (TypeError, AttributeError, LookupError) as error:
        raise Failure("crashed", f"its answer could not be read ({type(error).__name__}: {error})") from None
    finally:
        pieces.close()
        if shown is not None:
            reply.usage = _used(reply, prompt, heard)
            meter.add(model, reply.usage)
    if reply.finish is None:
        raise Failure("outage", "the stream was cut before the reply's end")
    if reply.finish == "refusal":
        raise Failure("crashed", "it refused to answer")
    return reply


def prompt_tokens(used: Usage) -> int:
    return used.input_tokens + used.cache_read_tokens + used.cache_write_tokens


def _used(reply: Reply, prompt: Prompt, heard: int) -> Usage:
    """A broken stream is billed although its figures never come, and some servers send none. Those are estimated."""
    used = replace(reply.usage)
    if not prompt_tokens(used):
        used.input_tokens = size(prompt)
    if reply.finish in (None, "looping") or not used.output_tokens:
        used.output_tokens = max(used.output_tokens, heard // BYTES_PER_TOKEN)
    return used
