"""The wire formats of model_server.py.

`read` gives a request's model, prompt, tool results and tool names. `events` gives a reply as two lists of
server-sent events: its content, and the ending that a faulty stream never reaches.
"""
# ruff: noqa: RUF012

import json


def wire_for(path):
    route = path.partition("?")[0]
    return next((wire for wire in (Anthropic, Gemini, Chat, Responses) if route.endswith(wire.route)), None)


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def _pieces(text, size=64):
    return [text[at : at + size] for at in range(0, len(text), size)]


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Anthropic:
    name, route = "anthropic", "/v1/messages"
    stream_error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

    @staticmethod
    def read(path, body):
        asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
        blocks = [block for content in asked if isinstance(content, list) for block in content]
        results = [_text(block.get("content")) for block in blocks if block["type"] == "tool_result"]
        tools = [tool.get("name") for tool in body.get("tools", [])]
        return body["model"], "\n".join(filter(None, map(_text, asked))), results, tools

    @staticmethod
    def error(reply):
        kinds = {400: "invalid_request", 401: "authentication", 402: "billing", 403: "permission", 404: "not_found",
                 429: "rate_limit", 529: "overloaded"}  # fmt: skip
        kind = f"{kinds.get(reply.status, 'api')}_error"
        return {"type": "error", "error": {"type": kind, "message": reply.message, **reply.error}}

    @staticmethod
    def events(request, reply, serial):
        usage = {"input_tokens": reply.input_tokens, "output_tokens": 1,
                 "cache_read_input_tokens": reply.cached_tokens, "cache_creation_input_tokens": 0}  # fmt: skip
        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": request.model,
                   "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}  # fmt: skip
        blocks = []
        if reply.thinking:
            deltas = [{"type": "thinking_delta", "thinking": reply.thinking},
                      {"type": "signature_delta", "signature": "c2lnbmVk"}]  # fmt: skip
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for at, (name, arguments) in enumerate(reply.calls):
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(_json(arguments))]
            blocks.append(({"type": "tool_use", "id": f"toolu_{serial}_{at}", "name": name, "input": {}}, deltas))
        content = [{"type": "message_start", "message": message}]
        for index, (block, deltas) in enumerate(blocks):
            content.append({"type": "content_block_start", "index": index, "content_block": block})
            content += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            content.append({"type": "content_block_stop", "index": index})
        reasons = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "refusal": "refusal"}
        last = {"type": "message_delta", "delta": {"stop_reason": reasons[reply.finish], "stop_sequence": None},
                "usage": {"output_tokens": reply.output_tokens}}  # fmt: skip
        return content, [last, {"type": "message_stop"}]


class Gemini:
    name, route = "gemini", ":streamGenerateContent"
    stream_error = {"error": {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}}

    @staticmethod
    def read(path, body):
        parts = [part for content in body["contents"] if content.get("role") != "model" for part in content["parts"]]
        answers = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        results = ["\n".join(map(str, answer.values())) for answer in answers]
        tools = [one["name"] for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [])]
        return path.rpartition("/models/")[2].partition(":")[0], _text(parts), results, tools

    @staticmethod
    def error(reply):
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND",
                 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}  # fmt: skip
        status = names.get(reply.status, "INTERNAL")
        return {"error": {"code": reply.status, "status": status, "message": reply.message, **reply.error}}

    @staticmethod
    def events(request, reply, serial):
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [{"text": piece} for piece in _pieces(reply.text)]
        for at, (name, arguments) in enumerate(reply.calls):
            signed = {} if at else {"thoughtSignature": "c2lnbmVk"}
            parts.append({"functionCall": {"name": name, "args": arguments}, **signed})
        content = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        prompt_tokens = reply.input_tokens + reply.cached_tokens
        usage = {"promptTokenCount": prompt_tokens, "cachedContentTokenCount": reply.cached_tokens,
                 "candidatesTokenCount": reply.output_tokens,
                 "totalTokenCount": prompt_tokens + reply.output_tokens}  # fmt: skip
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[reply.finish]
        last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": reason}
        return content, [{"candidates": [last], "usageMetadata": usage}]


class Chat:
    name, route = "chat", "/chat/completions"
    stream_error = {"error": {"type": "server_error", "message": "Overloaded"}}

    @staticmethod
    def read(path, body):
        def said_by(role):
            return [_text(message["content"]) for message in body["messages"] if message["role"] == role]

        tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        return body["model"], "\n".join(said_by("user")), said_by("tool"), tools

    @staticmethod
    def objection(body):
        """What the real service answers with a 400."""
        model = body["model"]
        if body.get("tools") and any(family in model for family in ("gpt-5.6", "gpt-6")):
            return (
                f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
        calling = [message for message in body["messages"] if "tool_calls" in message]
        if model.startswith("deepseek") and not all("reasoning_content" in message for message in calling):
            return "The `reasoning_content` in the thinking mode must be passed back to the API."
        return None

    @staticmethod
    def error(reply):
        return {"error": {"type": "error", "code": None, "message": reply.message, **reply.error}}

    @staticmethod
    def events(request, reply, serial):
        head = {"id": f"chat_{serial}", "object": "chat.completion.chunk", "created": 0, "model": request.model}
        deltas = [{"role": "assistant"}]
        deltas += [{"reasoning_content": piece} for piece in _pieces(reply.thinking)]
        deltas += [{"content": piece} for piece in _pieces(reply.text)]
        for at, (name, arguments) in enumerate(reply.calls):
            first = {"id": f"call_{serial}_{at}", "type": "function", "function": {"name": name, "arguments": ""}}
            rest = [{"function": {"arguments": piece}} for piece in _pieces(_json(arguments))]
            deltas += [{"tool_calls": [{"index": at, **piece}]} for piece in (first, *rest)]
        content = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        reasons = {"stop": "tool_calls" if reply.calls else "stop", "length": "length", "refusal": "content_filter"}
        prompt_tokens = reply.input_tokens + reply.cached_tokens
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": reply.output_tokens,
                 "total_tokens": prompt_tokens + reply.output_tokens,
                 "prompt_tokens_details": {"cached_tokens": reply.cached_tokens}}  # fmt: skip
        last = {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": reasons[reply.finish]}]}
        return content, [last, {**head, "choices": [], "usage": usage}, "[DONE]"]


class Responses:
    name, route = "responses", "/responses"
    stream_error = {
        "type": "response.failed",
        "response": {"id": "resp_failed", "error": {"code": "server_is_overloaded", "message": "Overloaded"}},
    }
    error = Chat.error

    @staticmethod
    def read(path, body):
        items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
        prompt = "\n".join(_text(item["content"]) for item in items if item.get("role") == "user")
        results = [_text(item["output"]) for item in items if item.get("type", "").endswith("_call_output")]
        tools = [one.get("name") for tool in body.get("tools", []) for one in tool.get("tools", [tool])]
        return body["model"], prompt, results, tools

    @staticmethod
    def events(request, reply, serial):
        items = []
        if reply.thinking:
            items.append({"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": "c2lnbmVk"})
        if reply.text:
            said = [{"type": "output_text", "text": reply.text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": said})
        for at, (name, arguments) in enumerate(reply.calls):
            items.append({"type": "function_call", "id": f"fc_{serial}_{at}", "call_id": f"call_{serial}_{at}",
                          "name": name, "arguments": _json(arguments)})  # fmt: skip
        prompt_tokens = reply.input_tokens + reply.cached_tokens
        usage = {"input_tokens": prompt_tokens, "input_tokens_details": {"cached_tokens": reply.cached_tokens},
                 "output_tokens": reply.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
                 "total_tokens": prompt_tokens + reply.output_tokens}  # fmt: skip
        content = [{"type": "response.created", "response": {"id": f"resp_{serial}"}}]
        for at, item in enumerate(items):
            if item["type"] == "message":
                place = {"output_index": at, "item_id": item["id"], "content_index": 0}
                empty = item | {"content": []}
                content.append({"type": "response.output_item.added", "output_index": at, "item": empty})
                content += [{"type": "response.output_text.delta", **place, "delta": s} for s in _pieces(reply.text)]
            content.append({"type": "response.output_item.done", "output_index": at, "item": item})
        status = "completed" if reply.finish == "stop" else "incomplete"
        response = {"id": f"resp_{serial}", "status": status, "output": items, "usage": usage}
        if reason := {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish):
            response["incomplete_details"] = {"reason": reason}
        return content, [{"type": f"response.{status}", "response": response}]
