"""The laboratory through its commands, with the real worker."""

import io
import signal

import made_up_shapes as shapes
import pandas as pd
import pytest
import samples
from agents_script import BY_ROLE
from sandbox import until
from trials import GOOD, WEAK, experiment, run

CANDIDATES = """
import numpy as np, pandas as pd

def features(train, test, task):
    assert "y" not in test
    yield "height", pd.concat([train, test], ignore_index=True).height.sort_values()
    yield "encoded", test.height.round().map(train.groupby(train.height.round()).y.mean())
    yield "town", test.town
    yield f"only in {task.fold}", test.id
    for number in range(20):
        yield f"noise {number}", np.random.rand(len(test))
"""
MODELS = """
    import weakref
    import lightgbm
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale
    for table in (train, test):
        table["made"], table["flat"] = 2 * table.height - table.weight, 1.0
    wrong, names = ["made", "id", "flat"], ["id", "made", "flat"]
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(train[names].to_numpy(), train.y)
    linear = LogisticRegression().fit(scale(train[names[:2]]), train.y)
    deleted = weakref.ref(table := train[names].copy())
    trees.predict(table.to_numpy(copy=True))
    del table
    assert deleted() is None
    def as_in_a_notebook():
        locals()["kept"] = 1
        linear.predict(scale(train[names[:2]]))
        return locals()["kept"]
    as_in_a_notebook()
    return trees.predict_proba(test[names].to_numpy()) / 2 + linear.predict_proba(scale(test[names[:2]])) / 2
"""
SLOW = """
import time

def encoded(path):
    print("computed")
    time.sleep(2.1)
    return float(open(path).read())
"""


def test_probes_and_screens_run_on_the_folds_and_are_never_ranked(box):
    samples.init(box, "--folds", 2, rows=1200)
    weak = run(box, "weak", WEAK)

    box.write("src/shared.py", "WORD = 'from a module'")
    script = box.write(
        "src/s.py", "import shared\nif __name__ == '__main__':\n    print(shared.WORD, '\\x1b[2J')\n1 / 0"
    )
    said = box.run("lab", "probe", script, code=1).stdout
    assert "from a module \\x1b[2J" in said and 's.py", line 4' in said and "ZeroDivisionError" in said

    box.write("src/p.py", "def probe(train, test, task):\n    return len(train), len(test), task.oof('1')[0].shape")
    assert box.json("lab", "probe", "src/p.py")["value"] == [900, 300, [900, 1]]

    body = f"print('fold', task.fold)\nreturn {{'weak': {WEAK[7:]}, 'good': {GOOD[7:]}}}"
    found = box.json("lab", "probe", experiment(box, "ablation", body), "--fold", 1)
    same, better = found["variants"]
    assert (found["output"], same["gain"], same["cv"]) == ("fold 1\n", 0, pytest.approx(weak["fold_scores"][1]))
    assert better["verdict"] == better["over_first"]["verdict"] == better["mixed_in"]["verdict"] == "better"

    screened = box.json("lab", "screen", box.write("src/c.py", CANDIDATES))
    verdicts = {one["name"]: one["verdict"] for one in screened["candidates"]}
    assert screened["selected"][0] == "height" and verdicts["encoded"] == "helps" and verdicts["noise 0"] == "no"
    assert screened["not_in_every_fold"] == ["only in 0", "only in 1"]

    made = run(box, "models", MODELS)
    assert made["id"] == "0002-models" and len(box.json("experiment", "list")) == 2
    trees, linear = box.json("lab", "importance", "2")["models"]
    assert list(trees["shares"]) == ["made", "id", "flat"] and trees["unused"] >= 1 and linear["shares"]["made"] > 0.8


@pytest.mark.thorough
def test_slow_cached_work_outlives_a_failure_until_its_file_changes_and_a_probe_ends_with_its_caller(box):
    samples.init(box, "--folds", 2)
    box.write("data/external/factor.txt", "1")
    cached = "factor = task.cache(encoded, task.path('factor.txt'))\n"
    slip = run(box, "slip", cached + "return 1 / 0", top=SLOW, code=1)
    mended = run(box, "mended", f"{cached}assert factor == 1\n{GOOD}", top=f"# Moved down.\n{SLOW}")
    box.write("data/external/factor.txt", "2.0")
    changed = run(box, "changed", f"{cached}assert factor == 2\n{GOOD}", top=SLOW)
    assert [box.read(f"models/{one['id']}/log.txt").count("computed") for one in (slip, mended, changed)] == [1, 0, 1]

    assert "no fold 7" in box.json("lab", "probe", "src/mended.py", "--fold", 7, code=1)["error"]
    caller = box.start("lab", "probe", box.write("src/s.py", "import time\nprint('begun')\ntime.sleep(999)"))
    assert caller.stdout.readline() == "begun\n" and box.json("status")["queue"] == {}
    caller.send_signal(signal.SIGTERM)
    box.finish(caller, 143)
    until(lambda: not list((box.workspace / ".autokg/queue").glob("*.job")))
    assert box.read("models/.probe-2/result.json")["status"] == "cancelled"


@pytest.mark.thorough
def test_a_models_briefs_have_the_errors_and_the_notebook_that_the_user_tried_to_run(box):
    samples.init(box, "--folds", 2)
    (notebook := box.base / "public.py").write_text("x = pd.read_csv('/kaggle/input/a/train.csv')\nmodel.fit(x)")
    assert "kept as research/notebooks/public.py" in box.run("experiment", "run", notebook, code=1).stderr
    roles = {**BY_ROLE, "planner": f"autokg lab errors > $here/errors.txt\n{BY_ROLE['planner']}"}
    cases = "".join(f"{role})\n{script}\n;;\n" for role, script in roles.items())
    box.program("scripted", f'here=rounds/round_$AUTOKG_ROUND\nprompt=$(cat)\ncase "$AUTOKG_ROLE" in\n{cases}esac')
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]})
    box.run("run", "--max-rounds", 1, code=21)
    planner, developer = (box.read(f"rounds/round_1/{role}_1.prompt.md") for role in ("planner", "developer"))
    assert "the worst 1% of the rows have" in planner and "leans on: height" in planner
    assert "Ported from research/notebooks/public.py" in developer and "autokg lab screen" in developer
    assert "Confusion" in box.read("rounds/round_1/errors.txt") and "Confusion matrix" in box.read("report.html")


def start(box, shape):
    folder, task = shape.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task)


@pytest.mark.thorough
def test_opaque_items_are_scored_one_by_one(box):
    start(box, shapes.MASKS)
    shapes.run(box, "honest", shapes.MASKS.experiment)
    shapes.run(box, "blank", "return task.blank(test)")
    worst = box.json("lab", "errors", "blank")["worst"][0]
    assert worst["loss"] == 1 and worst["actual"] != worst["predicted"] and len(worst["ids"]) == 2
    assert "It makes no error" in box.run("lab", "errors", "honest").stdout
    assert "Their best mix is the second alone" in box.run("lab", "compare", "blank", "honest").stdout
    table = pd.read_csv(io.StringIO(box.run("lab", "predictions", "blank").stdout))
    assert list(table) == [*worst["ids"], "fold", "predicted"]
    assert box.json("lab", "probe", "src/honest.py", "--against", "blank")["variants"][0]["verdict"] == "better"


@pytest.mark.thorough
def test_a_puzzle_has_probes_and_comparisons_but_no_errors(box):
    start(box, shapes.TOUR)
    solved = shapes.run(box, "solved", shapes.TOUR.experiment)
    shapes.run(box, "blank", "return task.blank(test)")
    assert box.json("lab", "probe", "src/solved.py")["variants"][0]["cv"] == solved["cv"]
    assert box.json("lab", "compare", "solved", "blank")["gain"] > 0
    assert len(box.json("lab", "predictions")) == box.json("task")["test_rows"]
    assert "holds out no labelled items" in box.run("lab", "errors", code=1).stderr
