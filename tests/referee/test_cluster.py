"""Folds on a real Ray cluster of two nodes, which cannot see the workspace and have no network but loopback."""

import secrets
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager, suppress

import made_up_shapes as shapes
import namespaces
import numpy as np
import psutil
import pytest
import samples
from sandbox import until
from trials import GOOD, experiment, run

ADDRESS = "127.0.0.1:6399"
# The first makes Ray take loopback for its own address. The others spare it work.
SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "15",
}
NODE = """
import sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams

address, is_head, temporary = sys.argv[1], sys.argv[2] == "head", sys.argv[3]
own = {"gcs_server_port": int(address.partition(":")[2]), "no_monitor": True} if is_head else {"gcs_address": address}
settings = RayParams(
    node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, object_store_memory=80 << 20, temp_dir=temporary,
    include_dashboard=False, include_log_monitor=False, dashboard_agent_listen_port=0, **own,
)
Node(settings, head=is_head, shutdown_at_exit=False, spawn_reaper=False)
print("ready", flush=True)
time.sleep(3600)
"""
METRIC = """
def score(solution, submission, row_id_column_name):
    return float(((solution["y"] - submission["y"]) ** 2).mean())
"""
TRAVELLER = """
import numpy as np
import os, time
from autokg.base.workspace import home
import shapes

def fit(train, task):
    node = os.environ.get("NODE", "here")
    assert "NODE_API_KEY" not in os.environ
    print(f"fold {task.fold} on {node}", flush=True)
    token = task.once("token", lambda: f"{node} {os.getpid()}")
    print(f"token {token}", flush=True)
    (task.artifacts / f"{task.fold}.txt").write_text(f"token {token}")
    if node != "here":
        print(f"{node} holds {task.path('towns').stat().st_ctime_ns}", flush=True)
        while node == "second" or not (home() / "go").exists():
            time.sleep(0.05)
    return {"weight": task.table("towns")["size"].sum() / 30, "mean": train.y.mean()}

def predict(model, test, task):
    return shapes.mixed(task.oof("good")[1]["good"], model["mean"], model["weight"])
"""


class Cluster:
    def __init__(self, box, enter, temporary):
        self.box, self.enter, self.temporary, self.nodes = box, enter, temporary, {}

    def start(self, name):
        home = self.box.base / name
        home.mkdir()
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.box.workspace]
        node = self.nodes[name] = subprocess.Popen(
            [*self.enter, *hide, sys.executable, "-c", NODE, ADDRESS, name, self.temporary],
            env={**self.box.env, "AUTOKG_HOME": str(home), "NODE": name, "NODE_API_KEY": "made-up"},
            stdout=subprocess.PIPE, text=True,
        )  # fmt: skip
        assert "ready\n" in iter(node.stdout.readline, "")

    def lose(self, name):
        with self.nodes.pop(name) as node:
            for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@contextmanager
def cluster_beside(box):
    box.allow("unshare", "mount")
    box.env |= SETTINGS
    (box.home / ".ray").mkdir()
    (box.home / ".ray/auth_token").write_text(secrets.token_hex(32))
    # Ray's sockets need a shorter path than a test's folder has.
    with namespaces.apart(box) as enter, tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as temporary:
        cluster = Cluster(box, enter, temporary)
        try:
            yield cluster
        finally:
            box.close()
            for name in list(cluster.nodes):
                cluster.lose(name)


@pytest.mark.thorough
def test_a_cluster_gets_the_local_scores_and_survives_losing_a_node(box):
    pytest.importorskip("ray")
    (box.base / "miss.py").write_text(METRIC)
    samples.init(box, "--folds", 2, "--metric", box.base / "miss.py", "--direction", "minimize", rows=4000)
    box.write("data/external/towns.csv", "town,size\nAyr,1\nBern,2\n")
    box.write("src/shapes.py", "def mixed(one, other, share):\n    return (1 - share) * one + share * other\n")
    box.write("src/traveller.py", TRAVELLER)
    with cluster_beside(box) as cluster:
        run(box, "good", GOOD)
        here = box.json("experiment", "run", "src/traveller.py")

        box.configure(experiment={"ray_address": ADDRESS})
        refused = box.run("experiment", "run", "src/traveller.py", code=1).stderr
        assert f"no Ray cluster answers at {ADDRESS}" in refused and "0003-traveller stays queued" in refused
        cluster.start("head")
        cluster.start("second")
        folder = box.workspace / "models/0003-traveller"
        log = folder / "log.txt"
        until(lambda: log.exists() and all(f"{name} holds" in log.read_text() for name in ("head", "second")), 180)
        cluster.lose("second")
        (box.base / "head/go").touch()
        there = box.json("experiment", "wait", "3")

    assert (there["cv"], there["fold_scores"], there["stacked_on"]) == (here["cv"], here["fold_scores"], ["0001-good"])
    for name in ("oof.npy", "test.npy"):
        assert np.array_equal(np.load(folder / name), np.load(box.workspace / "models" / here["id"] / name))
    folds, lines = range(len(there["fold_scores"])), log.read_text().splitlines()
    assert sorted(line for line in lines if line.endswith("on head")) == [f"fold {fold} on head" for fold in folds]
    assert len({line for line in lines if line.startswith("head holds")}) == 1, "the table was shipped twice"
    tokens = [line for line in lines if line.startswith("token")]
    assert len(tokens) == 3 and len(set(tokens)) == 1, "the two nodes did not agree"
    assert {(folder / f"artifacts/{fold}.txt").read_text() for fold in folds} == set(tokens)
    assert all((folder / f"artifacts/saved/fold-{fold}.pkl").exists() for fold in folds)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["IMAGE_LABELS", "TOUR"])
def test_a_task_files_items_and_best_solution_reach_a_node_from_linked_data(box, name):
    pytest.importorskip("ray")
    shape = getattr(shapes, name)
    folder, task = shape.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task, "--link", "--holdout")
    on_node = 'import os\nassert os.environ["NODE"] == "head"\n'
    with cluster_beside(box) as cluster:
        here = shapes.run(box, "here", shape.experiment)
        box.configure(experiment={"ray_address": ADDRESS})
        cluster.start("head")
        body = "return task.best()" if name == "TOUR" else textwrap.dedent(shape.experiment)
        assert shapes.run(box, "there", on_node + body)["cv"] == here["cv"]


@pytest.mark.thorough
def test_failures_and_cancelling_on_a_cluster_and_the_loss_of_all_of_it(box):
    pytest.importorskip("ray")
    samples.init(box, "--folds", 2, rows=4000)
    box.configure(experiment={"ray_address": ADDRESS})
    with cluster_beside(box) as cluster:
        cluster.start("head")
        failed = run(box, "bad", "print('so far'); return 1 / 0", code=1)
        assert "ZeroDivisionError" in failed["traceback"] and "so far" in box.read("models/0001-bad/log.txt")

        endless = "print(os.getpid(), flush=True)\nwhile 'NODE' in os.environ: time.sleep(0.1)\n" + GOOD
        for identity in ("0002-endless", "0003-endless"):
            run(box, "endless", endless, "--detach")
            log = box.workspace / "models" / identity / "log.txt"
            fold = int(until(lambda log=log: log.exists() and log.read_text()))
            if identity == "0002-endless":
                box.run("experiment", "cancel", identity)
                until(lambda fold=fold: not psutil.pid_exists(fold) or psutil.Process(fold).status() == "zombie")
        cluster.lose("head")
        assert "0003-endless stays queued" in box.run("experiment", "wait", code=1).stderr
        box.configure(experiment={"ray_address": None})
        assert box.json("experiment", "wait", "3")["status"] == "scored"


@pytest.mark.thorough
def test_a_missing_extra_or_a_bad_address_is_named(box):
    samples.init(box, "--folds", 2)
    (box.base / "hiding").mkdir()
    (box.base / "hiding/sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    box.env["PYTHONPATH"] = str(box.base / "hiding")
    box.configure(experiment={"ray_address": "127.0.0.1"})
    assert "should be HOST:PORT" in box.run("experiment", "run", experiment(box, "good", GOOD), code=1).stderr
    box.configure(experiment={"ray_address": ADDRESS})
    assert "autokg[ray]" in box.run("experiment", "wait", code=1).stderr
    assert "held up: experiment.ray_address is set" in box.run("experiment", "show", "1").stdout
    assert run(box, "good", GOOD, "--smoke")["status"] == "scored"
