"""One contract for the three providers, each through its real SDK."""

import json
import re
import time
from email.utils import formatdate

import pytest
from standins.model_server import HttpError, ModelServer, Reply

DONE = Reply("Done.")
TOUCH = [("shell", {"command": "touch ran"})]


def history(body):
    return body.get("messages") or body.get("input") or body["contents"]


def test_it_writes_reads_and_runs_until_the_model_calls_nothing(agent, box, model):
    first = Reply("Writing.", [("write", {"path": "a/ü.txt", "content": "één\n" * 40})], thinking="Hm.")
    second = Reply(calls=[("read", {"path": "a/ü.txt", "line": 40}), ("shell", {"command": "wc -l < a/ü.txt; exit 3"})])
    ran = agent(model, first, second, DONE)
    assert ran.outcome.kind == "ok"
    assert box.read("a/ü.txt") == "één\n" * 40
    assert ran.requests[0].prompt == "Do the task."
    assert ran.requests[0].tools == ["shell", "read", "write"]
    assert [result.strip() for result in ran.requests[2].results] == ["[wrote 40 lines]", "één", "40\n[exit code 3]"]
    assert ran.said("text") == ["Writing.", "Done."]


def test_only_the_providers_own_key_is_sent(agent, model):
    (request,) = agent(model, DONE).requests
    own = {"anthropic": "claude", "gemini": "gemini", "chat": "openai", "responses": "openai"}[request.wire]
    assert re.findall(r"made-up-(\w+)", json.dumps(request.headers)) == [own]


def test_tokens_add_up_and_cost_is_unknown_without_a_price(agent, model):
    used = agent(model, Reply(calls=TOUCH), Reply("Done.", input_tokens=7, cached_tokens=900)).usage[model]
    assert (used["input_tokens"], used["output_tokens"], used["cache_read_tokens"]) == (107, 40, 900)
    assert used["cost"] is None


@pytest.mark.parametrize("fault", ["cut", "drop", "error"])
def test_a_broken_stream_is_asked_again_and_its_call_never_run(agent, box, model, fault):
    ran = agent(model, Reply(calls=TOUCH, fault=fault), DONE)
    assert ran.outcome.kind == "ok"
    assert ran.requests[0].body == ran.requests[1].body
    assert ran.usage[model]["input_tokens"] > 100, "the broken request is billed too"
    assert not (box.workspace / "ran").exists()


def test_a_stalled_stream_is_given_up(agent, box, model):
    ran = agent(model, Reply(calls=TOUCH, fault="stall"), stall_seconds=0.2, retries=0)
    assert ran.outcome.kind == "outage"
    assert "stalled" in ran.outcome.reason
    assert not (box.workspace / "ran").exists()


def test_a_reply_that_ran_out_of_tokens_is_not_run(agent, box, model):
    ran = agent(model, Reply(calls=TOUCH, finish="length"), DONE)
    assert ran.outcome.kind == "ok"
    assert "ran out of room" in ran.requests[1].prompt
    assert not (box.workspace / "ran").exists()


def test_a_reply_that_repeats_itself_is_stopped_before_its_end(agent, model):
    ran = agent(model, Reply("I will now look at the data. " * 200, fault="stall"), DONE, stall_seconds=20, retries=0)
    assert ran.outcome.kind == "ok"
    assert "kept repeating" in ran.requests[1].prompt
    assert "I will now" not in json.dumps(ran.requests[1].body)


def test_an_empty_reply_gets_one_reminder(agent, model):
    ran = agent(model, Reply())
    assert (ran.outcome.kind, len(ran.requests)) == ("ok", 2)
    assert "You called no tool" in ran.requests[1].prompt


@pytest.mark.parametrize(
    ("reply", "kind", "remedy"),
    [
        (HttpError(401, "Invalid key"), "logged_out", "_API_KEY"),
        (HttpError(400, "API key not valid. Please pass a valid API key."), "logged_out", "_API_KEY"),
        (HttpError(402), "out_of_credit", "Add credit"),
        (HttpError(400, "Your credit balance is too low"), "out_of_credit", "Add credit"),
        (HttpError(429, error={"code": "insufficient_quota"}), "out_of_credit", "Add credit"),
        (HttpError(404, "no such model", {"code": "model_not_found"}), "misconfigured", "no such model"),
        (HttpError(400, "unknown field"), "misconfigured", "api.models"),
        (Reply(calls=TOUCH, finish="refusal"), "crashed", "refused"),
    ],
)
def test_a_lasting_failure_is_named_and_not_retried(agent, model, reply, kind, remedy):
    ran = agent(model, reply)
    assert (ran.outcome.kind, len(ran.requests), ran.said("tool")) == (kind, 1, [])
    assert remedy in ran.outcome.reason


def test_an_outage_is_retried_with_back_off_and_then_reported(agent, model):
    ran = agent(model, HttpError(529), HttpError(502, body="<html>Bad gateway</html>"), retries=3)
    assert (ran.outcome.kind, ran.waits, len(ran.requests)) == ("outage", [2, 4, 8], 4)
    assert ran.usage == {}


def test_a_server_that_is_down_is_an_outage(agent, model):
    with ModelServer(None) as gone:
        pass
    assert agent(model, DONE, retries=0, models={model: {"base_url": gone.url}}).outcome.kind == "outage"


def test_a_short_delay_is_waited_in_place(agent, model):
    ran = agent(model, HttpError(429, headers={"retry-after": "17"}), DONE)
    assert (ran.outcome.kind, ran.waits) == ("ok", [17])


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("opus", lambda: HttpError(429, headers={"retry-after": "7200"})),
        ("opus", lambda: HttpError(429, headers={"retry-after": formatdate(time.time() + 7200, usegmt=True)})),
        ("gemini-3.8-flash", lambda: HttpError(429, error={"details": [{"retryDelay": "7200s"}]})),
        ("gpt-5", lambda: HttpError(429, "Please try again in 1h59m60.0s.")),
    ],
)
def test_a_long_delay_is_handed_to_the_loop(agent, model, limit):
    before = time.time()
    ran = agent(model, limit())
    assert (ran.outcome.kind, ran.waits, len(ran.requests)) == ("rate_limited", [], 1)
    assert before + 7190 < ran.outcome.until <= time.time() + 7200


def test_a_spent_daily_quota_lasts_until_the_next_day_whatever_its_delay_says(agent):
    details = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "3s"}]
    ran = agent("gemini-3.8-flash", HttpError(429, error={"details": details}), retries=0)
    assert time.gmtime(ran.outcome.until + 60).tm_hour == 8


def test_a_key_that_the_server_echoes_is_not_printed(agent):
    ran = agent("opus", HttpError(401, "x" * 175 + " bad key made-up-claude"))
    assert ran.outcome.kind == "logged_out"
    assert "made-" not in json.dumps(ran.events)


@pytest.mark.parametrize("model", ["opus", "gemini-3.8-flash", "gpt-6-astra"])
def test_thinking_signatures_are_sent_back(agent, model):
    ran = agent(model, Reply(calls=TOUCH, thinking="Hm."), DONE)
    assert "c2lnbmVk" in json.dumps(ran.requests[1].body)


def test_each_request_begins_with_the_one_before_so_that_it_can_be_cached(agent, model):
    steps = [Reply(calls=[("shell", {"command": f"echo {number}"})]) for number in range(3)]
    bodies = [request.body for request in agent(model, *steps, DONE).requests]
    histories = [history(body) for body in bodies]
    earlier, later = (json.dumps(one).replace(', "cache_control": {"type": "ephemeral"}', "") for one in histories[-2:])
    assert later.startswith(earlier[:-1])


def test_claude_is_told_to_cache_the_task_and_the_latest_step(agent):
    messages = agent("opus", Reply(calls=TOUCH), Reply(calls=TOUCH), DONE).requests[-1].body["messages"]
    assert ["cache_control" in message["content"][-1] for message in messages] == [True, False, False, False, True]


def test_gemini_is_not_told_to_end_a_long_reply_at_the_limit_on_silence(agent):
    assert int(agent("gemini-3.8-flash", DONE, stall_seconds=30).requests[0].headers["x-server-timeout"]) > 600


def test_a_server_that_reports_no_tokens_still_counts_against_the_budgets(agent):
    used = agent("gpt-5", Reply("Done. " * 10, input_tokens=0, output_tokens=0), task="word " * 600).usage["gpt-5"]
    assert used["input_tokens"] > 600
    assert used["output_tokens"] >= 10


def test_a_dropped_reply_leaves_no_message_behind_and_is_remarked_on_once(agent, model):
    ran = agent(model, Reply(calls=TOUCH), Reply("Long", finish="length"), Reply(calls=TOUCH), DONE)
    body = ran.requests[-1].body
    roles = [message.get("role") or message["type"] for message in history(body)]
    assert sum(role in ("assistant", "model", "function_call") for role in roles) == 2
    assert json.dumps(body).count("ran out of room") == 1


@pytest.mark.parametrize("model", ["opus", "gpt-5", "gpt-6-astra"])
def test_arguments_that_stop_short_are_not_run_even_if_the_reply_claims_to_be_whole(agent, box, model):
    ran = agent(model, Reply(calls=[("write", '{"path": "a.py", "content": "import')]), DONE)
    assert ran.outcome.kind == "ok"
    assert not (box.workspace / "a.py").exists()


@pytest.mark.parametrize("marks", [[{"index": 0}, {"index": 1}], [{"index": 0, "id": "a"}, {"index": 0, "id": "b"}]])
def test_calls_are_told_apart_on_servers_that_give_no_ids_or_one_index(agent, marks):
    functions = [{"name": "shell", "arguments": {"command": f"echo {word}"}} for word in ("one", "two")]
    calls = [{**mark, "function": function} for mark, function in zip(marks, functions, strict=True)]
    chunk = {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]}
    ran = agent("openai:tiny", HttpError(200, body=f"data: {json.dumps(chunk)}\n\n"), DONE)
    assert ran.requests[1].results == ["one", "two"]
    assert len({message["tool_call_id"] for message in ran.requests[1].body["messages"][-2:]}) == 2


@pytest.mark.parametrize("body", ["<html>Welcome</html>", "event: message_start\ndata: {\n\n", ""])
def test_an_answer_that_is_no_stream_is_an_outage(agent, model, body):
    assert agent(model, HttpError(200, body=body), retries=0).outcome.kind == "outage"


def test_an_event_of_the_wrong_shape_leads_to_the_fallback(agent, model):
    odd = HttpError(200, body="event: message_start\ndata: 7\n\n")
    ran = agent(model, odd, DONE, retries=0, fallback_models=["haiku"])
    assert (ran.outcome.kind, ran.models) == ("ok", [model, "claude-haiku-5-5"])
