"""Error analysis and comparisons of made-up predictions, whose faults are known."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import samples
from referee.bench import Bench
from sklearn.metrics import confusion_matrix

from autokg.base.errors import UserError
from autokg.contest.exploring import profile
from autokg.referee.lab import screening, steps
from autokg.referee.lab.boosting_step import Gradients
from autokg.views import lab, lab_brief, report

HOSTILE = "<script>{{plan}}"


def ask(bench, step, **arguments):
    found = steps.run(bench.workspace, bench.scorer, step, **arguments)
    return json.loads(json.dumps(found, allow_nan=False))


def predictions(bench, ref=None, of_test=False):
    written = ask(bench, "predictions", ref=ref, of_test=of_test, as_json=False)
    return pd.read_csv(io.StringIO((bench.workspace.queue / written["file"]).read_text()))


def test_planted_faults_are_found_and_reach_the_brief_and_the_report(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table, y = samples.people(3000)
    table, rng = table.replace("Bern", HOSTILE).assign(y=y), np.random.RandomState(1)
    bench = Bench(tmp_path, table, metric="rmse")
    bench.workspace.queue.mkdir(parents=True)
    faulty = y + rng.normal(size=3000) * np.where(table.height > 1.65, 2, 0.5) - 0.5 * (table.town == HOSTILE)
    faulty[40] += 15
    first, second = bench.add("faulty", faulty), bench.add("other", y + rng.normal(size=3000) * 0.8)

    found = ask(bench, "errors", ref="faulty")
    assert (found["slices"][0]["column"], found["slices"][0]["condition"][:3]) == ("height", "> 1")
    assert "weight" not in {one["column"] for one in found["slices"] + found["biases"]}
    bias = found["biases"][0]
    assert bias["condition"] == f"= {HOSTILE}" and bias["actual"] - bias["predicted"] == pytest.approx(0.5, abs=0.1)
    assert found["worst"][0]["ids"] == {"id": 41} and found["worst"][0]["actual"] == y[40]
    assert "Where it is biased" in lab.errors(found)
    assert ask(bench, "errors", ref="other")["slices"] == []

    rows = predictions(bench, "1").set_index("id")
    assert np.allclose(rows.predicted, faulty[rows.index - 1]) and np.allclose(rows.y, y[rows.index - 1])
    assert np.allclose(predictions(bench, "1", of_test=True).predicted, faulty[bench.held_out])

    pair = ask(bench, "compare", first=first, second=second)
    assert pair["correlation"] == pytest.approx(np.corrcoef(rows.predicted, predictions(bench, "2").predicted)[0, 1])
    assert abs(pair["correlation_of_errors"]) < 0.1 and 0.35 < pair["mix"]["weight"] < 0.65
    assert pair["mix"]["verdict"] == "better" and pair["loses"][0]["column"] == "height"

    best = bench.settle()
    bench.add("third", y + rng.normal(size=3000) * 0.8)
    bench.add("copy", faulty + 0.3)
    adds = {name: ask(bench, "compare", first=name, second=None) for name in ("third", "copy")}
    assert [one["in_entry"][0]["verdict"] for one in adds.values()] == ["better", "within noise"]
    assert "0003-third added to the entry: +" in lab.comparison(adds["third"])

    assert ask(bench, "errors")["cv"] == best["cv"]
    assert f"Biased where town = {HOSTILE}" in lab_brief.values(bench.workspace, bench.competition, [])["errors"]
    report.write(bench.workspace, bench.workspace.report)
    page = bench.workspace.report.read_text()
    assert "Where it is biased" in page and "town = &lt;script&gt;" in page and "<script" not in page

    bench.add("old", y, hash="another")
    with pytest.raises(UserError, match="other data, folds or metric"):
        ask(bench, "errors", ref="old")


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("binary", "auc"), ("multiclass", "log_loss"), ("ordinal", "qwk"), ("multilabel", "auc"), ("two_values", "rmsle"),
     ("regression", "mape")],
)  # fmt: skip
def test_every_form_is_analysed(tmp_path, kind, metric):
    table, targets = samples.labelled(kind)
    table = table.assign(day=pd.date_range("2020-01-01", periods=400), words=[f"a b {n} c d" for n in range(400)])
    bench = Bench(tmp_path, table, targets, metric=metric, stratified=True)
    form = bench.data.form
    guess = form.simulate(truth := form.encode(table[targets].astype(str)))
    bench.add("guess", guess[:, -1] if kind == "binary" else guess)
    bench.add("perfect", form.perfect(truth)[:, -1] if kind == "binary" else form.perfect(truth))
    found = ask(bench, "errors", ref="guess", worst=3)
    assert len(found["worst"]) == 3 and found["worst"][0]["loss"] > found["mean_loss"]
    assert sum(one["share_of_loss"] for one in found.get("by_output") or found["by_prediction"]) == pytest.approx(1)
    if kind in ("binary", "multiclass"):
        own = ~bench.held_out
        assert found["confusion"]["matrix"] == confusion_matrix(truth[own], guess[own].argmax(axis=1)).tolist()
    assert "The worst rows" in lab.errors(found) and lab.errors(ask(bench, "errors", ref="perfect", worst=0))
    assert ", worse" in lab.comparison(ask(bench, "compare", first="guess", second="perfect"))


def test_a_screen_finds_what_explains_the_errors_and_passes_hardly_any_noise():
    rng, rows = np.random.RandomState(0), 4000
    groups = rng.randint(200, size=rows)
    made = {"slope": rng.rand(rows), "bump": rng.rand(rows), "level": rng.randint(30, size=rows).astype(float)}
    made["gaps"] = np.where(rng.rand(rows) < 0.2, np.nan, 1)
    errors = (
        0.8 * made["slope"] + 0.6 * (abs(made["bump"] - 0.5) < 0.2) + rng.normal(size=30)[made["level"].astype(int)] / 3
    )
    errors += 0.6 * np.isnan(made["gaps"]) + rng.normal(size=200)[groups] / 2 + rng.normal(size=rows)
    errors -= errors.mean()
    real = set(made)
    made |= {
        "slope again": made["slope"] + rng.rand(rows) / 9,
        "constant": np.ones(rows),
        "none": np.full(rows, np.nan),
    }
    # The rows of a group err together, so these would look useful to a test that took the rows as independent.
    made |= {f"noise {n}": rng.rand(200)[groups] if n % 2 else rng.rand(rows) for n in range(200)}
    total = (errors**2).sum()
    gradients = Gradients(-2 * errors[:, None] / total, np.full((rows, 1), 2 / total), groups % 20)
    found = {one["name"]: one for one in screening.ranked(gradients, {n: n == "level" for n in made}, made.get)}
    assert {name for name, one in found.items() if one["verdict"] == "helps"} == {*real, "slope again"}
    assert sum(one["verdict"] == "may help" for one in found.values()) <= 3
    assert [found[name]["shape"] for name in ("slope", "bump", "level")] == ["rising", "curved", "by value"]
    assert sorted(found[name]["gain_after_others"] > 0 for name in ("slope", "slope again")) == [False, True]
    assert found["slope"]["gain"] == pytest.approx(np.var(0.8 * made["slope"]) / errors.var(), rel=0.35)


def test_the_profile_reads_words_and_counts_a_targets_values(tmp_path):
    table, _ = samples.people(1200)
    rng, grade = np.random.RandomState(0), np.random.RandomState(1).randint(25, size=1200)
    filler = [" ".join(f"w{n}" for n in rng.randint(500, size=8)) for _ in range(2400)]
    told = [f"{words} {'fine' if one > 12 else 'poor'}" for words, one in zip(filler, grade, strict=False)]
    table = table.assign(review=told, chatter=filler[1200:], phrase=[one[-9:] for one in told], y=grade * 1.37)
    page = profile.page(samples.understood(samples.write(tmp_path / "download", table, overview="RMSE")))
    signals = {line.split(" | ")[0][2:]: line.split(" | ")[2] for line in page.splitlines() if " | 0." in line}
    assert min(float(signals["review"]), float(signals["phrase"])) > 0.5 > 0.03 > float(signals["chatter"])
    assert "only 25 distinct values" in page


def test_a_target_called_loss_keeps_its_labels(tmp_path):
    table, y = samples.people(300)
    bench = Bench(tmp_path, table.assign(loss=y), ("loss",), metric="rmse")
    bench.workspace.queue.mkdir(parents=True)
    bench.add("off", y + 2)
    rows = predictions(bench, "1")
    assert np.allclose(rows.loss, y[rows.id - 1]) and np.allclose(rows.loss_, rows.loss_[0])
