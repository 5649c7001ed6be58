"""What the competition's overview says about the metric and the submission's header."""

import re
import unicodedata
from pathlib import Path, PurePosixPath

from autokg.base.errors import UserError
from autokg.base.text import decode, size
from autokg.contest import metrics
from autokg.contest.metrics import Metric
from autokg.contest.reading import limits
from autokg.contest.reading.media import FileIndex

_NAMES = ("overview.md", "overview.txt", "description.md", "description.txt", "evaluation.md", "readme.md")
_LINK = re.compile(r"\]\([^)\]]*\)|https?://\S+|<[^<>\n]*>")
_HEADING = re.compile(r"\W*(?:evaluation|metrics?|scoring)(?: (?:metrics?|criteria))?\s*(?:[:*_\s]*$|:)", re.IGNORECASE)
_VERDICT = re.compile(r"\b(?:evaluated|scored|judged|ranked|graded|measured by|your score|metric)\b", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(?:submissions?|predictions|entries|models?|evaluation|score)\b", re.IGNORECASE)
_LINES_UNDER_A_HEADING = 8


def find(index: FileIndex) -> list[str]:
    found = [path for path in index.paths if PurePosixPath(path).name.lower() in _NAMES and path.count("/") < 3]
    return sorted(found, key=lambda path: (path.count("/"), _NAMES.index(PurePosixPath(path).name.lower())))


def read(path: Path) -> str:
    """A page as plain text, whichever editor saved it."""
    if path.stat().st_size > limits.SPEC_BYTES:
        raise UserError(
            f"{path.name} is {size(path.stat().st_size)}, and the limit for an overview is {size(limits.SPEC_BYTES)}.",
            "Give --spec a file with just the description and the evaluation.",
        )
    text = decode(path.read_bytes())
    if text.startswith(("%PDF", "PK\x03\x04", "{\\rtf")) or text.count("\0") > 0.01 * len(text):
        raise UserError(f"{path.name} is no plain text.", "Save it as text or Markdown, and give that to --spec.")
    text = re.sub(r"\x1b\[[\d;]*m|\0", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def named_metrics(text: str) -> list[tuple[Metric, str]]:
    """The metrics that the text says entries are scored by, likeliest first, each with the words that name it.

    A metric's name counts only under a heading or in a sentence about scoring: "accuracy" is also an everyday word.
    """
    found: list[tuple[int, Metric, str]] = []
    under_heading = 0
    for line in filter(str.strip, _LINK.sub(" ", text).splitlines()):
        under_heading = _LINES_UNDER_A_HEADING if _HEADING.match(line) else max(0, under_heading - 1)
        for sentence in re.split(r"(?<=[.!?])\s+(?=[A-Z])", line):
            says_so = bool(_VERDICT.search(sentence))
            weight = bool(under_heading) + says_so + (says_so and bool(_SUBJECT.search(sentence)))
            if weight or len(text) < 400:
                found += [(weight, metric, words) for metric, words in metrics.mentions(sentence)]
    return [(metric, words) for _, metric, words in sorted(found, key=lambda item: -item[0])]


def scoring_sentence(text: str) -> str | None:
    """The sentence that says how submissions are scored, for when it names no metric that is known here."""
    found = re.search(r"(?i)\bsubmissions? (?:are|is|will be) (?:evaluated|scored|judged)[^.\n]*", _LINK.sub(" ", text))
    return found[0] if found else None


def example_headers(text: str) -> list[list[str]]:
    """Lines that could be the header of an example submission."""
    lines = (line.strip(" \t`*") for line in text.splitlines())
    rows = ([cell.strip(' "') for cell in line.split(",")] for line in lines if "," in line)
    return [row for row in rows if all(cell and len(cell.split()) <= 3 for cell in row)]
