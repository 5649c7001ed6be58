"""Stopping at once loses no finished work."""

import signal

import psutil
import pytest
from sandbox import REPOSITORY, until
from steering.terminal import Terminal

TRUTH = """def fit_predict(train, test, task):
    return 1 / (1 + 2.7 ** (-5 * (2 * test.height - test.weight + (test.town == "Bern"))))
"""
# Its first fold is quick, and notes that it ran. The second lasts until the file `go` exists.
SLOW = """import os, time
def fit_predict(train, test, task):
    if task.fold == 0:
        print("first fold", flush=True)
    while task.fold and not os.path.exists("go"):
        time.sleep(0.05)
    return test.height.rank(pct=True)
"""
DEVELOPER = "autokg experiment run src/truth.py; autokg experiment run src/slow.py; sleep 600"


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("how", ["ctrl-c", "--now", "only the clerk"])
def test_the_entry_catches_up_and_finished_folds_are_kept(steered, how):
    box = steered
    box.write("src/truth.py", TRUTH)
    box.write("src/slow.py", SLOW)
    box.agent(developer=DEVELOPER)
    before = box.read("submissions/best.csv")
    # On a busy machine, the last audit takes longer than a stopping run would wait.
    with Terminal(box, [REPOSITORY / "autokg.sh", "run"], AUTOKG_LAST_AUDIT_MS="60000") as terminal:
        until(lambda: list(box.workspace.glob("models/0003-slow/folds/[!.]*-0.npy")))
        if how == "--now":
            assert "The run has stopped" in box.run("--kill", "--now").stdout
            assert not box.json("status")["running"]
        elif how == "only the clerk":
            children = psutil.Process(terminal.process.pid).children()
            next(one for one in children if "autokg.loop.clerk" in one.cmdline()).send_signal(signal.SIGINT)
        else:
            terminal.type("\x03")
        assert "Traceback" not in terminal.until("stopped on request")
        assert terminal.process.wait(90) == 0
    assert "0002-truth" in box.read(".autokg/entry.json")["weights"] and box.read("submissions/best.csv") != before
    until(lambda: {line.partition(":")[0] for line in box.notified()} == {"best", "end"})
    if how == "--now":
        box.write("go", "")
        assert box.json("experiment", "wait", "slow")["status"] == "scored"
        assert box.read("models/0003-slow/log.txt").count("first fold") == 1
