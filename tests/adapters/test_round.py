"""Fake programs under the real Bash loop."""

from adapters import fakes, practice
from agents_script import ANY_ROLE


def test_cursor_completes_a_round_in_place_of_a_claude_that_is_at_its_limit(box):
    practice.init(box)
    fallbacks = {role: {"cli_tool": "cursor-agent"} for role in ("planner", "developer", "reviewer")}
    box.configure(agent={"cli_tool": "claude", "fallback_by_role": fallbacks})
    limit = fakes.failure("claude", "You've hit your weekly limit. Try again in 3 hours.", "rate_limit")
    fakes.install(box, "claude", limit, code=0, before="echo called >> claude.calls", logged_in=True)
    fakes.install(box, "cursor-agent", fakes.whole_call("cursor-agent"), before=f"{{ {ANY_ROLE}\n}} >&2")
    said = box.run("run", "--max-rounds", 1, code=21).stdout
    practice.assert_round_is_done(box)
    assert "weekly limit" in said and box.read("claude.calls") == "called\n"
