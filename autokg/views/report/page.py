"""Assembles the report. The page has no script, and its content security policy lets it load nothing."""

import base64
import hashlib
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.views.report import blend, cases, data, errors, headline, progress, rounds, spend, tree
from autokg.views.report.facts import Facts
from autokg.views.report.fragments import Fragments
from autokg.views.report.markup import Html, joined, note, tag

_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M1 14h4V8h5V3h5' \
fill='none' stroke='%232f6fed' stroke-width='2.5'/%3E%3C/svg%3E"
)


def write(workspace: Workspace, path: Path, code: Fragments, notes: Fragments, ended: str | None = None) -> list[str]:
    facts = Facts(workspace, ended)
    code.begin()
    notes.begin()
    statefile.write_text(path, _document(facts, _body(facts, code, notes)))
    return list(dict.fromkeys(facts.problems))


def _body(facts: Facts, code: Fragments, notes: Fragments) -> Html:
    def rendered(name: str, render: Callable[..., Html], *more: Fragments) -> Html:
        """Render a section, or a placeholder if it raises: agents can write any file, so none has a trusted shape."""
        try:
            return render(facts, *more)
        except Exception as error:
            if os.environ.get("AUTOKG_DEBUG") == "1":
                raise
            cause = error.cause if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            facts.problems.append(facts.redact(f"{name}, since a file behind it is damaged ({cause})."))
            return tag("div.card", note(f"{name.capitalize()} cannot be shown."))

    top = rendered("the headline", headline.section)
    pair = rendered("the board", progress.against_the_board), rendered("the blend", blend.weights)
    sections = {
        "scores": ("Scores", (rendered("the score over time", progress.over_time), tag("div.pair", pair))),
        "experiments": ("Experiments", rendered("the tree of experiments", tree.section, code)),
        "errors": ("Errors", rendered("the error analysis", errors.section)),
        "data": ("Data", rendered("the data", data.section)),
        "rounds": ("Rounds", rendered("the list of rounds", rounds.section, notes)),
        "cases": ("Cases", rendered("the list of cases", cases.section)),
        "cost": ("Cost", rendered("the cost", spend.section)),
    }
    links = (tag("a", title, href=f"#{name}") for name, (title, _) in sections.items())
    return joined(
        tag("nav", tag("div", tag("a.brand", "autokg", href="#top"), links)),
        tag(
            "main",
            tag("header", tag("p.written", time.strftime("As of %d %b %Y, %H:%M %Z")), top, headline.notices(facts)),
            (tag("section", tag("h2", title), content, id=name) for name, (title, content) in sections.items()),
        ),
    )


def _document(facts: Facts, body: Html) -> str:
    style, digest = _style()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="{_ICON}">
{tag("title", facts.competition.name, " · autokg")}
<style>{style}</style>
</head>
<body>{body}</body>
</html>
"""


@cache
def _style() -> tuple[str, str]:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    return style, base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
