"""What the page says, for each state that a workspace can be in."""

import fcntl
import json
import os
import re

import pytest
import story

from autokg.base import statefile


def heights(page):
    """How far down the chart each experiment is, in percent."""
    return {name: float(y) for y, name in re.findall(r'cy="([\d.]+)%" r="4.5"><title>(\d+)-', page.body)}


def test_an_empty_workspace_says_how_to_begin(built):
    page = built()
    assert "No score yet. autokg run builds a baseline. No run has been started." in page.text
    assert "Cost $0 no model was called" in page.text
    assert page.problems == []


@pytest.mark.parametrize(("metric", "best", "word"), [("auc", 0.7, "Higher"), ("log_loss", 0.5, "Lower")])
def test_better_follows_the_metric(workspace, built, metric, best, word):
    story.set_metric(workspace, metric)
    for number, cv in enumerate((0.6, 0.7, 0.5), 1):
        gain = 0.1 if cv == best else -0.1
        story.experiment(
            workspace, number, cv, **({"parent": "0001-booster", "gain": gain, "gain_se": 0.01} if number > 1 else {})
        )
    winner = "0002-booster" if best == 0.7 else "0003-booster"
    story.enter(workspace, best, {winner: 1.0}, winner)
    sent = [
        {"number": n, "id": "x", "at": "2026-03-02T00:00:00+00:00", "cv": cv, "board": cv + 0.01}
        for n, cv in enumerate((0.5, 0.7))
    ]
    sent.insert(1, {**sent[0], "number": 9, "cv": 30_000, "hash": "of another metric"})
    story.write(workspace.leaderboard, {"submissions": sent})
    page = built()
    assert f"Improving. CV went from 0.60000 at the baseline to {best:.5f}" in page.text
    assert f"{word} is better" in page.text and f"Public board {best + 0.01:.5f}" in page.text
    assert (
        f"is 0.01 {'better' if metric == 'auc' else 'worse'} than CV on average, and followed CV in 1 of 1" in page.text
    )
    assert (
        f"{best:.5f} 0.10000 better" in page.text
        and f"The best on their own Experiment CV Against the entry {winner}" in page.text
    )
    at = heights(page)
    assert at["0002"] < at["0001"] < at["0003"]


def test_the_verdict_tells_noise_a_plateau_failures_and_a_wait_from_progress(workspace, built):
    story.experiment(workspace, 1, 0.6)
    assert "No entry yet." in built().text
    story.enter(workspace, 0.6, {"0001-booster": 1.0}, "0001-booster")
    assert "The baseline is in." in built().text
    story.experiment(workspace, 2, 0.6001)
    story.enter(workspace, 0.6001, {"0002-booster": 1.0})
    assert "No clear gain yet." in built().text

    story.enter(workspace, 0.7, {"0002-booster": 1.0})
    story.write(workspace.state / "milestone.json", {"round": 2})
    for number, verdict in ((4, "Improving."), (5, "but the last 3 rounds brought no gain")):
        story.write(workspace.round_state, {"round": number, "phase": "done", "started": 1})
        assert verdict in built().text
    for number in (3, 4, 5):
        assert "Failing." not in built().text
        story.experiment(workspace, number, None)
    assert "Failing. The last 3 experiments failed, the latest with: KeyError: 'Cabin'" in built().text

    waiting = {"cause": "claude: logged out", "until": None}
    story.write(workspace.round_state, {"round": 6, "phase": "planning", "started": 1, "waiting": waiting})
    assert "The run ended in round 6 (planning): it was cut off." in built().text
    lock = os.open(workspace.root, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "Waiting. claude: logged out. The run is going, in round 6" in built().text
    os.close(lock)


def test_a_wild_score_does_not_flatten_the_chart_and_other_folds_stay_off_it(workspace, built):
    for number, cv in enumerate((0.80, 0.81, 0.82, 0.83, 0.1), 1):
        story.experiment(workspace, number, cv)
    story.experiment(workspace, 6, 0.99, hash="earlier")
    page = built()
    at = heights(page)
    assert at["0001"] - at["0004"] > 50 and at["0005"] == 100 and "0006" not in at
    assert "Off the scale" in page.text and "0.99000 other folds" in page.text and "Best CV 0.83000" in page.text


def test_days_between_two_runs_are_cut_from_the_time_axis(workspace, built):
    for number in (1, 2, 3, 1001, 1002, 1003):
        story.experiment(workspace, number, 0.6 + number % 10 / 100)
    page = built()
    places = [float(x) for x in re.findall(r'cx="([\d.]+)%" cy="[\d.]+%" r="4.5"', page.body)]
    assert places[2] - places[0] > 25 and "A pause, cut out" in page.text


def test_an_experiment_shows_its_difference_from_its_parent(workspace, built):
    story.experiment(workspace, 1, 0.6, code="a = 1\nb = 2 < 3\n")
    story.experiment(workspace, 2, 0.6, code="a = 1\nb = 4 < 5\n", parent="0001-booster")
    story.experiment(workspace, 3, None, parent="0002-booster", traceback=f'File "{workspace.root}/models/x.py"')
    page = built()
    assert "<del>-b = 2 &lt; 3</del><ins>+b = 4 &lt; 5</ins>" in page.body
    assert 'How it failed File "models/x.py"' in page.text and str(workspace.root) not in page.html


def test_the_tree_stays_shallow_and_whole_whatever_the_parents_are(workspace, built):
    for number in range(1, 61):
        story.experiment(workspace, number, 0.6, parent=f"{(number - 1) // 2 * 2:04d}-booster")
    story.experiment(workspace, 61, 0.6, parent="0062-booster")
    story.experiment(workspace, 62, 0.6, parent="0061-booster")
    tree = built().body.partition('class="tree')[2].partition("</section>")[0]
    depth = deepest = 0
    for mark in re.findall(r"</?ol>", tree):
        depth += 1 if mark == "<ol>" else -1
        deepest = max(deepest, depth)
    assert deepest == 2 and len(set(re.findall(r'id="e(\d+)', tree))) == tree.count("<li ") == 62


def test_cost_is_summed_by_phase_and_by_model_and_an_unknown_one_is_not_nothing(workspace, built):
    story.night(workspace)
    text = built().text
    assert "Cost $19.25 33 calls, 396k tokens" in text
    assert "development $11.00 11 110k 22k 550k planning $5.50" in text and "small $13.75 22 220k 44k 1.1M" in text
    rows = statefile.read(workspace.state / "usage.json")["usage"]
    rows[0] |= {"model": "unknown", "tool": "codex", "cost": None, "calls_of_unknown_cost": 1}
    story.write(workspace.state / "usage.json", {"usage": rows})
    text = built().text
    assert "Cost ≥ $18.75" in text and "codex (model unknown) Unknown" in text


def test_private_scores_and_keys_never_appear(workspace, built, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-key-123")
    story.night(workspace)
    sent = [row | {"private": 0.424242} for row in statefile.read(workspace.leaderboard)["submissions"]]
    sent.append({"number": 9, "id": "blend-0040", "cv": 0.6, "board": None, "status": "error", "detail": "Bad id"})
    story.write(workspace.leaderboard, {"submissions": sent})
    story.write(workspace.round(10) / "dev_log.md", "I used made-up-key-123")
    story.experiment(workspace, 41, None, code="KEY = 'made-up-key-123'", error="made-up-key-123 was refused")
    page = built()
    assert "0.4242" not in page.html and "9 blend-0040 Bad id 0.60000 error" in page.text
    assert "made-up-key" not in page.html and "I used [SOME_API_KEY]" in page.text


def test_comments_show_their_answers(workspace, built):
    comments = [
        {"id": "C1", "text": "one", "read": True, "answer": "- **C1**: Done.", "answered_in_round": 3},
        {"id": "C2", "text": "two", "read": True, "withdrawn": True},
        {"id": "C3", "text": "three", "read": False},
    ]
    story.write(workspace.comments, {"comments": comments})
    text = built().text
    assert "C3 three No plan has answered it yet. C2 two Withdrawn. C1 one Round 3 : Done." in text
    assert "No plan has answered 1 comment yet." in text


DAMAGEABLE = {
    "leaderboard.json": "submissions",
    "master_comments.json": "comments",
    ".autokg/usage.json": "usage",
    ".autokg/round_state.json": "history",
    ".autokg/entry.json": "weights",
    ".autokg/reuse.json": "cases",
    "models/0002-booster/result.json": None,
}


@pytest.mark.parametrize("name", DAMAGEABLE)
def test_a_damaged_file_is_named_and_the_rest_is_drawn(workspace, built, name):
    story.experiment(workspace, 1, 0.61234)
    story.experiment(workspace, 2, 0.6)
    story.enter(workspace, 0.61234, {"0001-booster": 1.0})
    path = workspace.root / name
    intact = json.loads(path.read_text()) if path.exists() else {}
    story.write(path, '{"cut": ')
    page = built()
    assert f"{name} is not valid JSON" in " ".join(page.problems) and "Left out of this page" in page.text
    assert "Best CV 0.61234" in page.text and "RATE = 1" in page.text
    if field := DAMAGEABLE[name]:
        story.write(path, intact | {field: [7]})
        page = built()
        assert page.problems and "Best CV 0.61234" in page.text and "RATE = 1" in page.text


def test_odd_results_and_files_that_are_no_text_do_not_stop_it(workspace, built):
    story.experiment(workspace, 1, 0.6)
    story.experiment(workspace, 2, 0.5, se="wide", gain=[], finished=None, hypothesis=None)
    (workspace.models / "0001-booster/experiment.py").unlink()
    story.write(workspace.models / "0003-next/request.json", {"id": "0003-next", "name": "next"})
    story.write(workspace.round(1) / "plan.md", "word " * 300_000)
    (workspace.round(1) / "dev_log.md").write_bytes(bytes(range(256)))
    os.mkfifo(workspace.round(1) / "review.md")
    page = built()
    assert page.problems == [] and len(page.html) < 100_000
    assert "Its code cannot be read." in page.text and "0003-next queued" in page.text and "characters cut" in page.text
    assert "\x00" not in page.html
