"""The pretrained parts. Where their extras are installed, they run tiny networks with random weights."""

import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import understood, write
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from autokg import toolkit as tk
from autokg.base.errors import UserError
from autokg.contest.folds import Folds
from autokg.runtime import fold_inputs, weights
from autokg.runtime.task import Task
from autokg.toolkit import pretrained

WORDS = ["sea", "ship", "wind", "fox", "wood", "oak"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Both the picture and the words give the label away."""
    folder, random = tmp_path_factory.mktemp("mixed") / "download", np.random.RandomState(0)
    (folder / "images").mkdir(parents=True)
    for n in range(80):
        stripes = np.tile(random.randint(255, size=(1, 20, 3)), (20, 1, 1)).astype("uint8")
        Image.fromarray(stripes if n % 3 else stripes.transpose(1, 0, 2)).save(folder / "images" / f"{n}.png")
    (folder / "images/1.png").write_text("damaged")
    table = pd.DataFrame(
        {
            "id": range(100, 180),
            "picture": [f"{n}.png" for n in range(80)],
            "said": [" ".join(random.choice(WORDS[:3] if n % 3 else WORDS[3:], 8)) for n in range(80)],
            "y": [int(n % 3 > 0) for n in range(80)],
        }
    )
    return understood(write(folder, table, overview="AUC"))


def one_fold(data, folder, number=0):
    folds = Folds.make(data)
    train, test = fold_inputs.frames(data, folds, number)
    real = np.arange(len(test)) >= len(test) - len(data.test)
    task = Task(
        data, fold=number, real_test=real, threads=1, seconds=600, folder=folder,
        shared=folder / f"experiment-{number}", cache_dir=folder / "cache",
    )  # fmt: skip
    return train, test, task, data.truth[folds.rows(number)[1]]


def tiny_timm(folder, seed=0):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    torch.manual_seed(seed)
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder


def tiny_encoder(folder, seed=0):
    pytest.importorskip("sentence_transformers")
    import torch
    import transformers

    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=5 + len(WORDS), **sizes)).save_pretrained(folder)
    return folder


each_part = pytest.mark.parametrize(
    ("part", "tiny"), [(tk.ImageEmbeddings, tiny_timm), (tk.TextEmbeddings, tiny_encoder)], ids=["images", "text"]
)


def test_importing_the_toolkit_asks_for_no_heavy_library(tmp_path):
    for name in ("torch", "timm", "sentence_transformers", "huggingface_hub"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    done = subprocess.run([sys.executable, "-c", "from autokg.toolkit import *"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("part", "package"), [(tk.ImageEmbeddings, "timm"), (tk.TextEmbeddings, "sentence-transformers")]
)
def test_a_missing_library_is_named_with_the_command_that_installs_it(data, tmp_path, monkeypatch, part, package):
    monkeypatch.setitem(sys.modules, package.replace("-", "_"), None)
    _, test, task, _ = one_fold(data, tmp_path)
    with pytest.raises(ImportError, match=f"{part.__name__} needs {package}.* experiment run --smoke"):
        part(task).fit(test)


@pytest.mark.parametrize(("pixels", "side"), [((8, 8), 64), ((32, 32), 64), ((96, 24), 96), ((900, 600), 224)])
def test_the_input_size_follows_the_images(tmp_path, pixels, side):
    Image.new("L", pixels).save(tmp_path / "one.png")
    assert pretrained._fitting_side(["", str(tmp_path / "one.png")]) == side


def test_a_scan_of_16_bits_keeps_its_shades(tmp_path):
    Image.fromarray(np.array([[1000, 2000], [3000, 4000]], "uint16")).save(tmp_path / "scan.png")
    pixels, readable = pretrained._opened(str(tmp_path / "scan.png"), (2, 2))
    assert readable and pixels[:, :, 0].tolist() == [[0, 85], [170, 255]]


@each_part
def test_all_folds_and_experiments_share_one_pass(data, tmp_path, monkeypatch, part, tiny):
    model = tiny(tmp_path / "model")
    monkeypatch.setattr(pretrained, "_CHUNK", 32)
    for number in range(2):
        train, test, task, truth = one_fold(data, tmp_path, number)
        features = clone(make_pipeline(part(task, model=model), tk.Scaled()))
        predicted = tk.fit_and_predict(tk.Linear(task), train, test, task, features)
        assert roc_auc_score(truth, predicted[: len(truth), 1]) > 0.85
        monkeypatch.setattr(part, "_load", lambda *_, **__: pytest.fail("the network was loaded again"))


@each_part
def test_new_rows_get_what_they_would_have_got_among_the_old(data, tmp_path, monkeypatch, part, tiny):
    monkeypatch.setattr(pretrained, "_CHUNK", 16)
    train, test, task, _ = one_fold(data, tmp_path)
    fitted = part(task, model=str(tiny(tmp_path / "model"))).fit(train)
    whole, few = fitted.transform(test), fitted.transform(test.iloc[[9, 5, 9]])
    assert set(few.dtypes) == {np.dtype("float32")} and not np.allclose(few.iloc[0], few.iloc[1])
    pd.testing.assert_frame_equal(few, whole.iloc[[9, 5, 9]], atol=1e-4)
    assert fitted.transform(test[:0]).shape == (0, whole.shape[1])
    tiny(tmp_path / "model", seed=1)
    assert not np.allclose(fitted.transform(test.iloc[[9, 5, 9]]), few)


def test_an_image_that_cannot_be_read_gives_missing_values(data, tmp_path):
    task, model = one_fold(data, tmp_path)[2], tiny_timm(tmp_path / "model")
    names = pd.DataFrame({"picture": ["0.png", "1.png", "absent.png", None]})
    assert tk.ImageEmbeddings(task, model).fit_transform(names).isna().mean(axis=1).tolist() == [0, 1, 1, 1]


def test_a_network_with_a_fixed_input_size_gets_that_size(data, tmp_path):
    timm = pytest.importorskip("timm")
    net = timm.create_model("test_vit")
    timm.models.save_for_hf(net, tmp_path / "model", safe_serialization=True)
    _, test, task, _ = one_fold(data, tmp_path)
    assert tk.ImageEmbeddings(task, tmp_path / "model").fit_transform(test[:2]).shape == (2, net.num_features)


@each_part
def test_a_wrong_model_or_column_is_named(data, tmp_path, part, tiny):
    model, (_, test, task, _) = tiny(tmp_path / "model"), one_fold(data, tmp_path)
    with pytest.raises(ValueError, match=r"found no \w+ column"):
        part(task, model).fit(test[["id"]])
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        part(task, tmp_path / "absent").fit_transform(test)
    (model / "model.safetensors").write_text("half a download")
    with pytest.raises(UserError, match=r"could not load .*model"):
        part(task, model).fit_transform(test)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Points the hub's client at a port of this machine, which takes calls and never answers."""
    constants = pytest.importorskip("huggingface_hub").constants
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    monkeypatch.delenv("AUTOKG_DOWNLOADS")

    def move_to(port):
        template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        move_to(silent.getsockname()[1])
        yield SimpleNamespace(cache=tmp_path / "hub", move_to=move_to)


@each_part
def test_a_silent_hub_is_an_error_unless_the_model_was_downloaded_before(data, tmp_path, monkeypatch, hub, part, tiny):
    model, (_, test, task, _) = tiny(tmp_path / "model"), one_fold(data, tmp_path)
    monkeypatch.setattr(weights, "_HUB_SECONDS", 0.2)
    with pytest.raises(UserError, match=r"could not get some/model: the model hub cannot be reached.*\n.*its folder"):
        part(task, "some/model").fit_transform(test)
    downloaded, commit = hub.cache / "models--some--model", "a" * 40
    for name in ("refs", "snapshots"):
        (downloaded / name).mkdir(parents=True)
    (downloaded / "refs/main").write_text(commit)
    model.rename(downloaded / "snapshots" / commit)
    assert len(part(task, "some/model").fit_transform(test)) == len(test)


def test_a_name_that_the_hub_does_not_know(hub):
    class Refusal(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        hub.move_to(server.server_port)
        with pytest.raises(UserError, match="the hub does not offer it"):
            weights.require_hub("some/typo")
