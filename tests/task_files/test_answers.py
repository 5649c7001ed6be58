"""The local host, for task files: each shape's answers are read as labels, and score as an independent sum does."""

import made_up_layouts
import made_up_shapes as shapes
import numpy as np
import pandas as pd
import pytest
import samples

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.hosts import local
from autokg.contest.inference import from_task_file

OWN_SCORE = "def score(items, submission):"
# The label is a logarithm, which `render` undoes.
LOGGED = (
    *('"train.csv")', '"train.csv").eval("sales = log1p(sales)")'),
    *("predictions.sales}", "np.expm1(predictions.sales)}"),
    *("- items.sales)", "- np.expm1(items.sales))"),
)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Takes a made-up shape, or the answers of a layout that has been written into tmp_path/download."""
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(from_task_file, "_repeat", lambda *_: None)

    def make(shape, *edits, answers=lambda table: table):
        if isinstance(shape, pd.DataFrame):
            data, table = samples.understood(tmp_path / "download"), shape
        else:
            folder, task = shape.files(tmp_path, *edits)
            data, table = samples.understood(folder, task_name=task.name, task_source=task.read_text()), shape.answers
        answers(table).to_csv(tmp_path / "answers.csv.gz", index=False)
        data.competition.host = local.create(tmp_path / "answers.csv.gz", data)
        opened = local.open_host(Workspace(data.raw.parent.parent), data.competition)

        def score(table, usage="public"):
            table.sample(frac=1, random_state=0).to_csv(tmp_path / "entry.csv", index=False)
            return opened.score(tmp_path / "entry.csv", usage)

        return score

    return make


@pytest.mark.parametrize("is_known_metric", [False, True])
def test_compound_ids_score_by_usage_and_only_where_there_is_an_answer(host, is_known_metric):
    usage = np.resize(["Public", "Private", "Ignored", None], 60)
    edits = (OWN_SCORE, f'score = "mae"\n{OWN_SCORE.replace("score", "unused")}') if is_known_metric else ()
    score = host(shapes.EXTRA_COLUMNS, *edits, answers=lambda table: table.assign(Usage=usage).dropna()[::-1])
    answers, errors = shapes.EXTRA_COLUMNS.answers, np.arange(60.0)
    weights = np.where(answers.Id.str.endswith("_28") & (not is_known_metric), 5, 1)
    for part in ("Public", "Private"):
        wanted = np.average(errors[usage == part], weights=weights[usage == part])
        assert score(answers.assign(sales=answers.sales + errors), part.lower()) == pytest.approx(wanted)


def test_answers_may_have_the_items_own_columns(host):
    def as_items(table):
        return table.Id.str.split("_", expand=True).set_axis(["shop", "day"], axis=1).assign(sales=table.sales)

    score, answers = host(shapes.EXTRA_COLUMNS, answers=as_items), shapes.EXTRA_COLUMNS.answers
    assert score(answers.assign(sales=answers.sales + 2)) == pytest.approx(2)


def test_several_rows_make_an_items_label(host):
    score, answers = host(shapes.BOXES), shapes.BOXES.answers
    assert score(answers) == 1 and score(answers[:10]) == pytest.approx(20 / (len(answers) + 10))


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize(
    ("make", "options"),
    [(made_up_layouts.masks, {"overview": "The metric is the mean Dice coefficient."}),
     (made_up_layouts.masks, {"overview": "The metric is F2 at IoU thresholds.", "form": "instances", "names": "0{}"}),
     (made_up_layouts.questions, {"overview": "Submissions are scored by exact match."}),
     (made_up_layouts.tags, {"overview": "The metric is mean F1.", "spell": "|".join, "name": "a {}"}),
     (made_up_layouts.tags, {"overview": "The metric is mean F1.", "count": 40, "rows": 600})],
)  # fmt: skip
def test_the_layouts_task_files_read_answers(host, tmp_path, make, options):
    answers = make(tmp_path / "download", **options)
    is_private = pd.factorize(answers.iloc[:, 0])[0] % 2 == 1
    score = host(answers, answers=lambda table: table.assign(Usage=np.where(is_private, "Private", "Public")))
    answers.loc[is_private, answers.columns[-1]] = ""
    assert score(answers) == pytest.approx(1) and score(answers, "private") < 0.5


def test_labels_in_another_form_are_refused_until_the_task_file_reads_them(host, tmp_path):
    with pytest.raises(UserError, match=r"(?s)not in the form of the labels sales.*read_answers"):
        host(shapes.EXTRA_COLUMNS, *LOGGED)
    (tmp_path / "download").rename(tmp_path / "earlier")
    reader = 'return items.assign(sales=np.log1p(answers.set_index("Id").sales.loc[keys(items)].astype(float).values))'
    score = host(
        shapes.EXTRA_COLUMNS, *LOGGED, OWN_SCORE, f"def read_answers(items, answers):\n    {reader}\n{OWN_SCORE}"
    )
    answers = shapes.EXTRA_COLUMNS.answers
    assert score(answers.assign(sales=answers.sales + 2)) == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [("MASKS", lambda table: table.assign(id=table.id.replace("p60", "p7")), "not the test set's: see p7"),
     ("MASKS", lambda table: table[["id"]], "no column for runs"),
     ("IMAGE_LABELS", lambda table: table, "read_answers"),
     ("GAME_AGENT", lambda _: pd.DataFrame({"id": [1]}), "has no `score`")],
)  # fmt: skip
def test_answers_that_cannot_score_are_refused(host, name, change, words):
    with pytest.raises(UserError, match=words):
        host(getattr(shapes, name), answers=change)


@pytest.mark.thorough
def test_answers_wait_for_the_task_file_and_linked_originals_stay_as_they_are(box):
    folder, task = shapes.BOXES.files(box.base)
    shapes.BOXES.answers.to_csv(folder / "answers.csv", index=False)
    originals = {path: (path.stat().st_mode, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}
    box.run("init", "shape", "--data", folder, "--answers", folder / "answers.csv", "--link")
    assert (box.workspace / "data/raw/boxes.csv").is_symlink() and not list(box.workspace.rglob("answers*"))
    box.run("task", "--task", task)
    result = shapes.run(box, "honest", shapes.BOXES.experiment)
    sent = box.json("submit")
    assert (sent["id"], sent["cv"], sent["board"], sent["warning"]) == (result["id"], 1, 1, "")
    shapes.BOXES.answers[:10].to_csv(box.base / "my own.csv", index=False)
    sent = box.json("submit", box.base / "my own.csv")
    assert (sent["id"], sent["cv"]) == ("file-my_own", None) and 0 < sent["board"] < 1
    box.write("bad.csv", "image,x\n")
    assert "its header is" in box.run("submit", "bad.csv", code=1).stderr
    assert originals == {path: (path.stat().st_mode, path.read_bytes()) for path in originals}
