"""Text keeps its characters in every encoding that autokg reads."""

import json

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from autokg.base.text import decode
from autokg.contest.reading import delimited, tables

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
ASCII = st.characters(codec="ascii", min_codepoint=1)
UNICODE = st.text(ASCII | st.characters(codec="utf-8", min_codepoint=1, exclude_characters="\ufeff"))
WINDOWS = st.text(st.sampled_from(bytes(range(1, 256)).decode("cp1252", errors="ignore")))


@seeded
@given(UNICODE, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("", "utf-16")
@example('{"v": ["€5", "<meta>"]}', "utf-8")
@example("# coding: cp1252\n\x1b[31m★★★ é", "utf-8")
@example("a_b", "utf-8-sig")
def test_any_unicode_text_is_decoded(text, encoding):
    assert decode(text.encode(encoding)) == text


@seeded
@given(st.text(ASCII, min_size=2), UNICODE, st.sampled_from(["", "\ufeff"]), st.sampled_from(["le", "be"]))
def test_utf_16_that_starts_with_ascii_needs_no_bom(start, rest, bom, order):
    assert decode((bom + start + rest).encode(f"utf-16-{order}")) == start + rest


@seeded
@given(WINDOWS)
@example("£3")
@example("# señor\n")
@example("Ærø, œuvre: “€5”")
def test_windows_1252_is_never_taken_for_another_code_page(text):
    raw = text.encode("cp1252")
    is_also_utf_8 = raw.decode(errors="ignore").encode() == raw and not text.isascii()
    assume(not is_also_utf_8 and not text.startswith(("ÿþ", "þÿ")))
    assert decode(raw) == text


@seeded
@given(st.binary(max_size=20))
def test_no_bytes_are_refused(raw):
    assert decode(b"ok " + raw).startswith("ok ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
def test_the_size_of_a_text_does_not_matter(encoding):
    text = json.dumps(["x" * 11_000_000, "€é"], ensure_ascii=False)
    assert decode(text.encode(encoding)).endswith('x", "€é"]')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_lone_accent_deep_in_a_large_table_is_kept(tmp_path, encoding):
    rows, notes = delimited.LARGE_BYTES // 200, []
    (tmp_path / "t.csv").write_text("id,name\n" + f"1,{'x' * 200}\n" * rows + "2,Ærø\n", encoding=encoding)
    table = tables.read(tmp_path / "t.csv", notes)
    assert (list(table), len(table), table.name.iloc[-1]) == (["id", "name"], rows + 1, "Ærø")
    assert ["Windows-1252" in note and "Ærø" in note for note in notes] == [True] * (encoding == "cp1252")
