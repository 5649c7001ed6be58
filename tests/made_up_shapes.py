"""Made-up competitions that are no plain tables. Each has its files, a task file and an honest experiment."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from autokg.views import examples

HEAD = "import json\nimport numpy as np\nimport pandas as pd\nfrom PIL import Image\nfrom autokg.items import Items\n"
TRAIN, TEST = range(60), range(60, 84)


@dataclass
class Shape:
    # Writes the download into a folder, and returns the perfect submission.
    write: Callable
    task: str
    experiment: str

    def files(self, base, *edits):
        """The download and the task file. `edits` are pairs of old and new text in the task file."""
        (folder := base / "download").mkdir()
        self.answers = self.write(folder, np.random.RandomState(0))
        source = HEAD + textwrap.dedent(self.task) + "\n"
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in source
            source = source.replace(old, new)
        (base / "my_task.py").write_text(source)
        return folder, base / "my_task.py"


def run(box, name, body, *flags, code=0):
    source = f'"""Try {name}."""\n{HEAD}\ndef fit_predict(train, test, task):\n'
    file = box.write(f"src/{name}.py", source + textwrap.indent(textwrap.dedent(body), "    ") + "\n")
    return box.json("experiment", "run", file, *flags, code=code)


def _picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype("uint8")).save(path)


def _runs(mask):
    edges = np.flatnonzero(np.diff(np.r_[0, mask.ravel("F"), 0])) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


def _masks(folder, rng):
    rows = []
    for number in (*TRAIN, *TEST):
        mask, (top, left) = np.zeros((16, 16), int), rng.randint(0, 6, 2)
        mask[top : top + 3, left : left + 9] = 1
        _picture(folder / "images" / f"p{number}.png", 60 + 120 * mask + 8 * rng.normal(size=mask.shape))
        rows.append({"id": f"p{number}", "runs": _runs(mask)})
    table = pd.DataFrame(rows)
    table.iloc[TRAIN].to_csv(folder / "train.csv", index=False)
    table.iloc[TEST].assign(runs="1 1").to_csv(folder / "sample_submission.csv", index=False)
    return table.iloc[TEST]


MASKS = Shape(
    _masks,
    examples.source("masks"),
    """
    def load(rows):
        return np.array([np.asarray(Image.open(task.path(name))) for name in rows.image], float)
    inside = load(train)[np.array(task.perfect(train)) > 0].mean()
    return 0.4 * (load(test) > inside - 60)
    """,
)


def _boxes(folder, rng):
    rows = []
    for number in (*TRAIN, *TEST):
        pixels = np.zeros((16, 16))
        for cell in rng.choice(16, rng.randint(1, 4), replace=False):
            x, y = 4 * (cell % 4), 4 * (cell // 4)
            pixels[y : y + 3, x : x + 3] = 200
            rows.append({"image": f"{number}.png", "x": x, "y": y, "is_test": number in TEST})
        _picture(folder / ("test" if number in TEST else "train") / f"{number}.png", pixels)
    table = pd.DataFrame(rows)
    is_test = table.pop("is_test")
    table[~is_test].to_csv(folder / "boxes.csv", index=False)
    table[is_test].drop_duplicates("image").assign(x=0, y=0).to_csv(folder / "sample_submission.csv", index=False)
    return table[is_test]


BOXES = Shape(
    _boxes,
    """
    FREE_ROWS = True

    def prepare(raw, out):
        boxes = pd.read_csv(raw / "boxes.csv")
        train = boxes.groupby("image")[["x", "y"]].apply(lambda rows: rows.values.tolist()).reset_index(name="boxes")
        test = pd.read_csv(raw / "sample_submission.csv")[["image"]]
        train["file"] = [raw / "train" / name for name in train.image]
        test["file"] = [raw / "test" / name for name in test.image]
        return Items(train, test, labels=["boxes"], ids=["image"])

    def blank(item):
        return []

    def perfect(item):
        return item.boxes

    def render(items, predictions):
        rows = [(name, *box) for name, boxes in zip(items.image, predictions) for box in boxes]
        return pd.DataFrame(rows, columns=["image", "x", "y"])

    def score(items, submission):
        truth = {(name, *box) for name, boxes in zip(items.image, items.boxes) for box in boxes}
        found = set(map(tuple, submission[submission.image.isin(items.image)].values))
        return 2 * len(truth & found) / (len(truth) + len(found))
    """,
    """
    pictures = [np.asarray(Image.open(task.path(name))) for name in test.file]
    return [[[x, y] for x in range(0, 16, 4) for y in range(0, 16, 4) if one[y, x]] for one in pictures]
    """,
)


def _texts(folder, rng):
    words = [" ".join(rng.choice(list("abcdefgh"), 5)) for _ in (*TRAIN, *TEST)]
    table = pd.DataFrame({"id": range(84), "source": words, "reply": [text[::-1] + ', "ok"\n' for text in words]})
    table.iloc[TRAIN].to_json(folder / "train.jsonl", orient="records", lines=True)
    table.iloc[TEST, :2].to_json(folder / "test.jsonl", orient="records", lines=True)
    table.iloc[TEST, [0, 2]].assign(reply="?").to_csv(folder / "sample_submission.csv", index=False)
    return table.iloc[TEST, [0, 2]]


GENERATED_TEXT = Shape(
    _texts,
    examples.source("text"),
    "return [text[::-1] + train.reply[0][9:] for text in test.source]",
)


def _stains(folder, rng):
    rows = []
    for number in (*TRAIN, *TEST):
        clean = 40 + 150 * (rng.rand(4, 4) < 0.5)
        _picture(folder / ("test" if number in TEST else "train") / f"{number}.png", clean + 30)
        if number in TRAIN:
            _picture(folder / "train" / f"{number}_clean.png", clean)
        else:
            rows += [(f"{number}_{at}", float(value)) for at, value in enumerate(clean.flat)]
    table = pd.DataFrame(rows, columns=["id", "value"])
    table.assign(value=0).to_csv(folder / "sampleSubmission.csv", index=False)
    return table


IMAGE_LABELS = Shape(
    _stains,
    """
    def prepare(raw, out):
        train = pd.DataFrame({"image": sorted(path for path in raw.glob("train/*") if "clean" not in path.name)})
        train["clean"] = [path.with_stem(path.stem + "_clean") for path in train.image]
        return Items(train, pd.DataFrame({"image": sorted(raw.glob("test/*"))}), labels=["clean"])

    def blank(item):
        return np.asarray(Image.open(item.image), float)

    def perfect(item):
        return np.asarray(Image.open(item.clean), float)

    def render(items, predictions):
        ids = [f"{path.stem}_{at}" for path in items.image for at in range(16)]
        return pd.DataFrame({"id": ids, "value": np.ravel(predictions)})

    def score(items, submission):
        truth = render(items, [perfect(item) for item in items.itertuples()]).set_index("id").value
        return ((submission.set_index("id").value.loc[truth.index] - truth) ** 2).mean() ** 0.5
    """,
    """
    def load(names):
        return np.array([np.asarray(Image.open(task.path(name))) for name in names], float)
    return np.array(task.blank(test)) + (load(train.clean) - load(train.image)).mean()
    """,
)


def _weighted(folder, rng):
    table = pd.DataFrame([(shop, day) for shop in range(10) for day in range(30)], columns=["shop", "day"])
    table["is_holiday"], table["price"] = table.day % 7 == 0, rng.rand(300).round(3)
    table["sales"] = 10 * table.price + table.shop
    is_test = table.day >= 24
    table[~is_test].to_csv(folder / "train.csv", index=False)
    table[is_test].drop(columns="sales").to_csv(folder / "test.csv", index=False)
    answers = pd.DataFrame({"Id": table.shop.astype(str) + "_" + table.day.astype(str), "sales": table.sales})[is_test]
    answers.assign(sales=0).to_csv(folder / "sample_submission.csv", index=False)
    return answers


EXTRA_COLUMNS = Shape(
    _weighted,
    examples.source("compound"),
    "return 10 * test.price + test.shop",
)


def _log(folder, rng):
    rows = [(f"u{user}", week, f"a{user % 9}") for user in range(30) for week in range(9)]
    log = pd.DataFrame(rows, columns=["user", "week", "article"])
    log.loc[rng.rand(len(log)) < 0.1, "article"] = "a99"
    log[log.week < 8].to_csv(folder / "log.csv", index=False)
    answers = log.loc[log.week == 8, ["user", "article"]]
    answers.assign(article="a0").to_csv(folder / "sample_submission.csv", index=False)
    return answers


SHARED_LOG = Shape(
    _log,
    """
    def prepare(raw, out):
        train = pd.read_csv(raw / "log.csv").query("week >= 3")
        test = pd.read_csv(raw / "sample_submission.csv")[["user"]].assign(week=8)
        return Items(train, test, labels=["article"], time="week", shared={raw / "log.csv": "week"})

    def blank(item):
        return "a0"

    def perfect(item):
        return item.article

    def render(items, predictions):
        table = pd.DataFrame({"user": items.user, "article": predictions})
        return table if (items.week == 8).all() else table.assign(week=items.week)

    def score(items, submission):
        keys = [name for name in ("user", "week") if name in submission]
        both = items.merge(submission, on=keys)
        return (both.article_x == both.article_y).mean()
    """,
    """
    log = task.table("log")
    assert log.week.max() == test.week.min() - 1
    return test.user.map(log.groupby("user").article.agg(lambda seen: seen.mode()[0]))
    """,
)


def _cities(folder, rng):
    angles = rng.permutation(30) * 2 * np.pi / 30
    pd.DataFrame({"city": range(30), "x": np.cos(angles), "y": np.sin(angles)}).to_csv(
        folder / "cities.csv", index=False
    )
    pd.DataFrame({"Path": [*range(30), 0]}).to_csv(folder / "sample_submission.csv", index=False)
    order = np.argsort((angles - angles[0]) % (2 * np.pi))
    return pd.DataFrame({"Path": [*order, 0]})


TOUR = Shape(
    _cities,
    """
    DIRECTION = "minimize"

    def prepare(raw, out):
        return Items(shared=[raw / "cities.csv"])

    def blank(item):
        return list(range(30))

    def render(items, predictions):
        return pd.DataFrame({"Path": [*predictions[0], predictions[0][0]]})

    def score(items, submission, raw):
        if sorted(submission.Path[1:]) != list(range(30)):
            raise ValueError("a city is missed")
        places = pd.read_csv(raw / "cities.csv").loc[submission.Path, ["x", "y"]].values
        return np.linalg.norm(np.diff(places, axis=0), axis=1).sum()
    """,
    """
    cities = task.table("cities")
    return [np.argsort(np.arctan2(cities.y, cities.x).values).tolist()]
    """,
)


def _game(folder, rng):
    (folder / "rules.json").write_text(json.dumps({"rows": 6, "columns": 7}))


GAME_AGENT = Shape(
    _game,
    examples.source("archive"),
    """
    columns = json.loads(task.path("rules.json").read_text())["columns"]
    return [{**task.best()[0], "middle.txt": str(columns // 2)}]
    """,
)
