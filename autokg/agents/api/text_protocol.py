"""Tool calls as text, for models without native ones: <tool_call>{"name": …, "arguments": …}</tool_call>."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from autokg.agents.api.contract import Call, Tool
from autokg.base.statefile import Json

_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_THOUGHT_ENDS = re.compile(rf"</{_THOUGHT}>|<channel\|>")
_MARK = re.compile(
    rf"(?P<thought><{_THOUGHT}>|<\|channel>)|(?P<thought_end>{_THOUGHT_ENDS.pattern})"
    r"|(?P<tagged><tool_call>\s*(?:```\w*\s*)?)"
    r"""|(?P<bare>(?:```\w*\s*)?(?=\{\s*["']?(?:name|tool)["']?\s*:))"""
)
_CALL_ENDS = re.compile("</tool_call>")
_BARE_CALL_ENDS = re.compile(r"(?<=\})\s*```")
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\["'\\/bfnrt]""")
_PUNCTUATION = re.compile(r"""[\s"',:{}\[\]]""")
_DECODER = json.JSONDecoder(strict=False)


def describe(tool: Tool) -> str:
    """One line in place of a JSON schema."""
    required = tool.parameters["required"]
    names = [name if name in required else f"{name}?" for name in tool.parameters["properties"]]
    return f"- {tool.name}({', '.join(names)}): {tool.description}"


def render(call: Call) -> str:
    return f"<tool_call>{json.dumps({'name': call.name, 'arguments': call.arguments}, ensure_ascii=False)}</tool_call>"


def parse(text: str, untagged: Collection[str] = ()) -> tuple[str, Call | None]:
    """A reply's text without its thinking, and its first call. Calls to the tools in `untagged` need no tags.

    Whatever follows the call is dropped: small models go on to hallucinate its result, and to act on that.
    """
    visible, call, at = "", None, 0
    while mark := _MARK.search(text, at):
        segment, at = text[at : mark.start()], mark.end()
        if mark.lastgroup == "thought_end":
            # The chat template opened this thought, so all before it was thinking.
            visible, call, segment = "", None, ""
        elif mark.lastgroup == "thought":
            end = _THOUGHT_ENDS.search(text, at)
            at = end.end() if end else len(text)
        else:
            found, at = _call_at(text, at, _CALL_ENDS if mark.lastgroup == "tagged" else _BARE_CALL_ENDS)
            if mark.lastgroup == "bare" and found.name not in untagged:
                at = mark.end() + 1
                segment += text[mark.start() : at]
            elif call is None:
                visible, call = visible + segment, found
        if call is None:
            visible += segment
    return (visible if call else visible + text[at:]).strip(), call


def read_object(text: str) -> Json | None:
    """Parse a JSON object, repairing it if need be. A truncated one is not completed: half a command is unsafe."""
    text = text.strip()
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        value = _repaired(text)
    return value if isinstance(value, dict) else None


def _repaired(text: str) -> Any:
    from json_repair import repair_json

    try:
        value = repair_json(text, return_objects=True, skip_json_loads=True) if text.endswith("}") else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _is_faithful(value, text) else None


def _is_faithful(value: Json, text: str) -> bool:
    """Whether a repair changed punctuation alone, and only outside the strings: the library will guess at anything."""
    plain = _ESCAPE.sub(lambda found: "'" if found[0] == "\\'" else json.loads(f'"{found[0]}"'), text)
    letters = ""
    for is_key, leaf in _leaves(value):
        letters += leaf if isinstance(leaf, str) else json.dumps(leaf)
        if not is_key and isinstance(leaf, str) and not re.search(rf"""(["']){re.escape(leaf)}\1\s*[,}}\]]""", plain):
            return False
    return _PUNCTUATION.sub("", letters).lower() == _PUNCTUATION.sub("", plain).lower()


def _leaves(value: Any) -> Iterator[tuple[bool, Any]]:
    """Each key and plain value in order, and whether it is a key."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield True, key
            yield from _leaves(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner)
    else:
        yield False, value


def _unclosed(body: str) -> Json | None:
    """Parse a call with no closing tag. It may have been truncated, so only a missing last brace is repaired."""
    try:
        return _DECODER.decode(body + "}") if body.endswith("}") else None
    except (ValueError, RecursionError):
        return None


def _call_at(text: str, start: int, ending: re.Pattern[str]) -> tuple[Call, int]:
    try:
        # Whole JSON goes first, since its strings may hold anything, closing tags too.
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        closed = ending.search(text, start)
        body = text[start : closed.start() if closed else None].rstrip().removesuffix("```").rstrip()
        value, end = (read_object(body), closed.end()) if closed else (_unclosed(body), len(text))
        if value is None:
            named = re.match(r"""\{\s*["']?(?:name|tool)["']?\s*:\s*["'](\w+)""", body)
            return Call(named[1] if named else "", None), end
    if not isinstance(value, dict):
        return Call("", None), end
    name = value.pop("name", None) or value.pop("tool", "")
    arguments = next((value[key] for key in ("arguments", "parameters", "args", "input") if key in value), value)
    if isinstance(arguments, str):
        arguments = read_object(arguments)
    return Call(str(name), arguments if isinstance(arguments, dict) else None), end
