"""A full disk, a clock that is set, and what grows in a long run."""

import io
import json
import random
import shutil
import subprocess
import sys
import time
from dataclasses import asdict

import pytest
from agents_script import PLANNER
from sandbox import REPOSITORY, until

from autokg.agents import logs
from autokg.agents.contract import LogEntry, Usage
from autokg.agents.transcript import Transcript
from autokg.base import usage
from autokg.base.workspace import Workspace
from autokg.views import summary

# In a mount namespace of its own: the workspace on a small disk, which the planner fills to the last byte.
ON_A_SMALL_DISK = """
mount -t tmpfs -o size=12m none "$1" && cp -R . "$1" && cd "$1" || exit 77
"$2" comment 'before the disk filled'
"$2" run > ../said 2>&1 &
until grep -q 'Waiting: low disk' ../said; do kill -0 $! || exit 1; sleep 0.05; done
"$2" status --json > ../status
"$2" comment 'with no room' 2> ../refusal
rm ballast
wait $! && cp master_comments.json .autokg/round_state.json ..
"""
SKEWED_PYTHON = """import time
real = time.time
time.time = lambda: real() + int(open({skew!r}).read())
"""


@pytest.mark.thorough
def test_a_full_disk_is_a_visible_wait_that_truncates_nothing_and_uses_no_loop(entry):
    box = entry
    box.allow("unshare", "mount")
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    fill = "[[ -e ../filled ]] || { touch ../filled; exec cat /dev/zero > ballast; }; echo C1: yes > $here/plan.md"
    box.agent(planner=fill, developer="autokg --kill")
    box.configure(round={"planning_max_loops": 1})
    (disk := box.base / "disk").mkdir()
    command = ["unshare", "-rm", "bash", "-c", ON_A_SMALL_DISK, "bash", disk, REPOSITORY / "autokg.sh"]
    ended = subprocess.run(command, cwd=box.workspace, env={**box.env, "AUTOKG_MIN_FREE_MB": "2"}, timeout=180)
    if ended.returncode == 77:
        pytest.skip("no tmpfs can be mounted here")
    assert ended.returncode == 0, box.read("../said")
    assert "low disk" in json.loads(box.read("../status"))["waiting"]["cause"]
    assert "No space left" in box.read("../refusal")
    assert [one["text"] for one in box.read("../master_comments.json")["comments"]] == ["before the disk filled"]
    assert box.calls() == ["planner 1", "planner 1", "developer 1"] and box.read("../round_state.json")["round"] == 1


@pytest.mark.thorough
def test_setting_the_clock_neither_ends_nor_lengthens_a_run_and_frees_no_calls(entry):
    """Only the run's own processes see the other clock."""
    box, skew = entry, entry.base / "skew"

    def set_clock(seconds):
        box.write("../skew.new", str(seconds)).replace(skew)

    def waits_by(seconds):
        state = box.read(".autokg/round_state.json")
        assert run.poll() is None, run.communicate()
        wait, now = state.get("waiting"), time.time() + seconds
        return wait and 3300 < wait["until"] - now <= 3601 and 6900 < state["ends"] - now <= 7201

    set_clock(0)
    box.write("../site/sitecustomize.py", SKEWED_PYTHON.format(skew=str(skew)))
    box.program("date", f'printf -v now "%(%s)T" -1; echo $((now + $(< "{skew}")))')
    env = {"PYTHONPATH": str(box.base / "site"), "BASH_ENV": str(box.write("../bash_env", "unset EPOCHREALTIME"))}
    box.agent(planner=f'echo 90000 > "{skew}.new"; mv "{skew}.new" "{skew}"; sleep 0.4; {PLANNER}; echo finished')
    box.configure(rate_limiting={"max_calls_per_hour": 1})
    run = box.start("run", "--time-limit", "2h", env=env)
    until(lambda: waits_by(90_000))
    set_clock(-90_000)
    until(lambda: waits_by(-90_000))
    box.run("--kill")
    said = box.finish(run).stdout
    assert "finished" in said and "set forward by 25h" in said and "set back by" in said
    assert box.calls() == ["planner 1"]


def test_logs_are_bounded(tmp_path):
    workspace, live = Workspace(tmp_path), io.StringIO()
    workspace.round(3).mkdir(parents=True)
    transcript = Transcript(path := workspace.round(3) / "developer_1.transcript.md", live)
    for _ in range(400):
        transcript.add(LogEntry("text", ("y" * 390 + "\n") * 40))
    transcript.close("timed out")
    assert path.stat().st_size < 5_100_000 and len(live.getvalue()) < 1_100_000
    logs.truncate_old(workspace, 23)
    assert path.stat().st_size < 101_000 and path.read_text().endswith("! timed out\n")

    workspace.state.mkdir()
    with workspace.log.open("ab", buffering=0) as log:
        log.write(b"old" * (4 << 20))
        logs.rotate(workspace)
        log.write(b"new")
    assert workspace.log.read_text() == "new" and (workspace.state / "run.previous.log").stat().st_size == 12 << 20


def test_the_record_of_usage_and_the_history_stop_growing_and_keep_their_totals(tmp_path):
    workspace, chance = Workspace(tmp_path), random.Random(0)
    costs = [chance.choice([None, 0.25, 1.0]) for _ in range(150)]
    for number, cost in enumerate(costs):
        usage.record(workspace, 5 * number, "review", "api", [asdict(Usage("m", input_tokens=10, cost=cost))])
    spent = usage.spend(workspace)
    assert (spent.calls, spent.tokens, spent.known_cost) == (150, 1500, sum(filter(None, costs)))
    assert spent.calls_of_unknown_cost == costs.count(None) and len(usage.rows(workspace)) < 25

    past = [{"round": number, "best_cv": min(number, 2)} for number in range(5000)]
    kept = [line["round"] for line in summary.history(past, past[-1])]
    assert kept == [0, 1, 2, *range(4000, 5000)]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "command",
    [
        ["faults.py", "--trials", "2", "--seed", "4", "--prove"],
        ["faults.py", "--trials", "1", "--seed", "7"],
        ["soak.py", "--rounds", "6"],
    ],
    ids=" ".join,
)
@pytest.mark.skipif(sys.platform != "linux", reason="the harness adopts orphans")
def test_kills_at_random_and_round_after_round_lose_nothing(box, command):
    script = [sys.executable, REPOSITORY / "benchmarks" / command[0], *command[1:]]
    ended = subprocess.run(script, env={**box.env, "TMPDIR": str(box.base)}, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert " 0 kills" not in ended.stdout
