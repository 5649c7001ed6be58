"""Changing the folds, the metric or the target of a workspace, in this process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import records
from samples import labelled, write

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import validation
from autokg.contest.competition import Competition, Overrides
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments import ledger
from autokg.lifecycle import creation
from autokg.lifecycle.task_changes import changes, reruns
from autokg.referee import queue


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("AUTOKG_ROLE", raising=False)
    monkeypatch.setattr(queue, "start_worker", lambda _: False)
    table = labelled()[0].assign(firm=np.random.RandomState(0).randint(30, size=400), turn=np.arange(400) // 4)
    source = write(tmp_path / "d", table.assign(id=table.id.map("{:04d}".format)), overview="AUC")

    def workspace(name="w", **told):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        creation.create(Workspace(tmp_path / name), "x", creation.Origin(source), Overrides(**told), "autopilot")
        return Workspace(tmp_path / name)

    return workspace


def folds_of(workspace):
    return Folds.load(workspace, Dataset.load(workspace))


@pytest.mark.parametrize("told", [{}, {"group": "firm", "folds": 3}, {"time": "turn"}])
def test_exported_folds_read_back_as_the_same(make, tmp_path, told):
    ours, path = make(**told), tmp_path / "folds.csv"
    before = Competition.load(ours)
    validation.export(path)
    validation.set_(file=path)
    assert Competition.load(ours).hash == before.hash and path.read_text().splitlines()[1].startswith("0001,")

    theirs = make("theirs", seed=5)
    pd.read_csv(path, dtype=str).sample(frac=1, random_state=0).to_csv(path, index=False, sep=";")
    if "time" in told:
        with pytest.raises(UserError, match="add --time"):
            validation.set_(file=path)
    validation.set_(file=path, group=told.get("group"), time=told.get("time"))
    path.unlink()
    np.testing.assert_array_equal(folds_of(theirs).assignment, folds_of(ours).assignment)
    assert folds_of(theirs).forward == ("time" in told)


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (lambda table: table[1:], {}, "lacks 1 train row: 0001"),
        (lambda table: pd.concat([table, table[:1]]), {}, "repeats the ids 0001"),
        (lambda table: table.assign(kfold=1), {}, "all rows in one fold"),
        (lambda table: table.assign(kfold=table.kfold.mask(table.index == 3)), {}, "empty in 1 row"),
        (lambda table: table.assign(kfold=table.height), {}, "fractions"),
        (lambda table: table.assign(kfold=table.index), {}, "100 is the most"),
        (lambda table: table.drop(columns="id"), {}, "no column id"),
        (lambda table: table.drop(columns="kfold"), {}, "no single column of folds"),
        (lambda table: table, {"group": "firm"}, "splits 30 of the groups"),
        (lambda table: table, {"time": "turn"}, "does not go forward"),
    ],
)
def test_a_bad_fold_file_is_named_and_changes_nothing(make, tmp_path, spoil, flags, message):
    workspace = make()
    before, table = workspace.competition.read_text(), pd.read_csv(workspace.raw / "train.csv", dtype=str)
    spoil(table.assign(kfold=table.index % 3 + 1)).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(UserError, match=message):
        validation.set_(file=tmp_path / "f.csv", **flags)
    assert workspace.competition.read_text() == before and not list(workspace.root.glob("data/folds/*"))


def test_edited_or_damaged_folds_are_made_again_or_named(make, tmp_path):
    workspace = make()
    table = pd.read_csv(workspace.raw / "train.csv", dtype=str)
    table.assign(fold=list("abc") * 100).to_csv(tmp_path / "f.csv", index=False)
    validation.set_(file=tmp_path / "f.csv")
    sound, path = folds_of(workspace), workspace.state / "folds" / f"{Competition.load(workspace).hash}.npz"
    for harm in (
        lambda: np.savez(path, assignment=sound.assignment[:, ::-1], blocks=sound.blocks),
        lambda: path.write_bytes(path.read_bytes()[:200]),
        path.with_suffix(".json").unlink,
    ):
        harm()
        assert folds_of(workspace).assignment.tolist() == [[0, 1, 2] * 100]
    path.unlink()
    next(workspace.root.glob("data/folds/*")).write_text("id,fold\n")
    with pytest.raises(UserError, match="frozen fold file, has been changed"):
        folds_of(workspace)


def test_an_agent_may_neither_undo_the_user_nor_shop_around(make):
    workspace = make(folds=2)

    def ask(number, reason="evidence", **wished):
        statefile.write(workspace.round_state, {"round": number, "phase": "planning"})
        return changes.make(workspace, changes.Edit(wished, "planner", reason))

    for wished, refusal in (({"folds": 3}, "user chose --folds"), ({"seed": 1}, "only the user")):
        with pytest.raises(UserError, match=refusal):
            ask(0, **wished)
    with pytest.raises(UserError, match="needs a reason"):
        ask(1, "", group="firm")
    ask(1, group="firm")
    with pytest.raises(UserError, match="in this round"):
        ask(1, group="turn")
    ask(2, group="turn"), ask(3, metric="log_loss")
    with pytest.raises(UserError, match="3 times already"):
        ask(4, metric="brier")
    changes.make(workspace, changes.Edit({"group": "firm"}))
    with pytest.raises(UserError, match="user chose --group"):
        ask(5, group="turn")
    assert [one.by for one in ask(5, metric="brier").competition.changes] == [*["planner"] * 3, "user", "planner"]


def scored(workspace, name, cv, source="", **more):
    result = {"status": "scored", "hash": Competition.load(workspace).hash, "cv": cv, **more}
    return records.add(workspace, name, f"# {name} {source}\ndef fit_predict(train, test, task): ...\n", **result)


def queued(workspace):
    return [row.id for row in ledger.rows(workspace) if row.status == "queued"]


def test_the_best_run_again_once_stacks_wait_and_changing_back_is_free(make, monkeypatch):
    workspace = make()
    weak = [scored(workspace, f"m{at}", 0.5 + at / 100) for at in range(4)]
    scored(workspace, "theirs", 0.8, imported=True)
    scored(workspace, "stack", 0.9, f"task.oof('{weak[0]}')", stacked_on=weak[:1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(queue, "start_worker", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        changes.make(workspace, changes.Edit({"folds": 3}))
    news = " ".join(changes.make(workspace, changes.Edit({"folds": 3})).news)
    assert queued(workspace) == ["0007-m0", "0008-m3", "0009-m2", "0010-m1"]
    assert "0005-theirs is not run again: it was imported" in news and "Stacks follow" in news

    records.finish(workspace, "0007-m0", status="scored", cv=0.5, hash=Competition.load(workspace).hash)
    reruns.follow_up(workspace)
    assert "task.oof('0007-m0')" in (workspace.models / "0011-stack/experiment.py").read_text()
    assert not reruns.is_due(workspace)

    back = changes.make(workspace, changes.Edit({"folds": 5})).competition
    assert queued(workspace) == [] and len(ledger.ranked(workspace, back)) == 6 and len(ledger.rows(workspace)) == 11


def test_folds_that_another_release_inferred_outlast_a_change_of_something_else(make):
    workspace = make(time="turn")
    before = Competition.load(workspace)
    before.validation.folds -= 1
    before.save(workspace)
    told = before.overrides
    assert creation.revised(workspace, before, replace(told, types={"firm": "code"})).competition.hash == before.hash
    assert creation.revised(workspace, before, replace(told, folds=1)).competition.validation.folds == 1
