"""Two git clones of a workspace, each with its own work, merge with real git."""

import json
import shutil
import subprocess

import pytest
import samples

from autokg.base import clones
from autokg.base.workspace import Workspace
from autokg.referee import queue

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

MODEL = "def fit_predict(train, test, task): return 1 / (1 + 2.7 ** -({}))\n"
AGENT = f"""
prompt=$(cat)
folder=$(grep -o '[a-z0-9/]*rounds/round_1' <<<"$prompt" | head -1)
src=$(grep -o 'Put new files in `[^`]*' <<<"$prompt" | cut -d'`' -f2)
for page in plan dev_log review; do echo "C1: $RANDOM" >"$folder/$page.md"; done
[[ $AUTOKG_ROLE == developer ]] || exit 0
echo {MODEL.format("test.height").strip()!r} "# $RANDOM" >"${{src:-src}}/model.py"
autokg experiment run "${{src:-src}}/model.py"
"""


@pytest.fixture
def team(box):
    def git(folder, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "pull.rebase=false", *arguments]
        done = subprocess.run(command, cwd=folder, env=box.env, capture_output=True, text=True)
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    def commit(folder):
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "work", "--allow-empty")

    def merge():
        commit(box.workspace), commit(box.other)
        git(box.workspace, "pull", "--no-edit", str(box.other))
        git(box.other, "pull", "--no-edit", str(box.workspace))

    box.allow("git")
    box.write(".gitignore", "mine.txt")
    samples.init(box, "--folds", "2", "--answers", box.base / "answers.csv", "--agent", "autopilot")
    box.run("comment", "shared")
    git(box.workspace, "init", "-q")
    commit(box.workspace)
    git(box.base, "clone", "-q", str(box.workspace), "other")
    box.other, box.git, box.merge = box.base / "other", git, merge
    yield box
    queue.stop_worker(Workspace(box.other))


def test_experiments_of_one_number_and_name_merge_with_all_that_was_said_and_sent(team):
    both = team.workspace, team.other
    assert team.read(".gitignore").startswith("mine.txt\n#") and not (team.other / "data/raw").exists()
    assert "autokg data restore" in team.run("blend", cwd=team.other, code=1).stderr
    team.run(
        "data", "restore", samples.write(team.base / "x" / "y", samples.labelled(rows=80)[0]), cwd=team.other, code=1
    )
    team.run("data", "restore", team.base / "dätä dir", cwd=team.other)
    ids = []
    for folder, formula in zip(both, ("test.height", "-test.weight"), strict=True):
        (model := team.base / "model.py").write_text(MODEL.format(formula))
        ids.append(team.json("experiment", "run", model, cwd=folder)["id"])
        team.run("submit", cwd=folder)
        team.run("comment", f"from {folder.name}", cwd=folder)
        team.run("knowledge", "add", "--category", "insights", f"The input {formula} matters", cwd=folder)
    team.run("entry", "exclude", "1", cwd=team.other)
    team.merge()

    for folder in both:
        scores = team.json("scores", cwd=folder)
        assert [(row["id"], row["number"]) for row in scores["submissions"]] in (
            [*zip(ids, n, strict=True)] for n in ((1, 2), (2, 1))
        )
        assert sorted(one["id"] for one in Workspace(folder).all_comments()) == ["C1", "C2", "C3"]
        assert len(json.loads(Workspace(folder).knowledge.read_text())["insights"]) == 2
    assert "ambiguous" in team.run("experiment", "show", "1", code=1).stderr
    assert list(team.json("blend")["weights"]) == ids[:1]
    team.run("entry", "include", ids[1])
    team.run("entry", "pin", *ids)
    team.merge()
    assert team.json("blend", cwd=team.other)["weights"] == dict.fromkeys(ids, 0.5)
    assert len(Workspace(team.other).all_comments()) == 3


@pytest.mark.thorough
def test_rounds_of_both_merge_and_each_goes_on(team):
    both, agent = (team.workspace, team.other), team.program("agent", AGENT)
    assert "autokg data restore" in team.run("run", cwd=team.other, code=1).stderr
    team.run("data", "restore", team.workspace / "data/raw", cwd=team.other)
    for folder in both:
        team.run("run", "--max-rounds", "0", cwd=folder, code=21)
    team.configure(agent={"cli_tool": "command", "command": [str(agent)]}, kaggle={"submit": "never"})
    team.merge()
    for folder in both:
        team.run("run", "--max-rounds", "1", cwd=folder, code=21)
    team.merge()
    ours, theirs = ({row["id"] for row in team.json("experiment", "list", cwd=folder)} for folder in both)
    assert ours == theirs and sorted(name[:4] for name in ours) == ["0001", "0001", "0002", "0002"]
    summaries = [path.read_text() for path in team.workspace.glob("**/rounds/round_1/summary.md")]
    assert [text.count("\n0002-") for text in summaries] == [1, 1]


def test_a_comment_keeps_its_answer_and_its_withdrawal_under_another_id():
    own = {"comments": [{"id": "C1", "text": "a", "at": "1", "read": False}]}
    answered = {"id": "C1", "text": "b", "at": "2", "read": True, "answer": "C1: done", "answered_in_round": 3}
    for _ in range(2):
        clones._merge_comments(own, {"comments": [answered, {**own["comments"][0], "id": "C2", "withdrawn": True}]})
    assert own["comments"][0]["withdrawn"] and own["comments"][1:] == [{**answered, "id": "C2", "answer": "C2: done"}]


@pytest.mark.thorough
def test_restored_data_leaves_out_the_answers_that_init_left_out(box):
    download = samples.write(box.base / "download")
    answers = (box.base / "answers.csv").rename(download / "answers.csv")
    box.run("init", "sample", "--data", download, "--answers", answers)
    (raw := box.workspace / "data/raw").rename(box.base / "moved")
    box.run("data", "restore", download)
    assert (raw / "train.csv").exists() and not (raw / "answers.csv").exists()
