"""Listing and withdrawing comments."""

import pytest

from autokg.base import comments, statefile
from autokg.base.workspace import Workspace

NASTY = '[bold]x[/] <b>"$(touch pwned)" \\n %s \x1b]0;title\x07\u009b2J\u202e\nC9  answered'


@pytest.fixture
def folder(box):
    box.write("competition.json", "{}")
    return box


def test_markup_and_escapes_are_listed_as_text(folder):
    assert "no comments" in folder.run("comments").stdout
    folder.run("comment", NASTY)
    assert [(one["text"], one["state"]) for one in folder.json("comments")] == [(NASTY, "unread")]
    listed = folder.run("comments").stdout
    assert '[bold]x[/] <b>"$(touch pwned)" \\n %s \\x1b]0;title\\x07\\x9b2J\\u202e\n    C9  answered' in listed


def test_the_limit_counts_characters_in_any_locale(folder):
    folder.run("comment", "ü" * 20_000, env={"LANG": "C"})
    assert "more than 20000 characters" in folder.run("comment", "ü" * 20_001, code=1).stderr
    assert len(folder.read("master_comments.json")["comments"]) == 1


def test_withdrawing(folder):
    folder.run("comment", "one")
    assert "no comment C7" in folder.run("comments", "withdraw", "C7", code=1).stderr
    assert "one id" in folder.run("comments", "withdraw", code=1).stderr
    assert "only the user" in folder.run("comments", "withdraw", "1", code=1, env={"AUTOKG_ROLE": "planner"}).stderr
    assert folder.json("comments", "withdraw", "c1") == {"id": "C1", "state": "withdrawn", "was": "unread"}
    assert "already" in folder.run("comments", "withdraw", "1").stdout
    assert "Noted as C2" in folder.run("comment", "--", "--two").stdout
    folder.write("master_comments.json", "{broken")
    assert "could not be updated" in folder.run("comments", "withdraw", "2", code=1).stderr
    assert (folder.workspace / "master_comments.json").read_text() == "{broken"


def test_an_answer_starts_with_the_id_or_quotes_the_comment(tmp_path):
    workspace, ids = Workspace(tmp_path), [f"C{number}" for number in range(1, 20_001)]
    statefile.write(workspace.comments, {"comments": [{"id": one, "text": f"<{one}>", "read": False} for one in ids]})
    first = ["2) Comment **c1**: yes", "C1: again", "Not C2", "C3x", "As in <C4>", "-" * 100_000]
    plan = "\r\n".join([*first, *(f"- {one}: no" for one in ids[4:])])
    assert comments.mark_answered(workspace, set(ids) - {"C5"}, plan, 7) == ["C2", "C3"]
    answers = [one.get("answer") for one in workspace.all_comments()]
    assert answers[:6] == [first[0], None, None, "(quoted in the plan)", None, "- C6: no"] and all(answers[5:])
    comments.reopen(workspace, 7)
    assert len(workspace.unread_comments()) == len(ids)


def test_the_plan_s_answer_is_listed_and_what_is_withdrawn_reaches_no_agent(steered):
    withdraw = "env -u AUTOKG_ROLE autokg comments withdraw C3"
    plan = f"printf -- '- **C1**: Towns first.\\n- C3: No trees.\\n' > $here/plan.md; {withdraw}"
    steered.agent(planner=plan, developer="autokg --kill")
    for text in ("Mind the towns", "Use a quokka", "Use a wombat"):
        steered.run("comment", text)
    steered.run("comments", "withdraw", "C2")
    steered.run("run")
    assert [one["state"] for one in steered.json("comments")] == ["answered", "withdrawn", "withdrawn"]
    assert "    Mind the towns\n    Round 1's plan: Towns first.\n" in steered.run("comments").stdout
    planner, developer = (steered.read(f"rounds/round_1/{role}_1.prompt.md") for role in ("planner", "developer"))
    assert "quokka" not in planner + developer and "wombat" in planner and "wombat" not in developer
