"""Files as people save them: each gives what the clean file gives, or a message that names the cause."""

import io
import shutil
import unicodedata
from dataclasses import asdict

import numpy as np
import openpyxl
import pandas as pd
import pytest
from samples import labelled, understood, write

from autokg.base.errors import UserError
from autokg.contest import checks, submission
from autokg.contest.competition import Overrides
from autokg.contest.folds import Folds
from autokg.contest.hosts.local import LocalHost
from autokg.contest.reading import tables
from autokg.lifecycle import practice

ROWS = 120
LATER = np.arange(ROWS) >= 90
thorough = pytest.mark.thorough


def customers():
    table = labelled(rows=ROWS)[0].drop(columns="weight")
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(table.index, "D")
    table.insert(1, "day", days.strftime("%Y-%m-%d"))
    table.insert(2, "price", (np.random.RandomState(0).rand(ROWS) * 9000).round(2))
    return table


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def outcome(folder, **told):
    data = understood(folder, **told)
    submission.write(data, checks.constant_answers(data), folder.parent / "entry.csv")
    return data, (folder.parent / "entry.csv").read_text()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("clean") / "download", customers(), overview="AUC", held_out=LATER)
    return folder, *outcome(folder)


@pytest.fixture
def folder(clean, tmp_path):
    return shutil.copytree(clean[0], tmp_path / "download")


def saved(change=lambda table: table, text=lambda text: text, encoding="utf-8", only="*", **options):
    """A form that changes the cells, then how they are written, then the text."""

    def save(folder):
        for path in folder.glob(f"{only}.csv"):
            path.write_bytes(text(change(cells(path)).to_csv(**{"index": False, **options})).encode(encoding))

    return save


def each(**changes):
    return lambda table: table.assign(**{name: table[name].map(how) for name, how in changes.items() if name in table})


def dated(spelling):
    return each(day=lambda day: f"{pd.Timestamp(day):{spelling}}")


def row(place, values):
    def insert(table):
        added = pd.DataFrame([{name: str(values.get(name, "")) for name in table}])
        return pd.concat([table[:place], added, table[place:]])

    return insert


def workbook(*sheets):
    def save(folder):
        for name in ("train", "test"):
            table = pd.read_csv(folder / f"{name}.csv", parse_dates=["day"])
            with pd.ExcelWriter(folder / f"{name}.xlsx") as book:
                pd.DataFrame({"Read me": ["Figures for 2021"]}).to_excel(book, sheet_name="Notes", index=False)
                for sheet in sheets:
                    table.to_excel(book, sheet_name=sheet, index=False, startrow=2, startcol=1)
                    book.sheets[sheet]["B1"] = "Customers"
            (folder / f"{name}.csv").unlink()

    return save


def renamed(folder):
    for old, new in {
        "train": "Train Data.CSV",
        "test": " TEST .csv",
        "sample_submission": "Sample Submission.csv",
    }.items():
        (folder / f"{old}.csv").rename(folder / new)
    (folder / "~$train.xlsx").write_text("the lock of an open workbook")


def train_as_parquet(folder):
    pd.read_csv(folder / "train.csv", parse_dates=["day"]).to_parquet(folder / "train.parquet")
    (folder / "train.csv").unlink()


GERMAN = each(
    price=lambda cell: f"{float(cell):,.2f}".translate(str.maketrans(",.", ".,")),
    height=lambda cell: cell.replace(".", ","),
)
UNITS, TOTAL = row(0, {"price": "EUR", "height": "m"}), row(99, {"id": "Total", "price": "9"})
FORMS = {
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "decimal commas": saved(GERMAN, sep=";"),
    "decimal commas in quotes": saved(GERMAN),
    "only the test table from a German spreadsheet": saved(GERMAN, sep=";", encoding="cp1252", only="test"),
    "currency and thousands": saved(each(price=lambda cell: f"${float(cell):,.2f}")),
    "a BOM and CRLF": saved(encoding="utf-8-sig", lineterminator="\r\n"),
    "UTF-16": saved(encoding="utf-16", sep="\t"),
    "a title": saved(text=lambda text: "Customers, by day\nExported,2021\n\n" + text),
    "empty rows": saved(row(5, {}), lambda text: text.replace("\n", "\n  \n\n", 1) + ",,\n"),
    "an index": saved(index=True),
    "spaces and case in a header": saved(lambda t: t.rename(columns=lambda name: f" {name.upper()} "), only="test"),
    "spaces and case in file names": renamed,
    "day first": saved(dated("%d/%m/%Y")),
    "dates spelled differently in test": saved(dated("%d %b %Y"), only="test"),
    "units and totals": saved(lambda table: UNITS(TOTAL(table)), only="train"),
    "subtotals": saved(row(20, {"id": "Subtotal", "price": "9", "y": "11"}), only="train"),
    "a remark below": saved(text=lambda text: text + "\nSource: our shop\n"),
    "xlsx with a title and notes": workbook("Data"),
    "train as Parquet": train_as_parquet,
}  # fmt: skip
VARIATIONS = {
    "Windows-1252": saved(encoding="cp1252"),
    "UTF-16 with no BOM": saved(encoding="utf-16-be"),
    "old Mac line ends": saved(lineterminator="\r"),
    "month first": saved(dated("%m/%d/%y")),
    "dotted dates": saved(dated("%d.%m.%Y %H:%M")),
    "serial dates": saved(each(day=lambda day: (pd.Timestamp(day) - pd.Timestamp("1899-12-30")).days)),
    "mixed dates": saved(each(day=lambda day: f"{pd.Timestamp(day):%B %d, %Y}" if day[-1] in "123" else day)),
    "accountants' negatives": saved(each(height=lambda cell: f"({cell[1:]})" if cell[0] == "-" else cell)),
    "accents apart": saved(each(town=lambda town: unicodedata.normalize("NFD", town)), only="test"),
    "a space after each comma": saved(text=lambda text: text.replace(",", ", "), quoting=1),
    "a comma after each row": saved(text=lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1)),
    "files joined end to end": saved(lambda table: row(9, {name: name for name in table})(table)),
    "totals with no label": saved(lambda table: row(99, {"y": table.y.astype(int).sum()})(table), only="train"),
}


@pytest.mark.parametrize("form", [*FORMS, *(pytest.param(name, marks=thorough) for name in VARIATIONS)])
def test_each_form_gives_the_same_task_tables_folds_and_entry(clean, folder, form):
    (FORMS | VARIATIONS)[form](folder)
    (_, plain, plain_entry), (data, entry) = clean, outcome(folder)
    apart = dict.fromkeys(["files", "data_hash", "warnings", "date_formats"])
    assert asdict(data.competition) | apart == asdict(plain.competition) | apart
    pd.testing.assert_frame_equal(data.train, plain.train)
    pd.testing.assert_frame_equal(data.test, plain.test)
    np.testing.assert_array_equal(Folds.make(data).assignment, Folds.make(plain).assignment)
    assert entry == plain_entry and plain.competition.validation.scheme == "time"


def early_days(spelling):
    """No day is past the 12th."""
    return each(day=lambda day: f"{(at := pd.Timestamp(day)).replace(day=at.day % 12 + 1):{spelling}}")


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (saved(early_days("%d/%m/%Y")), r"'02/01/2021' in day could be 1 February 2021 or 2 January 2021.*\n.*day=dmy"),
        (lambda f: [saved(dated("%d/%m/%Y"), only="train")(f), saved(dated("%m/%d/%Y"), only="test")(f)],
         "day first in '13/01/2021', and the month first in '04/13/2021'"),
        (saved(each(price=lambda _: "1.234", height=len), sep=";"), "price in test.csv could be 1.234 or 1234"),
        (saved(each(price=lambda _: "1,234", height=len), sep="\t"), "'1,234' of price in test.csv could be"),
        (saved(text=lambda text: text.replace("\n7,", "\n7,x,"), only="train"), "line 8 of train.csv has 7 cells"),
        (saved(text=lambda text: text[:-9], only="train"), r"line 91 of train.csv.*\n.*cut short"),
        (saved(text=lambda text: text.replace("id,", "", 1), only="train"), "line 2 .* the header on line 1 has 5"),
        (saved(text=lambda text: text.replace(",Bern", ',"Bern', 1), only="test"), r"line \d+ of test.csv opens a"),
        (saved(text=lambda text: text.replace("height", "price")), r"called price \(see its columns 3, 4\)"),
        (saved(each(id=lambda cell: f"{int(cell) * 1e15:.5E}"), only="test"), r"rounded, such as '9.10000E\+16'"),
        (workbook("2020", "2021"), "sheets '2020', '2021'"),
        (lambda f: (f / "train.csv").write_bytes(b"PK\x03\x04"), "train.csv is no text file"),
        (lambda f: (f / "train.csv").rename(f / "train.xlsx"), "train.xlsx is no xlsx workbook"),
        (lambda f: (f / "train.csv").rename(f / "train.xls"), "train.xls cannot be opened"),
    ],
)  # fmt: skip
def test_what_the_file_cannot_settle_stops_with_the_cause(folder, form, message):
    form(folder)
    with pytest.raises(UserError, match=message) as raised:
        understood(folder)
    assert raised.value.remedy


def test_the_order_of_day_and_month_comes_from_a_flag_or_from_another_column(folder):
    saved(early_days("%d/%m/%Y"))(folder)
    assert understood(folder, types={"day": "dmy"}).train.day[0] == pd.Timestamp("2021-01-02")
    assert understood(folder, types={"day": "mdy"}).train.day[0] == pd.Timestamp("2021-02-01")
    saved(lambda table: table.assign(born="25/12/1990"), only="t*")(folder)
    assert understood(folder).train.day[0] == pd.Timestamp("2021-01-02")
    with pytest.raises(UserError, match="born has dates that can only be dmy"):
        understood(folder, types={"born": "mdy"})


def test_dates_that_only_one_table_has_lost_are_named(folder):
    saved(lambda table: table.assign(due="2021-03-04"), only="train")(folder)
    saved(lambda table: table.assign(due=(300 + table.index).astype(str)), only="test")(folder)
    assert "only one table has dates in it: '2021-03-04' in train" in " ".join(understood(folder).competition.warnings)


def test_what_was_left_out_or_assumed_is_said(folder):
    def spoil(table):
        table.loc[3, "height"], table.loc[4, "day"], table.loc[5, "y"] = "about 2", "2021-02-30", "NA"
        return TOTAL(table.assign(town=table.town.str.lower()))

    saved(spoil, lambda text: "Our customers\n" + text, "cp1252", "train")(folder)
    data = understood(folder)
    said = "\n".join(data.competition.warnings)
    for part in ("Windows-1252", "'Our customers'", "'Total 9'", "'about 2'", "'2021-02-30'", "missing target: 1 row",
                 "'ayr' in train, 'Ayr' in test"):  # fmt: skip
        assert part in said
    assert (data.train.height.isna().sum(), data.train.day.isna().sum(), len(data.train)) == (1, 1, 89)


@pytest.mark.parametrize("labels", [("NA", "None"), ("False", "True"), ("01", "02"), ("-1.0", "1.50")])
def test_ids_and_labels_go_out_as_they_came_in(tmp_path, labels):
    table = customers()
    table = table.assign(id=[f"{2**63 + n}" if n % 2 else f"{n:05d}" for n in table.index], y=np.take(labels, table.y))
    data, entry = outcome(write(tmp_path / "download", table, held_out=LATER))
    written = cells(io.StringIO(entry))
    assert list(written["id"]) == list(table["id"][LATER]) and set(written.y) < set(labels)
    assert data.competition.classes == list(labels) and len(data.train) == 90


def test_a_workbook_keeps_the_zeros_that_it_shows_and_admits_the_digits_that_it_lost(tmp_path):
    book = openpyxl.Workbook()
    for values in (["id", "y"], [7, True], [1.2345678901234567e18, 2.0]):
        book.active.append(values)
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert tables.read(tmp_path / "t.xlsx").to_numpy().tolist() == [["00007", "True"], ["1.23456789012346E+18", "2"]]


def test_answers_from_a_spreadsheet_score_as_the_clean_ones(tmp_path):
    table = customers().assign(y=lambda table: table.y == 1)
    data, _ = outcome(write(tmp_path / "download", table, held_out=LATER))

    def score():
        return LocalHost(data.competition, tables.read(tmp_path / "answers.csv")).score(
            tmp_path / "entry.csv", "public"
        )

    plain = score()
    respelled = each(y=str.upper, Usage=lambda usage: f" {usage.lower()}")
    saved(respelled, lambda text: f"Answers;;\n{text};;\n", "utf-16", "answers", sep=";")(tmp_path)
    assert 0 < score() == plain < 1


def test_a_practice_competition_is_cut_alike_from_a_messy_table(tmp_path):
    def cut(name, form):
        (tmp_path / name).mkdir()
        customers().to_csv(tmp_path / name / "table.csv", index=False)
        form(tmp_path / name)
        told = Overrides(targets=["Y"], time="day")
        notes = practice.cut(tmp_path / name / "table.csv", told, tmp_path / name / "raw", tmp_path / name / "key")
        return understood(tmp_path / name / "raw", **vars(told)), (tmp_path / name / "key").read_text(), notes

    unlabelled = row(7, {"id": "900", "day": "01/01/2021", "y": "NA"})
    messy = saved(lambda table: unlabelled(dated("%d/%m/%Y")(GERMAN(table))), lambda text: "Shop\n" + text, sep=";")
    (plain, answers, _), (data, other_answers, notes) = cut("plain", saved()), cut("messy", messy)
    pd.testing.assert_frame_equal(data.train, plain.train)
    assert other_answers == answers and "'Shop'" in notes[0] and "missing target: 1 row" in notes[1]
    with pytest.raises(UserError, match="could be 1 February"):
        cut("unsettled", saved(early_days("%d/%m/%Y")))


def test_init_refuses_a_spec_that_is_no_text_and_warns_of_what_it_leaves_out_of_a_table(box):
    (table := box.base / "table.csv").write_text("Shop\n" + customers().to_csv(index=False))
    (spec := box.base / "spec.pdf").write_bytes(b"%PDF-1.7 accuracy")
    command = "init", "shop", "--from-table", table, "--target", "y"
    assert "no plain text" in box.run(*command, "--spec", spec, code=1).stderr
    assert "'Shop'" in box.run(*command).stdout


def test_a_really_messy_download_gives_a_good_valid_entry(box):
    table = labelled("multiclass", 240)[0].rename(columns={"height": 'höhe [m]: "a,b"', "weight": "{wt}"})
    table = table.assign(id=[f"{n:05d}" for n in table.index], y=table.y.replace({"low": "NA", "mid": "None"}))
    table.loc[0, "y"], table.loc[1, "y"], table.loc[3, "town"] = "lone", "", "Only in test"
    folder = write(box.base / "download", table)
    for name, encoding in (("train", "cp1252"), ("test", "utf-16")):
        part = cells(folder / f"{name}.csv").map(lambda cell: cell.replace(".", ","))
        text = f"Export 2024;;\r\n\r\n{part.to_csv(sep=';')};;;\r\nSource: our shop\r\n"
        (folder / f"{name}.csv").unlink()
        (folder / f"{name.title()} Data.CSV").write_bytes(text.encode(encoding))
    (box.base / "spec.txt").write_text("Evaluation:\r\nEntries are scored by accuracy.\r\n", encoding="utf-16")
    archive = shutil.make_archive(box.base / "all", "zip", folder)
    said = box.run("init", "messy", "--data", archive, "--spec", box.base / "spec.txt", "--folds", 2).stdout
    assert "lone" in said and "Export 2024" in said and "the overview says" in said
    box.write(".autokg/config.json", '\ufeff{"agent": {"cli_tool": "autopilot",},\r\n"round": {"max_rounds": "0"}}')
    box.run("run", code=21)
    entry, answers = cells(box.workspace / "submissions/best.csv"), cells(box.base / "answers.csv")
    assert list(entry["id"]) == list(answers["id"]) and (entry.y == answers.y).mean() > 0.65
    entry.to_csv(box.base / "resaved.csv", sep=";", index=False)
    assert "semicolons" in box.run("validate", box.base / "resaved.csv", code=1).stderr
