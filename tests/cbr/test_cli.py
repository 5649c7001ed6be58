import json
import zipfile
from pathlib import Path

import pytest

from cbr.cli import main

TASK = {
    "name": "new", "data_hash": "h", "kind": "binary", "columns": {"a": "number", "b": "category"},
    "train_rows": 5000, "metric": "auc", "direction": "maximize", "validation": {"scheme": "stratified"},
}  # fmt: skip


@pytest.fixture
def cbr(capsys):
    def run(*words, code=0):
        assert main(words) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out) if "--json" in words else out

    return run


def test_list_search_show_and_forget(bench, cbr):
    forest = bench.retain(source=bench.source("Forest")).id
    other = bench.retain(bench.problem("houses"), gain=-1).id
    bench.retain(bench.problem("houses"), error="boom")
    assert forest in cbr() and other in cbr("list")
    assert [case["id"] for case in cbr("--json", "list", "--outcome", "failure")] == [other]
    assert [case["id"] for case in cbr("search", "forests", "--json")] == [forest]
    assert cbr("show", forest[:6], "--json")["code"] == bench.source("Forest")
    assert "ran: no, it failed: boom" in cbr("verdicts") and "boom" in cbr("failures")
    assert cbr("forget", "--competition", "houses", "--json") == {"forgotten": [other]}
    cbr("forget", forest)
    assert cbr("list", "--json") == cbr("failures", "--json") == list((bench.memory.root / "cases").iterdir()) == []


def test_retrieve(bench, cbr, monkeypatch):
    Path("competition.json").write_text(json.dumps(TASK))
    case = bench.retain().id
    assert f"Case {case}" in cbr("retrieve") and "def fit_predict" in cbr("retrieve", "trees", "--code")
    assert cbr("retrieve", "--json")["matches"][0]["scope"] == "similar"
    assert cbr("retrieve", "--exclude", "ships", "--json")["matches"] == []
    monkeypatch.setenv("CBR_DISABLE_RETRIEVAL", "1")
    assert "switched off" in cbr("retrieve")


def test_an_archive_carries_everything_once(bench, cbr):
    bench.retain()
    bench.retain(error="boom")
    cbr("export", "all.zip")
    counts = [cbr("import", "all.zip", "--home", "other", "--json") for _ in range(2)]
    assert [(one["cases"], one["duplicates"], one["failures"]) for one in counts] == [(1, 0, 1), (0, 1, 0)]
    assert cbr("list", "--json", "--home", "other") == cbr("list", "--json")
    cbr("forget", "--competition", "ships")
    bench.retain(key="the same code under another key")
    assert cbr("import", "all.zip", "--json")["duplicates"] == 1


def test_an_import_writes_only_inside_the_case_base(bench, cbr, tmp_path):
    case = bench.retain().id
    record = (bench.memory.root / "cases" / f"{case}.json").read_text()
    with zipfile.ZipFile("odd.zip", "w") as archive:
        archive.writestr("memory.json", '{"version": 1}')
        for name, text in (("../../escaped", record), ("cases/x", record.replace(case, "../../escaped"))):
            archive.writestr(f"{name}.json", text)
            archive.writestr(f"{name}.py", bench.source())
    result = cbr("import", "odd.zip", "--home", "a/b", "--json")
    assert result["cases"] == len(result["damaged"]) == 1
    assert list(tmp_path.rglob("escaped*")) == []


def test_knowledge(cbr, monkeypatch):
    Path("knowledge_base.json").write_text('{"version": 1}')
    Path("src").mkdir()
    monkeypatch.chdir("src")
    monkeypatch.setenv("AUTOKG_ROUND", "4")
    cbr("knowledge", "add", "Decks matter.", "--evidence", "0003-deck")
    cbr("knowledge", "--category", "forum", "add", "Ids leak.", "--round", "2")
    assert cbr("knowledge", "add", "decks matter", "--json") == {"added": False}
    assert cbr("knowledge") == "insights\n- Decks matter. (round 4; 0003-deck)\n\nforum\n- Ids leak. (round 2)\n"
    assert list(cbr("knowledge", "--category", "forum", "--json")) == ["forum"]
    assert cbr("knowledge", "search", "leaks") == "forum\n- Ids leak. (round 2)\n"


def test_escapes_are_shown_as_text(bench, cbr):
    case = bench.retain(bench.problem("\x1b[2J"), source=bench.source(hypothesis="\x1b]0;title\x07")).id
    cbr("knowledge", "add", "\x1b[31mred", "--file", "k.json")
    for text in (cbr("list"), cbr("show", case), cbr("verdicts"), cbr("knowledge", "--file", "k.json")):
        assert "\x1b" not in text and "\\x1b" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("show ../x", "there is no case ../x"),
        ("forget", "nothing to forget"),
        ("forget --competition x", "nothing is remembered of x"),
        ("import missing.zip", "missing.zip"),
        ("import junk", "junk is not an archive"),
        ("export no/such.zip", "cannot be written"),
        ("retrieve --task junk", "does not describe a competition"),
        ("knowledge", "no knowledge_base.json"),
        ("knowledge --file k.json --category x", "there is no category x"),
        ("knowledge add ... --file k.json", "says nothing"),
        ("list --limit -1", "not a whole number"),
        ("list --home junk", "junk"),
        ("dance", "invalid choice"),
    ],
)
def test_an_error_names_its_cause_and_the_next_step(cbr, words, cause):
    Path("junk").write_text("[]")
    first, remedy = cbr(*words.split(), code=1).splitlines()
    assert cause in first and "unexpected" not in first and remedy
