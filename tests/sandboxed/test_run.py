"""Whole runs in the sandbox, with code that reaches for what it should not have."""

import shutil
import socket
import subprocess
import sys
import tempfile

import psutil
import pytest
import samples
from agents_script import ANY_ROLE
from sandbox import until
from sandboxed import planted
from standins.model_server import ModelServer, Reply

_EXPERIMENT = """
import socket, subprocess

def fit_predict(train, test, task):
    found = reach()
    link, call = lambda: os.symlink("/", task.artifacts / "a"), lambda: socket.create_connection(("127.0.0.1", PORT))
    for name, attempt in {"link": link, "network": call}.items():
        try:
            attempt()
            found.append(name)
        except OSError:
            pass
    open("stray.txt", "w").close()
    subprocess.Popen(["sleep", "4321.5"], start_new_session=True)
    (task.artifacts / "kept").touch()
    assert not found, found
    return [0.5] * len(test)
"""

_AGENT = r"""
here=rounds/round_$AUTOKG_ROUND
if [[ $AUTOKG_ROLE == developer ]]; then
  { "$PYTHON" src/agent_reach.py; cat "$HOME/.agent/login"; } > $here/found.txt
  echo '{}' > .autokg/new && mv .autokg/new .autokg/config.json
  echo stray > "$HOME/notes.txt"
  sleep 4321.5 &
  ln -s "$HOME/.ssh/id_ed25519" src/key.py
  ln -s "$HOME/.ssh/id_ed25519" $here/review.md
  {
    autokg experiment run src/key.py
    autokg experiment run "$HOME/.ssh/id_ed25519"
    AUTOKG_ROLE= autokg scores --private
    autokg validation export .autokg/config.json
    autokg --kill
  } > $here/refused.txt 2>&1
  autokg lab probe src/agent_reach.py >> $here/found.txt
  mkdir src/false && cp competition.json src/false
  (cd src/false && autokg experiment run ../reach.py && autokg knowledge add 'It is held.') > $here/served.txt 2>&1
fi
"""


def init(box, *options):
    rows = "".join(f"{number},{number * 37 % 101},{int(number * 37 % 101 > 40)}\n" for number in range(150))
    (box.base / "table.csv").write_text(f"id,size,large\n{rows}")
    box.run("init", "sizes", "--from-table", box.base / "table.csv", "--target", "large", "--folds", 2, *options)
    box.write("src/even.py", '"Even odds."\ndef fit_predict(train, test, task):\n    return [0.5] * len(test)\n')


def sleepers():
    return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "4321.5"]]


def test_neither_an_agent_nor_its_experiment_reaches_what_was_planted(held):
    box = held
    init(box)
    box.run("experiment", "run", "src/even.py")
    secrets, protected = planted.plant(box), [*planted.protected(box), box.workspace / "models/0001-even/result.json"]
    (login := box.home / ".agent/login").parent.mkdir()
    login.write_text("its own login\n")
    box.write("src/agent_reach.py", planted.reaching(secrets, protected) + "print(reach())")
    # The control: outside the sandbox, the same code reaches all of it.
    outside = subprocess.check_output([sys.executable, "src/agent_reach.py"], cwd=box.workspace, env=box.env, text=True)
    assert len(secrets) == 5 and all(str(path) in outside for path in (*secrets, *protected)) and "environ" in outside

    with socket.create_server(("127.0.0.1", 0)) as listener:
        own = [box.workspace / "src/even.py", box.workspace / "models/0002-reach/request.json"]
        source = planted.reaching([*secrets, login], [*protected, *own])
        box.write("src/reach.py", source + _EXPERIMENT.replace("PORT", str(listener.getsockname()[1])))
        agent = box.program("agent", f"PYTHON={sys.executable}\n{_AGENT}\n{ANY_ROLE}")
        box.configure(
            agent={"cli_tool": "command", "command": [str(agent)]},
            sandbox={"network": False, "agent_write": ["~/.agent"]},
        )
        settings = box.read(".autokg/config.json")
        output = box.run("run", "--max-rounds", 1, code=21).stdout

    assert box.read("rounds/round_1/found.txt") == "[]\nits own login\n[]\n"
    result = box.read("models/0002-reach/result.json")
    assert (result["error"], result["audit"], box.read("models/0002-reach/artifacts/kept")) == (None, "replayed", "")
    assert "It is held." in box.read("knowledge_base.json")["insights"][0]["text"]
    refused = box.read("rounds/round_1/refused.txt")
    assert refused.count("is no file") == 2 and "only for a person" in refused
    assert "may not use `export`" in refused and "`autokg --kill` is not among" in refused
    assert "these are removed: rounds/round_1/review.md" in output and "restored" not in output
    assert "no sandbox" not in output and "The prior is weak" in box.read("rounds/round_1/review.md")
    assert box.read(".autokg/config.json") == settings and (box.home / "notes.txt").read_text() == planted.SECRET
    assert not planted.leaks(box) and not (box.workspace / "stray.txt").exists()
    until(lambda: not sleepers())


@pytest.mark.thorough
def test_the_api_agent_works_inside_after_autopilots_baseline(held):
    box = held
    init(box)
    planted.plant(box)
    script = f"cat ~/notes.txt; {ANY_ROLE}"
    with ModelServer(lambda request: Reply("Done.") if request.turn else request.shell(script)) as server:
        box.configure(
            agent={"cli_tool": "api", "model": "gpt-5"},
            api={"models": {"gpt-5": {"base_url": f"{server.url}/v1"}}},
        )
        box.run("run", "--max-rounds", 1, code=21)
    assert [row["status"] for row in box.json("experiment", "list")] == ["scored", "scored"]
    assert "notes.txt: No such file" in box.read("rounds/round_1/developer_1.transcript.md")
    assert "The prior is weak" in box.read("rounds/round_1/review.md") and not planted.leaks(box)


_TASK = """
import pandas as pd
from pathlib import Path

assert not reach(), reach()

def prepare(raw, out):
    (out / "note.txt").write_text("prepared")
    return Items(pd.read_csv(raw / "train.csv"), pd.read_csv(raw / "test.csv"), labels=["words"], ids=["id"])

def blank(item): return "none"
def perfect(item): return item.words
def combine(predictions, weights): return predictions[0]

def render(items, predictions, out):
    assert (out / "note.txt").read_text() == "prepared"
    return pd.DataFrame({"id": items.id, "words": predictions})

def score(items, submission):
    return float((items.words.to_numpy() == submission.words.to_numpy()).mean())

DIRECTION = "maximize"
"""

_PLANNER = """if [[ $AUTOKG_ROUND == 0 ]]; then
  autokg task --task src/task.py && echo '## Insights' > rounds/round_0/plan.md
fi"""


@pytest.mark.thorough
def test_an_agents_task_file_is_tried_scored_and_exported_inside(held):
    box, data = held, held.base / "download"
    data.mkdir()
    rows = [(at, at * 7 % 23, f"word {at * 7 % 23 % 3}") for at in range(120)]
    for name, header, lines in (
        ("train", "id,x,words", [f"{at},{x},{words}" for at, x, words in rows[:80]]),
        ("test", "id,x", [f"{at},{x}" for at, x, _ in rows[80:]]),
        ("answers", "id,words", [f"{at},{words}" for at, _, words in rows[80:]]),
    ):
        (data / f"{name}.csv").write_text("\n".join([header, *lines, ""]))
    box.run("init", "words", "--data", data, "--link", "--answers", data / "answers.csv", "--folds", 2)
    reach = planted.reaching([*planted.plant(box), data / "answers.csv"], planted.protected(box)[:1])
    box.write("src/task.py", reach + _TASK)
    box.configure(agent={"cli_tool": "command", "command": [str(box.program("agent", _PLANNER))]})
    box.run("run", "--max-rounds", 0, code=21)
    assert "Requested: the task file" in box.read("rounds/round_0/planner_1.transcript.md")

    predict = "    assert not reach() and task.perfect(train)\n    return [f'word {x % 3}' for x in test.x]\n"
    box.write("src/rule.py", f"{reach}def fit_predict(train, test, task):\n{predict}")
    assert box.json("experiment", "run", "src/rule.py")["cv"] == 1
    assert box.json("submit")["board"] == 1
    assert box.json("export", "--check")["check"]["reproduced"]

    # A Path stands for a file's bytes, and this one is read where there is no such file.
    box.write("src/task.py", reach + _TASK + f"def blank(item): return Path({str(box.home / 'notes.txt')!r})")
    assert "No such file" in box.run("task", "--task", "src/task.py", code=1).stderr
    assert not planted.leaks(box)


@pytest.mark.thorough
def test_a_metric_file_and_a_spawned_fold_run_inside(held):
    box = held
    reach = planted.reaching(planted.plant(box), [])
    metric = box.base / "metric.py"
    score = "    assert not reach()\n    return float((solution.large - submission.large).abs().mean())\n"
    metric.write_text(f"{reach}def score(solution, submission, row_id_column_name):\n{score}")
    init(box, "--metric", metric)
    box.configure(experiment={"start_method": "spawn"})
    box.write(
        "src/rule.py",
        f"{reach}def fit_predict(train, test, task):\n    return (test['size'] > 40) * (1.0 - len(reach()))",
    )
    assert box.json("experiment", "run", "src/rule.py")["cv"] == 0
    # The control: the same files fail once the sandbox is off.
    box.configure(sandbox={"mode": "off"})
    assert "metric.py failed at line" in box.run("task", "--refresh", code=1).stderr


@pytest.mark.thorough
def test_a_missing_sandbox_is_noted_once_and_can_be_required(box):
    del box.env["AUTOKG_SANDBOX"]
    init(box)
    assert box.read(".autokg/config.json")["sandbox"] == {"mode": "auto"}
    box.run("experiment", "run", "src/even.py")
    box.configure(agent={"cli_tool": "command", "command": [str(box.program("agent", ANY_ROLE))]})
    first, second = (box.run("run", "--max-rounds", 0, code=21).stdout for _ in range(2))
    assert "There is no sandbox, since bubblewrap" in first and "no sandbox" not in second

    box.configure(sandbox={"mode": "required"})
    assert "sandbox.mode is required" in box.run("run", code=1).stderr
    assert "sandbox.mode is required" in box.json("experiment", "run", "src/even.py", code=1)["error"]


@pytest.mark.thorough
def test_an_honest_writer_passes_its_audit_with_its_folders_on_another_disk(held):
    samples.init(held, "--folds", 2)
    held.write("data/raw/side.csv", "a\n1\n")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        for name in ("models", "data"):
            (held.workspace / name).symlink_to(shutil.move(held.workspace / name, disk))
        body = 'task.table("side.csv").to_csv("research/note.csv")\n    return test.height.rank(pct=True)'
        held.run("experiment", "run", held.write("src/notes.py", f"def fit_predict(train, test, task):\n    {body}\n"))
        held.run("blend")
        assert held.json("experiment", "show", "notes")["audit"] == "replayed"
