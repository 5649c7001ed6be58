"""Networks through the real commands: a worker that is killed, status, a spawned fold, and an offline export."""

import made_up_layouts
import pytest
import tiny_networks
from sandbox import until

from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import queue

pytestmark = pytest.mark.thorough

# The first attempt saves a checkpoint in every phase, and hangs after a few steps.
HANGS_ONCE = """
import time
from autokg import toolkit as tk
from autokg.toolkit.networks import training

def hang_once(task):
    if not (marker := task.checkpoints / "begun").exists():
        marker.touch()
        training.CHECKPOINT_SECONDS, report = 0, task.report
        task.report = lambda text: report(text) or text.startswith("epoch 2.") and time.sleep(600)
"""
EVERY_INPUT = """
def fit(train, task):
    hang_once(task)
    parts = [tk.FineTunedText(task, "tiny/bert"), tk.FineTunedImages(task, "tiny/resnet", side=32)]
    parts.append(tk.FineTunedAudio(task, "tiny/whisper"))
    parts = [part.set_params(epochs=4, learning_rate=0.01).fit(train) for part in parts]
    return parts, tk.TabM(task, (8,), 2, rate=0.05).fit(train[["size"]], train["y"])

def predict(model, test, task):
    return (sum(part.predict(test) for part in model[0]) + model[1].predict_proba(test[["size"]])) / 4
"""
ONE_PART = """
def fit(train, task):
    return tk.{}.fit(train)

def predict(model, test, task):
    return model.predict(test)
"""


@pytest.mark.parametrize(
    ("make", "code", "start_method"),
    [
        (tiny_networks.mixed, EVERY_INPUT, "spawn"),
        (made_up_layouts.masks, ONE_PART.format('FineTunedMasks(task, "tiny/resnet", 4, side=32)'), "fork"),
        (made_up_layouts.phrases, ONE_PART.format('FineTunedSpans(task, "tiny/bert", 4)'), "fork"),
    ],
    ids=["text, images, audio and a table", "masks", "spans"],
)
def test_a_network_is_trained_resumed_and_exported(box, tiny, make, code, start_method):
    make(box.base / "download")
    if (installed := tiny_networks.HOME / "packages").exists():
        (box.home / ".local/share/autokg").mkdir(parents=True)
        (box.home / ".local/share/autokg/packages").symlink_to(installed)
    for kind in ("resnet", "bert", "whisper"):
        tiny_networks.put_in_cache(tiny(kind), box.home / ".cache/huggingface/hub", f"tiny/{kind}")
    box.run("init", "tiny", "--data", box.base / "download", "--holdout")
    box.configure(experiment={"start_method": start_method, "cores": 1})
    box.run("experiment", "run", box.write("src/net.py", HANGS_ONCE + code), "--detach")
    # test_finetuning.py resumes each sort by itself.
    if is_killed := "hang_once" in code:
        folder = ExperimentFolder(box.workspace / "models/0001-net")
        until(lambda: "epoch 2." in "".join(folder.statuses()) or folder.result.exists(), seconds=400)
        said = box.run("status").stdout
        assert "fold 0: epoch 2." in said and "loss" in said
        queue.stop_worker(Workspace(box.workspace))
    result = box.json("experiment", "wait", "net", timeout=400)
    assert result["status"] == "scored" and ("resumed at epoch 1." in box.read("models/0001-net/log.txt")) == is_killed
    assert "torch>=2.4" in result["packages"] and result["pretrained"][0].startswith("tiny/")
    exported = box.run("export", "net", "--check", timeout=400).stdout
    assert "trained again" not in exported and "trained for" not in exported and "internet" not in exported
