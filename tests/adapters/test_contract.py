"""What holds for every adapter."""

import json
import math
import os
import random
import shutil
from typing import get_args

import pytest
from adapters import fakes, one_call

from autokg.agents import call
from autokg.agents.contract import OutcomeKind
from autokg.base.config import TOOLS

JUNK = [None, True, -1, 0.5, 1e308, math.nan, 10**30, "", "result", "\ud800\x1b[2J", [], [None, 1, [{}]], {}, {"a": {}}]
LINES = ["", "{", "null", "[]", '"type"', "[" * 100_000, '{"type": ' + "9" * 5000 + "}", "\0\x1b[31m", "é" * 100_000]


@pytest.mark.parametrize("tool", TOOLS)
def test_every_adapter_launches_without_showing_a_secret(box, adapter, tool):
    secrets = ["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY", "CURSOR_API_KEY", "KAGGLE_KEY", "BANK_TOKEN"]
    for name in secrets:
        os.environ[name] = "made-up-secret"
    box.configure(agent={"command": ["true"]})
    made = adapter(tool)
    launch = made.launch()
    assert launch.argv and all(isinstance(word, str) for word in [*launch.argv, *launch.env.values()])
    assert not {"KAGGLE_KEY", "BANK_TOKEN"} & set(launch.secrets)
    assert not {"--continue", "--resume", "resume", "--last", "latest"} & set(launch.argv)
    written = [path.read_text() for path in made.request.scratch.rglob("*") if path.is_file()]
    assert "made-up-secret" not in repr([launch.argv, written])
    assert (made.finished, made.hopeless, made.usage()) == (False, None, [])
    assert made.outcome(1).kind != "ok"


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_every_program_gives_a_transcript_an_outcome_and_usage(box, tool):
    fakes.install(box, tool, [{"type": "from_a_later_release"}, *fakes.whole_call(tool)])
    result = one_call.run(box, tool, model="model-1", prompt="Tu's `jetzt` $(bitte)")
    assert result.kind == "ok"
    assert result.transcript == f"$ {fakes.COMMAND}\n  | {fakes.OUTPUT}\n{fakes.WORDS}\n"
    (used,) = result.usage
    assert tuple(used.values()) == ("model-1", 100, 20, 7, 0, 0.25 if tool == "claude" else None)
    assert (box.base / "stdin").read_text() == "Tu's `jetzt` $(bitte)"
    assert "model-1" in fakes.argv(box)


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_a_missing_program_is_named(box, tool):
    result = one_call.run(box, tool)
    assert result.kind == "misconfigured" and f"`{tool}` was not found" in result.reason


@pytest.mark.parametrize("tool", fakes.TOOLS)
@pytest.mark.parametrize("alias", ["opus", "sonnet[1m]", None])
def test_claude_aliases_leave_other_programs_their_own_default(adapter, tool, alias):
    argv = adapter(tool, alias).launch().argv
    assert bool({"-m", "--model"} & set(argv)) == (tool == "claude" and alias is not None)


def mutated(value, rng):
    if rng.random() < 0.12:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items() if rng.random() > 0.05}
    return [mutated(item, rng) for item in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_no_garbage_upsets_a_reader(adapter, tool):
    rng = random.Random(tool)
    events = [event for other in (*fakes.TOOLS, tool, tool) for event in fakes.whole_call(other)]
    for other in ("claude", "codex", "gemini"):
        events += fakes.failure(other, "usage limit · resets Feb 31, 13:99pm (../Mars)", "rate_limit")
    for _ in range(200):
        reader = adapter(tool)
        lines = [json.dumps(mutated(event, rng)) for event in rng.sample(events, 15)]
        lines += [lines[0][: rng.randrange(len(lines[0]))], rng.choice(LINES)]
        for line in rng.sample(lines, len(lines)):
            entries = reader.read(line) if rng.random() < 0.9 else reader.read_error(line)
            assert all(isinstance(entry.text, str) for entry in entries)
        outcome = reader.outcome(rng.choice([0, 1, 41, 173, -9]))
        assert outcome.kind in get_args(OutcomeKind) and (outcome.kind == "ok" or outcome.reason)
        assert outcome.until is None or math.isfinite(outcome.until)
        for used in reader.usage():
            assert isinstance(used.model, str) and min(used.input_tokens, used.output_tokens) >= 0
            assert used.cost is None or 0 <= used.cost < math.inf


def test_a_command_is_looked_for_beside_autokg_s_python(box, adapter):
    box.configure(agent={"command": ["python"]})
    assert not shutil.which("python") and call.prepare(adapter("command")).argv == ["python"]
