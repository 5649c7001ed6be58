"""The settings, `checks`, and the real command under the real supervisor."""

import json
import subprocess
import sys

import pytest
from standins.model_server import HttpError, Reply, in_order

from autokg.agents.adapters import adapter_for
from autokg.agents.api.models import resolve
from autokg.agents.contract import Request
from autokg.base import config, schema
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

LOCAL = "http://127.0.0.1:1/v1"
# The supervisor ends every child of its process, so it gets a process of its own.
SUPERVISED = """
import dataclasses, json, pathlib, sys
from autokg.agents import adapters, call
from autokg.base import config, workspace
here = workspace.Workspace(pathlib.Path.cwd())
adapter = adapters.adapter_for("api", adapters.Request(here, config.load(here), sys.argv[1], here.root.parent, 5.0))
outcome = call.call(adapter, here.root / "prompt.md", here.root / "transcript.log")
sdks = [name for name in ("anthropic", "openai", "google.genai") if name in sys.modules]
print(json.dumps({**vars(outcome), "usage": [vars(used) for used in adapter.usage()], "sdks": sdks}))
"""


def api(**settings):
    return schema.convert(config.Api, settings, "api")


def adapter(box, model, **settings):
    return adapter_for("api", Request(Workspace(box.workspace), config.Config(api=api(**settings)), model, box.base))


def supervised(box, model):
    box.write("prompt.md", "Do the task.")
    done = subprocess.run(
        [sys.executable, "-P", "-c", SUPERVISED, model], cwd=box.workspace, env=box.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("written", "entry", "expected"),
    [
        ("opus", {}, ("anthropic", "claude-opus-5-6", "ANTHROPIC_API_KEY")),
        ("anthropic:haiku", {}, ("anthropic", "claude-haiku-5-5", "ANTHROPIC_API_KEY")),
        ("gemma-4-31b-it", {}, ("google", "gemma-4-31b-it", "GEMINI_API_KEY")),
        ("o3", {}, ("openai", "o3", "OPENAI_API_KEY")),
        ("openai:claude-x", {}, ("openai", "claude-x", "OPENAI_API_KEY")),
        ("qwen3:8b", {"base_url": LOCAL}, ("openai", "qwen3:8b", None)),
        ("gemma-4-31b-it", {"base_url": LOCAL}, ("openai", "gemma-4-31b-it", None)),
        ("opus", {"base_url": LOCAL}, ("anthropic", "claude-opus-5-6", None)),
        ("a/b", {"base_url": LOCAL, "key_env": "ROUTER"}, ("openai", "a/b", "ROUTER")),
    ],
)
def test_a_name_gives_its_provider_and_its_key(clean, written, entry, expected):
    model = resolve(written, api(models={written: entry}))
    assert (model.provider, model.name, model.key_variable) == expected


@pytest.mark.parametrize(
    ("written", "entry", "expected"),
    [
        ("qwen3:8b", {}, "base_url"),
        ("openai:", {}, "cannot tell"),
        ("x", {"base_url": "localhost:11434"}, "http://"),
        ("opus", {"context_tokens": 100}, "context_tokens"),
        ("opus", {"max_output_tokens": 150_000}, "max_output_tokens"),
    ],
)
def test_settings_that_cannot_work_say_what_to_change(clean, written, entry, expected):
    with pytest.raises(UserError, match=expected):
        resolve(written, api(models={written: entry}))


def test_an_address_in_the_settings_is_sent_none_of_the_users_keys(agent, server, model):
    address = server.url + ("/v1" if model.startswith("gpt") else "")
    ran = agent(model, Reply("Done."), models={model: {"base_url": address}})
    assert ran.outcome.kind == "ok"
    assert "made-up" not in json.dumps(ran.requests[0].headers)


def test_the_agent_is_given_the_keys_of_its_own_models_only(box, clean):
    assert adapter(box, "opus").launch().secrets == ("ANTHROPIC_API_KEY",)
    assert adapter(box, "o3", fallback_models=["gemma-4-31b-it"]).launch().secrets == (
        "OPENAI_API_KEY",
        "GEMINI_API_KEY",
    )


def test_checks_name_the_model_who_pays_and_whether_max_cost_binds(box, clean, server):
    found = {finding.topic: finding for finding in adapter(box, None).checks()}
    assert "anthropic:claude-opus-5-6" in found["model"].detail
    assert "ANTHROPIC_API_KEY" in found["billing"].detail
    assert (found["cost"].status, "--max-cost" in found["cost"].detail) == ("warn", True)
    priced = adapter(box, "opus", models={"opus": {"price": {"input": 1, "output": 2}}}).checks()
    assert {finding.status for finding in priced} == {"ok"}
    assert server.requests == []


def test_a_missing_key_fails_the_check_unless_a_fallback_has_one(box, clean, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (alone,) = adapter(box, "opus").checks()
    assert (alone.status, "Export ANTHROPIC_API_KEY" in alone.remedy) == ("fail", True)
    assert {finding.status for finding in adapter(box, "opus", fallback_models=["o3"]).checks()} == {"ok", "warn"}


def test_stray_lines_are_shown_and_an_exit_without_a_result_is_a_crash(box):
    reader = adapter(box, "opus")
    for line in ("warning", "[1]", '{"type": "usage"}', '{"type": "result"}'):
        assert [(entry.kind, entry.text) for entry in reader.read(line)] == [("note", line)]
    reader.read_error("autokg: unexpected KeyError")
    assert reader.outcome(1).kind == "crashed"
    assert "unexpected KeyError" in reader.outcome(1).reason


def test_a_supervised_call_gives_a_transcript_usage_and_the_end_of_a_limit(keyed, server):
    keyed.write("json.py", "raise SystemExit('a file in the workspace was imported')")
    keyed.configure(api={"models": {"gpt-5": {"price": {"input": 1000, "output": 0}}}})
    looking = Reply("Looking.", [("shell", {"command": "echo one${OPENAI_API_KEY}"})])
    server.script = in_order(looking, HttpError(429, headers={"retry-after": "3600"}))
    result = supervised(keyed, "gpt-5")
    assert (result["kind"], result["until"] > 0, result["sdks"]) == ("rate_limited", True, [])
    assert result["usage"][0]["cost"] == pytest.approx(0.1)
    assert "Looking.\n$ echo one${OPENAI_API_KEY}\n  | one\n" in keyed.read("transcript.log")


def test_a_call_that_is_killed_still_reports_what_it_used(keyed, server):
    server.script = in_order(lambda request: request.shell("kill -9 $PPID"))
    result = supervised(keyed, "gpt-5")
    assert (result["kind"], result["usage"][0]["input_tokens"], result["usage"][0]["cost"]) == ("crashed", 100, None)


def test_a_quiet_command_shows_signs_of_life_so_that_it_is_no_stall(agent):
    quiet = Reply(calls=[("shell", {"command": "sleep 0.5; echo over", "minutes": 5})])
    ran = agent("opus", quiet, Reply("Done."), agent={"inactivity_minutes": 0.002})
    assert ran.said("output") == ["over"]
    assert {"type": "alive"} in ran.events
