"""The real Bash loop, with scripted agents."""

import json

import pytest
import samples
from agents_script import ANY_ROLE, DEVELOPER, PLANNER, REVIEWER


def test_rounds_run_in_order_and_a_later_run_goes_on(entry):
    entry.agent()
    ended = entry.run("run", "--max-rounds", "1", code=21).stdout
    assert "submissions/best.csv" in ended and "autokg run --max-rounds 11" in ended
    entry.run("run", "--max-rounds", "1", code=21)
    entry.run("--max-rounds=2", "run", code=21)
    assert entry.calls() == [f"{role} {n}" for n in (1, 2) for role in ("planner", "developer", "reviewer")]
    status = entry.json("status")
    assert (status["round"], status["running"], status["experiments"]) == (2, False, {"scored": 3})
    assert [line["round"] for line in entry.read(".autokg/round_state.json")["history"]] == [0, 1, 2]
    assert "The prior is weak. (round 1)" in entry.read("rounds/round_2/planner_1.prompt.md")
    assert "0003-prior: auc" in entry.read("rounds/round_2/developer_1.transcript.md")


def test_an_agent_that_only_claims_success_is_told_why_and_the_loop_moves_on(entry):
    boast = (
        """echo 'All done! CV is 0.999'; echo '{"done": true, "exhausted": true, "cv": 0.999}' > .autokg/status.json"""
    )
    entry.agent(planner=boast, developer=boast + "; echo did it > $here/dev_log.md", reviewer="exit 3")
    entry.configure(round={"planning_max_loops": 2, "development_max_loops": 3, "review_max_loops": 2})
    before = entry.json("status")["best_cv"]
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.calls() == ["planner 1"] * 2 + ["developer 1"] * 3 + ["reviewer 1"] * 2
    assert "rounds/round_1/plan.md is missing" in entry.read("rounds/round_1/planner_2.prompt.md")
    assert "No new experiment" in entry.read("rounds/round_1/developer_2.prompt.md")
    told = entry.read("rounds/round_1/reviewer_2.prompt.md")
    assert "exited with code 3" in told and "holds no decision" in told
    assert entry.json("status")["best_cv"] == before


@pytest.mark.thorough
def test_a_failure_comes_back_with_its_traceback_and_then_the_advice_to_start_afresh(entry):
    entry.agent(
        developer="printf 'def fit_predict(*_):\\n    return {}[7]\\n' > src/a.py; autokg experiment run src/a.py"
    )
    entry.configure(round={"development_max_loops": 4})
    entry.run("run", "--max-rounds", "1", code=21)
    second, fourth = (entry.read(f"rounds/round_1/developer_{n}.prompt.md") for n in (2, 4))
    assert "at the stage 'data'" in second and "return {}[7]" in second and "Start afresh" not in second
    assert "This error has come 3 times" in fourth


def test_a_comment_comes_first_and_is_unread_until_a_plan_answers_it(entry):
    text = 'try "$(touch pwned)" `id` \\n {{task}} %s \x1b[31m ünï\nsecond line'
    entry.run("comment", text)
    answer = '[[ $prompt == *"does not answer C1"* ]] && echo "- **C1**: will do" >> $here/plan.md'
    entry.agent(
        planner=f"{PLANNER}; {answer}; true", developer=f"AUTOKG_ROLE= autokg comment -- --mid-round\n{DEVELOPER}"
    )
    assert entry.json("status")["unread_comments"] == 1
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.calls().count("planner 1") == 2
    prompt = entry.read("rounds/round_1/planner_1.prompt.md")
    assert prompt.startswith("# The user's comments") and text.replace("\n", "\n  ") in prompt
    assert "C2: --mid-round" in entry.read("rounds/round_1/reviewer_1.prompt.md")
    first, second = entry.read("master_comments.json")["comments"]
    assert (first["text"], first["read"], first["answer"]) == (text, True, "- **C1**: will do")
    assert not second["read"] and not list(entry.base.rglob("pwned"))


def test_comments_made_at_once_are_all_kept(entry):
    for process in [entry.start("comment", f"idea {n}") for n in range(8)]:
        entry.finish(process)
    comments = entry.read("master_comments.json")["comments"]
    assert sorted(one["text"] for one in comments) == [f"idea {n}" for n in range(8)]
    assert len({one["id"] for one in comments}) == 8


def test_the_reviewer_asks_the_loop_submits_and_the_next_round_hears_the_score(entry):
    ask = """echo '{"submit": "best", "reason": "first"}' > .autokg/status.json; echo fine > $here/review.md"""
    entry.agent(reviewer=f"env > $here/env; {ask}")
    entry.configure(round={"review_max_loops": 1})
    entry.run("run", "--max-rounds", "1", code=21, env={"KAGGLE_KEY": "made-up-key", "KAGGLE_USERNAME": "someone"})
    (sent,) = entry.read("leaderboard.json")["submissions"]
    assert entry.calls().count("reviewer 1") == 1 and sent["reason"] == "first"
    assert "KAGGLE" not in entry.read("rounds/round_1/env")

    entry.configure(kaggle={"submit": "never"})
    entry.agent(reviewer=ask.replace("best", "prior"))
    entry.run("run", "--max-rounds", "2", code=21)
    assert len(entry.read("leaderboard.json")["submissions"]) == 1
    assert entry.read("rounds/round_2/planner_1.prompt.md").count(f"{sent['board']:.5f}") == 1


@pytest.mark.thorough
def test_settings_are_read_between_phases_and_a_bad_edit_ends_nothing(entry):
    good = json.dumps({"agent": {"cli_tool": "command", "command": ["scripted"]}, "round": {"max_rounds": "1"}})
    entry.agent(
        planner=f"""{PLANNER}; echo '{{"round": {{"max_round": 1}}}}' > .autokg/config.json""",
        reviewer=f"{REVIEWER}\necho '{good}' > .autokg/config.json",
    )
    assert "Did you mean round.max_rounds?" in entry.run("run", code=21).stdout
    assert entry.calls() == ["planner 1", "developer 1", "reviewer 1"]


@pytest.mark.thorough
def test_an_experiment_left_running_counts_and_is_in_the_last_blend(entry):
    body = "time.sleep(0.5); return (2 * b.height - b.weight).rank(pct=True)"
    entry.write("src/a.py", f"import time\ndef fit_predict(a, b, c): {body}")
    entry.agent(developer="autokg experiment run src/a.py --detach > $here/dev_log.md")
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.calls().count("developer 1") == 1
    assert "0002-a" in entry.json("scores")["entry"]["weights"]


@pytest.mark.thorough
def test_the_brief_names_stagnation_and_does_not_grow(entry):
    finding = "- finding $n of round $AUTOKG_ROUND, " + "at some length " * 5
    insights = f'for n in $(echo {{10..39}}); do echo "{finding}"; done >> $here/review.md'
    entry.agent(developer="true", reviewer=f"{REVIEWER}\n{insights}")
    entry.configure(round={"development_max_loops": 1})
    entry.run("run", "--max-rounds", "9", code=21)
    briefs = {n: entry.read(f"rounds/round_{n}/planner_1.prompt.md") for n in (3, 4, 9)}
    assert "no gain beyond noise" not in briefs[3] and "**3 rounds have brought no gain" in briefs[4]
    assert len(briefs[9]) <= len(briefs[4])


@pytest.mark.thorough
def test_a_workspace_overrides_a_prompt_and_a_mistake_in_it_is_named(entry):
    entry.agent()
    entry.write("prompts/planner.md", "Plan round {{rund}}.")
    assert "{{rund}}" in entry.run("run", code=1).stderr and "{{rund}}" in entry.run("check", code=1).stdout
    entry.write("prompts/planner.md", "Plan round {{round}}.")
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.read("rounds/round_1/planner_1.prompt.md") == "Plan round 1."


@pytest.mark.thorough
def test_in_round_0_the_planner_may_correct_the_task_and_gets_a_new_baseline(box):
    samples.init(box, "--folds", "2", overview="")
    box.program("scripted", f"autokg task --metric log_loss\n{ANY_ROLE}")
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]})
    box.run("comment", "for the first real plan")
    box.run("run", "--max-rounds", "0", code=21)
    assert "| height | number |" in box.read("rounds/round_0/planner_1.prompt.md")
    scores = box.json("scores")
    assert (scores["metric"], scores["outdated"], scores["entry"]["id"]) == ("log_loss", 1, "0002-booster")
    assert box.json("status")["unread_comments"] == 1


@pytest.mark.thorough
def test_roles_may_have_different_agents(entry):
    entry.agent()
    entry.configure(agent={"cli_by_role": {"reviewer": "autopilot"}, "models_by_role": {"planner": "big"}})
    entry.agent(planner=f"{PLANNER}; echo $AUTOKG_MODEL > $here/model")
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.calls() == ["planner 1", "developer 1"] and entry.read("rounds/round_1/model") == "big\n"
    assert len(entry.read("leaderboard.json")["submissions"]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--time-limit", "soon"], "no length of time"),
        (["run", "--max-rounds", "-1"], "no whole number"),
        (["run", "--max-cost", "lots"], "no amount"),
        (["run", "--agent", "hal"], "--agent should be one of"),
        (["run", "--agent", "claude"], "`claude` was not found"),
        (["run", "--agent", "command"], "agent.command is not set"),
        (["run", "--fast"], "run does not take --fast"),
        (["comment", " "], "the comment is empty"),
        (["frobnicate"], "unknown command frobnicate"),
        (["experiment", "show", "99"], "there is no experiment 99"),
        (["validate", "competition.json"], "not a valid submission"),
    ],
)
def test_bad_usage_exits_1_with_the_cause(entry, arguments, message):
    refused = entry.run(*arguments, code=1)
    assert message in refused.stderr and "Traceback" not in refused.stderr
