"""The benchmark's arithmetic, its picture, and the one peer that needs nothing installed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from samples import labelled, write

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"
sys.path.append(str(BENCHMARKS))

import peers  # noqa: E402
import standings  # noqa: E402
from peer_task import PeerTask  # noqa: E402
from standings import Contest, Results  # noqa: E402


def contest(name, kind, higher, run=None, **scores):
    entries = {
        who: {"valid": True, "score": score, "error": 1 - score if higher else score}
        if score is not None
        else {"valid": False, "why": "empty cells"}
        for who, score in scores.items()
    }
    entries["autokg"] |= run or {}
    return Contest(name, "auc" if higher else "rmse", higher, kind, entries)


def results():
    contests = [
        contest("won", "table", True, {"wall": 10, "core_seconds": 19}, autokg=0.9, flaml=0.8, lightgbm=0.6),
        contest("lost <&>", "table", False, {"wall": 30, "core_seconds": 45}, autokg=3, flaml=None, lightgbm=1.5),
        contest("words", "text", False, autokg=0.25, flaml=4, lightgbm=2),
        contest("broken", "table", True, autokg=None, flaml=0.5, lightgbm=0.7),
        contest("pictures", "images", True, autokg=1.0),
    ]
    return Results(30, 2, ["flaml", "lightgbm"], [], contests)


def test_the_summary_has_the_figures_that_were_worked_out_on_paper():
    summary = standings.summary(results())
    # (0.9 + 1/4 + 1/1.25 + 1) / 4, with four valid of five.
    assert "| autokg | 5 | 0.800 | 0.738 | 0.769 |" in summary
    assert "| autokg, where peers entered | 4 | 0.750 | 0.650 | 0.700 |" in summary
    # (0.8 + 1/5 + 0.5) / 3, and the root of 1/2 * 1/16.
    assert "| flaml | 4 | 0.750 | 0.500 | 0.625 | 0.177 |" in summary
    # The ratios are 1/2, 2 and 1/8.
    assert "peer: a geometric mean error ratio of 0.500, leaving out 1 with no valid entry. Wins: 2 of 4." in summary
    assert "alone: a geometric mean error ratio of 1.000, leaving out 1 with no valid entry. Wins: 1 of 3." in summary
    assert "Worst: 2.000, on lost <&>." in summary
    assert "took 80.0% of the time of 2 cores" in summary
    assert "flaml has no valid entry for lost <&>: empty cells" in summary
    assert "| 0.9 | 0.8 | 0.6 | 0.500 |  |  | 95% | 10.0 |" in standings.row(results(), results().contests[0])


def test_leads_and_cvs_are_set_against_their_standard_errors():
    near = contest("near", "table", True, {"cv": 0.87, "test_se": 0.02, "gap_se": 0.03}, autokg=0.9, flaml=0.89)
    far = contest("far", "table", False, {"cv": 1.0, "test_se": 0.1, "gap_se": 0.2}, autokg=1.5, flaml=2)
    both = Results(30, 2, ["flaml"], [], [near, far])
    assert "| 0.909 ≈ | +1.0 |" in standings.row(both, near) and "| 0.750 | -2.5 |" in standings.row(both, far)
    assert "two standard errors of the CV: 1 of 2." in standings.summary(both)


def test_a_part_of_a_name_does_not_end_within_a_number():
    assert [standings.is_named("series-s3e26", [part]) for part in ("s3e2", "s3e26", "s3e", "")] == [0, 1, 1, 1]


def test_perfect_entries_tie():
    assert contest("easy", "table", True, autokg=1.0, flaml=1.0).ratio() == 1


@pytest.mark.parametrize(
    ("types", "scheme", "kind"),
    [("number text number", "stratified", "table"), ("date number", "grouped", "table"), ("text", "stratified", "text"),
     ("date category", "time", "forecast"), ("file number", "stratified", "images")],
)  # fmt: skip
def test_what_counts_as_a_plain_table(types, scheme, kind):
    assert standings.kind_of({"columns": dict(enumerate(types.split())), "validation": {"scheme": scheme}}) == kind


def test_saved_results_are_printed_and_drawn_again(tmp_path):
    results().save(tmp_path / "saved.json")
    command = [sys.executable, BENCHMARKS / "competitions.py", "--from", "saved.json", "--plot", "new/plot.svg"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert standings.summary(results()) in done.stdout, done.stderr
    picture = ElementTree.parse(tmp_path / "new/plot.svg")
    height = {text.text: float(text.get("y")) for text in picture.iterfind(".//{*}text")}
    rows = {"words": "0.125", "won": "0.500", "lost <&>": "2.000", "broken": "invalid"}
    assert sorted(rows, key=height.get) == list(rows)
    assert [height[name] for name in rows] == pytest.approx([height[ratio] for ratio in rows.values()], abs=1)
    eighth, half, double = (float(dot.get("x")) for dot in picture.iterfind(".//*[@id='autokg']//{*}use"))
    assert half - eighth == pytest.approx(double - half, abs=0.2) and half > eighth


def competition(folder, table, targets, metric):
    write(folder / "public", table, targets)
    (folder / "truth.json").write_text(json.dumps({"id": table.columns[0], "targets": targets, "metric": metric}))
    return pd.read_csv(folder / "answers.csv").drop(columns="Usage")


@pytest.mark.parametrize(
    ("kind", "metric"), [("binary", "auc"), ("two_values", "rmsle"), ("multilabel", "auc"), ("ordinal", "qwk")]
)
def test_the_lightgbm_peer_predicts_each_target_on_its_own_scale(tmp_path, kind, metric):
    table, targets = labelled(kind)
    answers = competition(tmp_path, table, targets, metric)
    entry = peers.enter("lightgbm", tmp_path, 10, 1).astype(float)
    assert list(entry) == list(answers) and entry.id.tolist() == answers.id.tolist()
    for name in targets:
        assert entry[name].corr(answers[name]) > 0.8
        assert entry[name].mean() == pytest.approx(answers[name].mean(), abs=0.1)


def test_classes_are_written_as_labels_ranked_or_a_column_each(tmp_path):
    chances = {"y": np.tile([0.2, 0.1, 0.7], (100, 1))}
    for metric, first in (("accuracy", "top"), ("map@3", "top low mid")):
        competition(tmp_path, *labelled("multiclass"), metric)
        assert PeerTask.read(tmp_path).submission(chances).y[0] == first
    competition(tmp_path, *labelled("multiclass"), "log_loss")
    (tmp_path / "answers.csv").write_text("Id,p_top,p_low,p_mid,Usage\n")
    first = PeerTask.read(tmp_path).submission(chances).iloc[0].to_dict()
    assert first == {"Id": "4", "p_top": 0.7, "p_low": 0.2, "p_mid": 0.1}


def test_the_hints_come_from_the_data(tmp_path):
    hours = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=48, freq="h"), "y": range(48)})
    competition(tmp_path / "hours", hours, ["y"], "rmse")
    assert PeerTask.read(tmp_path / "hours").train.iloc[:4, 1].tolist() == [0, 1, 2, 4]
    for start, is_code in ((70_000, True), (1, False)):
        table = pd.DataFrame({"id": range(48), "boss": start + np.arange(48) % 5, "y": range(48)})
        competition(tmp_path / "codes", table, ["y"], "rmse")
        (dtype,) = PeerTask.read(tmp_path / "codes").train.dtypes
        assert isinstance(dtype, pd.CategoricalDtype) == is_code
