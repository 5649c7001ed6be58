"""The tree of experiments, each with its hypothesis, its code and its difference from its parent."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache, partial

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import clip, duration, figure, one_line
from autokg.experiments import noise
from autokg.experiments.folder import RESULT, ExperimentFolder
from autokg.experiments.record import Record, Summary
from autokg.runtime.spec import SOURCE
from autokg.views.report import progress, source
from autokg.views.report.facts import Facts, number
from autokg.views.report.fragments import Fragments
from autokg.views.report.markup import Html, command, joined, note, tag
from autokg.views.report.plots import Scale

_MOST_UNBOXED = 40
_LEADERS = 20
_FILES = RESULT, SOURCE


def section(facts: Facts, fragments: Fragments) -> Html:
    if not facts.rows:
        return tag("div.card", note("None yet. ", command("autokg experiment run FILE"), " runs one of your own."))
    insides = {
        row.id: fragments.get(f"{facts.workspace.models}/{row.id}", _FILES, partial(_inside, facts, row))
        for row in _by_interest(facts)
    }
    ranked, scale = {row.id for row in facts.ranked}, progress.scale(facts) if facts.ranked else None
    nodes = {}
    for row in facts.rows:
        identity = row.id
        mood, head = _head(scale if identity in ranked else None, facts.weights.get(identity), **_shown(row))
        inside = insides[identity] or f"Its code is in models/{identity}/{SOURCE}."
        nodes[identity] = mood, tag("details", head, tag("div.inside", inside, id=f"e{identity}"))
    about: list[object] = [
        "Each descends from the one above it on its line, and is compared with that. Open one to read it."
    ]
    if left_out := sum(inside is None for inside in insides.values()):
        about += [f" To keep this page light, {left_out:,} lesser ones come without their code; "]
        about += [command("autokg report --all"), " has it all."]
    box = ".boxed" if len(nodes) > _MOST_UNBOXED else ""
    return tag("div.card", tag("p.about", about), tag(f"div.tree{box}", _Family(facts.rows, nodes).drawn()))


class _Family:
    """The child with the most descendants carries its parent's line on, and the others branch off. So however long a
    line of edits grows, no experiment is indented more often than the logarithm of their number."""

    def __init__(self, rows: list[Summary], nodes: dict[str, tuple[str, Html]]) -> None:
        self._nodes = nodes
        self._children: dict[str, list[str]] = defaultdict(list)
        self._sizes: dict[str, int] = {}
        for row in rows:
            # Only an earlier experiment can be a parent, which rules out a circle.
            self._children[row.parent if row.parent in self._sizes else ""].append(row.id)
            self._sizes[row.id] = 1
        for identity in reversed(self._sizes):
            self._sizes[identity] += sum(self._sizes[child] for child in self._children[identity])

    def drawn(self) -> Html:
        return joined(map(self._line, self._children[""]))

    def _line(self, identity: str) -> Html:
        items = []
        while identity:
            children = self._children[identity]
            heir = max(reversed(children), key=self._sizes.__getitem__, default="")
            mood, node = self._nodes[identity]
            items.append(tag(f"li.{mood}", node, [self._line(child) for child in children if child != heir]))
            identity = heir
        return tag("ol", items)


def _by_interest(facts: Facts) -> list[Summary]:
    first = [*facts.weights, *(row.id for row in (*facts.ranked[:_LEADERS], *facts.rows[:1], *facts.rows[::-1]))]
    return [facts.by_id[identity] for identity in dict.fromkeys(first) if identity in facts.by_id]


def _shown(row: Summary) -> Json:
    return {name: getattr(row, name) for name in ("id", "status", "hypothesis", "error", "cv", "se", "gain", "gain_se")}


@lru_cache(maxsize=1 << 13)
def _head(scale: Scale | None, weight: float | None, **row: object) -> tuple[str, Html]:
    """`scale` is None for one that is not ranked."""
    cv, error, gain, gain_error = (number(row[name]) for name in ("cv", "se", "gain", "gain_se"))
    status, verdict = str(row["status"]), noise.verdict(gain, gain_error)
    mood = "member" if weight else "failed" if status in ("failed", "rejected") else "run" if scale else "idle"
    place = None
    if scale and cv is not None:
        low, middle, high = (f"{scale.across(cv + side * (error or 0))}%" for side in (-1, 0, 1))
        place = tag("svg", tag("line", x1=low, x2=high, y1=8, y2=8), tag("circle", cx=middle, cy=8, r=3.5))
    share = tag("em", f"{weight:.0%} of the entry") if weight else None
    remark = tag("small", "other folds") if cv is not None and not scale else None
    if scale and cv is not None and gain is not None:
        is_clear = verdict != "within noise"
        remark = tag(f"small.{verdict}", progress.gained(gain, cv)) if is_clear else tag("small", verdict)
    fault = tag("small.worse", one_line(str(row["error"]), 200)) if row["error"] else None
    return mood, tag(
        "summary",
        tag("span.what", tag("span.id", row["id"]), share, tag("small", row["hypothesis"]), fault),
        tag("span.place", place),
        tag("span.number", status if cv is None else figure(cv), remark),
    )


def _inside(facts: Facts, row: Summary) -> Html:
    folder, record = ExperimentFolder.of(facts.workspace, row.id), Record(id=row.id)
    with suppress(UserError, OSError):
        record = folder.record()
    code, parent = facts.text(folder.source), row.parent in facts.by_id and row.parent
    folds = record.fold_scores
    fields = {
        "CV": row.cv is not None and figure(row.cv, row.se),
        "Round": str(row.round),
        "Time": row.seconds is not None and duration(row.seconds),
        "Parent": parent and facts.link(parent),
        "Gain over it": row.gain is not None and figure(row.gain, row.gain_se),
        "Adapts case": record.case,
        "By fold": isinstance(folds, list) and "  ".join(figure(number(score)) for score in folds[:30]),
    }
    parts = [tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in fields.items() if value))]
    if trouble := record.traceback or (len(row.error or "") > 200 and row.error):
        parts += [tag("h4", "How it failed"), tag("pre", clip(facts.shareable(str(trouble)).strip(), 3000))]
    if not code:
        return joined(parts, note("Its code cannot be read."))
    if parent and (before := facts.text(ExperimentFolder.of(facts.workspace, parent).source)):
        parts += [
            tag("h4", f"Difference from {parent}"),
            source.difference(before, code) or note("The code is the same."),
        ]
    return joined(parts, tag("h4", "Code"), source.coloured(code))
