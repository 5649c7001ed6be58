"""Writes a workspace and a case base with today's autokg, for all later releases to open.

    PYTHONPATH=tests .venv/bin/python tests/formats/keep.py table|task-file

Run it once for each, when the format's version has gone up. An archive that has been released is never written again.
"""

import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import made_up_shapes as shapes
import samples
from agents_script import PLANNER
from sandbox import REPOSITORY, Sandbox

from autokg.base.statefile import VERSION

SOURCES = {
    "shapes.py": "import numpy as np\n\ndef chance(score):\n    return 1 / (1 + np.exp(-score))\n",
    "rule.py": '"A rule."\nfrom shapes import chance\n\ndef fit_predict(train, test, task):\n'
    "    return chance(2 * test.height - test.weight)\n",
    "saved.py": '"Saved models."\nfrom sklearn.linear_model import LogisticRegression\n\ndef fit(train, task):\n'
    '    return LogisticRegression().fit(train[["height", "weight"]], train.y).coef_[0].tolist()\n\n'
    "def predict(model, test, task):\n    return 1 / (1 + 2.7 ** -(test[['height', 'weight']] @ model))\n",
    "stacked.py": '"A stack."\ndef fit_predict(train, test, task):\n'
    '    return task.oof(["rule", "saved"])[1].mean(axis=1)\n',
    "broken.py": '"It fails."\ndef fit_predict(train, test, task):\n    return [0.5]\n',
    "peeking.py": '"It is rejected."\nimport pandas as pd\n\ndef fit_predict(train, test, task):\n'
    '    return test.id.map(pd.read_csv("data/raw/train.csv").set_index("id").y).fillna(0.5)\n',
}
AGENT = f"""here=rounds/round_$AUTOKG_ROUND
case $AUTOKG_ROLE in
planner) {PLANNER}; echo '- C1: A rule first.' >> $here/plan.md ;;
developer)
  for name in rule saved stacked broken peeking; do autokg experiment run src/$name.py > /dev/null 2>&1; done
  echo 'Ran five.' > $here/dev_log.md ;;
reviewer)
  printf '## Insights\\n- Height matters most.\\n' > $here/review.md
  echo '{{"submit": "best"}}' > .autokg/status.json ;;
esac"""
VIEWS = ("status", "scores", "experiment list", "comments", "knowledge", "cases", "task", "validation", "data")
# These name the place where the workspace lay, and are made again wherever it lies now.
LEFT_OUT = re.compile(r"/safe(/|$)|/__pycache__/|/worker\.log$")


def work(box):
    samples.init(box, "--answers", box.base / "answers.csv", "--folds", "2", rows=160)
    box.run("run", "--max-rounds", "0", code=21)
    table = samples.labelled(rows=200)[0]
    table.assign(fold=table.id % 3)[["id", "fold"]].to_csv(box.base / "folds.csv", index=False)
    box.run("validation", "set", "--file", box.base / "folds.csv")
    table[160:].to_csv(box.base / "more.csv", index=False)
    box.run("data", "add", box.base / "more.csv")
    for name, source in SOURCES.items():
        box.write(f"src/{name}", source)
    box.program("scripted", AGENT)
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]})
    box.run("comment", "Try a rule, s'il vous plaît")
    box.run("run", "--max-rounds", "1", code=21)
    box.configure(agent={"cli_tool": "autopilot"})
    box.run("comment", "No neural nets")
    box.close()


def work_on_a_task_file(box):
    folder, task = shapes.MASKS.files(box.base)
    box.run("init", "masks", "--data", folder, "--task", task, "--folds", "2")
    shapes.run(box, "honest", shapes.MASKS.experiment)
    shapes.run(box, "unwanted", shapes.MASKS.experiment)
    box.run("entry", "exclude", "unwanted")
    box.run("run", "--max-rounds", "0", code=21)
    box.close()


def main(kind):
    name, make = {"table": ("version", work), "task-file": ("task-file", work_on_a_task_file)}[kind]
    target = Path(__file__).with_name(f"{name}-{VERSION}.zip")
    if target.exists():
        sys.exit(f"{target.name} exists already.")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
        make(box := Sandbox(Path(scratch).resolve()))
        archive.writestr("shown.json", json.dumps({view: box.json(*view.split()) for view in VIEWS}, indent=1))
        for name, folder in (("workspace", box.workspace), ("home", box.home / ".local/share/autokg")):
            for path in sorted(path for path in folder.rglob("*") if path.is_file() and not LEFT_OUT.search(str(path))):
                if any(str(place).encode() in path.read_bytes() for place in (box.base, REPOSITORY)):
                    print(f"{path.relative_to(folder)} names a path of this machine")
                archive.write(path, f"{name}/{path.relative_to(folder)}")


if __name__ == "__main__":
    main(sys.argv[1])
