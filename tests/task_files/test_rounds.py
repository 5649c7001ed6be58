"""`autokg run` on a task that is not known, and on one that only the host can score."""

import textwrap

import made_up_shapes as shapes
import pytest
from agents_script import PLANNER, REVIEWER
from PIL import Image

from autokg.contest.exploring import inventory
from autokg.contest.reading.media import FileIndex


def script(box, shape, study, develop=""):
    """Roles that do their jobs. `study` is what the planner does in round 0."""
    body = textwrap.indent(textwrap.dedent(shape.experiment), "    ")
    box.write("src/honest.py", f"{shapes.HEAD}def fit_predict(train, test, task):\n{body}\n")
    developer = f'{develop}\nautokg experiment run src/honest.py && echo ran > "rounds/round_$AUTOKG_ROUND/dev_log.md"'
    roles = {"planner0": f"{study}\n{PLANNER}", "planner*": PLANNER, "developer*": developer, "reviewer*": REVIEWER}
    cases = "".join(f"{role})\n{text}\n;;\n" for role, text in roles.items())
    box.program("scripted", f'prompt=$(cat)\ncase "$AUTOKG_ROLE$AUTOKG_ROUND" in\n{cases}esac')
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]})


def test_the_planner_mends_its_task_file_from_the_trials_and_the_rounds_go_on(box):
    folder, task = shapes.TOUR.files(box.base)
    (folder / "overview.md").write_text("Find the shortest tour. A city that is missed makes it infeasible.")
    told = box.run("init", "shape", "--data", folder).stdout
    assert all(words in told for words in ("cities.csv", "no train table", "the sample submission", "--example"))
    assert "needs a model or a task file" in box.run("run").stdout
    assert box.json("status")["round"] == 0 and not box.json("experiment", "list")
    assert box.read("submissions/best.csv") == (folder / "sample_submission.csv").read_text()

    wrong = f"sed 's/list(range(30))$/[0] * 30/' '{task}' > src/task.py"
    study = f"if [[ $prompt == *'a city is missed'* ]]; then cp '{task}' src/task.py; else {wrong}; fi"
    script(box, shapes.TOUR, study, develop="echo junk > $(echo data/items-*)/junk.csv")
    out = box.run("run", "--max-rounds", 1, code=21).stdout
    first, second = (box.read(f"rounds/round_0/planner_{call}.prompt.md") for call in (1, 2))
    assert all(words in first for words in ("Items(train, test,", '"""Puzzle: assign', "city,x,y", "(32 lines)"))
    assert "failed at the stage 'score'" in second and "from the task file's blank predictions" in out
    developer, reviewer = (box.read(f"rounds/round_1/{role}_1.prompt.md") for role in ("developer", "reviewer"))
    assert "task.best()" in developer and "once for each fold" not in developer and "tk." not in developer
    assert "against the competition's metric in `research/overview.md`" in reviewer and "def score(" in reviewer
    assert "is restored" in out and not list(box.workspace.glob("data/items-*/junk.csv"))
    assert "Best score   6.27171" in box.run("status").stdout and "task.table" in box.read("research/data.md")
    assert "cannot be shown" not in box.read("report.html")


@pytest.mark.thorough
def test_an_unscored_task_has_rounds_once_a_task_file_is_given(box):
    folder, task = shapes.GAME_AGENT.files(box.base)
    box.run("init", "shape", "--data", folder)
    script(box, shapes.GAME_AGENT, study="")
    assert "wrote no task file" in box.run("run", code=1).stdout
    assert "src/task.py is missing" in box.read("rounds/round_0/planner_3.prompt.md")

    box.run("task", "--task", task)
    out = box.run("run", "--max-rounds", 1, code=21).stdout
    assert "Not done yet" not in out and "best.tar.gz" in out
    assert "Nothing here can score them" in box.read("rounds/round_1/reviewer_1.prompt.md")
    for command in ("status", "blend"):
        assert "submissions/best.tar.gz" in (text := box.run(command).stdout) and "-honest" in text
    assert "-honest" in box.run("scores").stdout and "Only the host can score" in box.read("report.html")


def test_the_inventory_counts_like_files_and_shows_whole_records(tmp_path):
    for number in range(16):
        (folder := tmp_path / "train" / f"class{number % 8}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4)).save(folder / f"{number}.png")
    (tmp_path / "notes.csv").write_text('id,text\n1,"two\nlines ```\x1b"\n2,b\n3,c\n4,d\n')
    (tmp_path / "broken.parquet").write_bytes(b"\0")
    page = inventory.page(tmp_path, FileIndex(tmp_path).paths)
    assert "train/*/*.png: 16 files in 8 folders" in page and "6 wide and 4 high" in page
    assert '    1,"two\\nlines ```\\x1b"\n    2,b\n    3,c\n' in page and "4,d" not in page
    assert page.count("broken.parquet") == 1
