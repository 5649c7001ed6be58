"""The starter cases that ship, the command that rebuilds them, and the arithmetic of the memory's benchmark."""

import math
import sys
from pathlib import Path

import pytest
import records
import samples

import cbr
from autokg import memory
from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Overrides
from autokg.lifecycle import creation
from cbr.starter import Starter

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))

import starter_cases
from memory import Pair, Point, Run, row, summary


def test_the_shipped_cases_are_small_hold_settings_and_are_used_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path))
    monkeypatch.delenv("CBR_DISABLE_STARTER", raising=False)
    cases = [case for case, _ in Starter(memory.STARTER, pytest.fail).cases()]
    names = {case.problem.competition for case in cases}
    assert len(names) > 1 and not names & set(starter_cases.SET_ASIDE)
    assert sum(path.stat().st_size for path in memory.STARTER.iterdir()) < 600_000
    base, found = memory.case_base(cbr.Settings()), []
    for problem in {case.problem.competition: case.problem for case in cases}.values():
        winners = base.winners(problem)
        assert all(one.case.problem != problem and one.case.lesson and not one.is_runnable for one in winners)
        found += winners
    assert any(winner.case.solution.settings for winner in found)


def test_the_cases_are_harvested_from_workspaces_with_no_name_of_their_data(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    sources = {
        "booster": "tk.Booster(task)",
        "kernel_1": "tk.Kernel(task, width=2.0)",
        "kernel_2": "tk.Kernel(task, width=3.0)",
        "grouped": '"By town."\ntk.Booster(task, rate=0.1), tk.Aggregates(task, on="town")',
    }
    for name in ("people", "unwanted", starter_cases.SET_ASIDE[0]):
        workspace = Workspace(tmp_path / "kept" / name)
        workspace.root.mkdir(parents=True)
        task = creation.create(
            workspace, name, creation.Origin(samples.write(tmp_path / "d")), Overrides(), "autopilot"
        )
        done = {"status": "scored", "hash": task.hash, "audit": "trusted", "author": "autopilot", "left_out": []}
        ids = [records.add(workspace, one, code, cv=0.7, **done) for one, code in sources.items()]
        statefile.write(workspace.state / "entry.json", {"hash": task.hash, "weights": dict.fromkeys(ids[2:], 0.5)})

    def rebuild(*more):
        monkeypatch.setattr(
            "sys.argv", ["", "--workspaces", str(tmp_path / "kept"), "--out", str(tmp_path / "out"), *more]
        )
        starter_cases.main()
        return sorted(path.stem for path in (tmp_path / "out").iterdir())

    assert rebuild() == ["people", "unwanted"] and rebuild("--leave-out", "unwanted") == ["people"]
    cases = Starter(tmp_path / "out", pytest.fail).cases()
    assert [(case.solution.name, case.solution.settings, code) for case, code in cases] == [
        ("booster", {}, ""),
        ("kernel_tuned", {"Kernel": {"width": 3.0}}, sources["kernel_2"]),
        ("grouped", {"Booster": {"rate": 0.1}}, ""),
    ]
    assert "town" not in (tmp_path / "out/people.json").read_text()
    assert not list(tmp_path.glob("kept/*/.autokg/retained.json"))

    records.add(Workspace(tmp_path / "kept/people"), "warm", case="0123456789ab")
    with pytest.raises(SystemExit):
        rebuild()


def test_a_warm_run_is_timed_to_the_cold_runs_final_cv():
    cold = Run(0.2, [Point(10, 20, 0.7), Point(80, 160, 0.8), Point(120, 240, 0.8)])
    quick = Pair("quick", cold, Run(0.1, [Point(20, 80, 0.81), Point(120, 240, 0.79)]))
    never = Pair("infinite", cold, Run(0.4, [Point(120, 240, 0.79)]))
    assert (quick.ratio(), quick.ratio("core_seconds"), never.ratio()) == (0.25, 0.5, math.inf)
    assert row(never) == "| infinite | 0.8 | 0.79 | 80 → never | never | 160 → never | 2.000 |"
    said = summary([quick, quick, never])
    assert "on 2 of 3" in said and "time to it: 0.25" in said and "geometric mean: 0.794" in said
