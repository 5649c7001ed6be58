"""Each round's plan, log and review, and the user's comments with their answers."""

import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from autokg.base.statefile import Json
from autokg.base.text import clip, counted, figure
from autokg.views import summary
from autokg.views.report import progress, prose, spend
from autokg.views.report.facts import Facts
from autokg.views.report.fragments import Fragments
from autokg.views.report.markup import Html, card, command, joined, note, tag

_PAGES = {"Plan": "plan.md", "Log": "dev_log.md", "Review": "review.md"}
_MOST_UNBOXED = 12
_MOST_COMMENTS = 100


def section(facts: Facts, fragments: Fragments) -> Html:
    names = (re.fullmatch(r"round_(\d+)", folder.name) for folder in facts.workspace.rounds.glob("round_*"))
    numbers = sorted({int(name[1]) for name in names if name}, reverse=True)
    scores = {line.get("round"): line["best_cv"] for line in facts.progress["history"]}
    if facts.entry:
        scores.setdefault(facts.progress["round"], facts.entry["cv"])
    tried, usage = Counter(row.round for row in facts.rows), defaultdict(list)
    for row in facts.usage:
        usage[row["round"]].append(row)
    items = []
    for number in numbers:
        folder = facts.workspace.round(number)
        pages = fragments.get(str(folder), _PAGES.values(), partial(_pages, facts, folder))
        elsewhere = note(
            f"Its notes are in {facts.redact(str(folder))}; ", command("autokg report --all"), " has them too."
        )
        what = [counted(tried[number], "experiment"), *([spend.cost(usage[number])] if usage[number] else [])]
        head = (
            tag("span", tag("strong", f"Round {number}"), tag("small", " · ".join(what))),
            _score(facts, scores, number),
        )
        inside = tag("div.inside", pages or elsewhere, id=f"r{number}")
        items.append(tag("details.round", tag("summary", head), inside, open=number == numbers[0]))
    rounds = tag("div.boxed" if len(items) > _MOST_UNBOXED else "div", items) if items else note("None yet.")
    return joined(tag("div.card", rounds), _comments(facts))


def _score(facts: Facts, scores: dict[int, float | None], number: int) -> Html | None:
    now, before = scores.get(number), scores.get(number - 1)
    if now is None:
        return None
    gain = 0 if before is None else facts.sign * (now - before)
    change = tag("small.better" if gain > 0 else "small", progress.gained(gain, now)) if gain else None
    return tag("span.number", figure(now), change)


def _pages(facts: Facts, folder: Path) -> Html:
    pages = []
    for title, name in _PAGES.items():
        if text := facts.text(folder / name):
            # A title that only names the round would repeat the section's.
            text = re.sub(r"\A# [A-Za-z ]{0,24}[Rr]ound \d+\n", "", text)
            pages.append(tag("article", tag("h4", title), prose.rendered(text)))
    return tag("div.pages", pages) if pages else note("Nothing has been written in this round.")


def _comments(facts: Facts) -> Html | None:
    if not facts.comments:
        return None
    latest = facts.comments[::-1][:_MOST_COMMENTS]
    about = f"The latest {len(latest)} of {len(facts.comments):,}." if len(latest) < len(facts.comments) else None
    box = ".boxed" if len(latest) > _MOST_UNBOXED else ""
    return card("Comments", tag(f"ul.comments{box}", (_comment(facts, one) for one in latest)), about=about)


def _comment(facts: Facts, comment: Json) -> Html:
    if comment.get("withdrawn"):
        state: object = "Withdrawn."
    elif comment.get("answer"):
        number = comment.get("answered_in_round")
        answer = facts.redact(summary.answer_text(comment))
        state = tag("a", f"Round {number}", href=f"#r{number}"), ": ", clip(answer, 2000)
    else:
        state = "Read." if comment["read"] else "No plan has answered it yet."
    return tag("li", tag("span.id", comment["id"]), tag("div", tag("p", clip(comment["text"], 4000)), note(state)))
