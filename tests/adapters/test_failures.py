"""Each way in which the agent programs are known to fail, in their own words."""

import time
from datetime import UTC, datetime

import pytest
from adapters import fakes, one_call


def claude(error, message, **fields):
    return "claude", {"events": fakes.failure("claude", message, error, **fields), "code": 1}


def claude_cap(subtype, **used):
    result = {"type": "result", "subtype": subtype, "is_error": True, "errors": ["A cap"], "modelUsage": {"m": used}}
    return "claude", {"events": [result], "code": 1}


def codex(message):
    return "codex", {"events": fakes.failure("codex", message), "code": 1}


def gemini(code, message, stderr=""):
    return "gemini", {"events": fakes.failure("gemini", message), "code": code, "stderr": stderr}


def plain(tool, code, stderr, events=()):
    return tool, {"events": events, "code": code, "stderr": stderr}


NO_MODEL = "Error when talking to Gemini API Full report available at: report.json ModelNotFoundError: Not here\n"
NO_BINARY = "Error: claude native binary not installed.\n" + "Some advice.\n" * 12
INELIGIBLE = (
    "Error authenticating: IneligibleTierError: This client is no longer supported for Gemini Code Assist for "
    "individuals. To continue using Gemini, please migrate to the Antigravity suite of products\n"
)
CASES = {
    "claude no credentials": ("logged_out", claude("authentication_failed", "Not logged in · Please run /login")),
    "claude 401": ("logged_out", claude("authentication_failed", "Invalid API key · Fix external API key")),
    "claude 429": ("rate_limited", claude("rate_limit", "API Error: Request rejected (429) · slow down")),
    "claude no credit": ("out_of_credit", claude("billing_error", "Credit balance is too low")),
    "claude overloaded": ("outage", claude("server_error", "API Error: 529 Overloaded. Try again.")),
    "claude server down": ("outage", claude("server_error", "API Error: Connection refused (ECONNREFUSED)")),
    "claude status alone": ("outage", claude("unknown", "Something new", api_error_status=502)),
    "claude turn cap": ("crashed", claude_cap("error_max_turns")),
    "claude budget cap": ("stopped", claude_cap("error_max_budget_usd", costUSD=1)),
    "claude cap by a guessed price": ("crashed", claude_cap("error_max_budget_usd", costUSD=1, costBasis="unknown")),
    "claude unknown model": ("misconfigured", claude("model_not_found", "There's an issue with the selected model")),
    "claude long prompt": ("crashed", claude("invalid_request", "Too long", terminal_reason="prompt_too_long")),
    "claude empty prompt": ("crashed", plain("claude", 1, "Error: Input must be provided through stdin")),
    "claude too old": ("misconfigured", plain("claude", 1, "error: unknown option '--max-budget-usd'")),
    "claude half installed": ("misconfigured", plain("claude", 126, NO_BINARY)),
    "claude SIGTERM": ("crashed", plain("claude", 143, "", fakes.work("claude"))),
    "codex 401": ("logged_out", codex("unexpected status 401 Unauthorized: no, url: http://127.0.0.1:4290/v1")),
    "codex lapsed login": ("logged_out", codex("Your access token could not be refreshed. Please sign in again.")),
    "codex 429": ("rate_limited", codex("exceeded retry limit, last status: 429 Too Many Requests")),
    "codex no credit": ("out_of_credit", codex("Quota exceeded. Check your plan and billing details.")),
    "codex spend cap": ("out_of_credit", codex("You hit your spend cap set in your workspace.")),
    "codex free plan": ("out_of_credit", codex("To use Codex with your ChatGPT plan, upgrade to Plus")),
    "codex too old": ("misconfigured", codex("The 'gpt-6-astra' model requires a newer version of Codex.")),
    "codex 503": ("outage", codex("Selected model is at capacity. Please try a different model.")),
    "codex 500": ("outage", codex("We’re currently experiencing high demand, which may cause temporary errors.")),
    "codex unknown model": ("misconfigured", codex("unexpected status 400: The model `gpt-x` does not exist.")),
    "codex empty prompt": ("crashed", plain("codex", 1, "No prompt provided via stdin.")),
    "codex bad settings": ("misconfigured", plain("codex", 1, "Error loading config.toml: expected `=`")),
    "codex SIGTERM": ("crashed", plain("codex", 1, "", fakes.work("codex"))),
    "gemini no credentials": ("logged_out", plain("gemini", 41, "Please set an Auth method in your settings.json")),
    "gemini personal account": ("logged_out", plain("gemini", 1, INELIGIBLE)),
    "gemini 401": ("logged_out", gemini(145, "[API Error: Refused]")),
    "gemini bad key": ("logged_out", gemini(144, "[API Error: API key not valid. Please pass a valid API key.]")),
    "gemini 400": ("crashed", gemini(144, "[API Error: The input is too long.]")),
    "gemini 429": ("rate_limited", gemini(173, "[API Error: Check your plan and billing details.]")),
    "gemini no credit": ("out_of_credit", gemini(173, "[API Error: Your prepayment credits are depleted.]")),
    "gemini 503": ("outage", gemini(247, "[API Error: Later]")),
    "gemini server down": ("outage", gemini(1, "[API Error: exception TypeError: fetch failed sending request]")),
    "gemini turn cap": ("crashed", gemini(53, "Reached max session turns for this session.")),
    "gemini unknown model": ("misconfigured", gemini(1, "[API Error: Not here]", NO_MODEL)),
    "gemini bad input": ("crashed", plain("gemini", 42, "No input provided via stdin.")),
    "gemini bad settings": ("misconfigured", plain("gemini", 52, "Error in settings.json")),
    "gemini SIGTERM": ("crashed", plain("gemini", 0, "", fakes.work("gemini"))),
    "cursor no credentials": ("logged_out", plain("cursor-agent", 1, "Error: Authentication required. Please run")),
    "cursor unknown model": ("misconfigured", plain("cursor-agent", 1, "Cannot use this model: x. Available: y")),
    "cursor outage": ("outage", plain("cursor-agent", 1, "ConnectError: [unavailable]", fakes.work("cursor-agent"))),
    "cursor SIGTERM": ("crashed", plain("cursor-agent", 143, "", fakes.work("cursor-agent"))),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_failure_gets_its_kind_and_a_reason(box, case):
    kind, (tool, behaviour) = CASES[case]
    fakes.install(box, tool, **behaviour)
    result = one_call.run(box, tool)
    assert (result.kind, result.until) == (kind, None)
    assert result.reason and result.reason in result.transcript


def epoch(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


def refusal(until, **more):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": until, **more}}


HIT = "You've hit your 5-hour limit · resets 6:26am (UTC)"
FIXED_LIMITS = {
    "claude": ({"events": [refusal(4102444800), *fakes.failure("claude", HIT, "rate_limit")]}, 4102444800),
    "codex": (
        {"events": fakes.failure("codex", "You’ve hit your usage limit. Pay, or try again at Dec 28th, 2099 5:46 PM.")},
        epoch(2099, 12, 28, 8, 47),
    ),
    "cursor-agent": (
        {"stderr": "You've hit your usage limit. Your limits reset when your monthly cycle ends on 3/9/2099."},
        epoch(2099, 3, 8, 15),
    ),
}


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize("tool", FIXED_LIMITS)
def test_a_usage_limit_has_its_end_whatever_the_exit_code(box, tool, code):
    behaviour, until = FIXED_LIMITS[tool]
    fakes.install(box, tool, code=code, **behaviour)
    result = one_call.run(box, tool, {"TZ": "JST-9"})
    assert (result.kind, result.until) == ("rate_limited", until)


@pytest.mark.parametrize(
    ("tool", "events", "code", "least", "most"),
    [
        ("gemini", fakes.failure("gemini", "[API Error: Slow. Suggested retry after 1s.]"), 173, 1, 1),
        ("gemini", fakes.failure("gemini", "[API Error: Spent. Suggested retry after 7200s.]"), 0, 7200, 7200),
        ("gemini", fakes.failure("gemini", "You have exhausted your daily quota on this model."), 173, 0, 25 * 3600),
        ("claude", fakes.failure("claude", HIT, "rate_limit"), 1, -300, 24 * 3600),
    ],
)
def test_a_limit_told_in_words_ends_when_they_say(box, tool, events, code, least, most):
    fakes.install(box, tool, events, code)
    before = time.time()
    result = one_call.run(box, tool)
    assert result.kind == "rate_limited"
    assert before + least <= result.until <= time.time() + most


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([refusal(4102444800), fakes.claude_result()], "rate_limited"),
        ([*fakes.work("claude"), refusal(4102444800)], "rate_limited"),
        ([refusal(4102444800), *fakes.whole_call("claude")], "ok"),
        ([*fakes.work("claude"), refusal(4102444800, isUsingOverage=True), fakes.claude_result()], "ok"),
    ],
)
def test_claudes_limit_event_counts_unless_the_model_still_answers(box, events, kind):
    fakes.install(box, "claude", events)
    result = one_call.run(box, "claude")
    assert (result.kind, result.until) == (kind, None if kind == "ok" else 4102444800)


WAITING = {"type": "error", "message": "Reconnecting... waiting for network (Connection failed)"}


def test_codex_waiting_for_the_network_is_ended_as_an_outage(box):
    fakes.install(box, "codex", [{"type": "turn.started"}, *[WAITING] * 5], after="sleep 600")
    assert one_call.run(box, "codex").kind == "outage"


def test_codex_may_reconnect_any_number_of_times_while_it_gets_on(box):
    blips = [event for _ in range(5) for event in (WAITING, WAITING, fakes.work("codex")[-1])]
    fakes.install(box, "codex", [*blips, fakes.success("codex")], after="sleep 0.3")
    assert one_call.run(box, "codex").kind == "ok"


SCARE = "You've hit your usage limit. 429 Too Many Requests. Not logged in. Credit balance is too low"


@pytest.mark.parametrize("tool", fakes.TOOLS)
@pytest.mark.parametrize("finishes", [True, False])
def test_what_the_agent_read_or_said_decides_nothing(box, tool, finishes):
    events = fakes.work(tool, f"echo {SCARE}", SCARE, SCARE) + [fakes.success(tool, SCARE)] * finishes
    fakes.install(box, tool, events, code=0 if finishes else 1)
    assert one_call.run(box, tool).kind == ("ok" if finishes else "crashed")


def test_a_lost_login_comes_with_its_remedy(box):
    fakes.install(box, "claude", **CASES["claude 401"][1][1])
    assert "claude auth login" in one_call.run(box, "claude").reason
    assert "Check ANTHROPIC_API_KEY" in one_call.run(box, "claude", {"ANTHROPIC_API_KEY": "made-up-key"}).reason
