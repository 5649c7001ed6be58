"""The refresh that the loop asks for, the page's size, and the command."""

import shutil
import subprocess
import sys

import pytest
import story
from sandbox import until

from autokg.views import report
from autokg.views.report import prose, source
from autokg.views.report.fragments import Fragments


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A clock that the test moves. By it, a refresh takes as long as `cost` says."""
    times = {"now": 0, "used": 0, "cost": 0}

    def used():
        times["used"] += times["cost"]
        return times["used"]

    monkeypatch.setattr(report, "monotonic", lambda: times["now"])
    monkeypatch.setattr(report, "process_time", used)
    return times


def test_importing_it_loads_nothing_heavy_and_a_refresh_needs_no_numpy(workspace):
    script = """import sys, pathlib
from autokg.base.workspace import Workspace
from autokg.views import report
assert "markdown_it" not in sys.modules
report.refresh(Workspace(pathlib.Path.cwd()))
assert not {"numpy", "pandas", "rich", "pygments"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=workspace.root, check=True)
    assert "Feature importance" in workspace.report.read_text()


def test_a_refresh_makes_only_what_has_changed(workspace, monkeypatch):
    story.night(workspace, 8)
    report.refresh(workspace)
    made = []
    coloured, rendered = source.coloured, prose.rendered
    monkeypatch.setattr(source, "coloured", lambda text: made.append(text) or coloured(text))
    monkeypatch.setattr(prose, "rendered", lambda text: made.append(text) or rendered(text))
    story.experiment(workspace, 9, 0.6, code="new = 1")
    story.write(workspace.round(0) / "plan.md", "Edited.")
    report.refresh(workspace)
    assert made[:2] == ["new = 1", "Edited."] and len(made) == 4
    assert "Edited." in workspace.report.read_text()


def test_a_backlog_is_worked_off_a_ration_at_a_time_with_the_entry_first(workspace, monkeypatch):
    monkeypatch.setattr(report, "_CODE", Fragments(most=40_000, most_new=12_000))
    story.night(workspace)
    counts = []
    for _ in range(6):
        report.refresh(workspace)
        page = workspace.report.read_text()
        counts.append(page.count('<pre class="code">'))
        assert "of the entry</em>" in page and "autokg report --all" in page
        assert all(
            "Its code is in" not in part.partition("</details>")[0] for part in page.split("of the entry</em>")[1:]
        )
    assert 0 < counts[0] < counts[1] < counts[-2] == counts[-1] < 40


def test_short_rounds_share_a_dear_refresh_but_the_end_gets_its_own(workspace, clock):
    story.write(workspace.round_state, {"round": 1, "phase": "retain", "started": 1})
    clock["cost"] = 0.5
    report.refresh(workspace)
    for now, ended, is_written in ((5, None, False), (30, None, True), (31, "it was asked to", True)):
        workspace.report.unlink(missing_ok=True)
        clock["now"] = now
        report.refresh(workspace, ended)
        assert workspace.report.exists() == is_written
    assert "The run ended after round 1: it was asked to." in workspace.report.read_text()


def test_a_refresh_that_fails_says_so_once_and_does_not_raise(workspace, capsys):
    workspace.report.mkdir()
    for _ in range(2):
        report.refresh(workspace)
    assert capsys.readouterr().out.count("report.html was not refreshed: Is a directory") == 1


def test_all_lifts_the_limit_on_code(workspace, built, monkeypatch):
    monkeypatch.setattr(report, "_CODE_ON_REQUEST", 20_000)
    story.night(workspace, 260)
    limited, whole = built(), built(everything=True)
    assert limited.body.count("should help.</small>") == 260 and len(limited.html) < len(whole.html) / 2
    assert whole.body.count('<pre class="code">') == 260 and "--all" not in whole.text


def test_the_command_weighs_the_columns_once_and_opens_the_page(box, workspace):
    shutil.copytree(workspace.root, box.workspace, dirs_exist_ok=True)
    box.program("browse", f'printf "%s\\n" "$@" > "{box.base}/opened"')
    done = box.run("report", "--open", "--output", "out/my page.html", env={"BROWSER": "missing:browse --new-tab %s"})
    path = (box.workspace / "out/my page.html").resolve()
    assert (done.stdout, done.stderr) == (f"{path}\n", "") and "LightGBM" in path.read_text()
    until(lambda: (box.base / "opened").exists() and (box.base / "opened").read_text() == f"--new-tab\n{path}\n")

    shutil.rmtree(box.workspace / "data")
    box.write("leaderboard.json", "{")
    done = box.run("report", "--open", env={"BROWSER": "false"} if sys.platform != "darwin" else {"BROWSER": "true"})
    assert "LightGBM" in box.read("report.html") and "leaderboard.json is not valid JSON" in done.stderr
    assert "no browser could be opened" in done.stderr or sys.platform == "darwin"

    assert "is no HTML file" in box.run("report", "--output", "competition.json", code=1).stderr
    assert "cannot be written" in box.run("report", "--output", "competition.json/a.html", code=1).stderr
