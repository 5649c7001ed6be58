"""A fine-tuned network on the stand-in: the libraries of Kaggle's image, and the installed torch for Kaggle's."""

import os

import pytest
import tiny_networks
from standins import kaggle_machine
from standins.kaggle_server import SLUG, TOKEN, Kaggle

NETWORK = """
from autokg import toolkit as tk

def fit(train, task):
    return tk.FineTunedText(task, "tiny/bert", epochs=6, learning_rate=0.01).fit(train)

def predict(model, test, task):
    return model.predict(test)
"""


@pytest.mark.thorough
@pytest.mark.skipif(not os.environ.get("TEST_NETWORK_ON_KAGGLE"), reason="slow: set TEST_NETWORK_ON_KAGGLE=1")
def test_a_network_trains_on_kaggle_passes_its_audit_and_scores_offline(box, monkeypatch):
    if not (packages := tiny_networks.package_folder()):
        pytest.skip("`python tests/tiny_networks.py` installs torch")
    monkeypatch.syspath_prepend(packages)
    tiny_networks.put_in_cache(
        tiny_networks.saved("bert", box.base / "bert"), box.home / ".cache/huggingface/hub", "tiny/bert"
    )
    (box.home / ".local/share/autokg").mkdir(parents=True)
    (box.home / ".local/share/autokg/packages").symlink_to(packages.parent)
    kaggle = Kaggle(tiny_networks.mixed(box.base / "download"), box.base / "kaggle")
    kaggle.python, kaggle.competition["isKernelsSubmissionsOnly"] = kaggle_machine.image(), True
    kaggle.variables["PYTHONPATH"] = str(kaggle_machine.beyond_image(packages, box.base / "torch"))
    box.env |= {**kaggle.env, "KAGGLE_API_TOKEN": TOKEN, "AUTOKG_BACK_OFF_MS": "300"}
    try:
        box.run("init", SLUG, "--holdout")
        box.configure(kaggle={"gpu_hours": 1}, audit={"long_fold_minutes": 1000})
        trained = box.json("experiment", "run", box.write("src/net.py", NETWORK), timeout=900)
        sent = box.json("submit", "--time-limit", "15m", timeout=900)
    finally:
        kaggle.close()
    assert trained["on_kaggle"] and trained["cv"] > 0.9 and box.json("experiment", "show", "net")["audit"] == "replayed"
    assert sent["board"] > 0.9 and sent["warnings"] == [] and sent["run_time"]["accelerator"] == "NvidiaTeslaT4"
    # The pretrained model went up once, and the notebook used the weights that came back.
    assert len(kaggle.datasets) == 2 and "trained" not in kaggle.sessions[-1].log
