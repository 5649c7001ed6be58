"""What one workspace learns reaches the next, through the real loop."""

import shutil
import signal

import pytest
import samples
from agents_script import DEVELOPER, PLANNER
from sandbox import until

TWO_TRIES = """
printf '"The slope tells."\\ndef fit_predict(train, test, task):\\n    return test.hieght\\n' > src/slope.py
autokg experiment run src/slope.py
sed 's/test.hieght/(2 * test.height - test.weight + (test.town == "Bern")).rank(pct=True)/' src/slope.py > src/new
mv src/new src/slope.py
autokg experiment run src/slope.py > $here/dev_log.md
"""
REVIEW = """echo '{"submit": false}' > .autokg/status.json
printf '## Insights\\n- 0003-slope wins because the target is linear.\\n' > $here/review.md"""


@pytest.fixture
def second(entry):
    """`entry` has played a round and gone, and another workspace on like data has taken its place."""
    paper = 'autokg knowledge add "Linear models suit small tables" --category papers --evidence arxiv'
    entry.agent(planner=f"{paper}; {PLANNER}", developer=TWO_TRIES, reviewer=REVIEW)
    entry.run("run", "--max-rounds", "1", code=21)
    entry.found = entry.json("knowledge")
    shutil.rmtree(entry.workspace)
    entry.workspace.mkdir()
    samples.init(entry, "--folds", "2", rows=440)
    return entry


def test_cases_failures_and_their_fixes_reach_the_next_competitions_briefs(second):
    assert [(one["round"], one["evidence"]) for one in second.found["papers"] + second.found["insights"]] == [
        (1, ["arxiv"]), (1, ["0003-slope"]),
    ]  # fmt: skip
    (case,) = [one for one in second.json("cases") if one["experiment"] == "0003-slope"]
    assert (case["outcome"], case["figures"]["standing"]) == ("success", 1) and "target is linear" in case["lesson"]

    second.agent(developer=DEVELOPER.replace("src/prior.py &&", f"src/prior.py --case {case['id'][:8]} &&"))
    second.run("run", "--max-rounds", "1", code=21)
    planner, developer = (second.read(f"rounds/round_1/{role}_1.prompt.md") for role in ("planner", "developer"))
    assert (
        "The slope tells." in planner
        and "def fit_predict" not in planner.partition("similar tasks")[2].partition("# Errors")[0]
    )
    assert planner.count("- Case ") == 2 and "(this competition" not in planner
    assert "rank(pct=True)" in developer.partition("# Errors")[0] and "hieght" in developer.partition("# Errors")[2]
    (reused,) = [one for one in second.json("cases") if one["id"] == case["id"]]
    assert list(reused["reuse"].values()) == ["failure"]

    count = len(second.json("cases"))
    (second.workspace / ".autokg/retained.json").unlink()
    second.run("run", "--max-rounds", "1", code=21)
    assert len(second.json("cases")) == count


@pytest.mark.thorough
def test_the_off_switch_stops_injection_and_keeps_storing(second):
    second.agent()
    before = len(second.json("cases"))
    second.run("run", "--max-rounds", "1", code=21, env={"CBR_DISABLE_RETRIEVAL": "1"})
    assert not [path for path in second.workspace.glob("rounds/*/*.prompt.md") if "slope" in path.read_text()]
    assert len(second.json("cases")) > before


@pytest.mark.thorough
def test_autopilot_plans_what_won_on_a_similar_task(entry):
    entry.run("comment", "Try a kernel. No boosting, neural nets, forests, neighbours or linear models")
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.json("scores")["experiments"][0]["name"] == "kernel"
    shutil.rmtree(entry.workspace)
    entry.workspace.mkdir()
    samples.init(entry, "--folds", "2", rows=440)
    entry.program("stop", "autokg --kill")
    entry.configure(agent={"cli_by_role": {"developer": "command"}, "command": ["stop"]})
    entry.run("run")
    plan = entry.read("rounds/round_1/plan.md")
    assert "It did well on similar tasks" in plan.partition("**kernel**")[2].splitlines()[1]


def test_a_memory_that_cannot_be_written_ends_no_run(entry):
    entry.agent()
    (entry.base / "a file").touch()
    entry.configure(kaggle={"submit": "never"})
    said = entry.run("run", "--max-rounds", "1", code=21, env={"AUTOKG_HOME": str(entry.base / "a file")}).stdout
    assert "Nothing was added to the memory" in said and entry.calls()[-1] == "reviewer 1"


@pytest.mark.thorough
def test_a_campaign_goes_easy_first_survives_a_bad_download_and_resumes(box):
    hard = samples.write(box.base / "hard" / "data", *samples.labelled("multiclass", 900))
    easy = samples.write(box.base / "easy" / "data")
    (box.base / "bad" / "data").mkdir(parents=True)
    first = box.start("campaign", hard, easy, box.base / "bad/data", "--max-rounds", "0", "--time-limit", "1h")
    until((box.workspace / "hard/rounds/round_0").exists)
    first.send_signal(signal.SIGINT)
    assert "To go on: autokg campaign" in box.finish(first).stdout
    members = {member["name"]: member for member in box.json("campaign")}
    assert {name: (one["turn"], one["outcome"]) for name, one in members.items()} == {
        "easy": (1, "flat"), "hard": (2, "waiting"), "bad": (None, "failed"),
    }  # fmt: skip

    box.run("campaign", "--time-limit", "3s", code=22)
    table = box.run("campaign", "--time-limit", "1h").stdout
    assert "== easy" not in table and "accuracy" in table.partition("competition  outcome")[2]
    assert {case["problem"]["competition"] for case in box.json("cases")} == {"easy", "hard"}
    box.run("validate", "submissions/best.csv", cwd=box.workspace / "hard")


def test_a_campaign_tries_a_scored_workspace_again_after_an_error(entry):
    (season := entry.base / "season").mkdir()
    entry.configure(agent={"cli_tool": "command", "command": ["scripted"]})
    entry.run("campaign", entry.workspace, "--max-rounds", "1", cwd=season, code=1)
    entry.agent()
    entry.run("campaign", cwd=season)
    assert entry.calls()[-1] == "reviewer 1"
