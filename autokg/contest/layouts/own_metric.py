"""Chooses among the metrics that a layout's own `score` can compute."""

import re

from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest import metrics
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill

_HEADING = r"(?im)^\W*(?:evaluation|metrics?|scoring)(?: (?:metrics?|criteria))?\W*(?:$|:)"
_SENTENCE = r"(?i)[^.\n]*\b(?:evaluated|scored|judged|ranked|graded|your score|metric)\b"
_CHARACTERS = 1200


def evaluation(download: Download) -> str:
    """The part of the overview that is about scoring."""
    text = re.sub(r"\]\([^)\]]*\)|https?://\S+", " ", download.overview)
    found = re.search(_HEADING, text) or re.search(_SENTENCE, text)
    return text[found.start() if found else 0 :][:_CHARACTERS]


def named(download: Download, spellings: dict[str, str], *, strict: bool = True) -> str | None:
    """The metric that --metric names, or else the overview names first. `spellings` are as `Metric.spelled`."""
    told = download.overrides.metric
    if told in spellings:
        return told
    text = metrics.plain(told or evaluation(download))
    places = {
        name: found.start() for name, words in spellings.items() if (found := re.search(rf"\b(?:{words})\b", text))
    }
    if told and strict and not places:
        raise UserError(f"--metric {told} cannot score them.", f"Give one of: {listing(spellings, 10)}.")
    return min(places, key=places.__getitem__, default=None)


def guess(download: Download, metric: str, choices: dict[str, str]) -> str:
    """The warning for a metric that nothing names."""
    said = re.search(_SENTENCE + r"[^.\n]*", evaluation(download))
    cause = f'none that is known fits "{one_line(said[0].strip(), 120)}"' if said else "no metric is named"
    return f"The metric {metric} is a guess: {cause}. Give --metric ({listing(choices, 10)}), or edit `score`."


def warning(*doubts: str) -> Code:
    """The line of a task file that has `init` and `task` show these."""
    return fill("WARNING = $text", text=" ".join(filter(None, doubts))) if any(doubts) else Code()
