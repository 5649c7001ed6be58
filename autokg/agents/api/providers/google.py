"""Gemini and Gemma, through the Gemini API, which caches prompt prefixes implicitly."""

from collections.abc import Generator
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types

from autokg.agents.api import failures
from autokg.agents.api.contract import Call, Prompt, Reply
from autokg.agents.api.models import Model

# Every other finish reason is a content filter.
_FINISH: dict[str, Any] = {
    "STOP": "stop",
    "MAX_TOKENS": "cut",
    "CONTINUATION": "cut",
    **dict.fromkeys(
        ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER"),
        "malformed",
    ),
}


class Google:
    def __init__(self, model: Model, stall_seconds: float) -> None:
        self._name = model.name
        options = types.HttpOptions(
            base_url=model.url,
            # The `-latest` names are served only there.
            api_version="v1beta",
            timeout=round(stall_seconds * 1000),
            # Otherwise the SDK sends the read timeout as the server's deadline for the whole reply.
            headers={"X-Server-Timeout": "3600"},
        )
        self._client = genai.Client(api_key=model.key(), vertexai=False, http_options=options)

    def stream(self, prompt: Prompt, reply: Reply) -> Generator[str, None, None]:
        declared = [
            types.FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in prompt.tools
        ]
        config = types.GenerateContentConfig(
            system_instruction=prompt.system or None,
            tools=[types.Tool(function_declarations=declared)] if declared else None,
            max_output_tokens=prompt.max_output,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,
        )
        reply.native = []
        try:
            chunks = self._client.models.generate_content_stream(
                model=self._name, contents=_contents(prompt), config=config
            )
            for chunk in chunks:
                yield _accumulate(chunk, reply)
        except errors.APIError as error:
            raise failures.from_response(error.code, error.details, getattr(error.response, "headers", {})) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise failures.from_connection(error) from None


def _accumulate(chunk: types.GenerateContentResponse, reply: Reply) -> str:
    if used := chunk.usage_metadata:
        reply.usage.cache_read_tokens = used.cached_content_token_count or 0
        reply.usage.input_tokens = (used.prompt_token_count or 0) - reply.usage.cache_read_tokens
        reply.usage.output_tokens = (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        reply.finish = "refusal"
    if not chunk.candidates:
        return ""
    candidate, added = chunk.candidates[0], ""
    for part in (candidate.content and candidate.content.parts) or []:
        if part.text or part.function_call or part.thought_signature:
            reply.native.append(part)
        if call := part.function_call:
            reply.calls.append(Call(call.name or "", call.args or {}, call.id or ""))
        elif not part.thought:
            reply.text += part.text or ""
        added += part.text or ""
    if candidate.finish_reason:
        reply.finish = _FINISH.get(candidate.finish_reason.value, "refusal")
    return added


def _contents(prompt: Prompt) -> Any:
    contents = [types.Content(role="user", parts=[types.Part(text=part) for part in prompt.opening])]
    for step in prompt.steps:
        answers = [
            types.FunctionResponse(id=call.id or None, name=call.name, response={"output": call.result})
            for call in step.calls
        ]
        results = [types.Part(function_response=answer) for answer in answers]
        if step.remark:
            results.append(types.Part(text=step.remark))
        model_parts = step.native or [types.Part(text=step.text)]
        contents += [types.Content(role="model", parts=model_parts), types.Content(role="user", parts=results)]
    return contents


PROVIDER = Google
