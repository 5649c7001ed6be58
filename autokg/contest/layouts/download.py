"""What a layout is recognised from. Nothing is read until it is asked for."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from autokg.base import text
from autokg.base.errors import UserError
from autokg.contest.competition import Files, Overrides
from autokg.contest.dataset import Dataset
from autokg.contest.layouts.source import Code
from autokg.contest.reading import dialects, sources, tables
from autokg.contest.reading.media import FileIndex

_GAP = r"(?i)|[#<-]?(?:n/?a|nan|null|none)>?"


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
        with suppress(UserError):
            return sources.locate(self.index, self.overrides)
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
        with path.open("rb") as file:
            start = file.read(1 << 22)
        if function == "json":
            lines = start.split(b"\n", 2)
            is_lines = len(lines) > 1 and lines[0].rstrip().endswith(b"}") and lines[1].startswith(b"{")
            options = {"lines": True} if is_lines else {}
            options |= {"dtype": False, "convert_dates": False}
        if function == "csv":
            encoding = text.encoding(start[: start.rfind(b"\n") + 1] or start)
            options = {} if encoding.startswith("utf_8") else {"encoding": encoding}
            if (separator := dialects.detect(path, encoding).delimiter) != ",":
                options["sep"] = separator
        arguments = "".join(f", {option}={value!r}" for option, value in options.items())
        call, kept, table = f"pd.read_{function}(raw / {name!r}{arguments}", [*dict.fromkeys(as_text)], self.table(name)
        if function not in ("csv", "excel") or not kept:
            return Code(f"{call})")
        if table is not None and set(kept) >= set(table.columns):
            return Code(f"{call}, dtype=str, keep_default_na=False)")
        # With a dtype or a converter, pandas still takes an empty cell, NA or None for a gap.
        if table is not None and any(
            tables.as_text(table[one]).str.fullmatch(_GAP).any() for one in kept if one in table
        ):
            return Code(f"{call}).assign(**{call}, usecols={kept!r}, dtype=str, keep_default_na=False))")
        return Code(f"{call}, dtype={{{', '.join(f'{column!r}: str' for column in kept)}}})")
