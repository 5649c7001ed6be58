"""What the agents are told, and the rounds in which they have nothing to do."""

import pytest
from agents_script import PLANNER
from sandbox import until

from autokg.base import comments, statefile, usage
from autokg.base.config import Config
from autokg.base.workspace import Workspace
from autokg.loop import round_steps
from autokg.views import brief, summary

LONG_JOB = """import os, time
from shared import slope

def fit_predict(train, test, task):
    print("epoch 7 of many")
    while not os.path.exists({gate!r}):
        time.sleep(0.05)
    return slope(test).rank(pct=True)
"""
SHARED = '"""Features of the body."""\ndef slope(rows, by=2):\n    return by * rows.height - rows.weight\n'


def prompt(box, role, number=1):
    return brief.render(Workspace(box.workspace), Config(), brief.Situation(role, "any", number, []))


def test_a_long_job_is_waited_for_and_reviewed_and_empty_rounds_call_only_the_planner(entry):
    def waiting_for(words):
        until(lambda: words in str(entry.read(".autokg/round_state.json").get("waiting")))

    gate, told = entry.base / "gate", entry.base / "told"
    entry.write("src/long.py", LONG_JOB.format(gate=str(gate)))
    entry.write("src/shared.py", SHARED)
    entry.write("src/ideas.py", "def features(train, test, task):\n    yield 'height', test.height")
    entry.agent(
        planner=f"""case $AUTOKG_ROUND in
            1) {PLANNER} ;;
            2) printf '## Hypotheses\\n- `No new experiment:` it all hangs on the long job.' > $here/plan.md ;;
            *) printf -- '- C1: Done already.\\n**Nothing is left:** $(touch pwned) %%s.' > $here/plan.md ;;
        esac""",
        developer="""autokg experiment run src/long.py --detach > $here/dev_log.md
            until grep -qs epoch models/0002-long/log.txt; do sleep 0.05; done""",
    )
    entry.configure(notify={"command": ["sh", "-c", f'echo "$AUTOKG_EVENT $0" >> "{told}"']})
    run = entry.start("run", "--max-rounds", "4")

    waiting_for("the result of 0002-long")
    for name in ("round_1/reviewer_1", "round_2/planner_1"):
        text = entry.read(f"rounds/{name}.prompt.md")
        assert "0002-long: running, 0 of 6 folds done\nThe end of its output:\nepoch 7 of many" in text
    assert "No experiment has ended since the last review" in entry.read("rounds/round_1/reviewer_1.prompt.md")
    assert "`src/shared.py`: slope(rows, by=2). Features of the body." in text and "src/long.py" not in text
    assert "src/ideas.py" not in text and "2 rounds after this one" in text
    assert "\n- TargetEncoding: Out-of-fold" in text
    gate.touch()

    waiting_for("nothing left to try: $(touch pwned) %s")
    review = entry.read("rounds/round_2/reviewer_1.prompt.md")
    assert "are in the table below: 0002-long (from an earlier round)." in review
    assert "0002-long" in entry.read("rounds/round_2/summary.md")
    assert entry.read("rounds/round_3/planner_1.prompt.md").count("\n0002-long  ") == 1
    entry.run("comment", "Try harder")
    entry.finish(run, 21)
    assert entry.calls()[3:] == ["planner 2", "reviewer 2", "planner 3", "planner 4"]
    until(lambda: "end " in told.read_text())
    assert told.read_text().count("nothing left to try") == 1 and not list(entry.base.rglob("pwned"))


@pytest.mark.parametrize(
    ("plan", "is_empty"),
    [
        ("Nothing is left", True),
        ("## Hypotheses\n1. No new experiments: the net is still training", True),
        ("No new experiment: waiting.\n## Hypotheses\n1. **mine** (new approach)", False),
        ("Nothing is left of the gap, so:\n\nTry a ridge.", False),
        ("We thought that nothing is left: wrongly.", False),
    ],
)
def test_only_a_plan_with_no_hypothesis_can_decline_a_round(box, plan, is_empty):
    box.write("rounds/round_1/plan.md", plan)
    assert round_steps.read_plan(Workspace(box.workspace), 1)["is_empty"] == is_empty


def test_a_round_limit_that_is_lowered_during_a_pause_holds(entry):
    entry.agent(planner='echo "Nothing is left" > $here/plan.md')
    run = entry.start("run", env={"AUTOKG_BACK_OFF_MS": "30000"})
    until(lambda: "ends the wait" in str(entry.read(".autokg/round_state.json").get("waiting")))
    entry.configure(round={"max_rounds": 1})
    entry.finish(run, 21)
    assert "planner 2" not in entry.calls()


def test_findings_under_a_subheading_are_kept():
    page = "## Insights\n- a\n### Features\n- b\n## Next\n- c\n# Insights again\n1. d\n"
    assert summary.bullets(page, "Insights") == ["a", "b", "d"]


def test_a_comment_holds_in_every_prompt_until_it_is_withdrawn(entry):
    workspace, rule = Workspace(entry.workspace), "Mind this. " * 60 + "External data is forbidden"
    ids = [comments.add(workspace, text) for text in (rule, *(f"Idea {number}" for number in range(40)))]
    comments.mark_answered(workspace, set(ids), "\n".join(ids), 1)
    assert all(rule in prompt(entry, role) for role in ("planner", "developer", "reviewer"))
    comments.withdraw(workspace, "C1")
    assert "External data" not in prompt(entry, "planner") and "Idea 0" in prompt(entry, "planner")


def test_a_brief_lists_the_other_files_and_does_not_grow_with_them(entry):
    assert "none, whatever the overview may name" in prompt(entry, "developer")
    entry.write("data/raw/towns.csv", "town,people\nAyr,46000\n")
    for number in range(50):
        entry.write(f"data/external/{number:02}.png", "")
    text = prompt(entry, "planner")
    assert "data/raw/towns.csv (22 bytes): town,people\ndata/external/*.png, such as 00.png" in text
    assert "49.png" not in text and "data/raw/train.csv" not in text


def test_the_planner_is_told_the_money_that_is_left(entry):
    workspace = Workspace(entry.workspace)
    statefile.write(workspace.round_state, {**workspace.progress(), "max_cost": 20, "max_rounds": 3})
    for number, cost in ((1, 4), (2, 1.5)):
        usage.record(
            workspace, number, "planning", "api", [{"model": "m", "cost": cost, **dict.fromkeys(usage.TOKENS, 1)}]
        )
    expected = "no round after this one; $14.50 of $20.00 for agents' calls. A round has lately taken $1.50."
    assert expected in prompt(entry, "planner", 3)
