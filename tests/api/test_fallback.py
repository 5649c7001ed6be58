"""Falling back along the list, health between calls, and the cost limit."""

import json
import time

import pytest
from standins.model_server import HttpError, Reply

from autokg.agents.api import health
from autokg.base.workspace import home

DONE = Reply("Done.")
OPUS, FLASH = "claude-opus-5-6", "gemini-3.8-flash"


def limited(seconds):
    return HttpError(429, headers={"retry-after": str(seconds)})


def test_another_provider_takes_over_mid_call_and_is_told_what_was_done(agent):
    begun = Reply(calls=[("shell", {"command": "echo $((6 * 7))"})], thinking="Hm.")
    ran = agent(OPUS, begun, limited(3600), DONE, fallback_models=[FLASH])
    assert (ran.outcome.kind, ran.models, list(ran.usage)) == ("ok", [OPUS, OPUS, FLASH], [OPUS, FLASH])
    assert "$ echo $((6 * 7))\n42" in ran.requests[2].prompt
    assert "c2lnbmVk" not in json.dumps(ran.requests[2].body)


def test_a_model_that_failed_goes_last_until_it_has_had_time_to_recover(agent, monkeypatch):
    assert agent(OPUS, HttpError(529), HttpError(529), DONE, fallback_models=[FLASH]).models == [OPUS, OPUS, FLASH]
    assert agent(OPUS, DONE, fallback_models=[FLASH]).models == [FLASH]
    later = time.time() + 1000
    monkeypatch.setattr(health.time, "time", lambda: later)
    assert agent(OPUS, DONE, fallback_models=[FLASH]).models == [OPUS]


def test_a_limited_model_is_left_alone_in_later_calls_even_if_the_other_fails(agent):
    first = agent(OPUS, limited(3600), DONE, fallback_models=[FLASH])
    second = agent(OPUS, HttpError(401), fallback_models=[FLASH])
    assert (first.models, second.models) == ([OPUS, FLASH], [FLASH])
    assert second.outcome.kind == "rate_limited"
    assert "GEMINI_API_KEY" in second.outcome.reason
    assert "made-up" not in (home() / "api_health.json").read_text()


def test_when_all_are_limited_the_call_lasts_until_the_first_is_free(agent):
    ran = agent(OPUS, limited(9000), limited(3000), limited(6000), fallback_models=["sonnet", "haiku"])
    assert ran.outcome.kind == "rate_limited"
    assert ran.outcome.until == pytest.approx(time.time() + 3000, abs=600)
    assert agent(OPUS, DONE, fallback_models=["sonnet", "haiku"]).models == ["claude-sonnet-5-6"]


def test_a_model_without_its_key_is_passed_over_aloud(agent, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = agent(OPUS, DONE, fallback_models=[FLASH])
    assert ran.models == [FLASH]
    assert "ANTHROPIC_API_KEY is not set" in ran.said("note")[0]


def test_a_key_alone_never_brings_in_its_provider(agent, monkeypatch):
    assert agent(OPUS, HttpError(401)).models == [OPUS]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = agent(OPUS, DONE)
    assert (ran.outcome.kind, ran.requests) == ("misconfigured", [])


@pytest.mark.parametrize("content", ["{", '{"models": [1]}', '{"models": {"x": {"penalty": "high"}}}'])
def test_a_damaged_health_file_costs_no_call(agent, content):
    home().mkdir(parents=True)
    (home() / "api_health.json").write_text(content)
    assert agent(OPUS, HttpError(404), DONE, fallback_models=["haiku"]).outcome.kind == "ok"


def test_a_model_in_a_rut_is_warned_and_then_replaced(agent):
    def circle(request):
        return request.shell(f"echo {request.turn % 2}") if request.model == OPUS else DONE

    ran = agent(OPUS, circle, fallback_models=["haiku"])
    assert (ran.outcome.kind, ran.models.count(OPUS)) == ("ok", 7)
    assert ["exactly this before" in request.prompt for request in ran.requests[3:5]] == [False, True]
    assert "kept repeating" in agent(OPUS, circle).outcome.reason


def test_the_same_command_with_new_results_is_no_rut_and_ends_at_max_steps(agent):
    ran = agent(OPUS, lambda request: request.shell("echo >> n; wc -l n"), max_steps=9)
    assert (ran.outcome.kind, len(ran.requests)) == ("crashed", 9)
    assert "api.max_steps" in ran.outcome.reason


def test_no_request_is_sent_once_the_money_is_spent(agent):
    step = Reply(calls=[("shell", {"command": "echo >> n; wc -l n"})], cached_tokens=1000)
    price = {"input": 1000, "output": 5000, "cache_read": 100}
    ran = agent("opus", step, cost_left=0.7, models={OPUS: {"price": price}})
    assert (ran.outcome.kind, len(ran.requests)) == ("stopped", 3)
    assert ran.usage[OPUS]["cost"] == pytest.approx(3 * (0.1 + 0.1 + 0.1))
