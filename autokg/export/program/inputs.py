"""Reads the data that an export is given, which may differ from that on which it was scored."""

import base64
import lzma
import os
import platform
import sys
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, listing
from autokg.contest.competition import ColumnType, Competition, Files
from autokg.contest.dataset import Dataset, converted_with_strays
from autokg.contest.folds import Folds
from autokg.contest.reading import archives, sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.reading.sources import Sources
from autokg.contest.reading.tables import as_text

# Where pretrained models, and packages by their Python, lie in the unpacked export.
HUB, PACKAGES = "hub", "packages"


def lay_out(work: Path, source: Path | None, shipments: list[Path], plan: Json) -> None:
    """Make data/raw and data/external. Only archives are unpacked, as init does: the rest is linked."""
    raw = work / "data" / "raw"
    raw.parent.mkdir()
    if source is None:
        raw.mkdir()
    elif source.is_file() or any(map(archives.is_archive, archives.visible_files(source))):
        archives.gather(source, raw, link=True)
    else:
        raw.symlink_to(source)

    for shipment in shipments:
        _unpack(shipment, work)
    for name in sorted(plan["shipments"].keys() - {path.name for path in shipments}):
        if data := plan["shipments"][name]:
            raise UserError(
                f"{name}, which holds {listing(data, 3)}, was not found.",
                "Attach its dataset to the notebook, or give its folder with --models DIR.",
            )
        print(f"note: {name} was not found, so the models in it are trained again, and its packages are missing.")
    if (work / HUB).is_dir():
        os.environ |= {"HF_HUB_CACHE": str(work / HUB), "HF_HUB_OFFLINE": "1"}
    for folder in (work / PACKAGES).glob("*"):
        _add_packages(folder)


def dataset(raw: Path, competition: Competition) -> Dataset:
    index = FileIndex(raw)
    competition = replace(competition, files=_located(index, competition.files))
    tables = sources.read(raw, competition.files)
    if missing := [name for name in competition.columns if name not in tables.test.columns]:
        raise UserError(f"the test table lacks {listing(missing)}.", "Give one with the columns of the original.")
    for name, kind in competition.columns.items():
        if kind in ("number", "code", "date"):
            tables.test[name] = _readable(tables.test[name], kind, competition.date_formats.get(name, "ISO8601"))
    return Dataset.build(competition, _with_fitting_sample(competition, tables), index)


def folds(work: Path, data: Dataset, plan: Json) -> tuple[Folds, bool]:
    """The folds, and whether they are those that were scored."""
    packed = base64.b64decode(plan["folds"] or "")
    if (work / "folds.xz").exists():
        packed = (work / "folds.xz").read_bytes()
    has_same_rows = plan["folds_shape"][1] == len(data.train)
    if not packed or not has_same_rows:
        print(f"note: the folds are made anew, for {counted(len(data.train), 'train row')}.")
        return Folds.make(data), has_same_rows and not data.competition.validation.file
    assignment = np.frombuffer(lzma.decompress(packed), "<i2").reshape(plan["folds_shape"])
    is_forward = data.competition.validation.scheme in ("time", "none")
    return Folds(assignment, np.zeros(len(data.train), "int16"), is_forward), True


def _unpack(shipment: Path, work: Path) -> None:
    """The saved models are read from where they are."""
    try:
        with zipfile.ZipFile(shipment) as archive:
            archive.extractall(work, [name for name in archive.namelist() if not name.startswith("saved/")])
    except zipfile.BadZipFile as error:
        raise UserError(f"{shipment} is damaged ({error}).", "Copy or upload it again.") from None


def _add_packages(folder: Path) -> None:
    """On another Python than they were chosen for, they only fill gaps, and only those in pure Python work."""
    running, paths = "{}.{}".format(*sys.version_info), [os.environ.get("PYTHONPATH", "")]
    is_as_meant = (running, sys.platform, platform.machine()) == (folder.name, "linux", "x86_64")
    sys.path.insert(0 if is_as_meant else len(sys.path), str(folder))
    if is_as_meant:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), *paths]))
    elif "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        print(f"note: the attached packages are for Python {folder.name}. Set kaggle.python to {running}.")


def _located(index: FileIndex, files: Files) -> Files:
    """A download may have had a folder around its files, which Kaggle's mount has not, or the other way round."""

    def find(name: str | None, *, optional: bool = False) -> str | None:
        if name is None or (index.folder / name).exists():
            return name
        last = PurePosixPath(name).name
        found = [last] if (index.folder / last).exists() else index.find(last)
        if len(found) != 1 and not optional:
            raise UserError(
                f"{name} is not among the data's files ({listing(index.paths) or 'there are none'}).",
                "Give the folder that holds the competition's files.",
            )
        return found[0] if len(found) == 1 else None

    train = find(files.train)
    assert train
    sample = find(files.sample, optional=bool(files.test or files.split_by))
    return replace(files, train=train, test=find(files.test), sample=sample, labels=find(files.labels))


def _readable(column: pd.Series, kind: ColumnType, date_format: str) -> pd.Series:
    """One stray cell in a hidden test set must not cost the submission, so it counts as missing."""
    try:
        stray = converted_with_strays(str(column.name), column, kind, date_format)[1]
    except UserError as error:
        cause = f"much of the test table's {column.name} is no {kind}: {error.cause}"
        raise UserError(cause, "Give a test table in the form of the original.") from None
    if not stray.any():
        return column
    print(f"note: {column.name}: {counted(int(stray.sum()), 'cell')} cannot be read as a {kind}, and will be missing.")
    return as_text(column).mask(stray, "")


def _with_fitting_sample(competition: Competition, tables: Sources) -> Sources:
    """Drops a sample submission that belongs to another test set, since it cannot give the order of the rows."""
    header, sample = competition.submission.id_header, tables.sample
    if sample is None or header not in sample.columns or not competition.files.test:
        return tables
    if competition.id_column in tables.test.columns:
        fits = set(as_text(sample[header])) == set(as_text(tables.test[competition.id_column]))
        return tables if fits else replace(tables, sample=None)
    if len(sample) != len(tables.test):
        raise UserError(
            f"the ids are only in the sample, which has {len(sample):,} rows for {len(tables.test):,} test rows.",
            "Give the sample submission that belongs to this test table.",
        )
    return tables
