"""What the competition's overview says about the metric and the submission's header."""

import re
import unicodedata
from pathlib import Path, PurePosixPath

from autokg.base.errors import UserError
from autokg.base.text import decode, size
from autokg.contest.inference import metric_names
from autokg.contest.inference.metric_names import VERDICT, Mention
from autokg.contest.reading import limits
from autokg.contest.reading.media import FileIndex

_NAMES = ("overview.md", "overview.txt", "description.md", "description.txt", "evaluation.md", "readme.md")
_LINK = re.compile(r"\]\([^)\]]*\)|https?://\S+|<[^<>\n]*>")
_HEADING = re.compile(r"\W*(?:evaluation|metrics?|scoring)(?: (?:metrics?|criteria))?\s*(?:[:*_\s]*$|:)", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(?:submissions?|predictions|entries|models?|evaluation|score)\b", re.IGNORECASE)
_STATEMENT = re.compile(
    r"(?i)\b(?:(?:is|are|be) (?:evaluated|scored|judged|ranked|graded) (?:on|by|using|with|according to|based on)"
    r"|^scored (?:on|by|using)|\bmetric (?:\w+ ){0,4}?is) (?!.*\b(?:follow\w*|below|test|hidden|leaderboard)\b)\w.*"
)
# A line that an editor has broken in the middle of a sentence.
_WRAPPED = re.compile(r"(?m)^(?![#|])(.{40,}[\w,])\n(?=[^\W\d])")
_LINES_UNDER_A_HEADING = 8
_SHORT_PAGE = 400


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


def sentences(text: str) -> list[tuple[str, int]]:
    """Each sentence, and how surely it is about scoring: 0 where it is neither under such a heading nor says so."""
    found, under_heading = [], 0
    for line in filter(str.strip, _LINK.sub(" ", _WRAPPED.sub(r"\1 ", text)).splitlines()):
        under_heading = _LINES_UNDER_A_HEADING if _HEADING.match(line) else max(0, under_heading - 1)
        for sentence in re.split(r"(?<=[.!?])\s+(?=[A-Z])", line):
            says_so = bool(VERDICT.search(sentence))
            weight = bool(under_heading) + says_so + (says_so and bool(_SUBJECT.search(sentence)))
            found.append((sentence.strip(), weight + (len(text) < _SHORT_PAGE)))
    return found


def named_metrics(text: str) -> list[Mention]:
    """The metrics that the text says entries are scored by, the likeliest first.

    A metric's name counts only under a heading or in a sentence about scoring: "accuracy" is also an everyday word.
    """
    about_scoring = [pair for pair in sorted(sentences(text), key=lambda pair: -pair[1]) if pair[1]]
    page, found = " ".join(sentence for sentence, _ in about_scoring), []
    # Once a sentence has stated the metric, whatever the others name only explains it.
    is_stated = False
    for sentence, _ in about_scoring:
        is_prose = not VERDICT.search(sentence) and len(sentence.split()) > 6
        for mention in metric_names.in_sentence(sentence, page):
            is_passing = mention.is_passing or is_stated or (is_prose and mention.words.endswith("accuracy"))
            found.append(mention._replace(is_passing=is_passing))
        is_stated = is_stated or bool(_STATEMENT.search(sentence))
    return sorted(found, key=lambda mention: mention.is_passing)


def scoring_sentence(text: str) -> str | None:
    """The sentence that says how submissions are scored, for when it names no metric that is known here."""
    stating = (pair for pair in sentences(text) if _STATEMENT.search(pair[0]))
    return max(stating, key=lambda pair: pair[1], default=(None,))[0]


def examples(text: str) -> list[tuple[list[str], list[str]]]:
    """Lines that could be the header of an example submission, each with the cells of the line below it."""
    lines = filter(None, (line.strip(" \t`*") for line in text.splitlines()))
    rows = [[cell.strip(' "') for cell in line.split(",")] for line in lines]
    return [
        (row, below)
        for row, below in zip(rows, [*rows[1:], []], strict=False)
        if len(row) > 1 and all(cell and len(cell.split()) <= 3 for cell in row)
    ]
