"""The page in headless Chromium. `visit` fails a test on any console message, dialog or request."""

import json

import pytest
import samples
import story
from agents_script import DEVELOPER, REVIEWER

import cbr
from autokg import memory
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

HOSTILE = "<img src=x onerror=alert(1)></pre></style><script>alert(2)</script>\x1b[31m"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")
UNFOLD = "document.querySelectorAll('details').forEach(one => one.open = true)"
OVERHANG = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
BRIGHTNESS = "part => getComputedStyle(document.body)[part].match(/\\d+/g).reduce((sum, one) => sum + one / 3, 0)"


@pytest.mark.thorough
def test_a_real_run_leaves_a_current_page_that_shows_hostile_text_as_text(box, visit):
    table = samples.labelled()[0].rename(columns={"height": HOSTILE})
    data = samples.write(box.base / "data", table, overview="AUC")
    box.run("init", "sample", "--data", data, "--answers", box.base / "answers.csv", "--folds", "2")
    workspace = Workspace(box.workspace)
    elsewhere = memory.problem(Competition.load(workspace))
    elsewhere.competition, elsewhere.data_hash = "an earlier one", "other"
    code = (
        '"""Ridge on everything."""\ndef fit_predict(train, test, task):\n    return Ridge().fit(train).predict(test)\n'
    )
    earlier = cbr.Experiment("key", "0002-ridge", "ridge", code, score=0.9, gain=0.1, gain_se=0.01, seconds=1)
    case = cbr.Memory(box.home / ".local/share/autokg").retain(elsewhere, earlier).id

    box.run("comment", f"comment {HOSTILE}")
    box.write(
        "plan", f"- C1: answer {HOSTILE}\n\n## Hypotheses\n1. **prior** ![a](http://localhost/a.png) [b](javascript:1)"
    )
    developer = DEVELOPER.replace("run src/prior.py", f"run src/prior.py --parent 1 --case {case}")
    developer = developer.replace("import numpy as np", f"import numpy as np  # code {HOSTILE}")
    reviewer = REVIEWER.replace('"submit": false', '"submit": "best"') + "autokg report --output asked.html"
    # The page as it stood during round 1 is the one that round 0 left.
    planner = 'cp plan "rounds/round_$AUTOKG_ROUND/plan.md"; [[ $AUTOKG_ROUND == 0 ]] || cp report.html during.html'
    roles = f"planner) {planner};;\ndeveloper) {developer};;\nreviewer) {reviewer};;"
    box.program("scripted", f"cat >/dev/null\ncase $AUTOKG_ROLE in\n{roles}\nesac")
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]})
    ran = box.run("run", "--max-rounds", "1", code=21)

    assert "report.html" not in ran.stdout
    assert "The run is going, after round 0" in box.read("during.html")
    assert "explains alone" in box.read("during.html") and "LightGBM model" in box.read("asked.html")
    page = visit(workspace.report, width=360)
    page.evaluate(UNFOLD)
    entry, board = box.read(".autokg/entry.json"), box.read("leaderboard.json")["submissions"][0]["board"]
    header = page.inner_text("header")
    assert "The run ended after round 1: the round limit (1) is reached" in header
    assert f"{entry['cv']:.5f}" in header and f"{board:.5f}" in header
    assert "Unknown" in header
    assert f"code {SHOWN}" in page.inner_text("#e0002-prior .diff") and "The train rows'" in page.inner_text(
        "#experiments"
    )
    assert f"answer {SHOWN}" in page.inner_text("#r1")
    assert f"comment {SHOWN}" in page.inner_text(".comments") and f"answer {SHOWN}" in page.inner_text(".comments")
    assert SHOWN in page.text_content("#data")
    cells = page.locator("#cases td").all_inner_texts()
    assert cells[0].split() == ["ridge", case] and "an earlier one" in cells[1]
    assert cells[2] == "0, 1" and "0002-prior" in cells[3]
    assert page.locator("script, img, [onerror], [href^=javascript]").count() == 0
    assert page.evaluate(OVERHANG) == 0

    private = json.loads(box.run("scores", "--private", "--json").stdout)["entry"]["private"]
    assert f"{private:.5f}" not in (f"{board:.5f}", f"{entry['cv']:.5f}")
    assert f"{private:.5f}" not in box.read("report.html") and "\x1b" not in box.read("report.html")


def test_a_long_night_fits_a_phone_in_light_and_dark(workspace, built, visit):
    story.night(workspace)
    long = "x" * 300
    story.experiment(workspace, 41, None, name=long[:60], parent="0040-booster", hypothesis=long, error=long, code=long)
    story.write(workspace.round(10) / "plan.md", f"# {long}\n\n{long}\n\n```\n{long}\n```\n\n|{long}|b|\n|-|-:|\n|1|2|")
    story.write(workspace.comments, {"comments": [{"id": "C1", "text": long, "read": False}]})
    built()
    page = visit(workspace.report, width=320)
    page.evaluate(UNFOLD)
    assert page.evaluate(OVERHANG) == 0
    assert page.evaluate(BRIGHTNESS, "backgroundColor") > 220 and page.evaluate(BRIGHTNESS, "color") < 60
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(BRIGHTNESS, "backgroundColor") < 40 and page.evaluate(BRIGHTNESS, "color") > 200
    for width in (600, 830, 1400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERHANG) == 0


def test_a_link_to_an_experiment_opens_it(workspace, built, visit):
    story.night(workspace)
    built()
    page = visit(workspace.report)
    member = page.locator(".bars a.id").first
    code = page.locator(f"[id='e{member.inner_text()}'] pre.code")
    assert not code.is_visible()
    member.click()
    code.wait_for(state="visible")
    assert page.evaluate(
        "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).map(a => a.hash)"
    ) == ["#top"]


def test_the_policy_would_stop_what_got_past_the_escaping(workspace, built, chromium):
    workspace.report.write_text(built().html.replace("<main>", "<main><script>document.title = 'ran'</script>"))
    page = chromium.new_page()
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text, timeout=120_000):
        page.goto(workspace.report.as_uri())
    assert page.title() == "sample · autokg"
    page.close()
