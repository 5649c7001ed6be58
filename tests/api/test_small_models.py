"""The text protocol: its parser, and when the agent turns to it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standins.model_server import HttpError, Reply

from autokg.agents.api.contract import Call
from autokg.agents.api.repetition import RepeatedText
from autokg.agents.api.text_protocol import parse, render
from autokg.agents.api.tools import ARGUMENTS

DONE = Reply("Done.")
LS = '{"name": "shell", "arguments": {"command": "ls"}}'
WRITTEN = Reply(f"<think>Hm.</think>{render(Call('shell', {'command': 'echo $((6 * 7))'}))}<tool_result>41")

quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)
marks = ["<tool_call>", "</tool_call>", "<think>", "</think>", "```", '{"name": ', "{", "}", '"', "'", "\\", "\n", ","]
awkward = st.lists(st.sampled_from([*marks, "shell", ": 1", "é😀"]) | st.text("ab ", max_size=4)).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        f"Look. <tool_call>\n{LS}\n</tool_call> It shows two files. <tool_call>{LS.replace('ls', 'rm')}</tool_call>",
        f"Look. <tool_call>{LS}",
        f"Look. <tool_call>{LS[:-1]}",
        f"Look. <tool_call>```json\n{LS}\n```</tool_call>",
        f"Look.\n```json\n{LS}\n```",
        f"Look. {LS}",
        f"<think><tool_call>{LS.replace('ls', 'rm')}</tool_call></think>Look. <tool_call>{LS}</tool_call>",
        f"Or <tool_call>{LS.replace('ls', 'rm')}</tool_call>? No.</think>Look. <tool_call>{LS}</tool_call>",
        f"<|channel>thought\nHm.<channel|>Look. <tool_call>{LS}</tool_call>",
        "Look. <tool_call>{'name': 'shell', 'arguments': {'command': 'ls',},}</tool_call>",
        'Look. <tool_call>{name: "shell", arguments: {command: "ls"}}</tool_call>',
        'Look. <tool_call>{"tool": "shell", "command": "ls"}</tool_call>',
        'Look. <tool_call>{"name": "shell", "parameters": "{\\"command\\": \\"ls\\"}"}</tool_call>',
    ],
)
def test_the_ways_small_models_write_a_call(text):
    assert parse(text, ARGUMENTS) == ("Look.", Call("shell", {"command": "ls"}))


def test_unescaped_quotes_and_raw_line_breaks_are_repaired():
    _, call = parse('<tool_call>{"name": "shell", "arguments": {"command": "echo "a b" > c\nls"}}</tool_call>')
    assert call.arguments == {"command": 'echo "a b" > c\nls'}


@pytest.mark.parametrize("text", ['It holds {"name": "Ann", "age": 3}.', "Use a dict: {'name': x", "All done."])
def test_prose_is_no_call(text):
    assert parse(text, ARGUMENTS) == (text, None)


def test_a_thought_that_never_ends_holds_no_call():
    assert parse(f"<think>Perhaps <tool_call>{LS}</tool_call>", ARGUMENTS) == ("", None)


@quick
@given(awkward)
def test_any_content_survives_the_round_trip(content):
    call = Call("write", {"path": "a.py", "content": content})
    assert parse(f"<think>Hm.</think>Here.\n{render(call)}", ARGUMENTS) == ("Here.", call)


@quick
@given(awkward.filter(lambda command: "tool_call>" not in command))
def test_a_call_that_stops_short_never_becomes_another_command(command):
    text = render(Call("shell", {"command": command}))
    for end in range(len(text)):
        _, call = parse(text[:end], ARGUMENTS)
        assert call is None or call.arguments in (None, {"command": command})


@quick
@given(awkward.filter(lambda command: "tool_call>" not in command))
def test_a_repair_never_changes_a_command(command):
    _, call = parse(render(Call("shell", {"command": command})).removesuffix("}}</tool_call>") + ",},}</tool_call>")
    assert call.arguments in (None, {"command": command})


@quick
@given(awkward)
def test_any_text_parses_to_no_more_words_than_it_had(text):
    words, call = parse(text, ARGUMENTS)
    assert len(words) <= len(text)
    assert call is None or call.arguments is None or isinstance(call.arguments, dict)


def test_repetition_is_told_from_a_long_regular_text():
    table, chant = RepeatedText(), RepeatedText()
    assert not any(table.repeats(f"    columns.append('feature_{number}')\n") for number in range(1000))
    assert [chant.repeats("Wait, let me check. " * 50) for _ in range(4)] == [False, False, False, True]


@pytest.mark.parametrize("model", ["gemma-4-31b-it", "openai:qwen3:8b", "haiku"])
def test_a_text_only_model_gets_compact_tools_and_the_true_result(agent, model):
    ran = agent(model, WRITTEN, DONE, models={model: {"tools": "text"}})
    assert (ran.outcome.kind, ran.said("text")) == ("ok", ["Done."])
    assert "- shell(command, minutes?): " in ran.requests[0].prompt
    assert "<tool_result>\n42\n" in ran.requests[1].prompt
    sent = json.dumps(ran.requests[1].body)
    assert not any(word in sent for word in ('"tools"', '"system', "Hm.", "<tool_result>41"))


@pytest.mark.parametrize(
    ("model", "first"),
    [
        ("gemma-4-31b-it", HttpError(400, "Developer instruction is not enabled for models/gemma")),
        ("openai:tiny", HttpError(400, "tiny does not support tools")),
        ("openai:tiny", HttpError(500, "tools param requires --jinja flag")),
        ("openai:tiny", Reply("First I would list the files.")),
        ("openai:tiny", Reply(f"<tool_call>{LS}</tool_call>")),
    ],
)
def test_it_turns_to_text_when_native_calls_do_not_work(agent, model, first):
    ran = agent(model, first, WRITTEN, DONE)
    assert (ran.outcome.kind, ran.said("output")[-1]) == ("ok", "42")
    assert [bool(request.tools) for request in ran.requests] == [True, False, False]


def test_a_call_that_a_large_model_only_quotes_is_not_run(agent):
    ran = agent("opus", Reply(f"The file says <tool_call>{LS}</tool_call>"))
    assert (ran.outcome.kind, ran.said("tool")) == ("ok", [])


def test_native_arguments_are_repaired_but_never_completed(agent, box):
    calls = [("shell", "{'command': 'touch whole',}"), ("shell", '{"command": "touch ha')]
    ran = agent("openai:tiny", Reply(calls=calls), DONE)
    assert [path.name for path in box.workspace.iterdir()] == ["whole"]
    assert "not run" in ran.requests[1].results[1]


def test_a_model_that_never_writes_a_whole_call_is_given_up(agent):
    ran = agent("openai:tiny", Reply('<tool_call>{"name": "shell", "arguments": {"command": "rm'))
    assert (ran.outcome.kind, ran.said("tool")) == ("crashed", [])
    assert "not complete, valid JSON" in ran.requests[1].prompt
