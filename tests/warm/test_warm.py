"""A warm start must look like a cold one, and the suite must not lose it unnoticed."""

import os
import signal

import psutil
import pytest
import samples
from sandbox import WARM_START, until
from trials import GOOD, have_ended, run, worker


def test_the_worker_is_a_fork_of_the_server_that_scores_alike_and_dies_with_its_proxy(box):
    if not WARM_START:
        pytest.skip("every process starts cold")
    samples.init(box, "--folds", 2)
    warm = run(box, "warm", f'open("worker", "w").write(str(os.getppid()))\n{GOOD}')
    fork = psutil.Process(int(box.read("worker")))
    assert any(word.endswith("warm/server.py") for word in fork.parent().cmdline())
    os.kill(worker(box), signal.SIGKILL)
    until(lambda: have_ended([fork]))

    refused = box.run("experiment", "show", "nothing", code=1)
    box.start_cold()
    assert box.run("experiment", "show", "nothing", code=1).stderr == refused.stderr
    assert run(box, "cold", GOOD)["cv"] == warm["cv"]
