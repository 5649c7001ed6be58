import json
from dataclasses import astuple

from adapters import fakes


def usage_after(reader, events):
    for event in events:
        list(reader.read(json.dumps(event)))
    return [astuple(used) for used in reader.usage()]


def test_a_price_that_claude_made_up_is_unknown(adapter):
    models = {
        "known": {"inputTokens": 3, "costUSD": 0.5, "costBasis": "list"},
        "other": {"inputTokens": 4, "costUSD": 0.7, "costBasis": "unknown"},
    }
    result = fakes.claude_result(modelUsage=models, total_cost_usd=1.2)
    assert usage_after(adapter("claude"), [result]) == [("known", 3, 0, 0, 0, 0.5), ("other", 4, 0, 0, 0, None)]


def test_claudes_totals_replace_what_came_before_and_are_added_to_afterwards(adapter):
    first, second = (
        fakes.claude_result(modelUsage={"model-1": {"inputTokens": tokens, "costUSD": tokens}}) for tokens in (10, 30)
    )
    events = [fakes.claude_message("m1", input_tokens=10), first, fakes.claude_message("m2", input_tokens=20)]
    reader = adapter("claude")
    assert usage_after(reader, events) == [("model-1", 10, 0, 0, 0, 10), ("model-1", 20, 0, 0, 0, None)]
    assert usage_after(reader, [second]) == [("model-1", 30, 0, 0, 0, 30)]


def test_claudes_plain_totals_serve_where_it_gives_none_by_model(adapter):
    result = fakes.claude_result(usage={"input_tokens": 5, "output_tokens": 6}, total_cost_usd=0.1)
    assert usage_after(adapter("claude"), [result]) == [("opus", 5, 6, 0, 0, 0.1)]


def test_what_is_left_of_the_budget_caps_claude(adapter):
    argv = adapter("claude", cost_left=1.25).launch().argv
    assert float(argv[argv.index("--max-budget-usd") + 1]) == 1.25
    assert "--max-budget-usd" not in adapter("claude").launch().argv


def test_a_killed_codex_has_its_tokens_read_from_its_own_thread_alone(box, adapter):
    folder = box.home / ".codex/sessions/2030/01/02"
    folder.mkdir(parents=True)
    for thread, counts in {"thread-1": (10, 30), "thread-2": (999,)}.items():
        records = [{"type": "turn_context", "payload": {"model": "model-9"}}]
        records += [{"payload": {"info": {"total_token_usage": {"input_tokens": count}}}} for count in counts]
        (folder / f"rollout-time-{thread}.jsonl").write_text("\n".join(map(json.dumps, records)) + '\n{"cut')
    assert usage_after(adapter("codex"), fakes.work("codex")) == [("model-9", 30, 0, 0, 0, None)]


def test_a_refused_call_used_nothing(adapter):
    refused = fakes.failure("claude", "No.", "rate_limit", usage={"input_tokens": 0}, total_cost_usd=0)
    assert usage_after(adapter("claude"), refused) == []
    refused = {"type": "result", "status": "error", "stats": {"models": {"model-1": {"input_tokens": 0}}}}
    assert usage_after(adapter("gemini"), [refused]) == []
