import itertools
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cbr import CbrError, Experiment, Placing


def vectors(bench):
    with closing(sqlite3.connect(bench.memory.root / "vectors.sqlite")) as database:
        return database.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_a_retracted_case_leaves_no_trace_and_comes_back_as_it_was(bench):
    other = bench.retain(bench.problem("other"), "forest", source=bench.source("Forest")).id
    offer = {"key": "mine", "adapted_from": other}
    mine = bench.retain(notes="0002-booster wins by its depth.", **offer).id
    bench.memory.place({"mine": Placing(1, 0.5)})
    before = bench.memory.find(mine), bench.memory.find(other), bench.retrieved()
    assert vectors(bench) == 2 and before[1][0].reuse

    assert (bench.memory.retract(["mine"]), bench.memory.retract(["mine"]), vectors(bench)) == (1, 0, 1)
    assert bench.retrieved() == [other] == [one.id for one in bench.memory.decisions()]
    assert [one.name for one in bench.memory.advise(bench.problem())] == ["forest"]
    assert not bench.memory.find(other)[0].reuse

    bench.retain(**offer)
    assert (bench.memory.find(mine), bench.memory.find(other), bench.retrieved()) == before
    bench.memory.retract(["mine"])
    bench.memory.forget([], "ships")
    assert not list((bench.memory.root / "retracted").iterdir())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_write_leaves_no_duplicate_and_loses_no_case(bench, tmp_path):
    sources = [bench.source(model) for model in ("Forest", "Linear", "Linear")]
    offers = [Experiment(f"key {at}", f"000{at}-x", "x", source, score=0.8) for at, source in enumerate(sources)]

    def work():
        bench.opened().retain_all(bench.problem(), offers)
        bench.opened().retract(["key 0"])
        bench.opened().retain_all(bench.problem(), offers)

    for last in itertools.count():
        bench.home = tmp_path / str(last)
        if not (child := os.fork()):
            writes, replace = itertools.count(), Path.replace

            def deadly(path, target, writes=writes, replace=replace, last=last):
                return os.kill(os.getpid(), signal.SIGKILL) if next(writes) == last else replace(path, target)

            Path.replace = deadly
            try:
                work()
            finally:
                os._exit(0)
        if not os.waitpid(child, 0)[1]:
            break
        work()
        assert sorted(case.experiment for case in bench.opened().cases()) == ["0000-x", "0001-x"]
    assert last > 10 and bench.warnings == []


def test_a_base_of_a_newer_format_is_refused_by_name(bench):
    bench.retain()
    (bench.memory.root / "format.json").write_text('{"version": 2}')
    with pytest.raises(CbrError, match=r"the case base in .*memory has format version 2"):
        bench.opened()
