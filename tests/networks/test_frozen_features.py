"""The parts that use a pretrained model as it is, on tiny networks with random weights."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny_networks
import toolkit_tasks
from PIL import Image, ImageDraw
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from toolkit_tasks import first_fold

from autokg import toolkit as tk
from autokg.base.errors import UserError
from autokg.runtime import weights
from autokg.toolkit import media, pretrained

thorough = pytest.mark.thorough
each_part = pytest.mark.parametrize(("part", "kind"), [(tk.ImageEmbeddings, "resnet"), (tk.TextEmbeddings, "bert")])


def test_importing_the_toolkit_asks_for_no_heavy_library(tmp_path):
    for name in ("torch", "transformers", "tokenizers", "huggingface_hub"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    done = subprocess.run([sys.executable, "-c", "from autokg.toolkit import *"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_missing_library_is_named_with_the_command_that_provides_it(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    train, _, task, _ = first_fold(data, tmp_path)
    for part in (tk.ImageEmbeddings, tk.FineTunedText):
        with pytest.raises(ImportError, match=f"{part.__name__} needs torch.* experiment run --smoke"):
            part(task).fit(train)


@pytest.mark.parametrize(("pixels", "side"), [((8, 8), 64), ((32, 32), 64), ((96, 24), 96), ((900, 600), 224)])
def test_the_input_size_follows_the_images(tmp_path, pixels, side):
    Image.new("L", pixels).save(tmp_path / "one.png")
    assert media.fitting_side(media.usual_size(["", str(tmp_path / "one.png")])[0]) == side


def test_a_scan_of_16_bits_keeps_its_shades(tmp_path):
    Image.fromarray(np.array([[1000, 2000], [3000, 4000]], "uint16")).save(tmp_path / "scan.png")
    pixels, readable = media.opened(str(tmp_path / "scan.png"), (2, 2))
    assert readable and pixels[:, :, 0].tolist() == [[0, 85], [170, 255]]


@pytest.mark.parametrize(
    ("scene", "flips"),
    [("cells", ("horizontal", "vertical", "rotation")), ("horizon", ("horizontal",)), ("arrows", ("vertical",))],
)
def test_only_flips_that_keep_each_class_are_augmentations(scene, flips):
    rng, classes, planes = np.random.RandomState(0), np.arange(600) // 2 % 2, []
    for label in classes:
        image, (x, y) = Image.new("F", (32, 32)), rng.randint(8, 24, 2).tolist()
        if scene == "arrows":
            ImageDraw.Draw(image).polygon([(16, y - 6), (16, y + 6), (31 * int(label), y)], 200)
        else:
            ImageDraw.Draw(image).rectangle((x - 3, y - 3, x + 3, y + 3), 200)
        sky = 80 * (np.arange(32)[:, None] < y) * (scene == "horizon")
        planes.append(np.asarray(image) + sky + rng.normal(0, 5, (32, 32)))
    assert media.safe_flips(np.array(planes)[:, None], np.eye(2)[classes]) == flips


@thorough
@pytest.mark.parametrize(
    ("part", "kind"),
    [
        *((tk.ImageEmbeddings, kind) for kind in ("resnet", "convnext", "vit")),
        *((tk.AudioEmbeddings, kind) for kind in ("whisper", "wav2vec2")),
        (tk.TextEmbeddings, "bert"),
    ],
)
def test_all_folds_and_experiments_share_one_pass(data, tiny, tmp_path, monkeypatch, part, kind):
    monkeypatch.setattr(pretrained, "_CHUNK", 32)
    for number in range(2):
        train, test, task, truth = first_fold(data, tmp_path / str(number), number=number, cache_dir=tmp_path / "cache")
        features = clone(make_pipeline(part(task, model=tiny(kind)), tk.Scaled()))
        predicted = tk.fit_and_predict(tk.Neighbours(task, k=3), train, test, task, features)
        assert roc_auc_score(truth, predicted[: len(truth), 1]) > 0.7
        monkeypatch.setattr(pretrained, "_embed", lambda *_: pytest.fail("the network was run again"))


@thorough
@each_part
def test_new_rows_get_what_they_would_have_got_among_the_old(data, tiny, tmp_path, monkeypatch, part, kind):
    monkeypatch.setattr(pretrained, "_CHUNK", 16)
    train, test, task, _ = first_fold(data, tmp_path)
    fitted = part(task, model=str(shutil.copytree(tiny(kind), tmp_path / "model"))).fit(train)
    whole, few = fitted.transform(test), fitted.transform(test.iloc[[9, 5, 9]])
    assert set(few.dtypes) == {np.dtype("float32")} and not np.allclose(few.iloc[0], few.iloc[1])
    pd.testing.assert_frame_equal(few, whole.iloc[[9, 5, 9]], atol=1e-4)
    assert fitted.transform(test[:0]).shape == (0, whole.shape[1])
    tiny_networks.saved(kind, tmp_path / "model", seed=1)
    assert not np.allclose(fitted.transform(test.iloc[[9, 5, 9]]), few)


@thorough
def test_layers_add_to_the_models_own_pooling_and_pairs_are_compared(data, tiny, tmp_path):
    model, (_, test, task, _) = shutil.copytree(tiny("bert"), tmp_path / "model"), first_fold(data, tmp_path)
    modules = [{"type": f"models.{name}", "path": name} for name in ("Transformer", "Pooling", "Normalize")]
    (model / "modules.json").write_text(json.dumps(modules))
    last, both = (tk.TextEmbeddings(task, model, layers=layers).fit_transform(test).to_numpy() for layers in (1, 2))
    assert np.linalg.norm(last, axis=1) == pytest.approx(1, abs=1e-5)
    assert both.shape[1] == 64 and np.allclose(both[:, 32:], last)
    task.columns["other"] = "text"
    pairs = pd.DataFrame({"said": ["sea ship", "sea ship"], "other": ["sea ship", "fox oak"]})
    cosines = tk.PairEmbeddings(task, model, layers=2).fit_transform(pairs).to_numpy()
    assert cosines[0] == pytest.approx([1, 1], abs=1e-5) and (cosines[1] < 0.99).all()


@thorough
def test_an_image_that_cannot_be_read_gives_missing_values(data, tiny, tmp_path):
    names, task = pd.DataFrame({"picture": ["p0.png", "p1.png", "absent.png", None]}), first_fold(data, tmp_path)[2]
    assert tk.ImageEmbeddings(task, tiny("resnet")).fit_transform(names).isna().mean(axis=1).tolist() == [0, 1, 1, 1]


@thorough
def test_on_macos_torch_runs_in_another_process_than_lightgbm(data, tiny, tmp_path, monkeypatch):
    from joblib.externals.loky import get_reusable_executor

    from autokg.toolkit.networks import embedding

    _, test, task, _ = first_fold(data, tmp_path / "here")
    here = tk.TextEmbeddings(task, tiny("bert")).fit_transform(test)
    monkeypatch.setattr(pretrained, "_RUNS_APART", True)
    monkeypatch.delattr(embedding, "of_texts")
    try:
        apart = tk.TextEmbeddings(first_fold(data, tmp_path / "apart")[2], tiny("bert")).fit_transform(test)
    finally:
        get_reusable_executor(1).shutdown()
    pd.testing.assert_frame_equal(here, apart)


@thorough
@each_part
def test_a_wrong_model_or_column_is_named(data, tiny, tmp_path, part, kind):
    model, (_, test, task, _) = shutil.copytree(tiny(kind), tmp_path / "model"), first_fold(data, tmp_path)
    with pytest.raises(ValueError, match=r"found no \w+ column"):
        part(task, model).fit(test[["id"]])
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        part(task, tmp_path / "absent").fit_transform(test)
    shutil.copy(tiny("whisper") / "model.safetensors", model)
    with pytest.raises(UserError, match=r"could not load .*model: its weights lack"):
        part(task, model).fit_transform(test)
    (model / "model.safetensors").write_text("half a download")
    with pytest.raises(UserError, match=r"could not load .*model"):
        part(task, model).fit_transform(test)


@thorough
@pytest.mark.parametrize("name", ["awkward", "two values"])
def test_tabicl_predicts_from_its_context_with_a_random_checkpoint(tiny, tmp_path, name):
    import torch
    from tabicl._model.tabicl import TabICL

    data = toolkit_tasks.TASKS[name](tmp_path / "download")
    train, test, task, _ = first_fold(data, tmp_path)
    config = {"max_classes": 10 * bool(task.classes), "num_quantiles": 99, "embed_dim": 16, "col_num_inds": 4}
    config |= {f"{stage}_{size}": 1 for stage in ("col", "row", "icl") for size in ("num_blocks", "nhead")}
    state = {key: one + 0.1 * torch.randn_like(one) for key, one in TabICL(**config).state_dict().items()}
    torch.save({"config": config, "state_dict": state}, tmp_path / "tiny.ckpt")
    model = tk.TabICL(task, tmp_path / "tiny.ckpt", members=1, rows=50)
    first, second = (tk.fit_and_predict(model, rows, test[:9], task) for rows in (train[:80], train[80:]))
    assert data.form.check(first, 9).std(axis=0).all() and not np.allclose(first, second)


@thorough
def test_chronos_forecasts_each_series_at_its_own_level(tiny, tmp_path):
    from chronos.chronos_bolt import ChronosBoltModelForForecasting
    from transformers import T5Config

    config = T5Config(vocab_size=2, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
    config.chronos_pipeline_class, config.initializer_factor = "ChronosBoltPipeline", 0.05
    config.chronos_config = {"context_length": 64, "prediction_length": 64, "quantiles": [n / 10 for n in range(1, 10)]}
    config.chronos_config |= {"input_patch_size": 16, "input_patch_stride": 16, "use_reg_token": True}
    ChronosBoltModelForForecasting(config).save_pretrained(tmp_path / "model")
    train, test, task, truth = first_fold(toolkit_tasks.sales(tmp_path / "download"), tmp_path, number=2)
    features = make_pipeline(tk.TableFeatures(task), tk.Series(task))
    values = tk.fit_and_predict(tk.Chronos(task, tmp_path / "model"), train, test, task, features)[: len(truth)]
    assert values == pytest.approx(truth, rel=0.35) and len(np.unique(values)) > 20


@pytest.fixture
def hub(tiny, monkeypatch, tmp_path):
    """Points the hub's client at a port of this machine, which takes calls and never answers."""
    from huggingface_hub import constants

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("AUTOKG_DOWNLOADS")

    def move_to(port):
        template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        move_to(silent.getsockname()[1])
        yield SimpleNamespace(cache=tmp_path / "hub", move_to=move_to)


@thorough
def test_a_silent_hub_is_an_error_unless_the_model_was_downloaded_before(data, tiny, tmp_path, monkeypatch, hub):
    _, test, task, _ = first_fold(data, tmp_path)
    monkeypatch.setattr(weights, "_HUB_SECONDS", 0.2)
    with pytest.raises(UserError, match=r"could not get some/model: the model hub cannot be reached.*\n.*its folder"):
        tk.TextEmbeddings(task, "some/model").fit_transform(test)
    tiny_networks.put_in_cache(tiny("bert"), hub.cache, "some/model")
    assert len(tk.TextEmbeddings(task, "some/model").fit_transform(test)) == len(test)


@thorough
def test_a_name_that_the_hub_does_not_know(hub):
    class Refusal(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        hub.move_to(server.server_port)
        with pytest.raises(UserError, match="the hub does not offer it"):
            weights.require_hub("some/typo")


def test_a_timm_model_gets_its_fixed_size_and_needs_no_intermediate_maps(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from autokg.toolkit.networks import embedding, encoders

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1), torch.nn.Flatten())
    blueprint = {"config": {"pretrained_cfg": {"fixed_input_size": True, "input_size": [3, 80, 96]}}}
    monkeypatch.setattr(encoders, "built", lambda *_: model)
    monkeypatch.setattr(encoders, "blueprint", lambda _: blueprint | {"preprocessing": {}})
    stripes = np.tile(np.uint8([0, 255]), (80, 48))
    Image.fromarray(stripes).save(tmp_path / "a.png")
    (features,) = embedding.of_images(tmp_path, 0, 1, [str(tmp_path / "a.png")], 64)
    assert abs(np.corrcoef(features, stripes.ravel())[0, 1]) > 0.999
