"""The request and the events of OpenAI's Responses API. The server stores nothing: each request has the history."""

import json
from typing import Any

from autokg.agents.api import failures
from autokg.agents.api.contract import Call, Prompt, Reply, Step, encodable
from autokg.agents.api.text_protocol import read_object
from autokg.base.statefile import Json


def request(prompt: Prompt) -> Json:
    items: list[Json] = [{"role": "user", "content": "\n\n".join(prompt.opening)}]
    for step in prompt.steps:
        items += step.native or _rebuilt(step)
        items += [{"type": "function_call_output", "call_id": call.id, "output": call.result} for call in step.calls]
        if step.remark:
            items.append({"role": "user", "content": step.remark})
    fields: Json = {"input": items, "max_output_tokens": prompt.max_output, "store": False}
    if prompt.system:
        fields["instructions"] = prompt.system
    if prompt.tools:
        # Strict mode, the default here, would make every optional argument required.
        fields["tools"] = [{"type": "function", "strict": False, **vars(tool)} for tool in prompt.tools]
    return fields


def accumulate(event: Any, reply: Reply, items: list[Json]) -> str:
    """Returns the event's new text. `items` collects the finished output items."""
    match event.type:
        case "response.output_item.done":
            items.append(event.item.to_dict(warnings=False))
        case "response.completed" | "response.incomplete":
            _conclude(event.response, reply, items)
        case "response.failed" | "error":
            error = event if event.type == "error" else event.response.error
            body = error.to_dict(warnings=False) if error else "it gave no reason"
            raise failures.from_response(200, body, {})
    delta = getattr(event, "delta", "")
    return delta if isinstance(delta, str) else ""


def _conclude(response: Any, reply: Reply, items: list[Json]) -> None:
    if used := response.usage:
        usage = reply.usage
        usage.cache_read_tokens = getattr(used.input_tokens_details, "cached_tokens", 0) or 0
        usage.cache_write_tokens = getattr(used.input_tokens_details, "cache_write_tokens", 0) or 0
        usage.input_tokens = (used.input_tokens or 0) - usage.cache_read_tokens - usage.cache_write_tokens
        usage.output_tokens = used.output_tokens or 0
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    reply.text = "\n".join(part["text"] for part in parts if part["type"] == "output_text")
    reply.calls = [
        Call(item["name"], read_object(item["arguments"] or "{}"), item["call_id"])
        for item in items
        if item["type"] == "function_call"
    ]
    # Reasoning that comes without its encrypted content is only an id, which the server would not find again.
    if all(item.get("encrypted_content") for item in items if item["type"] == "reasoning"):
        reply.native = encodable(items)
    is_filtered = getattr(response.incomplete_details, "reason", None) == "content_filter"
    if is_filtered or any(part["type"] == "refusal" for part in parts):
        reply.finish = "refusal"
    else:
        reply.finish = "cut" if response.status == "incomplete" else "stop"


def _rebuilt(step: Step) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments or {})}
        for call in step.calls
    ]
    return [{"role": "assistant", "content": step.text}, *calls] if step.text else calls
