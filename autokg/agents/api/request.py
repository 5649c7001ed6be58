"""Sends one streamed request, metering it and checking it for repetition."""

import time
from dataclasses import replace

from autokg.agents.api.contract import Prompt, Provider, Reply
from autokg.agents.api.conversation import BYTES_PER_TOKEN, size
from autokg.agents.api.events import KEEP_ALIVE_SECONDS
from autokg.agents.api.failures import Failure
from autokg.agents.api.meter import Meter
from autokg.agents.api.models import Model
from autokg.agents.api.repetition import RepeatedText
from autokg.agents.contract import Usage


def send(provider: Provider, model: Model, prompt: Prompt, meter: Meter) -> Reply:
    """A reply with a finish reason. Raises Failure otherwise."""
    reply, detector = Reply(Usage(model.name)), RepeatedText()
    received, shown = 0, None
    chunks = provider.stream(prompt, reply)
    try:
        for chunk in chunks:
            received += len(chunk)
            if shown is None or time.monotonic() - shown > KEEP_ALIVE_SECONDS:
                shown = time.monotonic()
                meter.show(model, _used(reply, prompt, received))
            if detector.repeats(chunk):
                reply.finish = "looping"
                break
    # The SDKs do not validate events, and a compatible server may send another shape.
    except (TypeError, AttributeError, LookupError) as error:
        raise Failure("crashed", f"its answer could not be read ({type(error).__name__}: {error})") from None
    finally:
        chunks.close()
        if shown is not None:
            reply.usage = _used(reply, prompt, received)
            meter.add(model, reply.usage)
    if reply.finish is None:
        raise Failure("outage", "the stream was cut before the reply's end")
    if reply.finish == "refusal":
        raise Failure("crashed", "it refused to answer")
    return reply


def _used(reply: Reply, prompt: Prompt, received: int) -> Usage:
    """The reply's usage, estimated where the stream broke (it is billed all the same) or the server reports none."""
    used = replace(reply.usage)
    if not used.prompt_tokens:
        used.input_tokens = size(prompt)
    if reply.finish in (None, "looping") or not used.output_tokens:
        used.output_tokens = max(used.output_tokens, received // BYTES_PER_TOKEN)
    return used
