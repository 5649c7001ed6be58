"""Programs that hang, linger, flood or leave children behind."""

import json
import shlex
import signal
import sys

import psutil
import pytest
from adapters import fakes, one_call
from loop.test_stopping import is_gone
from sandbox import until

OWN_SESSION = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
# One child that ignores hang-ups and polite requests, and one in a session of its own whose parent has gone.
ORPHANS = f"""
nohup sh -c 'trap "" TERM; exec sleep 600' > /dev/null 2>&1 & echo $! > nohup.pid
({shlex.quote(sys.executable)} -S -c '{OWN_SESSION}' > session.pid &)
until [[ -s session.pid ]]; do sleep 0.02; done
"""


def alive(box, *names):
    return [name for name in names if psutil.pid_exists(int(box.read(f"{name}.pid")))]


@pytest.mark.parametrize(
    "tool", [fakes.TOOLS[0], *(pytest.param(tool, marks=pytest.mark.thorough) for tool in fakes.TOOLS[1:])]
)
def test_a_silent_program_is_ended(box, tool):
    box.configure(agent={"inactivity_minutes": 0.01})
    fakes.install(box, tool, fakes.work(tool), before="echo $$ > agent.pid", after="sleep 600")
    result = one_call.run(box, tool)
    assert result.kind == "stalled" and "inactivity_minutes" in result.reason
    assert not alive(box, "agent")


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_a_program_that_stays_after_its_result_has_succeeded(box, tool):
    grumble = "while :; do echo 'still closing' >&2; sleep 0.02; done"
    fakes.install(box, tool, fakes.whole_call(tool), before="echo $$ > agent.pid", after=grumble)
    result = one_call.run(box, tool, linger=0.1)
    assert result.kind == "ok" and result.usage[0]["output_tokens"] == 20
    assert not alive(box, "agent")


@pytest.mark.parametrize("tool", ["claude", "codex", "gemini"])
def test_a_program_that_stays_after_a_limit_is_still_limited(box, tool):
    fakes.install(box, tool, fakes.failure(tool, "You've hit your usage limit."), after="sleep 600")
    assert one_call.run(box, tool, linger=0.1).kind == "rate_limited"


def test_work_after_a_result_is_not_cut_short_and_the_last_result_counts(box):
    last = "\n".join(map(json.dumps, fakes.failure("claude", "Credit balance is too low", "billing_error")))
    events = [*fakes.whole_call("claude"), fakes.work("claude")[0]]
    fakes.install(box, "claude", events, after=f"sleep 0.6; echo {shlex.quote(last)}")
    assert one_call.run(box, "claude", linger=0.1).kind == "out_of_credit"


def test_a_program_that_never_stops_talking_runs_out_of_time(box):
    box.configure(agent={"timeout_minutes": 0.01})
    fakes.install(box, "codex", after="""while :; do echo '{"type": "turn.started"}'; sleep 0.02; done""")
    assert one_call.run(box, "codex").kind == "timed_out"


def test_claudes_reports_that_a_command_still_runs_do_not_hide_a_hang(box):
    box.configure(agent={"inactivity_minutes": 0.01, "timeout_minutes": 0.5})
    reports = """while :; do echo '{"type": "tool_progress"}'; sleep 0.02; done"""
    fakes.install(box, "claude", fakes.work("claude")[:2], after=reports)
    assert one_call.run(box, "claude").kind == "stalled"


def test_waiting_for_an_experiment_is_no_stall(box):
    box.configure(agent={"inactivity_minutes": 0.03})
    wait = "for _ in {1..25}; do : > .autokg/.heartbeat; sleep 0.1; done"
    fakes.install(box, "claude", fakes.whole_call("claude"), before=wait)
    assert one_call.run(box, "claude").kind == "ok"


def test_a_flood_fills_neither_disk_nor_terminal_and_the_result_still_counts(box):
    output = fakes.work("claude", output="y" * 19_000)[2]
    endless_line = "z" * (20 << 20)
    fakes.install(box, "claude", [endless_line, *[output] * 300, fakes.success("claude")], stderr="e" * (1 << 20))
    result = one_call.run(box, "claude")
    assert result.kind == "ok"
    assert len(result.transcript) < 5_100_000 and "size limit" in result.transcript
    assert len(result.live) < 1_000_000


@pytest.mark.thorough
def test_a_program_that_prints_for_ever_is_ended(box):
    box.configure(agent={"command": ["sh", "-c", "exec yes ''"]})
    box.allow("yes")
    result = one_call.run(box, "command")
    assert result.kind == "crashed" and "flooded its output" in result.transcript


def test_a_killed_supervisor_leaves_nothing_going(box):
    fakes.install(box, "claude", fakes.work("claude"), before=f"echo $$ > agent.pid{ORPHANS}", after="sleep 600")
    process = one_call.start(box, "claude", env={"TMPDIR": str(box.base)})
    until(lambda: (box.workspace / "session.pid").exists() and box.read("session.pid"))
    family = [psutil.Process(int(box.read(f"{name}.pid"))) for name in ("agent", "nohup", "session")]
    until(lambda: f"{family[2].pid} " in next(box.base.glob("tmp*/rosters/*")).read_text())
    process.kill()
    until(lambda: all(map(is_gone, family)))


@pytest.mark.parametrize("hangs", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_no_child_outlives_the_call(box, hangs):
    box.configure(agent={"inactivity_minutes": 0.03 if hangs else 30})
    events = fakes.work("claude") if hangs else fakes.whole_call("claude")
    fakes.install(box, "claude", events, before=ORPHANS, after="sleep 600" if hangs else "")
    assert one_call.run(box, "claude").kind == ("stalled" if hangs else "ok")
    assert not alive(box, "nohup", "session")


def test_a_stopped_call_ends_everything_and_tells_the_tokens_seen_so_far(box):
    text = {"type": "text", "text": "Hm."}
    events = [
        fakes.claude_message("m1", text, input_tokens=100, output_tokens=1),
        fakes.claude_message("m1", text, input_tokens=100, output_tokens=30),
        fakes.claude_message("m2", text, input_tokens=5, output_tokens=2, cache_read_input_tokens=100),
        fakes.claude_message("m3", text, model="model-2", input_tokens=9, cache_creation_input_tokens=4),
    ]
    fakes.install(box, "claude", events, before=ORPHANS, after=": > printed; sleep 600")
    process = one_call.start(box, "claude")
    until((box.workspace / "printed").exists)
    process.send_signal(signal.SIGTERM)
    result = one_call.finish(box, process)
    assert result.kind == "stopped" and not alive(box, "nohup", "session")
    assert [tuple(used.values()) for used in result.usage] == [
        ("model-1", 105, 32, 100, 0, None),
        ("model-2", 9, 0, 0, 4, None),
    ]
