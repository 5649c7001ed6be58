"""What a layout is recognised from. Nothing is read until it is asked for."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from autokg.base import text
from autokg.base.errors import UserError
from autokg.contest.competition import Files, Overrides
from autokg.contest.dataset import Dataset
from autokg.contest.layouts.source import Code, literal
from autokg.contest.reading import dialects, sources, tables
from autokg.contest.reading.media import FileIndex

_MOST_TABLES = 50
# What pandas reads as missing.
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "None"]


@dataclass
class Download:
    """Tables are as `tables.read` gives them, so a CSV file's cells are text. One that is not there is None."""

    raw: Path
    index: FileIndex
    overview: str
    overrides: Overrides
    # The files read as plain tables, if they can be.
    plain: Dataset | None
    _tables: dict[str, pd.DataFrame | None] = field(default_factory=dict)

    @cached_property
    def files(self) -> Files:
        """The names of the tables. `train` is empty where there is none, and may be a folder of images."""
        if self.plain:
            return self.plain.competition.files
        with suppress(UserError):
            return sources.locate(self.index, self.overrides, self.overview)
        return Files("", None, sources.find_sample(self.index, self.overrides.sample))

    @property
    def train(self) -> pd.DataFrame | None:
        return self.table(self.files.train)

    @property
    def test(self) -> pd.DataFrame | None:
        return self.table(self.files.test)

    @property
    def sample(self) -> pd.DataFrame | None:
        return self.table(self.files.sample)

    @cached_property
    def table_names(self) -> list[str]:
        """The tables other than the sample. None, where there are so many that each must be one item's."""
        found = [path for path in self.index.paths if path.lower().endswith(tables.WRITABLE)]
        return [name for name in found if name != self.files.sample] if len(found) <= _MOST_TABLES else []

    def columns(self, name: str | None) -> list[str]:
        """A table's header. A large table is not read for it."""
        with suppress(UserError, ValueError):
            if name and name.lower().endswith((".csv", ".tsv")):
                return [header.strip() for header in self._dialect(name).names]
            if name and name.lower().endswith((".parquet", ".pq")):
                return list(pyarrow.parquet.read_schema(self.raw / name).names)
        return [] if (table := self.table(name)) is None else list(table.columns)

    def table(self, name: str | None) -> pd.DataFrame | None:
        if name and name not in self._tables:
            self._tables[name] = None
            with suppress(UserError):
                self._tables[name] = tables.read(self.raw / name) if (self.raw / name).is_file() else None
        return self._tables[name] if name else None

    def reader(self, name: str | None, as_text: Iterable[str] = ()) -> Code:
        """The pandas call that reads a table inside `prepare`. The columns in `as_text` keep their spelling."""
        assert name
        path, options = self.raw / name, dict[str, object]()
        function = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather", ".xlsx": "excel"}.get(
            suffix := path.suffix.lower(), "json" if "json" in suffix else "csv"
        )
        if function == "json":
            lines = self._start(name).split(b"\n", 2)
            is_lines = len(lines) > 1 and lines[0].rstrip().endswith(b"}") and lines[1].startswith(b"{")
            options = {"lines": True} if is_lines else {}
            options |= {"dtype": False, "convert_dates": False}
        if function == "csv":
            dialect = self._dialect(name)
            options = {} if dialect.encoding.startswith("utf_8") else {"encoding": dialect.encoding}
            options |= {"sep": dialect.delimiter} if dialect.delimiter != "," else {}
            options |= {"skipinitialspace": True} if dialect.spaced else {}
            options |= {"skiprows": dialect.skipped - 1} if dialect.title else {}
        arguments = "".join(f", {option}={literal(value)}" for option, value in options.items())
        call, kept = f"pd.read_{function}(raw / {literal(name)}{arguments}", [*dict.fromkeys(as_text)]
        if function not in ("csv", "excel") or not kept or (table := self.table(name)) is None:
            return Code(f"{call})")
        if set(kept) >= set(table.columns):
            return Code(f"{call}, dtype=str, keep_default_na=False)")
        # With a dtype or a converter, pandas still takes an empty cell, NA or None for a gap.
        if any(tables.as_text(table[column]).isin(_GAPS).any() for column in kept if column in table):
            return Code(f"{call}).assign(**{call}, usecols={literal(kept)}, dtype=str, keep_default_na=False))")
        return Code(f"{call}, dtype={{{', '.join(f'{literal(column)}: str' for column in kept)}}})")

    def _dialect(self, name: str) -> dialects.Dialect:
        start = self._start(name)
        return dialects.detect(self.raw / name, text.encoding(start[: start.rfind(b"\n") + 1] or start))

    def _start(self, name: str) -> bytes:
        with (self.raw / name).open("rb") as file:
            return file.read(1 << 22)
