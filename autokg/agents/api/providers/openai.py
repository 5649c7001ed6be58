"""OpenAI, and any server that implements its Responses or Chat Completions API. Prompt caching is implicit."""

import json
import secrets
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import openai

from autokg.agents.api import failures
from autokg.agents.api.contract import Call, Prompt, Reply, encodable
from autokg.agents.api.models import Model
from autokg.agents.api.providers import openai_responses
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
        self._model = model
        self._client = openai.OpenAI(api_key=model.key(), base_url=model.url, timeout=stall_seconds, max_retries=0)

    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        try:
            yield from (self._responses if self._model.uses_responses else self._chat)(prompt, reply)
        except openai.APIStatusError as error:
            failure = failures.from_response(error.status_code, error.body, error.response.headers)
            if self._wants_other_api(error):
                failure.kind = "wrong_api"
            raise failure from None
        except (openai.APIConnectionError, ValueError) as error:
            raise failures.from_connection(error) from None
        except openai.APIError as error:
            raise failures.from_response(200, error.body or error.message, {}) from None

    def _wants_other_api(self, error: openai.APIStatusError) -> bool:
        """A proxy may lack the Responses API, or may serve a model that needs it under another name."""
        if self._model.uses_responses:
            return error.status_code in (404, 405, 501) and error.code != "model_not_found"
        return "v1/responses" in error.message

    def _responses(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        items: list[Json] = []
        request = openai_responses.request(prompt)
        with self._client.responses.create(model=self._model.name, stream=True, **request) as events:
            for event in events:
                yield openai_responses.accumulate(event, reply, items)

    def _chat(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        # OpenAI's newer models refuse the old name, and not every other server knows the new one.
        limit_name = "max_completion_tokens" if self._model.large else "max_tokens"
        request: Json = {"model": self._model.name, "messages": _messages(prompt), limit_name: prompt.max_output}
        if prompt.tools:
            request["tools"] = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
        partials: list[_Partial] = []
        create = self._client.chat.completions.create
        with create(**request, stream=True, stream_options={"include_usage": True}) as chunks:
            for chunk in chunks:
                yield _accumulate(chunk, reply, partials)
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
    if reasoning := getattr(delta, "reasoning_content", None):
        reply.native = (reply.native or "") + reasoning
    added = delta.content or reasoning or getattr(delta, "reasoning", None) or ""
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
    has_reasoning = any(step.native for step in prompt.steps)
    for step in prompt.steps:
        messages.append({"role": "assistant", "content": step.text})
        # DeepSeek refuses a history without it. A server that never sent the field may refuse one with it.
        if has_reasoning:
            messages[-1]["reasoning_content"] = encodable(step.native or "")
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
