"""Properties of the readers of tables, settings and overviews."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import labelled, understood, write

from autokg.base import config, schema
from autokg.base.errors import UserError
from autokg.contest.inference import overview
from autokg.contest.reading import columns, delimited, tables
from autokg.contest.reading.media import FileIndex

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
CELLS = st.text('ab0 ,;"\t\n|é', max_size=6)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "t.csv"


@seeded
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), ENCODINGS, st.sampled_from(",;\t|"), st.booleans())
def test_any_cells_survive_any_dialect(path, rows, encoding, delimiter, titled):
    numbered, text = [[str(at), f"x{first}", second + "x"] for at, (first, second) in enumerate(rows)], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["A title"]] * titled + [["id", "a", "b"], *numbered])
    path.write_bytes(text.getvalue().encode(encoding))
    table = tables.read(path)
    assert (list(table), table.to_numpy().tolist()) == (["id", "a", "b"], numbered)


@seeded
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=6),
       st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]), st.sampled_from(",;\t"))  # fmt: skip
def test_numbers_keep_their_value_in_any_country(path, cents, marks, delimiter):
    spelled = [f"{number / 100:,.2f}".translate(str.maketrans(",.", marks)) for number in cents]
    pd.DataFrame({"id": range(len(cents)), "sum": spelled}).to_csv(path, sep=delimiter, index=False)
    assert list(columns.as_numbers(tables.read(path)["sum"])) == [number / 100 for number in cents]


@seeded
@given(st.lists(st.dates(pd.Timestamp("1980").date(), pd.Timestamp("2040").date()), min_size=1, max_size=4),
       st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%d.%m.%Y", "%b %d, %Y", "%Y/%m/%d"]))  # fmt: skip
def test_the_true_reading_of_dates_is_always_among_those_offered(path, days, spelling):
    column = pd.Series([f"{day:{spelling}}" for day in days])
    kind, formats = columns.infer("when", column, FileIndex(path.parent))
    assert kind == "date" and days in [list(columns.convert("when", column, kind, one).dt.date) for one in formats]


@seeded
@given(st.binary(max_size=30) | st.text('a1,;."\n\r\t ', max_size=40).map(str.encode),
       st.sampled_from([".csv", ".json", ".xlsx", ".parquet"]))  # fmt: skip
def test_any_bytes_are_a_table_or_a_message_with_a_remedy(path, content, suffix):
    path.with_suffix(suffix).write_bytes(content)
    try:
        assert tables.read(path.with_suffix(suffix)).columns.is_unique
    except UserError as error:
        assert error.remedy and path.stem in error.cause


@pytest.mark.parametrize(
    ("text", "values"),
    [("a;b\n1.234;0,5\n12;1\n", [1234, 12]), ("a;b\n1.234;0.5\n12;1\n", [1.234, 12]),
     ("a\tb\n1,234\t0.5\n12\t1\n", [1234, 12]), ("a\tb\n1,234\t0,5\n12\t1\n", [1.234, 12]),
     ("a;b\n1,234;1\n0,5;1\n", [1.234, 0.5]), ("a,b\n12%,1\n−3,1\n", [0.12, -3])],
)  # fmt: skip
def test_the_rest_of_the_file_settles_a_lone_separator(path, text, values):
    path.write_text(text)
    assert list(columns.as_numbers(tables.read(path)["a"])) == values


def test_a_large_file_read_block_by_block_gives_what_a_small_one_gives(tmp_path, monkeypatch):
    table = labelled(rows=2400)[0]
    late = table.index == 2300
    table = table.assign(
        id=[f"{n / 100:.2f}" for n in table.index], y=np.where(table.y, "1.50", "0.50"),
        zip=np.where(late, "01234", "99"), count=np.where(late, "2.5", "3"), age=np.where(late, "NA", "40"),
        rooms=np.where(table.index == 7, "many", "2"),
    )  # fmt: skip
    folder = write(tmp_path / "download", table)
    small = understood(folder)
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    assert tables.read(folder / "train.csv", is_input=lambda _: True).height.dtype == float
    large = understood(folder)
    assert large.competition == small.competition and large.ids.equals(small.ids)
    pd.testing.assert_frame_equal(large.train, small.train)
    pd.testing.assert_frame_equal(large.test, small.test)


def settings_in(path, content):
    path.write_bytes(content)
    return schema.convert(config.Config, schema.read_edited(path), "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_edited_by_hand_means_the_same(path, encoding):
    clean = {"agent": {"cli_tool": "api", "model": "é//#,}"}, "round": {"max_rounds": 7}, "approval": {"plan": True}}
    edited = """// mine\r\n{"version": "1", "agent": {"cli_tool": " API", "model": "é//#,}",}, # was "claude"\r
        "round": {"max_rounds": "7", /* for now */ }, "approval": {"plan": "true"},\r\n}"""
    assert settings_in(path, edited.encode(encoding)) == settings_in(path, json.dumps(clean).encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"round": {"max_rounds": 1}, "round": {}}', "the key round twice"), ("", "It is empty"),
     ('{\r"round": {“max_rounds”: 1}}', r"line 2, column 11.\nUse straight double quotes"),
     ('{"round": {"max_rounds": "1.000"}}', "no separator"), ("[" * 200_000, "nested too deeply")],
    ids=range(5),
)  # fmt: skip
def test_a_config_that_could_mean_two_things_is_refused(path, text, message):
    with pytest.raises(UserError, match=message):
        settings_in(path, text.encode())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_spec_reads_the_same_from_any_editor(path, encoding):
    text = "# Café\n\nSubmissions are evaluated on log loss.\n"
    path.write_bytes(text.replace("\n", "\r\n", 1).replace(".\n", ".\r").replace(" loss", "\xa0loss").encode(encoding))
    assert overview.read(path) == text
    path.write_bytes(b"%PDF-1.7 accuracy")
    with pytest.raises(UserError, match="no plain text"):
        overview.read(path)
