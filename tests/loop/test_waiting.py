"""Limits, outages and budgets, with a stand-in for the claude program."""

import json
import time

import pytest
from agents_script import ANY_ROLE
from sandbox import until

USAGE = {"input_tokens": 900, "output_tokens": 100}
DONE = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "Done.",
    "usage": USAGE,
    "total_cost_usd": 0.4,
    "modelUsage": {"opus": {"inputTokens": 900, "outputTokens": 100, "costUSD": 0.4}},
}


def refusal(error, text):
    return [
        {"type": "assistant", "error": error, "message": {"content": [{"type": "text", "text": text}]}},
        {"type": "result", "subtype": "success", "is_error": True, "result": text},
    ]


def usage_limit(seconds):
    info = {"status": "rejected", "resetsAt": int(time.time() + seconds), "rateLimitType": "five_hour"}
    return [{"type": "rate_limit_event", "rate_limit_info": info}, *refusal("rate_limit", "You've hit your limit")]


@pytest.fixture
def claude(entry):
    """It refuses with the events in the file that it returns, while that exists, and else does the role's job."""
    refusing = entry.base / "refusal"
    entry.program(
        "claude",
        f'[[ $1 == auth ]] && exit 1\necho "$AUTOKG_ROLE $AUTOKG_ROUND" >> "{entry.base}/calls"\n'
        f"cat \"{refusing}\" 2>/dev/null && exit 0\n{{\n{ANY_ROLE}\n}} >/dev/null\necho '{json.dumps(DONE)}'",
    )
    entry.configure(agent={"cli_tool": "claude"}, round={"planning_max_loops": 1})
    return refusing


def refuse(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))


def waiting(entry):
    return until(lambda: entry.read(".autokg/round_state.json")["waiting"] and entry.json("status")["waiting"])


def test_a_usage_limit_is_waited_out_in_plain_sight_and_uses_no_loop(entry, claude):
    refuse(claude, usage_limit(7200))
    run = entry.start("run", "--max-rounds", "1")
    wait = waiting(entry)
    assert "rate limited" in wait["cause"] and wait["until"] == pytest.approx(time.time() + 7200, abs=120)
    assert "Waiting" in entry.run("status").stdout
    claude.unlink()
    entry.run("--reset-rate-limit")
    entry.finish(run, 21)
    assert entry.calls() == ["planner 1", "planner 1", "developer 1", "reviewer 1"]


@pytest.mark.thorough
def test_kill_works_during_a_wait_for_a_login(entry, claude):
    refuse(claude, refusal("authentication_failed", "Not logged in · Please run /login"))
    run = entry.start("run")
    assert "logged out" in waiting(entry)["cause"]
    entry.run("--kill")
    entry.finish(run)
    assert entry.calls() == ["planner 1"] and entry.json("status")["waiting"] is None


@pytest.mark.thorough
def test_an_outage_is_tried_again_with_growing_pauses(entry, claude):
    refuse(claude, refusal("server_error", "API Error: 529 Overloaded"))
    run = entry.start("run", "--max-rounds", "1", env={"AUTOKG_BACK_OFF_MS": "600"})
    until(lambda: len(entry.calls()) == 3 and entry.json("status")["waiting"])
    claude.unlink()
    pauses = [line.split()[2] for line in entry.finish(run, 21).stdout.splitlines() if " Waiting " in line]
    assert pauses[:3] == ["1s:", "2s:", "3s:"]


@pytest.mark.thorough
def test_rounds_of_calls_that_fail_at_once_bring_one_notification_and_growing_pauses(entry):
    failing = 'echo "Unheard of, request $RANDOM" >&2; exit 9'
    # The plan of round 3 passes, though its call fails too.
    plans = f"((AUTOKG_ROUND != 3)) || echo Plan. > $here/plan.md; {failing}"
    entry.agent(planner=plans, developer=failing, reviewer=failing)
    entry.program("tell", f'echo "$AUTOKG_EVENT $1" >> "{entry.base}/events"')
    loops = {f"{phase}_max_loops": 1 for phase in ("planning", "development", "review")}
    entry.configure(round=loops, notify={"command": ["tell"]})
    run = entry.start("run", "--max-rounds", "4", env={"AUTOKG_BACK_OFF_MS": "600000"})
    for number in (1, 2):
        cause = f"Every call of round {number} failed at once"
        until(lambda cause=cause: cause in str(entry.read(".autokg/round_state.json")["waiting"]))
        assert waiting(entry)["until"] == pytest.approx(time.time() + 600 * number, abs=120)
        assert len(entry.calls()) == 3 * number
        entry.run("--reset-rate-limit")
    assert entry.finish(run, 21).stdout.count(" Waiting ") == 2
    until(lambda: "round 4 failed" in (entry.base / "events").read_text())
    told = [line for line in (entry.base / "events").read_text().splitlines() if line.startswith("needs_you")]
    assert len(told) == 2 and "round 1 failed at once: it exited with code 9" in told[0]


def test_a_role_falls_back_while_its_agent_is_limited(entry, claude):
    refuse(claude, usage_limit(7200))
    entry.agent()
    fallbacks = {role: {"cli_tool": "command"} for role in ("planner", "developer", "reviewer")}
    entry.configure(agent={"cli_tool": "claude", "fallback_by_role": fallbacks})
    assert "Falling back on command" in entry.run("run", "--max-rounds", "1", code=21).stdout
    assert entry.calls() == ["planner 1", "planner 1", "developer 1", "reviewer 1"]


@pytest.mark.thorough
def test_the_hourly_limit_holds_across_restarts(entry, claude):
    entry.configure(rate_limiting={"max_calls_per_hour": 1})
    for _ in range(2):
        run = entry.start("run")
        assert "max_calls_per_hour" in waiting(entry)["cause"]
        entry.run("--kill")
        entry.finish(run)
    assert entry.calls() == ["planner 1"]
    entry.run("--reset-rate-limit")
    entry.start("run")
    until(lambda: "developer 1" in entry.calls())


@pytest.mark.thorough
def test_the_token_budget_waits_for_the_next_day_or_a_higher_setting(entry, claude):
    entry.configure(rate_limiting={"daily_token_budget": 1000})
    run = entry.start("run", "--max-rounds", "1")
    wait = waiting(entry)
    assert "daily_token_budget" in wait["cause"] and wait["until"] % 86400 == 0 and entry.calls() == ["planner 1"]
    entry.configure(rate_limiting={"daily_token_budget": 9000})
    entry.finish(run, 21)


def test_the_cost_limit_holds_across_restarts_and_usage_is_kept_by_phase(entry, claude):
    assert "cost limit of $0.7 is reached" in entry.run("run", "--max-cost", "0.7", code=22).stdout
    entry.run("run", code=22)
    assert entry.calls() == ["planner 1", "developer 1"]
    entry.run("run", "--max-cost", "none", "--max-rounds", "1", code=21)
    rows = entry.read(".autokg/usage.json")["usage"]
    assert [(row["round"], row["phase"], row["model"], row["cost"]) for row in rows] == [
        (1, phase, "opus", 0.4) for phase in ("planning", "development", "review")
    ]
    assert entry.json("status")["cost"] == pytest.approx(1.2)


@pytest.mark.thorough
def test_an_unknown_cost_is_never_shown_as_zero(entry):
    entry.agent()
    assert (
        "cannot count calls of unknown cost" in entry.run("run", "--max-rounds", "1", "--max-cost", "5", code=21).stdout
    )
    assert entry.json("status")["cost"] is None and "cost unknown" in entry.run("status").stdout
