"""The parts of files' paths that may hold a class or a group, each as a regular expression with one group."""

from dataclasses import dataclass

import pandas as pd

from autokg.contest.layouts.source import Code

_MOST_FOLDERS, _MOST_WORDS = 4, 7
_MOST_PATHS = 5000
_WORD, _GAP = r"[^/._ -]+", r"[._ -]+"
_LAST_WORD = rf"({_WORD})\.\w+$"


@dataclass(frozen=True)
class Part:
    pattern: str
    is_folder: bool = False

    @property
    def code(self) -> Code:
        return Code(f'r"{self.pattern}"')

    def of(self, paths: pd.Series) -> pd.Series:
        return paths.str.extract(self.pattern)[0]


def recurring(paths: pd.Series) -> dict[Part, pd.Series]:
    """Each part that nearly all paths have, and whose values vary and recur. Folders come first, from the top."""
    # A folder such as _background_noise_ holds something else.
    folder = r"((?!_\w*_/)[^/]+)/" if paths.str.contains(r"(?:^|/)_\w*_/").any() else "([^/]+)/"
    parts = [Part("^" + "[^/]+/" * depth + folder, True) for depth in range(_MOST_FOLDERS)]
    skipped = ["", *(f"(?:{_WORD}{_GAP}){{{count}}}" for count in range(1, _MOST_WORDS))]
    words = [Part(rf"(?:^|/){skip}({_WORD}){_GAP}[^/]+\.\w+$") for skip in skipped]
    parts += [Part(r"([^/]*[^/\d._ -])[._ -]*\d+\.\w+$"), *words, Part(_LAST_WORD)]
    few, found = paths.iloc[:: len(paths) // _MOST_PATHS + 1], dict[Part, pd.Series]()
    for part in parts:
        if (some := part.of(few)).notna().mean() > 0.9 and some.nunique() > 1:
            values = some if len(few) == len(paths) else part.of(paths)
            if values.nunique() <= len(paths) / 2 and not any(are_alike(values, one) for one in found.values()):
                found[part] = values
    return found


def is_counter(part: Part, values: pd.Series) -> bool:
    return part.pattern == _LAST_WORD and bool(values.dropna().str.isdecimal().all())


def are_alike(one: pd.Series, other: pd.Series) -> bool:
    """Whether each is a renaming of the other."""
    pairs = pd.DataFrame({"one": one, "other": other}).dropna().drop_duplicates()
    return len(pairs) > 0 and pairs["one"].is_unique and pairs["other"].is_unique
