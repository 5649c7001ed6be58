"""The worked examples of task files in templates/examples/, with the format that they share."""

import ast
import re

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.base.workspace import shipped
from autokg.views import layout

_FOLDER = shipped("templates") / "examples"
# An example's docstring ends with the words by which an overview shows that it is of that kind.
_SUITS = re.compile(r'\s*^Suits: (.*)\n(?=""")', re.MULTILINE)


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.py"))


def source(name: str) -> str:
    if name not in names():
        raise UserError(f"there is no example called {name}.", f"There are: {listing(names(), 30)}.")
    text = _read(name)
    end = "\n" * (text.partition("Suits: ")[0].strip().count("\n") > 0)
    return _SUITS.sub(end, text).rstrip("\n")


def file_format() -> str:
    return (_FOLDER / "format.md").read_text(encoding="utf-8").rstrip("\n")


def table() -> str:
    rows = [[name, (ast.get_docstring(ast.parse(_read(name))) or "").partition("\n")[0]] for name in names()]
    return layout.table(None, rows, widest=120)


def nearest(text: str) -> str:
    """The task file whose words a competition's overview and files use most. Repeats count, but less and less."""

    def matches(name: str) -> float:
        words = [word for line in _SUITS.findall(_read(name)) for word in line.split(", ")]
        return sum(min(9, len(re.findall(rf"(?i)(?<![a-z]){re.escape(word)}", text))) ** 0.5 for word in words)

    # With no clue, the simplest.
    return max(["compound", *names()], key=matches)


def _read(name: str) -> str:
    return (_FOLDER / f"{name}.py").read_text(encoding="utf-8")
