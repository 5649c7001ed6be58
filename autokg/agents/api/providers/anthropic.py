"""Claude, through the Messages API."""

from collections.abc import Generator
from typing import Any

import anthropic

from autokg.agents.api import failures
from autokg.agents.api.contract import Call, Prompt, Reply
from autokg.agents.api.models import Model
from autokg.base.statefile import Json

_FINISH: dict[str, Any] = {
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "schema_enforcement_failed": "malformed",
    "refusal": "refusal",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Anthropic:
    def __init__(self, model: Model, stall_seconds: float) -> None:
        self._name = model.name
        self._client = anthropic.Anthropic(
            api_key=model.key(), base_url=model.url, timeout=stall_seconds, max_retries=0
        )

    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        request: Json = {"model": self._name, "max_tokens": prompt.max_output, "messages": _messages(prompt)}
        if prompt.system:
            request["system"] = prompt.system
        if prompt.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in prompt.tools
            ]
        try:
            with self._client.messages.stream(**request) as stream:
                for event in stream:
                    _accumulate(stream.current_message_snapshot, reply)
                    delta = event.delta if event.type == "content_block_delta" else None
                    yield "".join(getattr(delta, name, "") for name in ("text", "thinking", "partial_json"))
        except anthropic.APIStatusError as error:
            raise failures.from_response(error.status_code, error.body, error.response.headers) from None
        # The SDK raises the last two at events that are out of order or are not JSON.
        except (anthropic.APIError, ValueError, RuntimeError) as error:
            raise failures.from_connection(error) from None


def _accumulate(message: Any, reply: Reply) -> None:
    used, usage = message.usage, reply.usage
    usage.input_tokens, usage.output_tokens = used.input_tokens or 0, used.output_tokens or 0
    usage.cache_read_tokens = used.cache_read_input_tokens or 0
    usage.cache_write_tokens = used.cache_creation_input_tokens or 0
    if message.stop_reason:
        reply.finish = _FINISH.get(message.stop_reason, "stop")
        reply.text = "\n".join(block.text for block in message.content if block.type == "text")
        reply.calls = [Call(block.name, block.input, block.id) for block in message.content if block.type == "tool_use"]
        # The API refuses an empty text block, even one of its own making.
        reply.native = [block for block in message.content if block.type != "text" or block.text.strip()]


def _messages(prompt: Prompt) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": part} for part in prompt.opening]}]
    for step in prompt.steps:
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.result} for call in step.calls]
        if step.remark:
            results.append({"type": "text", "text": step.remark})
        messages += [{"role": "assistant", "content": step.native or step.text}, {"role": "user", "content": results}]
    # Two cache breakpoints: the first survives compaction, and the second caches the whole history for the next step.
    messages[0]["content"][0].update(_CACHED)
    messages[-1]["content"][-1].update(_CACHED)
    return messages


PROVIDER = Anthropic
