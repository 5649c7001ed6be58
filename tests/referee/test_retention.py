import records
from samples import write

import cbr
from autokg import memory
from autokg.base.workspace import Workspace
from autokg.contest.competition import Overrides
from autokg.experiments import ledger
from autokg.lifecycle import creation


def test_only_audited_results_become_cases_and_a_rejection_takes_one_back(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    workspace, settings = Workspace(tmp_path), cbr.Settings()
    task = creation.create(workspace, "x", creation.Origin(write(tmp_path / "d")), Overrides(), "autopilot")
    marks = {"passed": {"audit": "replayed"}, "waiting": {}, "theirs": {"audit": "unverified"}}
    for name, more in {**marks, "smoke": {"audit": "trusted", "smoke": True}}.items():
        result = {"status": "scored", "hash": task.hash, "cv": 0.7, "left_out": [], **more}
        records.add(workspace, name, f"Linear(Step_{name}())", **result)

    def cases():
        ledger.refresh(workspace, ["0001-passed", "0002-waiting"])
        memory.retain(workspace, settings)
        return [case.experiment for case in memory.case_base(settings).cases()]

    assert cases() == ["0001-passed"]
    ledger.mark_audited(workspace, ledger.record(workspace, "0002-waiting"), "partial")
    ledger.reject(workspace, "0001-passed", "it read the labels")
    assert cases() == cases() == ["0002-waiting"]
    assert [one.error for one in memory.case_base(settings).failures.all()] == ["it read the labels"]
