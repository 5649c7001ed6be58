"""Chooses among the metrics that a layout's own `score` can compute."""

import re

from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest import metrics
from autokg.contest.layouts.download import Download

_HEADING = r"(?im)^\W*(?:evaluation|metrics?|scoring)(?: (?:metrics?|criteria))?\W*(?:$|:)"
_SENTENCE = r"(?i)[^.\n]*\b(?:evaluated|scored|judged|ranked|graded|your score|metric)\b"
_CHARACTERS = 1200


def evaluation(download: Download) -> str:
    """The part of the overview that is about scoring."""
    text = re.sub(r"\]\([^)\]]*\)|https?://\S+", " ", download.overview)
    found = re.search(_HEADING, text) or re.search(_SENTENCE, text)
    return text[found.start() if found else 0 :][:_CHARACTERS]


def named(download: Download, spellings: dict[str, str]) -> str | None:
    """The metric that --metric names, or else the overview names first. `spellings` are as `Metric.spelled`."""
    if (told := download.overrides.metric) in spellings:
        return told
    text = metrics.plain(told or evaluation(download))
    found = {name: re.search(rf"\b(?:{words})\b", text) for name, words in spellings.items()}
    places = {name: match.start() for name, match in found.items() if match}
    return min(places, key=places.__getitem__, default=None)


def chosen(download: Download, spellings: dict[str, str], usual: str) -> tuple[str, str]:
    """The metric, and a warning if it is a guess."""
    if metric := named(download, spellings):
        return metric, ""
    choices = listing(spellings, 10)
    if download.overrides.metric:
        raise UserError(f"--metric {download.overrides.metric} cannot score them.", f"Give one of: {choices}.")
    said = re.search(_SENTENCE + r"[^.\n]*", evaluation(download))
    cause = f'none that is known fits "{one_line(said[0].strip(), 120)}"' if said else "no metric is named"
    return usual, f"The metric {usual} is a guess: {cause}. Give --metric ({choices}), or edit `score` in task.py."
