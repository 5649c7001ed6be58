"""What an experiment is given, and what is read from it, is never another call's or another row's."""

import textwrap
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import samples
from trials import GOOD, run

from autokg.contest import user_code
from autokg.contest.forms.validation import InvalidPredictions
from autokg.runtime.row_order import RowOrder

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")

TOP = """import argparse, functools, threading
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
parser = argparse.ArgumentParser()
parser.add_argument("--power", default=2)
POWER = parser.parse_args().power
SETTINGS = {"add": 0}

def added(x):
    return x + SETTINGS["add"]

def factorial(n):
    return n * factorial(n - 1) if n else 1

class Scale:
    def __init__(self, by):
        self.by = by
    def __call__(self, x):
        return self.by * x
"""
CACHED = """
    def shared():
        with (task.artifacts / "computed").open("a") as file:
            file.write("x")
        return factorial(POWER)

    cache, lock = task.cache, threading.Lock()
    assert cache(shared) == cache(shared) == 2
    widths = [cache(CountVectorizer(analyzer=unit).fit_transform, ["ab cd"]).shape[1] for unit in ("word", "char")]
    assert widths == [2, 5]
    assert [cache(lambda: name.upper()) for name in "ab"] == ["A", "B"]
    assert [cache(lambda name=name: name) for name in "ab"] == ["a", "b"]
    assert [cache(functools.partial(lambda a, b: a * b, n), 2) for n in (1, 2)] == [2, 4]
    assert [cache(Scale(n), 2) for n in (1, 2)] == [cache(Scale(n).__call__, 2) for n in (1, 2)] == [2, 4]
    assert [SETTINGS.update(add=n) or cache(lambda: added(1)) for n in (1, 2)] == [2, 3]
    assert [cache(lambda: lock and n) for n in (1, 2)] == [1, 2]
    assert cache(lambda: task.fold) == task.fold and cache(lambda: test.id.sum()) == test.id.sum()
    test = test.sort_values("town")
    """


def test_the_cache_the_arguments_and_a_sorted_series_leave_the_score_as_it_is(box):
    samples.init(box, "--folds", 2)
    plain, tried = run(box, "plain", GOOD), run(box, "tried", textwrap.dedent(CACHED) + GOOD, top=TOP)
    assert tried["cv"] == plain["cv"] > 0.8
    assert box.read(f"models/{tried['id']}/artifacts/computed") == "x"


def test_a_metric_or_task_file_sees_no_arguments():
    source = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('-k', default=3)\n"
    assert user_code.load("metric.py", source + "K = parser.parse_args().k").K == 3


def aligned(folder, expression, ids=(7, 3, 9, 5), was_scored=False):
    test = pd.DataFrame({"id": ids, "x": [2.0, 0, 3, 1]})
    (folder / "experiment.py").write_text(expression)
    order = RowOrder(test, "id", folder, was_scored)
    given = SimpleNamespace(test=test, pd=pd, x=test.x.to_numpy())
    return np.ravel(order.aligned(eval(expression, vars(given)))).tolist()


@pytest.mark.parametrize("ids", [(7, 3, 9, 5), (1, 0, 3, 2), list("dbca")])
@pytest.mark.parametrize(
    "expression",
    [
        "test.x",
        "test.sort_values('x').x",
        "test.sort_values('x')[['x']]",
        "pd.DataFrame({'p': (s := test.sort_values('x')).x.to_numpy()}, index=s.index)",
        "test.set_index('id').x",
        "test.groupby('id').x.mean()",
        "test.set_axis(test.index + 50).sort_values('x').x",
        "pd.Series(x, [4, 4, 1, 0])",
        "pd.Series(x, pd.Index([2, 1, 3, 0], name='shop'))",
        "test.sort_values('x', inplace=True) or test.x",
        "test.sort_values('x', inplace=True) or test.sort_index().x",
        "test.sort_values('x', inplace=True) or test.sort_index().x.to_numpy()",
    ],
)
def test_predictions_follow_their_index(tmp_path, expression, ids):
    assert aligned(tmp_path, expression, ids) == [2, 0, 3, 1]


@pytest.mark.parametrize(
    "expression",
    [
        "test.sort_values('x').reset_index().sort_values('index').x",
        "pd.DataFrame({'row': (s := test.sort_values('x')).index, 'p': s.x.to_numpy()}).sort_values('row').p",
        "test.sort_values('x', inplace=True) or test.x.to_numpy()",
        "test.sort_values('x', inplace=True, ignore_index=True) or test.x",
        "test.sort_values('x', inplace=True) or pd.Series(test.x.to_numpy())",
    ],
)
def test_an_order_that_is_in_doubt_is_refused(tmp_path, expression):
    with pytest.raises(InvalidPredictions, match="order"):
        aligned(tmp_path, expression)


def test_a_move_in_place_is_noticed_where_ids_repeat(tmp_path):
    with pytest.raises(InvalidPredictions, match="order"):
        aligned(tmp_path, "test.sort_values('x', inplace=True) or test.x.to_numpy()", ids=(1, 2, 2, 3))
    assert aligned(tmp_path, "test.x.to_numpy()", ids=(3, 2, 2, 1)) == [2, 0, 3, 1]


def test_a_scored_fold_whose_order_is_in_doubt_is_repeated_by_position(tmp_path):
    assert aligned(tmp_path, "test.sort_values('x').reset_index().sort_values('index').x", was_scored=True) == [
        2,
        0,
        3,
        1,
    ]
