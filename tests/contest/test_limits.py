"""Each limit, from both sides. Those that would take gigabytes to reach are lowered."""

import gzip
import io
import tarfile
import zipfile

import pandas as pd
import py7zr
import pytest
from samples import labelled, understood, write

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.contest.inference import overview
from autokg.contest.reading import archives, limits, tables


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, inner in files.items():
            archive.writestr(name, inner)
    return content.getvalue()


def tarred(content):
    packed, item = io.BytesIO(), tarfile.TarInfo("a.csv")
    item.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(item, io.BytesIO(content))
    return packed.getvalue()


def seven_zipped(files, **options):
    content = io.BytesIO()
    with py7zr.SevenZipFile(
        content, "w", filters=None if options else [{"id": py7zr.FILTER_DEFLATE}], **options
    ) as archive:
        for name, inner in files.items():
            archive.writestr(inner, name)
    return content.getvalue()


def nested(depth):
    return zipped({"all.zip": nested(depth - 1)} if depth > 1 else {"a.csv": "a"})


def unpack(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    into = tmp_path / f"raw-{len(list(tmp_path.iterdir()))}"
    archives.gather(tmp_path / name, into)
    return [path.name for path in archives.visible_files(into)]


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.zip", lambda content: zipped({"a.csv": content})), ("a.csv.gz", gzip.compress), ("a.tgz", tarred),
     ("a.zip", lambda content: zipped({"a.csv.gz": gzip.compress(content)})),
     ("a.7z", lambda content: seven_zipped({"a.csv": content}))],
)  # fmt: skip
def test_an_archive_may_expand_only_so_far(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 0)
    assert unpack(tmp_path, name, pack(bytes(5000))) == ["a.csv"]
    with pytest.raises(UserError, match=f"{name} unpacks to more than"):
        unpack(tmp_path, name, pack(bytes(4 << 20)))
    assert max(path.stat().st_size for path in tmp_path.rglob("*.csv")) < 3 << 20


def test_7z_archives_nest_and_are_guarded_as_zip_archives_are(tmp_path):
    inner = seven_zipped({"images/a.png": "a", "images/empty.png": "", "more.zip": zipped({"b.csv": "b"})})
    assert unpack(tmp_path, "all.zip", zipped({"train.7z": inner})) == ["b.csv", "a.png", "empty.png"]
    assert [path.read_text() for path in sorted(tmp_path.glob("raw-*/train/**/*.*"))] == ["b", "a", ""]
    for name, content, words in [
        ("cut.7z", inner[:-20], "could not be unpacked"),
        ("spoiled.7z", inner[:34] + b"\0\0\0\0" + inner[38:], "could not be unpacked"),
        ("locked.7z", seven_zipped({"a.csv": "a"}, password="made-up"), "needs a password"),
    ]:
        with pytest.raises(UserError, match=words):
            unpack(tmp_path, name, content)
    (tmp_path / "link").symlink_to(tmp_path / "cut.7z")
    with py7zr.SevenZipFile(tmp_path / "odd.7z", "w") as archive:
        archive.write(tmp_path / "link", "link")
        archive.writestr("a", "a.csv")
    assert unpack(tmp_path, "odd.7z", (tmp_path / "odd.7z").read_bytes()) == ["a.csv"]
    with py7zr.SevenZipFile(tmp_path / "out.7z", "w") as archive:
        archive.writestr("a", "aa/a.csv")
        archive.header.files_info.files[0]["filename"] = "../a.csv"
    with pytest.raises(UserError, match="outside its folder"):
        unpack(tmp_path, "out.7z", (tmp_path / "out.7z").read_bytes())
    assert not (tmp_path / "a.csv").exists() and not list(tmp_path.rglob(".7z-*"))


def test_archives_may_nest_only_so_deep_and_hold_only_so_many(tmp_path, monkeypatch):
    assert unpack(tmp_path, "all.zip", nested(limits.NESTED_ARCHIVES)) == ["a.csv"]
    with pytest.raises(UserError, match="6 archives deep, and the limit is 5"):
        unpack(tmp_path, "all.zip", nested(limits.NESTED_ARCHIVES + 1))
    assert unpack(tmp_path, "deep.zip", zipped({"f/" * limits.NESTED_FOLDERS + "a": ""})) == ["a"]
    with pytest.raises(UserError, match="nests folders deeper"):
        unpack(tmp_path, "deep.zip", zipped({"f/" * (limits.NESTED_FOLDERS + 1) + "a": ""}))
    monkeypatch.setattr(limits, "ARCHIVED_FILES", 2)
    assert unpack(tmp_path, "many.zip", zipped(dict.fromkeys("ab", ""))) == ["a", "b"]
    with pytest.raises(UserError, match="limit of 2 files"):
        unpack(tmp_path, "many.zip", zipped(dict.fromkeys("abc", "")))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".json", ".xlsx"])
def test_a_table_may_be_only_so_wide_and_so_large(tmp_path, monkeypatch, suffix):
    path, table = tmp_path / f"t{suffix}", pd.DataFrame({name: [1, 2] for name in "abc"})
    getattr(table, "to_excel" if suffix == ".xlsx" else f"to_{suffix[1:]}")(
        path, **{"index": False} if suffix != ".json" else {}
    )
    monkeypatch.setattr(limits, "COLUMNS", 3)
    assert tables.read(path).shape == (2, 3)
    monkeypatch.setattr(limits, "COLUMNS", 2)
    with pytest.raises(UserError, match="3 columns, and the limit is 2"):
        tables.read(path)
    monkeypatch.setattr(limits.machine, "memory", lambda: 10)
    with pytest.raises(UserError, match="this machine has 10 bytes"):
        tables.read(path)


def test_a_cell_may_hold_a_book_but_a_line_must_end(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    path.write_text("id,text\n" + "1,short\n" * 1100 + f"2,{'word ' * 700_000}\n")
    assert len(tables.read(path).text.iloc[-1]) == 3_500_000
    monkeypatch.setattr(limits, "ROW_BYTES", 1 << 20)
    with pytest.raises(UserError, match="longer than the limit of 1 MB"):
        tables.read(path)


@pytest.mark.parametrize(("limit", "most"), [("CLASSES", 3), ("PROBABILITIES", 300)])
def test_there_may_be_only_so_many_classes(tmp_path, monkeypatch, limit, most):
    folder = write(tmp_path / "download", *labelled("multiclass", 100))
    monkeypatch.setattr(limits, limit, most)
    assert len(understood(folder).competition.classes) == 3
    monkeypatch.setattr(limits, limit, most - 1)
    with pytest.raises(UserError, match="y has 3 classes in 100 rows"):
        understood(folder)


@pytest.mark.parametrize(
    ("read", "most"), [(overview.read, limits.SPEC_BYTES), (schema.read_edited, schema.LARGEST_BYTES)]
)
def test_a_spec_and_a_config_may_be_only_so_long(tmp_path, read, most):
    with (tmp_path / "page").open("wb") as file:
        file.truncate(most + 1)
    with pytest.raises(UserError, match=f"the limit .* {most >> 20} MB"):
        read(tmp_path / "page")
