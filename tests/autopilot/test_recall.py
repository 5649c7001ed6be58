"""What autopilot plans from the winners of other competitions."""

import shutil
from dataclasses import replace

import pytest
import records

import cbr
from autokg import memory
from autokg.agents.autopilot import policy, recall, source
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments.record import CUT_SHORT

CODE = (
    '"""A **new** idea."""\nimport lightgbm\n\ndef fit_predict(train, test, task):\n    return lightgbm.train(train)\n'
)


class Bench:
    def __init__(self, folder, data):
        self.workspace = Workspace(folder / "workspace")
        shutil.copytree(data.files.folder, self.workspace.raw)
        data.competition.save(self.workspace)
        self.task, self.base = Competition.load(self.workspace), memory.case_base(cbr.Settings())
        self.finish("booster")
        self.finish("kernel")

    def finish(self, name):
        records.finish(
            self.workspace, records.add(self.workspace, name), status="scored", cv=0.8, seconds=2.0, hash=self.task.hash
        )

    def won(self, where, code, name="idea", share=0.5, kind="binary", **more):
        problem = replace(memory.problem(self.task), competition=where, data_hash=where, kind=kind)
        more = {"is_own": True, "author": "developer", "context": cbr.Context(), "seconds": 2.0} | more
        placing = cbr.Placing(1, share)
        experiment = cbr.Experiment(f"{where} {code}", f"0002-{name}", name, code, None, 0.9, placing=placing, **more)
        return self.base.retain(problem, experiment).id

    def state(self):
        return RunState(self.workspace, 1)

    def recalled(self):
        return [move for move in policy.open_moves(self.state(), []) if recall.is_code(move.name)]


@pytest.fixture
def bench(tmp_path, data):
    return Bench(tmp_path, data)


def test_recalled_code_that_is_cut_short_counts_against_its_case(bench):
    case = bench.won("a", CODE)
    (move,) = bench.recalled()
    identity = records.add(bench.workspace, move.name, case=case)
    records.finish(bench.workspace, identity, status="cancelled", error=f"{CUT_SHORT} after 2 of 5 folds")
    for _ in range(2):
        memory.retain(bench.workspace, cbr.Settings())
    assert [*bench.base.find(case)[0].reuse.values()] == ["failure"]


def test_tuning_starts_from_the_settings_that_won_and_takes_only_numbers_from_them(bench):
    def trial():
        return next(
            move
            for move in policy.open_moves(bench.state(), [])
            if move.family == "kernel" and move.settings is not None
        )

    cold = trial()
    best = bench.won("a", "tk.Kernel(task, width=2.5, strength=4.0, landmarks=800)", is_own=False)
    bench.won("a", "tk.Kernel(task, width=1.5, strength=1.0)", share=0.4)
    bench.won("b", "tk.Kernel(task, width=900, strength=2.0, landmarks='exit()', **{'a=exit(), b': 1})", share=0.1)
    bench.won("b", "tk.Kernel(task, width=3.0)")
    bench.won("b", "tk.Kernel(task, width=5.0, strength=5.0)", share=0.0)
    plain = Move("kernel_wide", "", "Kernel", {"width": 7.0, "strength": 3.0})
    bench.state().playbook.add([plain])
    bench.won("c", "tk.Kernel(task, width=7.0, strength=3.0)")
    assert trial().gain > cold.gain and recall.case_of(bench.state(), trial()) == best
    tried = []
    for _ in range(4):
        move, state = trial(), bench.state()
        assert "exit" not in source.written(move, state.profile)
        tried.append(move.settings)
        state.playbook.add([move])
        bench.finish(move.name)
    first, second = {"width": 2.5, "strength": 4.0, "landmarks": 800}, {"width": 8.0, "strength": 2.0}
    assert tried == [first, second, {"width": 1.5, "strength": 1.0}, {}]


def test_a_program_is_planned_once_and_dropped_when_it_is_forgotten_or_ruled_out(bench):
    identities = [bench.won(where, CODE, name) for where, name in (("a", "my-idea"), ("b", "recalled_my_idea_0123ab"))]
    (move,) = bench.recalled()
    assert move.name.startswith("recalled_my_idea_") and "**" not in move.hypothesis
    assert move in policy.choose(bench.state()) and recall.available(bench.state(), [move]) == [move]
    statefile.write(bench.workspace.comments, {"comments": [{"id": "C1", "text": "No boosting", "read": True}]})
    assert bench.recalled() == []
    bench.workspace.comments.unlink()
    bench.base.forget(identities)
    assert recall.available(bench.state(), [move]) == []


@pytest.mark.parametrize(
    "changes",
    [{"is_own": False}, {"author": "autopilot"}, {"builds_on": ["0001-booster"]}, {"share": 0.01}, {"context": None},
     {"kind": "multiclass"}],
)  # fmt: skip
def test_other_code_is_not_planned(bench, changes):
    bench.won("a", CODE, **changes)
    assert bench.recalled() == []
