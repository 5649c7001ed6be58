"""The choice between OpenAI's two APIs, and what each wants sent back. The stand-in objects as the services do."""

import json

import pytest
from standins.model_server import HttpError, Reply

from autokg.agents.api.models import resolve
from autokg.base.config import Api

TOUCH, DONE = Reply(calls=[("shell", {"command": "touch ran"})], thinking="Hm."), Reply("Done.")


def stream(*events):
    return HttpError(200, body="".join(f"data: {json.dumps(event)}\n\n" for event in events))


@pytest.mark.parametrize(
    ("model", "wires"),
    [
        ("gpt-5.6-sol", ["responses"] * 2),
        ("openai:router/gpt-6-astra", ["chat", "responses", "responses"]),
        ("gpt-5.5", ["chat"] * 2),
        ("openai:deepseek-v4-pro", ["chat"] * 2),
    ],
)
def test_a_model_gets_the_api_and_the_history_that_it_accepts(agent, box, model, wires):
    ran = agent(model, TOUCH, DONE)
    assert ran.outcome.kind == "ok" and (box.workspace / "ran").exists()
    assert [request.wire for request in ran.requests] == wires and ran.requests[-1].turn == 1


def test_every_model_at_openais_own_address_gets_the_responses_api(clean, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert all(resolve(name, Api()).uses_responses for name in ("o3", "gpt-4.1", "openai:ft:gpt-5:mine"))


def test_a_proxy_without_the_responses_api_is_asked_the_other_way_once(agent):
    ran = agent("gpt-7", lambda request: HttpError(404, "Not Found") if request.wire == "responses" else DONE)
    assert ran.outcome.kind == "ok"
    ran = agent("gpt-6-astra", HttpError(404, "Not Found"))
    assert (ran.outcome.kind, len(ran.requests)) == ("misconfigured", 2) and "/v1/responses" in ran.outcome.reason


def test_nothing_is_stored_so_reasoning_without_its_content_is_not_referred_to(agent):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "shell", "arguments": '{"command": "pwd"}'}
    items = [{"type": "reasoning", "id": "rs_1", "summary": []}, call]
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 10, "cache_write_tokens": 30}}
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    ran = agent("gpt-6-astra", stream(*done, {"type": "response.completed", "response": {"usage": usage}}), DONE)
    body, used = ran.requests[1].body, ran.usage["gpt-6-astra"]
    assert body["store"] is False and not any(tool["strict"] for tool in body["tools"])
    assert [(item["call_id"], item.get("id")) for item in body["input"][1:]] == [("c1", None)] * 2
    assert (used["input_tokens"], used["cache_write_tokens"]) == (160, 30)


@pytest.mark.parametrize(("code", "kind"), [("insufficient_quota", "out_of_credit"), ("server_error", "outage")])
def test_an_error_event_has_its_kind_and_reason(agent, code, kind):
    error = {"code": code, "message": "Sorry"}
    for event in ({"type": "error", **error}, {"type": "response.failed", "response": {"error": error}}):
        outcome = agent("gpt-6-astra", stream(event), retries=0).outcome
        assert outcome.kind == kind and "Sorry" in outcome.reason
