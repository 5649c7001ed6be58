"""For a task file: prepares the items from the data that an export is given."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest import submission, user_code
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset, read_sources
from autokg.contest.items import preparing
from autokg.contest.reading.media import FileIndex

# The task file's place in the export.
FOLDER = "task"


def dataset(work: Path, competition: Competition, landmarks: list[str]) -> Dataset:
    """`landmarks` are some files of the data on which the entry was scored."""
    raw, frozen = work / "data" / "raw", competition.task_file
    assert frozen
    _align(raw, landmarks)
    source = (work / FOLDER / frozen.name).read_text(encoding="utf-8")
    folder, _ = preparing.prepare(frozen.name, source, raw)
    manifest = preparing.manifest(folder)
    assert manifest
    # A hidden test set may come with the sample of the public one, so `note_misfit` only tells of other rows.
    frozen = replace(frozen, source=source, digest=user_code.digest(source), has_fixed_rows=False)
    competition = replace(competition, data_hash=manifest.data_hash, task_file=frozen)
    tables = read_sources(competition, raw)
    if missing := [name for name in competition.columns if name not in tables.test.columns]:
        raise UserError(f"the test items lack {listing(missing)}.", "Give files in the form of the original ones.")
    return Dataset.build(competition, tables, FileIndex(folder))


def note_misfit(data: Dataset, scored: Competition, output: Path) -> None:
    frozen, sample = data.competition.task_file, scored.files.sample
    if frozen and scored.task_file and scored.task_file.has_fixed_rows and sample and (data.raw / sample).exists():
        strict = replace(data.competition, task_file=replace(frozen, has_fixed_rows=True))
        try:
            submission.check(replace(data, competition=strict), output)
        except submission.InvalidSubmission as error:
            print(f"note: {output.name} does not fit {sample}, which may be another test set's: {error.problems[0]}.")


def _align(raw: Path, landmarks: list[str]) -> None:
    """A download may have had a folder around its files, which Kaggle's mount has not, or the other way round."""
    if any((raw / name).exists() for name in landmarks):
        return
    index = FileIndex(raw)
    for name in landmarks:
        if len(found := index.find(PurePosixPath(name).name)) == 1:
            theirs, ours = PurePosixPath(found[0]), PurePosixPath(name)
            while theirs.name and theirs.name == ours.name:
                theirs, ours = theirs.parent, ours.parent
            given = raw.rename(raw.with_name("given"))
            (raw / ours).parent.mkdir(parents=True, exist_ok=True)
            (raw / ours).symlink_to(given / theirs)
            return
