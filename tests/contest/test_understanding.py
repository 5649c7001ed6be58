"""Downloads in the many shapes that Kaggle gives them."""

import gzip
import shutil
import tarfile
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image
from samples import edit, labelled, understood, write

from autokg.base.errors import UserError
from autokg.contest import checks, submission


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "download"


def constant_entry(data, tmp_path):
    submission.write(data, checks.constant_answers(data), tmp_path / "entry.csv")
    return pd.read_csv(tmp_path / "entry.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    ("sort", "overview", "kind", "metric"),
    [
        ("binary", "AUC", "binary", "auc"),
        ("binary", "RMSE", "regression", "rmse"),
        ("multiclass", "the F1 score", "multiclass", "f1_macro"),
        ("ordinal", "quadratic weighted kappa", "multiclass", "qwk"),
        ("ordinal", "mean absolute error", "regression", "mae"),
        ("two_values", "RMSLE", "regression", "rmsle"),
        ("multilabel", "log loss", "multilabel", "mean_log_loss"),
    ],
)
def test_the_metric_and_the_target_decide_the_kind(folder, sort, overview, kind, metric):
    table, targets = labelled(sort)
    found = understood(write(folder, table, targets, overview)).competition
    assert (found.kind, found.metric, found.targets, found.id_column) == (kind, metric, targets, "id")
    assert "overview" in found.evidence["metric"]


@pytest.mark.parametrize(
    ("sort", "sample", "metric"),
    [("binary", True, "accuracy"), ("binary", {"y": 0.5}, "auc"), ("regression", True, "rmse"),
     ("multiclass", {"y": "low mid"}, "map@2"), ("multiclass", {"low": 1, "mid": 0, "top": 0}, "log_loss")],
)  # fmt: skip
def test_with_no_metric_named_the_usual_one_is_called_a_guess(folder, sort, sample, metric):
    found = understood(write(folder, *labelled(sort), sample=sample)).competition
    assert found.metric == metric
    assert found.evidence["metric"].startswith("a guess")


def test_a_metric_that_is_not_known_is_quoted_in_the_guess(folder):
    found = understood(write(folder, overview="the weighted pinball loss")).competition
    assert "weighted pinball loss" in found.evidence["metric"]


def _as_format(folder, suffix):
    for name in ("train", "test"):
        table, path = pd.read_csv(folder / f"{name}.csv"), folder / f"{name}{suffix}"
        {
            ".tsv": lambda t=table, p=path: t.to_csv(p, sep="\t", index=False),
            ".parquet": lambda t=table, p=path: t.to_parquet(p),
            ".json": lambda t=table, p=path: t.to_json(p, orient="records"),
            ".jsonl": lambda t=table, p=path: t.to_json(p, orient="records", lines=True),
            ".xlsx": lambda t=table, p=path: t.to_excel(p, index=False),
        }[suffix]()
        (folder / f"{name}.csv").unlink()
    return folder


def _nested_zips(folder):
    for path in list(folder.glob("*.csv")):
        with zipfile.ZipFile(f"{path}.zip", "w") as archive:
            archive.write(path, path.name)
            archive.writestr(f"__MACOSX/._{path.name}", "litter")
        path.unlink()
    return folder.parent / shutil.make_archive(folder.parent / "all", "zip", folder.parent, folder.name)


def _gzipped_in_a_tar(folder):
    (folder / "train.csv.gz").write_bytes(gzip.compress((folder / "train.csv").read_bytes()))
    (folder / "train.csv").unlink()
    with tarfile.open(folder.parent / "all.tar.gz", "w:gz") as archive:
        archive.add(folder, "data")
    return folder.parent / "all.tar.gz"


def _saved_by_a_spreadsheet(folder):
    for name in ("train", "test"):
        table = pd.read_csv(folder / f"{name}.csv")
        text = "Export of 2024;;;\r\n;;;\r\n" + table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        (folder / f"{name}.csv").unlink()
        (folder / f"{name.title()}.CSV").write_bytes(
            (text + ";;;\r\n").encode("cp1252" if name == "test" else "utf-16")
        )
    return folder


def _headers_in_another_case(folder):
    edit(folder / "test.csv", lambda table: table.rename(columns=lambda name: f" {name.upper()}"))
    return folder


def _labels_apart(folder):
    train = pd.read_csv(folder / "train.csv")
    train[["id", "y"]][::-1].to_csv(folder / "train_labels.csv", index=False)
    train.drop(columns="y").to_csv(folder / "train.csv", index=False)
    return folder


def _saved_with_the_index(folder):
    for path in folder.glob("*.csv"):
        pd.read_csv(path).to_csv(path)
    return folder


def _empty_target_in_test(folder):
    edit(folder / "test.csv", lambda table: table.assign(y=""))
    return folder


def _beside_a_map_of_labels(folder):
    (folder / "label_names.json").write_text('{"0": "no", "1": "yes"}')
    (folder / "sample_submission.csv").rename(folder / "sampleEntry.csv")
    return folder


FORMS = {suffix: partial(_as_format, suffix=suffix) for suffix in (".tsv", ".parquet", ".json", ".jsonl", ".xlsx")}
FORMS |= {
    form.__name__: form
    for form in (_nested_zips, _gzipped_in_a_tar, _saved_by_a_spreadsheet, _headers_in_another_case, _labels_apart,
                 _saved_with_the_index, _empty_target_in_test, _beside_a_map_of_labels)
}  # fmt: skip


# test_forms.py covers these.
REPEATED = (".tsv", ".jsonl", ".xlsx", "_saved_by_a_spreadsheet", "_headers_in_another_case", "_saved_with_the_index")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return understood(write(tmp_path_factory.mktemp("plain") / "download", overview="AUC"))


@pytest.mark.parametrize(
    "form", [pytest.param(name, marks=[pytest.mark.thorough] * (name in REPEATED)) for name in FORMS]
)
def test_each_form_of_a_download_gives_the_same_data(plain, folder, form):
    write(folder, overview="AUC")
    other = understood(FORMS[form](folder))
    pd.testing.assert_frame_equal(other.train, plain.train)
    pd.testing.assert_frame_equal(other.test, plain.test)
    assert other.competition.submission == plain.competition.submission
    assert other.competition.metric == "auc"


@pytest.mark.parametrize(
    "pattern", ["{}", "y_{}", pytest.param("Class {}", marks=pytest.mark.thorough), "{}_probability"]
)
def test_one_probability_column_for_each_class(folder, tmp_path, pattern):
    headers = [pattern.format(name) for name in ("top", "low", "mid")]
    data = understood(write(folder, *labelled("multiclass"), "log loss", dict.fromkeys(headers, 0.3)))
    entry = constant_entry(data, tmp_path)
    assert list(entry.columns) == ["id", *headers]
    assert float(entry[headers[0]][0]) == pytest.approx((data.train.y == "top").mean())


def test_an_id_only_in_the_test_table(folder, tmp_path):
    write(folder)
    edit(folder / "train.csv", lambda table: table.drop(columns="id"))
    edit(folder / "sample_submission.csv", lambda table: table.set_axis(["Id", "Y"], axis=1))
    data = understood(folder)
    assert data.train["id"].is_unique and "id" not in data.competition.columns
    assert list(constant_entry(data, tmp_path).columns) == ["Id", "Y"]


def test_an_id_only_in_the_sample_whose_target_has_another_name(folder, tmp_path):
    write(folder, sample={"Label": 0})
    for name in ("train.csv", "test.csv"):
        edit(folder / name, lambda table: table.drop(columns="id"))
    entry = constant_entry(understood(folder), tmp_path)
    assert list(entry.columns) == ["id", "Label"]
    assert list(entry["id"]) == list(pd.read_csv(folder / "sample_submission.csv", dtype=str)["id"])


def test_an_entry_follows_the_samples_order_and_a_short_sample_only_its_form(folder, tmp_path):
    write(folder)
    edit(folder / "sample_submission.csv", lambda table: table[::-1])
    assert list(constant_entry(understood(folder), tmp_path)["id"][:2]) == ["400", "396"]
    edit(folder / "sample_submission.csv", lambda table: table[:3])
    assert len(constant_entry(understood(folder), tmp_path)) == 100


def test_with_no_sample_the_overviews_example_settles_the_target(folder):
    write(folder, labelled()[0].assign(later=1.5), ["y", "later"], sample=False)
    with pytest.raises(UserError, match=r"(?s)ambiguous.*y, later.*--target"):
        understood(folder)
    assert understood(folder, targets=["Y"]).competition.train_only == {"later": "number"}
    (folder / "overview.md").write_text("The file should look like this:\n\n```\nid, y\n4, 0\n```\n")
    assert understood(folder).competition.targets == ["y"]


def test_rows_with_no_target_are_left_out_with_a_warning(folder):
    write(folder)
    edit(folder / "train.csv", lambda table: table.assign(y=table.y.mask(table.index < 7, "")))
    found = understood(folder).competition
    assert found.train_rows == 293 and "7 rows" in found.warnings[0]


def test_column_types(folder):
    table, _ = labelled()
    random = np.random.RandomState(0)
    table = table.assign(
        shop_id=random.randint(40, size=400),
        seen=pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y")[random.randint(40, size=400)],
        note=[" ".join(random.choice(["one", "two", "red", "fox", "sea"], 8)) for _ in range(400)],
        tags=[str(["a", "b", "c"][: n % 3]) for n in range(400)],
        amount=[f"{n * 1234.5:,}" if n % 9 else "NA" for n in range(400)],
    )
    data = understood(write(folder, table))
    assert data.competition.columns == {
        "height": "number", "weight": "number", "town": "category", "shop_id": "code", "seen": "date", "note": "text",
        "tags": "list", "amount": "number",
    }  # fmt: skip
    assert (data.train.tags[2], data.train.amount[1], data.train.seen.max().month) == (["a", "b"], 1234.5, 2)
    assert understood(folder, types={"Shop ID": "number"}).competition.columns["shop_id"] == "number"


@pytest.mark.parametrize("suffix", [".json", ".parquet"])
def test_lists_booleans_and_moments_in_a_typed_format(folder, tmp_path, suffix):
    table = labelled()[0].assign(y=lambda t: t.y == 1, at="2020-03-04 05:06:07 UTC")
    table["items"] = [["salt", "rice"][: n % 3] for n in table.index]
    folder.mkdir()
    for name, part in (("train", table[:300]), ("test", table[300:].drop(columns="y"))):
        path = folder / f"{name}{suffix}"
        part.to_json(path, orient="records") if suffix == ".json" else part.to_parquet(path)
    data = understood(folder)
    assert (data.train["items"][2], data.train["at"][0].hour, data.train.y.dtype) == (["salt", "rice"], 5, bool)
    assert set(constant_entry(data, tmp_path).y) <= {"True", "False"}


def test_labels_are_those_that_the_sample_asks_for(folder):
    _labels_apart(write(folder, *labelled("regression"), overview="RMSE"))
    pd.read_csv(folder / "train_labels.csv").rename(columns={"y": "z"}).to_csv(folder / "labels_aux.csv", index=False)
    edit(folder / "train.csv", lambda table: table.assign(fold=np.arange(len(table)) % 5))
    found = understood(folder).competition
    assert (found.files.labels, found.targets) == ("train_labels.csv", ["y"])


@pytest.mark.parametrize(("name", "steps", "kind"), [("yearmonth", 12, "date"), ("period", 52, "number")])
def test_months_written_as_numbers_are_dates_and_weeks_are_not(folder, name, steps, kind):
    table, at = labelled("regression", rows=624)[0], np.arange(624) // 4
    table[name] = 201001 + at // steps * 100 + at % steps
    data = understood(write(folder, table, overview="RMSE", held_out=at >= 150))
    assert data.competition.columns[name] == kind
    if kind == "date":
        assert data.competition.validation.column == name and data.test[name][0] == pd.Timestamp("2022-07-01")


def test_a_legend_is_not_taken_for_the_labels(folder):
    edit(write(folder, overview="AUC") / "sample_submission.csv", lambda table: table.rename(columns={"y": "label"}))
    pd.DataFrame({"id": [0, 1], "label": ["no", "yes"]}).to_csv(folder / "labels.csv", index=False)
    assert understood(folder).competition.targets == ["y"]


def _images(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (8, 8)).save(folder / name)


def test_counts_beside_numbered_images_stay_numbers(folder):
    table = labelled(rows=120)[0]
    _images(folder / "images", [f"{n}.png" for n in range(121)])
    columns = understood(write(folder, table.assign(rooms=table.id % 5, store_id=table.id % 3))).competition.columns
    assert [name for name, kind in columns.items() if kind == "file"] == ["id"] and columns["rooms"] == "number"


def test_images_with_no_test_table_and_names_that_both_sides_use(folder, tmp_path):
    for side in ("train", "test"):
        _images(folder / side, [f"{n}.png" for n in range(30)])
    pd.DataFrame({"id": range(30), "label": [0, 1] * 15}).to_csv(folder / "train.csv", index=False)
    pd.DataFrame({"id": range(30), "label": 0.5}).to_csv(folder / "sample_submission.csv", index=False)
    data = understood(folder)
    assert data.competition.columns == {"id": "file"}
    assert (data.train["id"][3], data.test["id"][3]) == ("train/3.png", "test/3.png")
    assert constant_entry(data, tmp_path)["id"][3] == "3"


def test_images_in_a_folder_for_each_class(folder):
    for name in ("fern", "moss"):
        _images(folder / "train" / name, [f"{name}{n}.jpg" for n in range(10)])
    _images(folder / "test", ["a.jpg", "b.jpg"])
    pd.DataFrame({"image": ["a.jpg", "b.jpg"], "species": "fern"}).to_csv(folder / "sample_submission.csv", index=False)
    found = understood(folder).competition
    assert (found.classes, found.columns, found.submission.order) == (
        ["fern", "moss"],
        {"image": "file"},
        ["image", "species"],
    )


def test_validation_mirrors_the_split(tmp_path):
    table, _ = labelled(rows=1200)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(table.index // 4, "D")

    def scheme(name, table, held_out=None, **told):
        found = understood(write(tmp_path / name / "d", table, held_out=held_out), **told).competition.validation
        return found.scheme, found.column, found.before or found.span

    assert scheme("random", table.assign(day=days, firm=table.index // 8)) == ("stratified", None, None)
    assert scheme("later", table.assign(day=days), table.index >= 1000) == ("time", "day", 50)
    assert scheme("weeks", table.assign(week=table.index // 20), table.index >= 1000) == ("time", "week", 10)
    assert scheme("days", table.assign(day=days), days.day > 25) == ("grouped", "day", 5)
    assert scheme("firms", table.assign(firm=table.index // 8), table.index // 8 % 4 == 0) == ("grouped", "firm", None)
    grouped_ids = table.assign(id=[f"g{n // 3}_{n % 3}" for n in table.index])
    assert scheme("ids", grouped_ids, table.index // 3 % 4 == 0) == ("grouped", "id", "_")
    assert scheme("told", table.assign(firm=table.index // 8), group="firm") == ("grouped", "firm", None)


def _no_train(folder):
    (folder / "train.csv").unlink()


def _ragged(folder):
    (folder / "train.csv").write_text((folder / "train.csv").read_text() + "1,2,3,4,5,6,7\n")


def _climbing_zip(folder):
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("../../escaped.txt", "out")


@pytest.mark.parametrize(
    ("damage", "told", "message"),
    [
        (_no_train, {}, "stage 'files': no train table"),
        (_ragged, {}, "stage 'files': line 302 of train.csv has 7 cells"),
        (_climbing_zip, {}, "outside its folder"),
        (lambda f: (f / "more.zip").write_text("half a download"), {}, "more.zip could not be unpacked"),
        (lambda f: edit(f / "test.csv", lambda t: t.assign(id="4")), {}, "stage 'ids'.*repeated"),
        (lambda f: edit(f / "sample_submission.csv", lambda t: t.assign(id=t.index + 999)), {}, "'ids'.*different"),
        (lambda f: edit(f / "test.csv", lambda t: t[["id"]]), {}, "stage 'inputs and targets'.*share no column"),
        (lambda f: None, {"targets": ["nope"]}, "stage 'inputs and targets': --target names nope"),
        (lambda f: edit(f / "train.csv", lambda t: t.assign(y=t.height)), {"metric": "rmsle"}, "'metric'.*logarithm"),
        (lambda f: edit(f / "train.csv", lambda t: t.assign(y=t.town)), {"metric": "rmse"}, "'metric'.*cannot score"),
        (lambda f: edit(f / "train.csv", lambda t: t.assign(y=t.town)), {"metric": "log_loss"}, "stage 'submission'"),
    ],
)  # fmt: skip
def test_a_failure_names_its_stage(folder, tmp_path, damage, told, message):
    damage(samples.write(folder))
    with pytest.raises(UserError, match=message) as raised:
        understood(folder, **told)
    assert raised.value.remedy
    assert not list(tmp_path.rglob("escaped.txt"))
