"""What a case keeps for another competition, and which code may be run there."""

import json
import shutil
import zipfile

import pytest

from cbr import Context, Memory, Placing, Settings, archive, starter
from cbr.cli import main

MAIN = '"""It should help."""\nfrom lib.meaning import encoded\n\nmodel = tk.Linear(task).fit(encoded(train))\n'
MODULE = """
from sentence_transformers import SentenceTransformer
NAME = "made-up/tiny-encoder-v2"
UNUSED = ["age"]

def encoded(table):
    return SentenceTransformer(NAME).encode(table)

def unused(table):
    return tk.Forest(task).fit(table.age, UNUSED)
"""
CONTEXT = Context(["many missing values"], "def prepare(raw, out): ...", ["age", "text", "size", "year"], ["shops.csv"])
WON = {"source": MAIN, "modules": {"lib/meaning.py": MODULE}, "placing": Placing(1, 0.6), "context": CONTEXT}


def runnable(memory, problem):
    return [winner.is_runnable for winner in memory.winners(problem)]


def test_a_case_holds_what_its_modules_did_and_a_search_finds_it(bench, capsys):
    notes = "## Insights\n- 0001-booster scores 0.8.\n## Lessons\n- **0001**: Encode short texts,\n  if rows are few.\n"
    identity = bench.retain(notes=notes, is_own=True, **WON).id
    bench.retain(name="other")
    case, _ = bench.opened().find(identity)
    assert (case.solution.model, case.lesson, case.bound_to) == ("Linear", "Encode short texts, if rows are few.", [])
    for words in ("embeddings", "sentence transformers", "tiny-encoder", "missing values"):
        assert [found.id for found in bench.memory.search(words)] == [identity], words
    assert "def encoded" in bench.memory.code(bench.memory.retrieve(bench.problem("next")))
    main(["show", identity])
    shown = capsys.readouterr().out
    assert all(
        text in shown for text in ("a workspace of yours", "module lib/meaning.py", "def prepare", "many missing")
    )

    bench.memory.learn(
        {"0001-booster": "key 1", "0002-other": "key 2"}, "# Lessons\n1. 0001-booster - Beats 0002-other."
    )
    assert [one.lesson for one in bench.memory.search("beats")] == ["Beats 0002-other."]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("train.age", ["age"]),
        ("train[['age', 'year']]", ["age", "year"]),
        ("train.query('age > 3')", ["age"]),
        ("train['text'] == ''", ["text"]),
        ("pd.read_csv('data/raw/shops.csv')", ["shops.csv"]),
        ("task.table('log')", ["log"]),
        ("unused(train)", ["age"]),
        ("[name for name, kind in task.columns.items() if kind in ('text', 'list')]", []),
        ("train.size, train[name].dt.year, np.age, train.age()", []),
        ("'age'", []),
    ],
)
def test_code_that_names_a_column_or_a_file_is_bound_to_its_competition(bench, line, names):
    identity = bench.retain(is_own=True, **WON | {"source": f"import numpy as np\n{MAIN}{line}\n"}).id
    assert bench.memory.find(identity)[0].bound_to == names
    assert runnable(bench.memory, bench.problem("next")) == [not names]


def test_settings_are_read_from_the_code_and_from_tuning(bench):
    source = (
        "RATE = 0.03\nparams = {'num_leaves': 9, 'seed': 1, 'threads': task.threads, 'max_bin': 1e999}\n"
        "model = make_pipeline(tk.Counts(**dict(most=4)), tk.CatBoost(task, rate=RATE, layers=(8, 4), params=params))\n"
    )
    case, _ = bench.memory.find(bench.retain(source=source, tuned={"params.num_leaves": 17}).id)
    assert case.solution.settings == {
        "Counts": {"most": 4}, "CatBoost": {"rate": 0.03, "layers": [8, 4], "params.num_leaves": 17},
    }  # fmt: skip


@pytest.mark.parametrize(
    ("first", "second"),
    [("fit(k=5)", "fit(k=6)"), ("fit(5, 6)", "fit(6, 5)"), ("fit(np.mean)", "fit(np.median)"), ("fit(min)", "fit(max)"),
     ("p = {'k': [1, 2]}", "p = {'k': [1, 3]}"), ("K = 5", "K = -5"), ("fit(k=5); fit(k=5)", "fit(k=5)")],
)  # fmt: skip
@pytest.mark.parametrize("place", ["source", "module"])
def test_programs_that_differ_in_one_argument_are_not_twins(bench, first, second, place):
    long = bench.source() + "".join(f"frame['c{n}'] = frame['d{n}'] * {n}\n" for n in range(60)) + "use(p, K)\n"

    def is_new(line):
        return bench.retain(source=long + line * (place == "source"), modules={"m.py": line * (place == "module")}).kept

    assert [is_new(first), is_new(second), is_new(f"{second}\nprint('done')")] == [True, True, False]


def test_a_winning_method_with_no_known_name_is_kept(bench):
    source = "def fit_predict(train, test, task):\n    return test.sum(axis=1)\n"
    assert not bench.retain(source=source).stored and bench.retain(source=source, placing=Placing(1, 0.4)).stored


def test_only_the_very_code_that_ran_in_an_own_workspace_may_run(bench, tmp_path):
    task, identity = bench.problem("next"), bench.retain(is_own=True, **WON).id
    assert runnable(bench.memory, task) == [True] and runnable(bench.opened(run_code=False), task) == [False]
    assert bench.memory.winners(task, known=["key 1"]) == bench.opened(leave_out=["ships"]).winners(task) == []

    archive.export(bench.memory, tmp_path / "all.zip")
    imported, unpacked = Memory(tmp_path / "imported"), Memory(tmp_path / "unpacked")
    archive.load(imported, tmp_path / "all.zip")
    shutil.unpack_archive(tmp_path / "all.zip", unpacked.root)
    assert runnable(imported, task) == runnable(unpacked, task) == [False]
    assert imported.find(identity)[0].modules == WON["modules"]

    record = bench.memory.root / "cases" / f"{identity}.json"
    record.write_text(record.read_text().replace("encode(table)", "encode(other)"))
    assert runnable(bench.memory, task) == [False]
    bench.memory.forget([identity])
    archive.load(bench.memory, tmp_path / "all.zip")
    assert runnable(bench.memory, task) == [False]
    # The workspace itself vouches for it again, and gives it its own modules.
    bench.runs = 0
    bench.retain(is_own=True, **WON | {"modules": {"mine.py": ""}})
    assert runnable(bench.memory, task) == [True] and bench.memory.find(identity)[0].modules == {"mine.py": ""}


@pytest.mark.parametrize("path", ["../up.py", "/root.py", "a/../../up.py", "notes.txt", ""])
def test_a_module_outside_its_folder_is_damage(bench, tmp_path, path):
    record = json.loads((bench.memory.root / "cases" / f"{bench.retain(**WON).id}.json").read_text())
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as odd:
        odd.writestr("memory.json", '{"version": 1}')
        odd.writestr("cases/x.json", json.dumps(record | {"modules": {path: ""}}))
        odd.writestr("cases/x.py", MAIN)
    result = archive.load(Memory(tmp_path / "other"), tmp_path / "odd.zip")
    assert result.cases == 0 and "one of its modules" in result.damaged[0]


def test_winners_rank_by_traits_and_sink_with_failed_reuses(bench):
    plain = bench.retain(bench.problem("plain"), **WON | {"context": Context()}).id
    gaps = bench.retain(bench.problem("gaps"), **WON).id
    bench.retain(bench.problem("gaps"), placing=Placing(0.9, 0.01))

    def ranked(*traits):
        return [winner.case.id for winner in bench.memory.winners(bench.problem("next"), traits)]

    assert ranked() == [plain, gaps] and ranked("many missing values") == [gaps, plain]
    bench.retain(bench.problem("later"), error="boom", adapted_from=gaps)
    assert ranked("many missing values") == [plain, gaps]


def test_starter_cases_fill_in_and_can_be_left_out(bench, tmp_path, monkeypatch, capsys):
    folder, home = tmp_path / "starter", tmp_path / "new"
    folder.mkdir()
    for name in ("ships", "houses"):
        identity = bench.retain(bench.problem(name), name=name, is_own=True, **WON).id
        starter.write(folder / f"{name}.json", [bench.memory.find(identity)])

    def used(task=None, home=home, **settings):
        memory, task = Memory(home, Settings(**settings), bench.warnings.append, folder), task or bench.problem("next")
        names = sorted(match.case.solution.name for match in memory.retrieve(task))
        assert names == sorted(one.name for one in memory.advise(task))
        assert names == sorted(one.case.solution.name for one in memory.winners(task))
        return names

    assert used() == used(home=bench.home) == ["houses", "ships"]
    assert runnable(Memory(home, starter=folder), bench.problem("next")) == [False, False]
    renamed, other_data = bench.problem("ships"), bench.problem("Ships")
    renamed.competition = "boats"
    assert used(renamed) == used(other_data) == used(leave_out=["ships"]) == ["houses"]
    assert used(starter=False) == used(retrieval=False) == []

    def said(*words, code=0):
        assert main([*words, "--home", str(home)], starter=folder) == code
        return "".join(capsys.readouterr())

    assert identity not in said("list") and identity in said("list", "--starter")
    assert "the starter cases" in said("show", identity[:6]) and "memory.leave_out" in said("forget", identity, code=1)
    (folder / "ships.json").write_text("{")
    assert used() == ["houses"] and "ships.json cannot be read" in bench.warnings[0]
    monkeypatch.setenv("CBR_DISABLE_STARTER", "1")
    assert used() == []
