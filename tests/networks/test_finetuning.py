"""Fine-tuning of tiny networks: each sort learns, resumes after a kill, and predicts the same once it is saved."""

import itertools

import made_up_layouts
import numpy as np
import pandas as pd
import pytest
import tiny_networks
from samples import understood, write
from sklearn.pipeline import make_pipeline
from toolkit_tasks import first_fold

from autokg import toolkit as tk
from autokg.contest.metrics import formulas
from autokg.runtime import saved_models
from autokg.runtime.task import Task
from autokg.toolkit import needs
from autokg.views import examples

pytestmark = pytest.mark.thorough


class Killed(BaseException):
    pass


def score(data, values, test, truth):
    values = data.form.check(values, len(test))[: len(truth)]
    if data.form.is_numeric:
        return formulas.score(data.competition.scoring, truth, data.form.answers(values))
    return data.items.score(data.numbers(test)[: len(truth)], values)


def made(make, folder, **options):
    make(folder / "download", **options)
    return understood(folder / "download")


def same(first, second):
    return all(np.array_equal(one, other) for one, other in zip(first, second, strict=True))


def kill_at(monkeypatch, step):
    from autokg.toolkit.networks import training

    take_step, steps = training._Trainer._take_step, itertools.count()

    def step_or_die(*arguments):
        if next(steps) == step:
            raise Killed
        take_step(*arguments)

    monkeypatch.setattr(training._Trainer, "_take_step", step_or_die)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    return lambda: monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 60)


SORTS = {
    "images": (tk.FineTunedImages, "resnet", None, {"side": 32, "epochs": 12}, 0.9),
    "text": (tk.FineTunedText, "bert", None, {"epochs": 6}, 0.9),
    "audio": (tk.FineTunedAudio, "whisper", None, {"epochs": 4}, 0.9),
    "masks": (tk.FineTunedMasks, "resnet", made_up_layouts.masks, {"side": 32, "epochs": 14}, 0.55),
    "spans": (tk.FineTunedSpans, "bert", made_up_layouts.phrases, {"epochs": 8}, 0.35),
}


@pytest.mark.parametrize("sort", SORTS)
def test_it_learns_resumes_exactly_and_loads_without_its_model(data, tiny, tmp_path, monkeypatch, capsys, sort):
    part, kind, make, options, least = SORTS[sort]
    data = made(make, tmp_path) if make else data

    def fitted(name):
        train, test, task, truth = first_fold(data, tmp_path / name, seconds=1e6)
        return part(task, tiny(kind), learning_rate=0.01, batch=16, **options).fit(train), test, truth

    model, test, truth = fitted("whole")
    values = model.predict(test)
    assert score(data, values, test, truth) > least
    with_fewer_checkpoints = kill_at(monkeypatch, 5)
    with pytest.raises(Killed):
        fitted("killed")
    with_fewer_checkpoints()
    assert same(values, fitted("killed")[0].predict(test)) and "resumed at epoch" in capsys.readouterr().out
    model.model = "no/where"
    stored = saved_models.path(folder := tmp_path / "models/1", 0)
    assert saved_models.keep(model, folder, 0) is None and b"torch." not in stored.read_bytes()
    with stored.open("rb") as file:
        assert same(values, saved_models.restore(file, model.task, tmp_path).predict(test))


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_the_first_layers_keep_their_pretrained_weights_and_statistics(data, tiny, tmp_path, kind):
    def fitted(frozen):
        train, _, task, _ = first_fold(data, tmp_path / str(frozen), seconds=1e6)
        model = tk.FineTunedImages(task, tiny(kind), epochs=1, learning_rate=0.01, side=32, frozen=frozen)
        return [one for name, one in model.fit(train).weights_.items() if name.startswith("encoder.")]

    pretrained, usual, whole = map(fitted, (1, None, 0))
    assert same(pretrained[:6], usual[:6]) and not same(pretrained, usual) and not same(pretrained[:6], whole[:6])
    with pytest.raises(ValueError, match="frozen must be a share"):
        fitted(6)


def test_the_schedule_ends_with_the_time_and_is_repeated_with_plenty(data, tiny, tmp_path, monkeypatch, capsys):
    def predicted(name, **more):
        train, test, task, _ = first_fold(data, tmp_path / name, **more)
        return tk.FineTunedText(task, tiny("bert"), epochs=10_000, learning_rate=0.01).fit(train).predict(test), task

    clock = itertools.count(20_000, -100)
    with monkeypatch.context() as patch:
        patch.setattr(Task, "seconds_left", property(lambda _: next(clock)))
        rushed, task = predicted("rushed")
    assert 0 <= next(clock) < 2000 and "of the 10000 that more time would allow" in capsys.readouterr().out
    (steps,) = task.choices.values.values()
    assert 50 < sum(steps) < 150 and any(steps[-10:])
    assert same(rushed, predicted("repeated", seconds=1e6, earlier=task.choices)[0])


def test_passes_shrink_when_memory_runs_out_and_the_gradient_stays(data, tiny, tmp_path, monkeypatch, capsys):
    from autokg.toolkit.networks import language

    def predicted(name):
        train, test, task, _ = first_fold(data, tmp_path / name, seconds=1e6)
        return tk.FineTunedText(task, tiny("bert"), epochs=2, learning_rate=0.01).fit(train).predict(test)

    def forward(self, tokens, whole=language.TextEncoder.forward):
        if len(tokens) > 9:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return whole(self, tokens)

    roomy = predicted("roomy")
    monkeypatch.setattr(language.TextEncoder, "forward", forward)
    assert predicted("tight") == pytest.approx(roomy, abs=0.01) and "out of memory, so" in capsys.readouterr().out


@pytest.mark.parametrize("sort", SORTS)
def test_mixed_precision_trains_each_sort(data, tiny, tmp_path, monkeypatch, sort):
    import torch

    from autokg.toolkit.networks import devices

    monkeypatch.setattr(devices, "half_precision", lambda _: torch.bfloat16)
    part, kind, make, options, _ = SORTS[sort]
    data = made(make, tmp_path) if make else data
    train, test, task, _ = first_fold(data, tmp_path)
    values = part(task, tiny(kind), **options | {"epochs": 1}).fit(train[:8]).predict(test[:4])
    assert len(data.form.check(values, 4)) == 4


@pytest.mark.parametrize(
    ("overview", "targets", "bound"),
    [("RMSLE", ["price"], 0.35), ("MAE", ["level", "price"], 25), ("quadratic weighted kappa", ["level"], 0.9)],
)
def test_a_pair_of_texts_gives_values_and_ordered_classes(tiny, tmp_path, overview, targets, bound):
    rng, words = np.random.RandomState(0), np.array(tiny_networks.WORDS)
    first, second = rng.randint(2, size=(2, 200))
    texts = [[" ".join(rng.choice(words[3 * at :][:3], 8)) for at in side] for side in (first, second)]
    table = pd.DataFrame({"id": range(200), "asked": texts[0], "given": texts[1]})
    values = {"level": 2 * first + second, "price": 20 * np.exp(2 * first + second + 0.05 * rng.rand(200))}
    table = table.assign(**{name: values[name] for name in targets})
    data = understood(write(tmp_path / "download", table, targets, overview=overview))
    train, test, task, truth = first_fold(data, tmp_path, seconds=1e6)
    model = tk.FineTunedText(task, tiny("bert"), epochs=10, learning_rate=0.01, batch=16).fit(train)
    assert data.competition.scoring.sign * (score(data, model.predict(test), test, truth) - bound) > 0


@pytest.mark.parametrize("count", [5, 40])
def test_tags_as_columns_and_as_dictionaries(tiny, tmp_path, count):
    data = made(made_up_layouts.tags, tmp_path, count=count, inputs="images", rows=320)
    train, test, task, _ = first_fold(data, tmp_path, seconds=1e6)
    model = tk.FineTunedImages(task, tiny("vit"), epochs=1, side=64).fit(train)
    values = data.form.check(model.predict(test), len(test))
    assert (task.kind == "opaque") == (count == 40) and "horizontal" not in model.flips_
    rate = np.mean([[*row.values()] for row in values.flat] if count == 40 else values)
    assert rate == pytest.approx(2 / count, rel=0.3)


def test_a_long_text_is_read_in_windows_that_cover_it(tiny, tmp_path):
    data = made(made_up_layouts.phrases, tmp_path)
    train, test, task, _ = first_fold(data, tmp_path, seconds=1e6)
    model = tk.FineTunedSpans(task, tiny("bert"), epochs=12, learning_rate=0.01, tokens=20).fit(train)
    text = "the long road " * 30 + "wonderful no1" + " over hills" * 5
    (chances,) = model.predict(test[:1].assign(text=text, mood="glad"))
    assert len(chances) == len(text) and chances[text.index("wonderful")] > 0.5
    assert [len(one) for one in model.predict(test[:2].assign(text=["", " "]))] == [0, 1]


@pytest.mark.parametrize("overview", ["AUC", "RMSE"])
def test_tabm_stops_early_and_resumes_exactly(tiny, tmp_path, monkeypatch, capsys, overview):
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"id": range(400), "a": rng.normal(size=400), "b": rng.normal(size=400)})
    y = table.a * table.b + 0.3 * rng.normal(size=400)
    table["y"] = (y > 0).astype(int) if overview == "AUC" else 100 + y
    data = understood(write(tmp_path / "download", table, overview=overview))

    def predicted(name):
        train, test, task, truth = first_fold(data, tmp_path / name, seconds=1e6)
        model, features = (
            tk.TabM(task, (32, 32), members=4, rate=0.02),
            make_pipeline(tk.TableFeatures(task), tk.Scaled()),
        )
        return (values := tk.fit_and_predict(model, train, test, task, features)), score(data, values, test, truth)

    values, result = predicted("whole")
    assert (result > 0.75 if overview == "AUC" else result < 0.6) and "epoch 200" not in capsys.readouterr().out
    with_fewer_checkpoints = kill_at(monkeypatch, 40)
    with pytest.raises(Killed):
        predicted("killed")
    with_fewer_checkpoints()
    assert same(values, predicted("killed")[0]) and "resumed at epoch" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["finetuning_experiment", "torch_experiment"])
def test_the_examples_name_their_needs_and_run(data, tiny, tmp_path, monkeypatch, name):
    text, module = examples.source(name).replace("epochs=20", "epochs=1").replace("128, 10", "32, 1"), {}
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    tiny_networks.put_in_cache(tiny("resnet"), tmp_path / "hub", *needs.of([text]).models)
    exec(text, module)
    train, test, task, _ = first_fold(data, tmp_path)
    if "fit" in module:
        values = module["predict"](module["fit"](train, task), test, task)
    else:
        values = module["fit_predict"](train, test, task)
    assert data.form.check(values, len(test)).std(axis=0).all()
