"""Made-up tasks of every shape, and a fold of one as an experiment would get it."""

import numpy as np
import pandas as pd
from PIL import Image
from reshaped_downloads import recordings, strands_as_json
from samples import labelled, understood, write

from autokg.contest.folds import Folds
from autokg.runtime import fold_inputs
from autokg.runtime.task import Task

random = np.random.RandomState(0)


def awkward(folder):
    table, targets = labelled("multiclass")
    table = table.assign(
        id=[f"{n // 2:04d}_{n % 2}" for n in table.index],
        empty=np.nan,
        same=1,
        flag=random.choice([True, False, None], 400),
        cabin=[f"{'ABC'[n % 3]}/{n % 50}/P" if n % 7 else None for n in table.index],
        tags=[str(["a", "b", "c"][: n % 4] + ["tall"] * (table.height[n] > 0.5).item()) for n in table.index],
        vector=[str([n % 3, 0.5]) for n in table.index],
        huge=np.where(table.index % 50, random.rand(400), np.inf),
        town=np.where(table.index == 3, "only in test", table.town),
        y=np.where(table.index == 0, "lonely", table.y),
        **{'a "name": [that] LightGBM, refuses': random.rand(400)},
    )
    return understood(write(folder, table, targets), metric="accuracy")


def texts(folder):
    label = random.randint(2, size=300)
    words = [["sea", "ship", "the", "a", "of", "wind"], ["fox", "wood", "the", "a", "of", "wind"]]
    said = [" ".join(random.choice(words[one], 9)) for one in label]
    return understood(
        write(
            folder,
            pd.DataFrame({"id": range(300), "said": said, "size": random.rand(300), "y": label}),
            overview="log loss",
        )
    )


def phrases(folder):
    """The target is how many words the two phrases share, and no word says anything by itself."""
    first, other = ([f"w{n}" for n in row] for row in random.randint(500, size=(2, 1200)))
    shared = random.randint(4, size=400)
    rows = [
        (first[3 * n : 3 * n + 3], first[3 * n : 3 * n + k] + other[3 * n + k : 3 * n + 3])
        for n, k in enumerate(shared)
    ]
    table = pd.DataFrame([[" ".join(words) for words in row] for row in rows], columns=["asked", "given"])
    return understood(
        write(folder, table.assign(y=shared + 0.1 * random.rand(400)).reset_index(names="id"), overview="RMSE")
    )


def sales(folder):
    table = pd.DataFrame(
        {"id": range(1600), "day": pd.date_range("2020-01-01", periods=800).repeat(2), "shop": ["a", "b"] * 800}
    )
    y = np.exp(
        table.index / 2000 + (table.shop == "b") + 0.3 * (table.day.dt.day_of_week > 4) + 0.02 * random.rand(1600)
    )
    return understood(write(folder, table.assign(y=y), overview="SMAPE", held_out=table.index >= 1400))


def codes(folder):
    table = pd.DataFrame({"id": range(900), **{f"{name}_id": random.randint(4, size=900) for name in "abc"}})
    return understood(write(folder, table.assign(y=(table.a_id + table.b_id > 3).astype(int)), overview="AUC"))


def pictures(folder):
    (folder / "images").mkdir(parents=True)
    for n in range(120):
        stripes = np.tile(random.randint(255, size=(1, 20, 3)), (20, 1, 1)).astype("uint8")
        Image.fromarray(stripes if n % 3 else stripes.transpose(1, 0, 2)).save(folder / "images" / f"{n}.png")
    (folder / "images/1.png").write_text("damaged")
    table = pd.DataFrame({"id": [f"{n}.png" for n in range(120)], "y": [int(n % 3 > 0) for n in range(120)]})
    return understood(write(folder, table, overview="AUC"))


def recurring(folder):
    table = pd.DataFrame({"id": range(2800), **{name: random.randint(40, size=2800) / 4 for name in "abcdefgh"}})
    return understood(write(folder, table.assign(y=table.a - table.b + random.rand(2800)), overview="RMSE"))


def sounds(folder):
    return understood(recordings(folder))


def strands(folder):
    return understood(strands_as_json(folder))


def plain(sort, metric):
    return lambda folder: understood(write(folder, *labelled(sort)), metric=metric)


TASKS = {
    "ordinal": plain("ordinal", "qwk"),
    "two values": plain("two_values", "rmsle"),
    "absolute": plain("regression", "mae"),
    "median": plain("regression", "median_ae"),
    "multilabel": plain("multilabel", "auc"),
    **{make.__name__: make for make in (awkward, texts, sales, codes, pictures, recurring, sounds, strands)},
}


def first_fold(data, folder, seconds=60, number=0, **more):
    folds = Folds.make(data)
    train, test = fold_inputs.frames(data, folds, number)
    real = np.arange(len(test)) >= len(test) - len(data.test)
    more.setdefault("added", np.zeros(len(train), bool))
    task = Task(
        data, fold=number, real_test=real, threads=1, seconds=seconds, folder=folder, shared=folder / "cache", **more
    )
    return train, test, task, data.truth[folds.rows(number)[1]]
