"""Made-up competitions that are entered through the evaluation API. Their gateways are in standins/evaluation_api."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

_STAND_IN = Path(__file__).parent / "standins" / "evaluation_api"
# It knows a shop's level only from the labels that it has been fed.
FOLLOWER = '''"""Yesterday's level carries on."""
def levels(rows):
    return (rows.sales - 2 * rows.price).groupby(rows.shop).mean()

def fit(train, task):
    return levels(train[train.date_id == train.date_id.max()])

def update(model, revealed, task):
    return levels(revealed)

def predict(model, test, task):
    return (2 * test.price + test.shop.map(model)).to_numpy()
'''
SEQUENCES_TASK = """import pandas as pd

score = "accuracy"

def batch(rows):
    return rows.groupby("sequence_id").acc.agg(["mean", "max"]).reset_index()

def prepare(raw, out):
    train, test = pd.read_csv(raw / "train.csv"), pd.read_csv(raw / "test.csv")
    labels = train.groupby("sequence_id").gesture.first().to_numpy()
    return Items(batch(train).assign(gesture=labels), batch(test), labels=["gesture"], ids=["sequence_id"])

def render(items, predictions):
    return pd.DataFrame({"sequence_id": items.sequence_id, "gesture": predictions.gesture})
"""


def write(folder, gateway, tables, metric="root mean squared error"):
    package = folder / "kaggle_evaluation"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("# Not empty, as the real one is not.\n")
    for source, name in (("core", "core"), ("own_inference_server",) * 2, (gateway, "own_gateway")):
        shutil.copyfile(_STAND_IN / f"{source}.py", package / f"{name}.py")
    for name, table in tables.items():
        (folder / name).parent.mkdir(exist_ok=True)
        table.to_csv(folder / name, index=False)
    (folder / "overview.md").write_text(f"## Evaluation\n\nSubmissions are evaluated on {metric}.\n")
    return folder


def shops(days=52):
    """Each shop's level is a random walk, so yesterday's labels say far more than last month's."""
    random = np.random.RandomState(0)
    table = pd.MultiIndex.from_product([range(days), range(2), list("abcd")], names=["date_id", "time_id", "shop"])
    table = table.to_frame(index=False).assign(price=random.normal(size=8 * days).round(3))
    levels = random.normal(size=(days, 1, 4)).cumsum(axis=0).repeat(2, axis=1).ravel()
    return table.assign(sales=(2 * table.price + levels + 0.1 * random.normal(size=len(table))).round(3))


def served_days(table, first, last):
    """The test table and the lags of these days, and their answers."""
    rows = table[table.date_id.between(first, last)].reset_index(drop=True).rename_axis("row_id").reset_index()
    lags = table[table.date_id.between(first - 1, last - 1)].drop(columns="price")
    lags = lags.assign(date_id=lags.date_id + 1).rename(columns={"sales": "sales_lag_1"})
    return {"test.csv": rows.drop(columns="sales"), "lags.csv": lags}, rows[["row_id", "sales"]]


def panel(folder):
    """The published test rows are a mock-up: the last train days again."""
    table = shops()
    tables, answers = served_days(table, 37, 39)
    tables |= {"train.csv": table[table.date_id < 40], "sample_submission.csv": answers.assign(sales=0.0)}
    return write(folder, "panel", tables)


def daily(folder):
    table = shops(120).query("time_id == 0 and shop == 'a'").drop(columns=["time_id", "shop"])
    test = table.assign(is_scored=True, lagged_sales=table.sales.shift()).drop(columns="sales")[-6:]
    return write(folder, "daily", {"train.csv": table, "test.csv": test})


def sequences(folder):
    random, names = np.random.RandomState(0), np.array(["nod", "wave", "shrug"])
    numbers = np.repeat(np.arange(66), 5)
    table = pd.DataFrame({"sequence_id": [f"SEQ_{one:03d}" for one in numbers], "gesture": names[numbers % 3]})
    table["acc"] = (numbers % 3 + 0.2 * random.normal(size=len(table))).round(3)
    tables = {"train.csv": table[:300], "test.csv": table[300:].drop(columns="gesture")}
    return write(folder, "sequences", tables, "accuracy")
