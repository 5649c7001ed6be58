"""OpenAI, and any server that implements its Chat Completions API. Prompt caching is implicit."""

import json
import secrets
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import openai

from autokg.agents.api import failures
from autokg.agents.api.contract import Call, Prompt, Reply
from autokg.agents.api.models import Model
from autokg.agents.api.text_protocol import read_object
from autokg.base.statefile import Json

_FINISH: dict[str, Any] = {"length": "cut", "content_filter": "refusal", "error": None, "abort": None}


@dataclass
class _Partial:
    id: str
    index: int | None
    name: str = ""
    arguments: str = ""


class OpenAI:
    def __init__(self, model: Model, stall_seconds: float) -> None:
        self._name = model.name
        # OpenAI's newer models refuse the old name, and not every other server knows the new one.
        self._limit_name = "max_completion_tokens" if model.large else "max_tokens"
        self._client = openai.OpenAI(api_key=model.key(), base_url=model.url, timeout=stall_seconds, max_retries=0)

    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        request: Json = {"model": self._name, "messages": _messages(prompt), self._limit_name: prompt.max_output}
        if prompt.tools:
            request["tools"] = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
        partials: list[_Partial] = []
        create = self._client.chat.completions.create
        try:
            with create(**request, stream=True, stream_options={"include_usage": True}) as chunks:
                for chunk in chunks:
                    yield _accumulate(chunk, reply, partials)
        except openai.APIStatusError as error:
            raise failures.from_response(error.status_code, error.body, error.response.headers) from None
        except (openai.APIConnectionError, ValueError) as error:
            raise failures.from_connection(error) from None
        except openai.APIError as error:
            raise failures.from_response(200, error.body or error.message, {}) from None
        # Some servers give no ids, and some chat templates take only nine letters and digits.
        reply.calls = [
            Call(one.name, read_object(one.arguments or "{}"), one.id or secrets.token_hex(5)[:9]) for one in partials
        ]


def _accumulate(chunk: Any, reply: Reply, partials: list[_Partial]) -> str:
    if used := chunk.usage:
        reply.usage.cache_read_tokens = getattr(used.prompt_tokens_details, "cached_tokens", 0) or 0
        reply.usage.input_tokens = (used.prompt_tokens or 0) - reply.usage.cache_read_tokens
        reply.usage.output_tokens = used.completion_tokens or 0
    if not chunk.choices:
        return ""
    choice = chunk.choices[0]
    if choice.finish_reason:
        reply.finish = _FINISH.get(choice.finish_reason, "stop")
    if not (delta := choice.delta):
        return ""
    reply.text += delta.content or ""
    added = delta.content or getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None) or ""
    for part in delta.tool_calls or []:
        partial = next((one for one in reversed(partials) if one.index == part.index), None)
        # Some servers give every call the same index, and tell them apart by id alone.
        if partial is None or (part.id and part.id != partial.id and part.function and part.function.name):
            partials.append(partial := _Partial(part.id or "", part.index))
        if part.function:
            arguments = part.function.arguments or ""
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            partial.name = partial.name or part.function.name or ""
            partial.arguments += arguments
            added += arguments
    return added


def _messages(prompt: Prompt) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages.append({"role": "user", "content": "\n\n".join(prompt.opening)})
    for step in prompt.steps:
        messages.append({"role": "assistant", "content": step.text})
        if not step.calls:
            messages.append({"role": "user", "content": step.remark})
            continue
        messages[-1]["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _json(call)}}
            for call in step.calls
        ]
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in step.calls]
        # Some chat templates refuse a user's message straight after a tool's.
        if step.remark:
            messages[-1]["content"] += f"\n\n{step.remark}"
    return messages


def _json(call: Call) -> str:
    return json.dumps(call.arguments or {}, ensure_ascii=False)


PROVIDER = OpenAI
