"""Autopilot's first moves on weights, deep images, unspaced text, far targets and many classes."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import people, understood, write
from toolkit_tasks import first_fold

from autokg.agents.autopilot import moves, source
from autokg.agents.autopilot.recipe import TaskProfile
from autokg.contest.folds import Folds
from autokg.referee.blending import selection
from autokg.referee.blending.blend import Blender
from autokg.referee.scorer import Scorer

random = np.random.RandomState(0)


def validated(data, folder, name=None):
    """The first fold's predictions for its validation rows, and their truth. Without a name, the baseline's."""
    profile, module = TaskProfile(data.competition), {}
    move = next(move for move in moves.suited(profile) if name in (None, move.name))
    train, test, task, truth = first_fold(data, folder)
    exec(source.written(move, profile), module)
    return data.form.check(module["fit_predict"](train, test, task), len(test))[: len(truth)], truth


@pytest.mark.parametrize("name", ["booster", "linear", "linear_booster"])
def test_models_are_fitted_with_the_metrics_weights(tmp_path, name):
    table, score = people()
    is_heavy = random.rand(400) < 0.3
    table = table.assign(mass=np.where(is_heavy, 50, 1), y=score + 10 * is_heavy)
    data = understood(write(tmp_path / "d", table, ["y", "mass"], "weighted RMSE, by `mass`", {"y": 0}))
    values, truth = validated(data, tmp_path, name)
    assert values.mean() - truth.mean() > 5


@pytest.mark.parametrize(("level", "unit"), [(1.7e9, 1), (0, 1e-9), (3e15, 1e3)])
def test_a_large_level_or_a_tiny_unit_costs_no_precision(tmp_path, level, unit):
    table, score = people()
    data = understood(write(tmp_path / "d", table.assign(y=level + unit * score), overview="RMSE"))
    values, truth = validated(data, tmp_path)
    assert np.sqrt(((values - truth) ** 2).mean()) < 0.9 * unit
    assert not data.form.is_close(values, values + 0.01 * unit)

    scorer = Scorer(data, Folds.make(data))
    errors = {"near": 1, "far": 2}
    oof = {name: data.truth + size * unit * random.normal(size=scorer.oof_shape) for name, size in errors.items()}
    blender = Blender(scorer)
    assert blender.fit(oof.get, [[*oof]] * len(blender.splits))[0]["near"] == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("form", ["16 bits", "12 bits", "float", "alpha"])
def test_images_keep_their_contrast_at_any_depth(tmp_path, form):
    (tmp_path / "d").mkdir()
    table = pd.DataFrame(
        {"id": [f"{n}.{'tif' if form == 'float' else 'png'}" for n in range(80)], "y": [0, 0, 1, 1, 1] * 16}
    )
    for name, label in table.to_numpy():
        pixels = 0.1 + 0.4 * random.rand(16, 16) + 0.4 * label * (np.arange(16) < 5)
        stored = {
            "16 bits": (pixels * 65535).astype("uint16"),
            "12 bits": (pixels * 4095).astype("uint16"),
            "float": pixels.astype("float32"),
            "alpha": np.dstack([np.zeros((16, 16, 3)), 255 * pixels]).astype("uint8"),
        }
        Image.fromarray(stored[form]).save(tmp_path / "d" / name)
    values, truth = validated(understood(write(tmp_path / "d", table, overview="AUC")), tmp_path, "linear")
    assert (values.argmax(axis=1) == truth).all()


@pytest.mark.parametrize(
    ("letters", "telling", "length"),
    [([*map(chr, range(0x4E00, 0x4E80))], ["差劲", "很好"], 15), ("กขคงจฉชซญด", ["แย่", "เยี่ยม"], 25),
     ("ACGT", ["TTTTTTTTTT", "GGGGGGGGGG"], 70)],
)  # fmt: skip
def test_text_without_spaces_is_text(tmp_path, letters, telling, length):
    labels = random.randint(2, size=300)
    said = ["".join(random.permutation([*random.choice([*letters], length), telling[one]])) for one in labels]
    data = understood(write(tmp_path / "d", pd.DataFrame({"id": range(300), "said": said, "y": labels})))
    for name in ["words_linear"] + ["booster"] * (length == 15):
        values, truth = validated(data, tmp_path / name, name)
        assert (values.argmax(axis=1) == truth).mean() > 0.85


def test_many_classes_get_a_baseline_that_is_no_booster(tmp_path):
    labels = np.arange(1608) % 201
    table = pd.DataFrame(5 * random.normal(size=(201, 6))[labels] + random.normal(size=(1608, 6))).add_prefix("x")
    data = understood(write(tmp_path / "d", table.assign(y=labels).reset_index(names="id"), overview="MAP@5"))
    assert not any(move.has("boosted") for move in moves.suited(TaskProfile(data.competition)))
    for name in (None, "neighbours"):
        values, truth = validated(data, tmp_path, name)
        assert (values.argmax(axis=1) == truth).mean() > 0.8


def test_an_entry_that_is_no_better_than_a_constant_is_called_so(tmp_path):
    table, score = people()
    data = understood(write(tmp_path / "d", table.assign(y=np.exp(score)), overview="MAE"))
    scorer = Scorer(data, Folds.make(data))
    for values, expected in ((np.median(data.truth) + 0 * data.truth, 1), (data.truth * 0.9, 0)):
        record = scorer.score(np.stack([values] * 3))
        assert len(selection._no_better_than_constant(scorer, record)) == expected
