"""The tree of experiments, each with its hypothesis, its code and its difference from its parent."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache, partial

from autokg.base.errors import UserError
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
    bodies = {
        row.id: fragments.get(f"{facts.workspace.models}/{row.id}", _FILES, partial(_body, facts, row))
        for row in _by_priority(facts)
    }
    ranked, scale = {row.id for row in facts.ranked}, progress.scale(facts) if facts.ranked else None
    nodes = {}
    for row in facts.rows:
        css_class, head = _head(
            scale if row.id in ranked else None, facts.weights.get(row.id),
            row.id, row.status, row.hypothesis, row.error, row.cv, row.se, row.gain, row.gain_se,
        )  # fmt: skip
        inside = bodies[row.id] or f"Its code is in models/{row.id}/{SOURCE}."
        nodes[row.id] = css_class, tag("details", head, tag("div.inside", inside, id=f"e{row.id}"))
    about: list[object] = [
        "Each descends from the one above it on its line, and is compared with that. Open one to read it."
    ]
    if left_out := sum(inside is None for inside in bodies.values()):
        about += [f" To keep this page light, {left_out:,} lesser ones come without their code; "]
        about += [command("autokg report --all"), " has it all."]
    box = ".boxed" if len(nodes) > _MOST_UNBOXED else ""
    return tag("div.card", tag("p.about", about), tag(f"div.tree{box}", _Tree(facts.rows, nodes).render()))


class _Tree:
    """Heavy-path layout: the child with the most descendants continues its parent's line, and the others are indented.

    This keeps the depth of indentation logarithmic in the number of experiments.
    """

    def __init__(self, rows: list[Summary], nodes: dict[str, tuple[str, Html]]) -> None:
        self._nodes = nodes
        self._children: dict[str, list[str]] = defaultdict(list)
        self._sizes: dict[str, int] = {}
        for row in rows:
            # Only an earlier experiment can be a parent, which rules out cycles.
            self._children[row.parent if row.parent in self._sizes else ""].append(row.id)
            self._sizes[row.id] = 1
        for identity in reversed(self._sizes):
            self._sizes[identity] += sum(self._sizes[child] for child in self._children[identity])

    def render(self) -> Html:
        return joined(map(self._line, self._children[""]))

    def _line(self, identity: str) -> Html:
        items = []
        while identity:
            children = self._children[identity]
            heaviest = max(reversed(children), key=self._sizes.__getitem__, default="")
            css_class, node = self._nodes[identity]
            items.append(tag(f"li.{css_class}", node, [self._line(child) for child in children if child != heaviest]))
            identity = heaviest
        return tag("ol", items)


def _by_priority(facts: Facts) -> list[Summary]:
    first = [*facts.weights, *(row.id for row in (*facts.ranked[:_LEADERS], *facts.rows[:1], *facts.rows[::-1]))]
    return [facts.by_id[identity] for identity in dict.fromkeys(first) if identity in facts.by_id]


@lru_cache(maxsize=1 << 13)
def _head(
    scale: Scale | None, weight: float | None, identity: str, status: str, hypothesis: str | None, error: str | None,
    cv: float | None, se: float | None, gain: float | None, gain_se: float | None,
) -> tuple[str, Html]:  # fmt: skip
    """An experiment's CSS class and summary line. `scale` is None if it is not ranked."""
    verdict = noise.verdict(gain, gain_se)
    css_class = "member" if weight else "failed" if status in ("failed", "rejected") else "run" if scale else "idle"
    place = None
    if scale and cv is not None:
        low, middle, high = (f"{scale.across(cv + side * (se or 0))}%" for side in (-1, 0, 1))
        place = tag("svg", tag("line", x1=low, x2=high, y1=8, y2=8), tag("circle", cx=middle, cy=8, r=3.5))
    share = tag("em", f"{weight:.0%} of the entry") if weight else None
    remark = tag("small", "other folds") if cv is not None and not scale else None
    if scale and cv is not None and gain is not None:
        is_clear = verdict != "within noise"
        remark = tag(f"small.{verdict}", progress.gained(gain, cv)) if is_clear else tag("small", verdict)
    error_text = tag("small.worse", one_line(error, 200)) if error else None
    return css_class, tag(
        "summary",
        tag("span.what", tag("span.id", identity), share, tag("small", hypothesis), error_text),
        tag("span.place", place),
        tag("span.number", status if cv is None else figure(cv), remark),
    )


def _body(facts: Facts, row: Summary) -> Html:
    folder, record = ExperimentFolder.of(facts.workspace, row.id), Record(id=row.id)
    with suppress(UserError, OSError):
        record = folder.record()
    code, parent = facts.text(folder.source), row.parent in facts.by_id and row.parent
    fields = {
        "CV" if facts.competition.traits.is_validated else "Score": row.cv is not None and figure(row.cv, row.se),
        "Round": _round(row),
        "Time": row.seconds is not None and duration(row.seconds),
        "Parent": parent and facts.link(parent),
        "Gain over it": row.gain is not None and figure(row.gain, row.gain_se),
        "Adapts case": record.case,
        "By fold": facts.competition.traits.is_validated
        and "  ".join(figure(number(score)) for score in (record.fold_scores or [])[:30]),
    }
    parts = [tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in fields.items() if value))]
    if failure := record.traceback or (len(row.error or "") > 200 and row.error):
        parts += [tag("h4", "How it failed"), tag("pre", clip(facts.redact(str(failure)).strip(), 3000))]
    if not code:
        return joined(parts, note("Its code cannot be read."))
    if parent and (before := facts.text(ExperimentFolder.of(facts.workspace, parent).source)):
        parts += [
            tag("h4", f"Difference from {parent}"),
            source.difference(before, code) or note("The code is the same."),
        ]
    return joined(parts, tag("h4", "Code"), source.coloured(code))


def _round(row: Summary) -> str:
    if row.filler:
        return "none: autopilot ran it on idle cores"
    return "in another clone" if row.round is None else str(row.round)
