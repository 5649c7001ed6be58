import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

import cbr
from cbr import CbrError, Knowledge, Placing

WRITER = """
import sys
from pathlib import Path
from cbr import *
me, shared = sys.argv[1:]
memory, problem = Memory(default_home()), Problem("same", "h", "binary", {"number": 3}, 10, "auc", True, "stratified")
sys.stdin.read()
for n in range(4):
    key = f"{me} {n}"
    memory.retain(problem, Experiment(key, key, "x", f"Linear(Step{me}x{n}())", score=0.5, gain=0, adapted_from=shared))
    memory.retain(problem, Experiment(key + " failed", key, "x", "", error="boom"))
    Knowledge(Path("knowledge_base.json")).add("insights", f"Finding {me} {n}")
assert memory.advise(problem)
assert not {"numpy", "google", "autokg"} & sys.modules.keys()
"""


def test_eight_writers_lose_nothing_and_import_nothing_heavy(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(cbr.__file__).parents[1]))
    shared = bench.retain().id
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, str(n), shared], stdin=subprocess.PIPE) for n in range(8)
    ]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 8
    assert len(bench.memory.cases("same")) == len(bench.memory.failures.all()) == 32
    assert len(bench.memory.find(shared)[0].reuse) == 32
    assert len(bench.memory.decisions()) == 65
    assert len(Knowledge(Path("knowledge_base.json")).findings()["insights"]) == 32


@pytest.mark.parametrize("damage", [lambda raw: raw[: len(raw) // 2], lambda raw: b"\xff\xfe\x00" * 999])
@pytest.mark.parametrize(
    "name", ["cases/{}.json", "cases/{}.py", "index.sqlite", "vectors.sqlite", "failures.json", "decisions.json"]
)
def test_a_damaged_file_is_set_aside_and_named_once(bench, name, damage):
    first, second = (bench.retain(source=bench.source(model)).id for model in ("Forest", "Linear"))
    bench.retain(error="boom")
    bench.retrieved()
    path = bench.memory.root / name.format(first)
    path.write_bytes(damaged := damage(path.read_bytes()))
    for _ in range(2):
        assert set(bench.retrieved()) == ({second} if name.startswith("cases") else {first, second})
        bench.retain(error="boom again")
    assert sum(str(path) in warning for warning in bench.warnings) == 1
    assert [aside.read_bytes() for aside in path.parent.glob(f"{path.name}.damaged-*")] == [damaged]
    assert "boom again" in bench.memory.pitfalls(bench.problem())


def test_no_wrong_value_in_a_case_stops_the_rest(bench):
    rng, sound = random.Random(0), bench.retain(source=bench.source("Forest")).id
    for number in range(40):
        path = bench.memory.root / "cases" / f"{bench.retain(bench.problem(str(number))).id}.json"
        record = json.loads(path.read_text())
        part = rng.choice([record, record["problem"], record["solution"], record["figures"]])
        part[rng.choice(list(part))] = rng.choice([None, [], {}, "\ud800", -1, float("nan"), 10**400, [[1]], True])
        path.write_text(json.dumps(record))
    matches = bench.opened(cases=50).retrieve(bench.problem())
    assert sound in [match.case.id for match in matches] and bench.memory.summaries(matches)
    assert len(bench.warnings) > 20


def test_a_newer_case_is_refused_by_name_and_left_alone(bench):
    newer, other = (bench.retain(source=bench.source(model)).id for model in ("Forest", "Linear"))
    bench.retrieved()
    path = bench.memory.root / "cases" / f"{newer}.json"
    path.write_text('{"version": 2}')
    assert bench.retrieved() == [other]
    with pytest.raises(CbrError, match=f"{newer}.json has format version 2"):
        bench.memory.find(newer)
    assert path.read_text() == '{"version": 2}'


def test_the_index_can_be_deleted(bench):
    for name in "abc":
        bench.retain(bench.problem(name), key=name)
    bench.memory.place({"b": Placing(0.1)})
    before = bench.retrieved(), bench.memory.advise(bench.problem())
    (bench.memory.root / "index.sqlite").unlink()
    assert (bench.retrieved(), bench.memory.advise(bench.problem())) == before
    assert bench.warnings == []
