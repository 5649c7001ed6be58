"""Wrong task files, each of which must be caught at the right stage."""

import made_up_shapes as shapes
import pytest
import samples

from autokg.base.errors import UserError

WRONG = {
    "a mask transposed against render": (
        "MASKS",
        "score",
        "transposed",
        "return mask\n",
        "return mask.T\n",
    ),
    "a mask transposed against its image": ("MASKS", "score", "transposed", 'order="F"', 'order="C"'),
    "a flipped direction": ("MASKS", "score", "direction", '"maximize"', '"minimize"'),
    "a label among the inputs": (
        "EXTRA_COLUMNS",
        "prepare",
        "label sales is among",
        '"test.csv")',
        '"test.csv").assign(sales=0)',
    ),
    "a rescaled label among the inputs": (
        "EXTRA_COLUMNS",
        "inputs and targets",
        "gives the label sales away",
        '"train.csv")',
        '"train.csv").eval("price = sales * 3")',
    ),
    "a label's file as an input": (
        "IMAGE_LABELS",
        "prepare",
        "both a label's file",
        'labels=["clean"]',
        'labels=["clean"], shared=[raw / "train"]',
    ),
    "a shared table of the labels": (
        "GENERATED_TEXT",
        "inputs and targets",
        "gives the label reply away",
        'ids=["id"]',
        'ids=["id"], shared=[raw / "train.jsonl"]',
    ),
    "a prepare that does not repeat": (
        "EXTRA_COLUMNS",
        "repeat",
        "other items",
        '"train.csv")',
        '"train.csv").sample(frac=1)',
    ),
    "another header": ("MASKS", "render", "header", '"id": items["id"], "runs"', '"id": items["id"], "rle"'),
    "other ids": ("EXTRA_COLUMNS", "render", "ids missing", '+ "_" +', '+ "-" +'),
    "a score that ignores the submission": (
        "BOXES",
        "score",
        "must be finite, and differ",
        "2 * len(truth & found)",
        "0",
    ),
    "a score that raises": ("BOXES", "score", "at line", "len(truth & found)", "missing"),
    "an infeasible blank": ("TOUR", "score", "a city is missed", "return list(range(30))", "return [0] * 30"),
    "a combine that loses the prediction": (
        "BOXES",
        "combine",
        "combined",
        "FREE_ROWS",
        "combine = lambda *_: []\nFREE_ROWS",
    ),
    "no perfect": ("BOXES", "task file", "defines no `perfect`", "def perfect", "def other"),
    "a syntax error": ("BOXES", "task file", "SyntaxError", "def blank(item):", "def blank(item)"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_task_file_is_refused_at_its_stage(tmp_path, fault):
    name, stage, words, *edits = WRONG[fault]
    folder, task = getattr(shapes, name).files(tmp_path, *edits)
    with pytest.raises(UserError, match=f"(?s)stage '{stage}'.*{words}"):
        samples.understood(folder, task_name=task.name, task_source=task.read_text())
    assert not list(tmp_path.glob("raw-*/data/items-*"))
