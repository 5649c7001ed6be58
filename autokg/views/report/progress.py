"""The score over time, and CV against the board."""

from bisect import bisect_right
from itertools import pairwise
from statistics import median

from autokg.base.statefile import Json
from autokg.base.text import counted, figure, one_line
from autokg.board import agreement
from autokg.views import task
from autokg.views.report import plots
from autokg.views.report.facts import Facts, timestamp
from autokg.views.report.markup import Html, card, command, joined, note, table, tag
from autokg.views.report.plots import Scale
from autokg.views.report.timeline import Timeline

# Above this many, experiments are small dots with no title or link, and only blend members have error bars.
_MOST_DOTS = 250
_MOST_LARGE_DOTS = 40
_MOST_SUBMISSIONS = 6


def scale(facts: Facts, *others: float) -> Scale:
    """The score axis. Outliers far below the median are left off, so that they do not flatten the rest."""
    scores = [facts.sign * row.score for row in facts.ranked]
    middle, error = median(scores), median(row.se or 0 for row in facts.ranked)
    spread = 5 * max(scores[0] - middle, error)
    kept = [row for row in facts.ranked if facts.sign * row.score >= middle - spread or not spread]
    ends = [row.score + side * min(row.se or 0, 3 * error) for row in kept for side in (-1, 1)]
    return Scale.around([*ends, *others])


def over_time(facts: Facts) -> Html:
    title, better = "Score over time", "Higher" if facts.sign > 0 else "Lower"
    runs = sorted(((at, row) for row in facts.scored if (at := timestamp(row.finished))), key=lambda one: one[0])
    if not runs:
        return card(title, note("No experiment has been scored yet."))
    sent = [(at, row) for row in facts.submissions if row["board"] is not None and (at := timestamp(row["at"]))]
    sent = [(at, row) for at, row in sent if at >= runs[0][0]]
    entries = _entries(facts, [at for at, _ in runs])
    timeline = Timeline(at for at, _ in (*runs, *sent))
    y = scale(facts, *(row["board"] for _, row in sent), *([facts.entry["cv"]] if facts.entry else []))

    bars, small_dots, dots = [], [], []
    for at, row in runs:
        x, cv, is_member = timeline.place(at), row.score, row.id in facts.weights
        if len(runs) > _MOST_DOTS and not is_member:
            small_dots.append(f"M{x} {y.down(cv)}h.01")
            continue
        is_on_scale = y.low <= cv <= y.high
        if row.se and is_on_scale:
            bars.append(f"M{x} {y.down(cv - row.se)}V{y.down(cv + row.se)}")
        kind = "member" if is_member else "run" if is_on_scale else "beyond"
        dots.append(plots.dot(kind, x, y.down(cv), f"{row.id}: {figure(cv, row.se)}", f"#e{row.id}"))
    dots += [_sent(row, timeline.place(at), y.down(row["board"]), among=len(sent)) for at, row in sent]
    line = [f"M{timeline.place(at)} {y.down(cv)}" for at, cv in entries[:1]]
    line += [f"H{timeline.place(at)}V{y.down(cv)}" for at, cv in entries[1:]]
    chart = plots.frame(
        f"{counted(len(runs), 'experiment')}; the best scores {figure(facts.ranked[0].cv)}",
        timeline.ticks(), y.ticks(6),
        plots.path("pause", (f"M{place} 0V100" for place in timeline.pauses)), plots.path("specks", small_dots),
        plots.path("error", bars), plots.path("entry", [*line, "H100"]) if line else None, dots,
    )  # fmt: skip
    keys = plots.legend(
        ("run", "Experiment, ± 1 standard error" if bars and not small_dots else "Experiment"),
        ("member", "In the entry") if facts.weights else None,
        ("entry", f"The entry's {task.score_title(facts.competition.kind)}") if line else None,
        ("board", "Public board") if sent else None,
        ("beyond", "Off the scale") if not small_dots and not y.low <= facts.ranked[-1].score <= y.high else None,
        ("pause", "A pause, cut out") if timeline.pauses else None,
    )
    how = "Cross-validated" if facts.competition.traits.is_validated else "Exact"
    return card(title, chart, keys, about=f"{how} {facts.competition.scoring.title}. {better} is better.")


def against_the_board(facts: Facts) -> Html:
    title = "CV against the board"
    if not facts.submissions:
        hint = ("Nothing has been submitted yet. ", command("autokg submit"), " sends the entry.")
        return card(title, note(hint if facts.competition.host else "This workspace has no host to score an entry."))
    scored = agreement.comparable(facts.submissions, facts.competition)
    latest = facts.submissions[::-1]
    listed = _submissions(facts, latest[:_MOST_SUBMISSIONS])
    if earlier := latest[_MOST_SUBMISSIONS:]:
        listed = joined(
            listed, tag("details.more", tag("summary", f"{len(earlier)} earlier"), _submissions(facts, earlier))
        )
    return card(title, _scatter(scored) if scored else None, listed, about=_agreement(facts, scored))


def _entries(facts: Facts, finishes: list[float]) -> list[tuple[float, float]]:
    """(time, CV) of the entry after each round and now. The time is that of the last experiment before it.

    Rounds that ended before the first ranked experiment are left out: they were scored on other folds.
    """
    history = [(timestamp(line.get("finished")) or 0, line["best_cv"]) for line in facts.progress["history"]]
    entries = [(finishes[bisect_right(finishes, at) - 1], cv) for at, cv in history if at >= finishes[0]]
    entries += [(finishes[-1], facts.entry["cv"])] if facts.entry else []
    return [(at, cv) for at, cv in entries if cv is not None]


def _scatter(scored: list[Json]) -> Html:
    spans = [(row["cv"] - (row["se"] or 0), row["cv"] + (row["se"] or 0)) for row in scored]
    both = Scale.around([*(end for span in spans for end in span), *(row["board"] for row in scored)])
    heights = [both.down(row["board"]) for row in scored]
    bars = (f"M{both.across(low)} {y}H{both.across(high)}" for (low, high), y in zip(spans, heights, strict=True))
    dots = (_sent(row, both.across(row["cv"]), both.down(row["board"]), among=len(scored)) for row in scored)
    chart = plots.frame(
        f"CV and board score of {counted(len(scored), 'submission')}", both.ticks(4), both.ticks(5),
        plots.path("pause", ["M0 100L100 0"]), plots.path("error", bars), dots,
        tag("text.first.title", "↑ Board", x=4, y=-4), tag("text.last.title", "CV →", x="100%", y="100%", dy=-6),
    )  # fmt: skip
    return joined(chart, plots.legend(("board", "Submission, ± 1 standard error"), ("pause", "Board equals CV")))


def _submissions(facts: Facts, rows: list[Json]) -> Html:
    has_ranks = any(row["rank"] for row in facts.submissions)
    cells = []
    for row in rows:
        gap = "" if None in (row["cv"], row["board"]) else signed(row["board"] - row["cv"], row["cv"])
        score = (row["status"] or "no score") if row["board"] is None else figure(row["board"])
        name = tag("span", facts.link(str(row["id"])), title=facts.redact(str(row["reason"] or "")) or None)
        why = row["board"] is None and row["detail"] and facts.redact(one_line(str(row["detail"]), 200))
        entry = name, tag("small", why) if why else None
        cells.append([row["number"], entry, figure(row["cv"]), score, gap, *([row["rank"]] if has_ranks else [])])
    return table(["#", "Entry", ">CV", ">Board", ">Gap", *([">Rank"] if has_ranks else [])], cells)


def _agreement(facts: Facts, scored: list[Json]) -> str:
    if not scored:
        has_cv = facts.competition.traits.is_scored
        return "No submission has a public score to compare yet." if has_cv else "This task has no CV to compare with."
    gap = facts.sign * sum(row["board"] - row["cv"] for row in scored) / len(scored)
    text = f"The public score is {abs(gap):.2g} {'better' if gap >= 0 else 'worse'} than CV"
    agrees = [(b["cv"] - a["cv"]) * (b["board"] - a["board"]) > 0 for a, b in pairwise(scored) if a["cv"] != b["cv"]]
    if not agrees:
        return f"{text}."
    return f"{text} on average, and followed CV in {sum(agrees)} of {counted(len(agrees), 'change')}."


def _sent(row: Json, x: float, y: float, among: int) -> Html:
    title = f"Submission {row['number']}, {row['id']}: {figure(row['board'])} on the board, {figure(row['cv'])} in CV"
    return plots.dot("board.many" if among > _MOST_LARGE_DOTS else "board", x, y, title)


def gained(gain: float, score: float) -> str:
    """A gain as "x better" or "x worse", since a sign is ambiguous across metrics."""
    return f"{signed(gain, score)[1:]} {'better' if gain >= 0 else 'worse'}"


def signed(change: float, score: float) -> str:
    """A signed change, to the same decimals as `score`."""
    form = ".1e" if "e" in figure(score) else f".{len(figure(score).partition('.')[2])}f"
    return f"{change:+{form}}".replace("-", "−")
