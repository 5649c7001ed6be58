"""The run waits for a person, after planning and before submitting."""

import pytest
from sandbox import until
from steering.test_stopping import TRUTH

ANSWERING = (
    """grep -o '^- C[0-9]*:' <<<"$prompt" | sed 's/$/ I will./' > $here/plan.md; echo '1. **prior**' >> $here/plan.md"""
)


def test_a_plan_is_rejected_replanned_edited_and_approved_across_restarts(steered):
    box = steered
    box.agent(planner=ANSWERING, developer="autokg approve 2> $here/refusal; autokg --kill")
    box.configure(approval={"plan": True}, round={"planning_max_loops": 1})
    assert "nothing waits" in box.run("approve", code=1).stderr
    box.run("comment", "Mind the towns")

    run = box.start("run")
    box.waiting(run, "approval of the plan")
    assert "autokg approve" in box.json("status")["waiting"]["cause"] and "plan.md" in box.run("status").stdout
    until(lambda: any(line.startswith("needs_you: [sample] Waiting for approval") for line in box.notified()))
    box.run("--kill")
    assert "stopped on request" in box.finish(run).stdout

    reason = 'No priors: "$(touch pwned)" \x1b[2J\nand a second line'
    assert "The next one acts on this" in box.run("reject", reason).stdout
    assert "rejected already" in box.run("approve", code=1).stderr
    run = box.start("run")
    state = box.waiting(run, "approval of the plan")
    assert box.calls() == ["planner 1"] * 2 and (state["round"], state["loop"]) == (1, 1)
    prompt = box.read("rounds/round_1/planner_2.prompt.md")
    assert "rejected your plan" in prompt and "- C1: Mind the towns" in prompt and "$(touch pwned)" in prompt
    assert "C2" not in box.read("rounds/round_1/rejected_plan_1.md")
    assert box.read("master_comments.json")["comments"][1]["text"] == reason

    # Neither a crash nor a new comment has the planner write over the user's edit.
    box.write("rounds/round_1/plan.md", "Try my own idea.")
    box.run("comment", "One more thing")
    run.kill()
    assert "\x1b" not in box.finish(run, None).stdout
    run = box.start("run")
    box.waiting(run, "approval of the plan")
    assert "Approved: rounds/round_1/plan.md" in box.run("approve").stdout
    box.finish(run)
    assert box.calls()[2:] == ["developer 1"] and not (box.workspace / "pwned").exists()
    assert "Try my own idea." in box.read("rounds/round_1/developer_1.prompt.md")
    assert "only the user" in box.read("rounds/round_1/refusal")
    assert "nothing waits" in box.run("approve", code=1).stderr


@pytest.mark.thorough
def test_an_approval_is_for_one_submission_and_the_wait_obeys_the_settings_and_the_time_limit(steered):
    box = steered
    ask = """echo '{"submit": "best"}' > .autokg/status.json; echo reviewed > $here/review.md"""
    box.agent(reviewer=ask)
    box.configure(approval={"plan": True}, kaggle={"submit": "ask"})
    run = box.start("run")
    box.waiting(run, "approval of the plan")
    box.configure(approval={"plan": False})
    box.waiting(run, "approval of the submission")
    run.kill()
    box.finish(run, None)
    assert "time limit" in box.run("run", "--time-limit", "2s", code=22).stdout

    # The entry changes between the approval and the run that would act on it.
    assert "truth" not in box.run("approve").stdout
    box.run("experiment", "run", box.write("src/truth.py", TRUTH))
    run = box.start("run", "--max-rounds", "2")
    box.waiting(run, "0003")
    box.run("reject", "Not today")
    until(lambda: box.calls().count("reviewer 2"))
    assert box.waiting(run, "approval of the submission")["round"] == 2
    assert "Not today" in box.read("rounds/round_2/reviewer_1.prompt.md")
    assert box.read("leaderboard.json")["submissions"] == []
    approved = box.run("approve").stdout
    box.finish(run, 21)
    (sent,) = box.read("leaderboard.json")["submissions"]
    assert sent["id"] in approved
    until(lambda: any(line.startswith("board: ") for line in box.notified()))
