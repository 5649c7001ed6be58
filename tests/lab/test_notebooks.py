"""What is said of public notebooks before anything runs, and which of them the developer is asked to port."""

import json

import pytest
import samples

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import borrowed
from autokg.contest.competition import Competition
from autokg.contest.hosts.kaggle import prose
from autokg.experiments import ledger, notebooks
from autokg.experiments.record import Summary
from autokg.referee import client, queue
from autokg.views import lab_brief

CELLS = [
    "!pip install tabnet\nimport pandas as pd",
    "train = pd.read_csv('/kaggle/input/people/train.csv')\ntest = pd.read_csv('/kaggle/input/people/test.csv')",
    "more = pd.read_csv('../input/old-people/train.csv')\n# pd.read_csv('/kaggle/input/people/unused.csv')",
    "for a, b in StratifiedKFold(5).split(train, train.y):\n    model.fit(train.iloc[a])",
    "test.to_csv('submission.csv')",
]
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": [cell], "outputs": ["PLOT"]} for cell in CELLS]})


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    base = tmp_path_factory.mktemp("notebooks")
    data = samples.understood(samples.write(base / "download", overview="AUC"))
    data.competition.save(made := Workspace(next(base.glob("raw-*"))))
    return made


@pytest.mark.parametrize(
    ("name", "text", "place"), [("a.ipynb", NOTEBOOK, "cell 4"), ("a.py", "\n".join(CELLS), "line 7")]
)
def test_a_notebook_fails_at_once_with_what_it_needs(workspace, tmp_path, name, text, place):
    (tmp_path / name).write_text(text)
    record = ledger.record(workspace, client.start(workspace, tmp_path / name))
    assert (record.status, record.stage) == ("failed", "set-up") and not queue.worker_pids(workspace)
    for words in ("def fit_predict(train, test, task)", "Use the `train`", "train.csv of old-people", "autokg data add",
                  f"validates by itself ({place})", "installs packages", "write no submission"):  # fmt: skip
        assert words in record.error
    assert "unused" not in record.error


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("model.fit_predict(x)", "defines no function"),
        ("from fastai import *\nlearn.fit(3)", "defines no function"),
        ("x = pd.read_csv('../input/a/b.csv')\ndef fit(a): ...\ndef predict(a): ...", "defines no function"),
        ("x = pd.read_csv('/kaggle/input/a/b.csv')\ndef fit_predict(a, b, c): ...", "exists only on Kaggle"),
        ("if ON_KAGGLE:\n    x = pd.read_csv('/kaggle/input/a/b.csv')\ndef fit_predict(a, b, c): ...", None),
        ("from shared import best as fit_predict", None),
        ("try:\n    fit_predict = make()\nfinally:\n    pass", None),
        ("def fit(a, b): ...\ndef predict(a, b, c): ...", None),
        ("def fit_predict(a, b, c):\n    return (", None),
        ("def fit_predict(a, b, c):\n    return '''\n%d\n!x''' +", None),
    ],
)
def test_only_what_cannot_run_is_refused(workspace, tmp_path, source, fault):
    (tmp_path / "a.py").write_text(source)
    reason = notebooks.refusal(workspace, tmp_path / "a.py", has_modules=False)
    assert fault in reason if fault else reason is None


def test_the_developer_is_asked_for_each_notebook_until_it_is_ported_or_declined(workspace, tmp_path):
    def asked(*hypotheses):
        rows = [Summary(id="0009-port", status="scored", hypothesis=one) for one in hypotheses]
        return lab_brief.values(workspace, Competition.load(workspace), rows)

    fetched = {"ann--plots": (90, "df.plot()"), "bo--trees": (50, NOTEBOOK)}
    for name, (_, source) in fetched.items():
        page = prose.quoted(f"https://www.kaggle.com/code/{name.replace('--', '/')}", name, prose.cells(source))
        statefile.write_text(workspace.research / f"notebooks/{name}.md", page)
    items = {f"notebooks/{name}.md": {"title": name, "votes": one[0], "round": 0} for name, one in fetched.items()}
    statefile.write(workspace.state / "research.json", {"at": 0, "items": items})
    (tmp_path / "my $net.ipynb").write_text(NOTEBOOK)
    kept = borrowed.keep(workspace, tmp_path / "my $net.ipynb", "Cy\nimport os")
    assert borrowed.keep(workspace, tmp_path / "my $net.ipynb") == kept == "research/notebooks/my_net.py"
    assert "PLOT" not in (workspace.root / kept).read_text()

    assert (asked()["to_port"], asked()["port_credit"]) == (kept, "Cy import os")
    assert asked("Try my_net's idea.")["to_port"] == kept
    second = asked(f"Ported from {kept} (Cy).")
    assert second["port_credit"] == "https://www.kaggle.com/code/bo/trees" and "validates" in second["port_needs"]
    statefile.write_text(workspace.round(1) / "dev_log.md", "Not ported: research/notebooks/bo--trees.md, too slow")
    assert not asked(f"Ported from {kept}.")["to_port"]

    (tmp_path / "slow.py").write_text(r"other.fit(re.sub(r'[^\x00-\x7F]', '', x))")
    slow = borrowed.keep(workspace, tmp_path / "slow.py")
    assert asked(f"Ported from {kept}. A slow net.")["to_port"] == slow
    assert not lab_brief.values(workspace, Competition.load(workspace), [], may_borrow=False)["to_port"]
    (tmp_path / "binary.py").write_bytes(b"\x89PNG\r\n\0\0\0")
    with pytest.raises(UserError, match="holds no code"):
        borrowed.keep(workspace, tmp_path / "binary.py")

    (tmp_path / "my $net.py").write_text("other.fit(x)")
    assert borrowed.keep(workspace, tmp_path / "my $net.py") == "research/notebooks/my_net-2.py"
