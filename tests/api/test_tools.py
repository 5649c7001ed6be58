"""The shell, read and write tools."""

import io
import json
import os
import signal

import psutil
import pytest
from sandbox import until
from standins.model_server import Reply

from autokg.agents.api.contract import Call
from autokg.agents.api.events import Events
from autokg.agents.api.templates import Templates
from autokg.agents.api.tools import Tools
from autokg.base.config import Agent
from autokg.base.workspace import Workspace

DONE = Reply("Done.")


@pytest.fixture
def use(box, clean):
    workspace = Workspace(box.workspace)
    tools = Tools(workspace, Agent(), (), Events(io.StringIO()), Templates(workspace))
    return lambda name, **arguments: tools.run(Call(name, arguments), 1000)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_commands_get_no_secret_but_those_in_pass_env(agent, monkeypatch):
    for name in ("MY_LLM", "HF_TOKEN", "DB_PASSWORD", "KAGGLE_USERNAME"):
        monkeypatch.setenv(name, f"value-of-{name}")
    ran = agent(
        "opus", lambda request: request.shell("env"), DONE,
        agent={"pass_env": ["HF_TOKEN"]}, models={"opus": {"key_env": "MY_LLM"}},
    )  # fmt: skip
    names = {line.partition("=")[0] for line in ran.requests[1].results[0].splitlines()}
    assert {"HF_TOKEN", "PATH"} <= names
    assert not names & {"MY_LLM", "DB_PASSWORD", "KAGGLE_USERNAME", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}


def test_a_key_found_in_a_file_reaches_neither_the_model_nor_the_log(agent, box, monkeypatch):
    monkeypatch.setenv("MY_LLM", "made-up-other")
    box.write(".env", "A=made-up-other\nB=made-up-gemini\n")
    ran = agent("opus", Reply(calls=[("read", {"path": ".env"})]), DONE, models={"opus": {"key_env": "MY_LLM"}})
    assert ran.requests[1].results == ["A=[MY_LLM]\nB=[GEMINI_API_KEY]\n"]
    assert "made-up" not in json.dumps(ran.events)


def test_half_a_surrogate_pair_from_the_model_does_not_end_the_call(agent, model):
    ran = agent(model, Reply("a\ud83d", [("\ud83d", {}), ("write", {"path": "a", "content": "\ud83d"})]), DONE)
    assert ran.outcome.kind == "ok"


def test_long_output_keeps_its_start_and_its_end(use):
    result = use("shell", command="echo first; head -c 5000000 /dev/zero | tr '\\0' x; echo; echo last >&2; exit 2")
    assert result.startswith("first\n")
    assert result.endswith("last\n[exit code 2]")
    assert "4,999,012 bytes cut" in result
    assert len(result) < 1100


def test_progress_bars_colours_and_bad_bytes_are_tidied(use):
    assert use("shell", command=r"printf '1%%\r50%%\r\033[1m100%%\033[0m\n\xff'") == "100%\n\ufffd"


def test_a_command_that_reads_input_gets_none(use):
    assert use("shell", command="cat") == "[no output]"


def test_a_background_child_neither_holds_up_the_tool_nor_dies_of_its_output(use, box):
    child = "(until [ -e go ]; do sleep 0.02; done; head -c 300000 /dev/zero && touch wrote; exec sleep 600)"
    pid = int(use("shell", command=f"{child} & echo $!"))
    try:
        box.write("go", "")
        assert until((box.workspace / "wrote").exists)
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_command_past_its_limit_is_ended_with_its_children(use):
    pid, ending = use("shell", command="sleep 600 & echo $!; wait", minutes=0.01).splitlines()
    assert ending == "[ended at its time limit of 0.6s]"
    assert until(lambda: is_gone(int(pid)))


def test_waiting_for_an_experiment_does_not_count_against_the_limit(use, box):
    box.write(".autokg/.heartbeat", "")
    waiting = "for _ in {1..40}; do : > .autokg/.heartbeat; sleep 0.05; done; echo scored"
    assert use("shell", command=waiting, minutes=0.025) == "scored"


def test_read_goes_through_a_long_file_page_by_page(use, box):
    lines = [f"line {number}" for number in range(1, 301)]
    box.write("long.txt", "\n".join(lines))
    seen, line = [], 1
    while True:
        *page, last = use("read", path="long.txt", line=line).splitlines()
        seen += page
        if not last.startswith("[more from line "):
            break
        line = int(last.split()[-1].rstrip("]"))
    assert [*seen, last] == lines
    assert line > 100


def test_read_cuts_one_endless_line(use, box):
    box.write("wide.json", "x" * 50_000 + "\nnext")
    assert use("read", path="wide.json") == "x" * 1000 + "\n[line 1 is cut here]"
    assert use("read", path="wide.json", line="2") == "next"


def test_write_keeps_a_scripts_mode_and_takes_an_object_for_a_json_file(use, box):
    box.write("run.sh", "").chmod(0o755)
    use("write", path="run.sh", content="echo new")
    use("write", path="status.json", content={"done": True})
    assert use("shell", command="./run.sh") == "new"
    assert box.read("status.json") == {"done": True}


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("python", {}, "only shell, read, write"),
        ("shell", {}, "needs `command`"),
        ("shell", {"cmd": "ls"}, "not `cmd`"),
        ("shell", {"command": ["ls"]}, "as a string"),
        ("shell", {"command": "a\0b"}, "null byte"),
        ("shell", {"command": "ls", "minutes": "soon"}, "a number above 0"),
        ("read", {"path": "absent"}, "No such file"),
        ("read", {"path": "."}, "not a regular file"),
        ("read", {"path": "pipe"}, "not a regular file"),
        ("read", {"path": "model.bin"}, "not a text file"),
        ("write", {"path": "pipe", "content": ""}, "not a regular file"),
        ("write", {"path": "model.bin/a", "content": ""}, "error"),
    ],
)
def test_a_mistaken_call_is_told_what_is_wrong(use, box, name, arguments, expected):
    os.mkfifo(box.workspace / "pipe")
    box.write("model.bin", "\0\1")
    assert expected in use(name, **arguments)


def test_a_workspace_may_reword_one_tool_and_a_stray_variable_is_named(agent, box):
    box.write("prompts/api/tools/read.md", "Peek.\r\n")
    described = [tool["description"] for tool in agent("opus", DONE).requests[0].body["tools"]]
    assert described[1] == "Peek."
    assert "(default 30)" in described[0]
    box.write("prompts/api/system.md", "Hello {{name}}")
    assert "api/system.md uses {{name}}" in agent("opus", DONE).outcome.reason
