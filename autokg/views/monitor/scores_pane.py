"""The scores pane: a chart of how the score has moved, the best experiments, and the submissions."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from rich.text import Text

from autokg.base.statefile import Json
from autokg.base.text import figure, one_line
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import entry
from autokg.views import task
from autokg.views.monitor import chart
from autokg.views.monitor.file_cache import FileCache
from autokg.views.monitor.lines import apart, beside, fit, line

_SIDE_BY_SIDE = 80
_TABLE_WIDTHS = 38, 50


@dataclass(eq=False)
class Scores:
    competition: Competition
    ranked: list[Summary]
    entry: Json | None
    submissions: list[Json]
    series: chart.Series


class ScoresPane:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scores = FileCache(lambda: gather(workspace))

    def draw(self, width: int, height: int) -> list[Text]:
        workspace = self._workspace
        files = [workspace.competition, workspace.leaderboard, workspace.round_state, workspace.models]
        scores = self._scores.get([*files, workspace.ledger, workspace.state / "entry.json"])
        return _draw(scores, width, height)


def gather(workspace: Workspace) -> Scores:
    competition = Competition.load(workspace)
    ranked, best = ledger.ranked(workspace, competition), entry.read(workspace, competition)
    sent = leaderboard.everything(workspace)
    rows = sorted(ranked, key=lambda row: row.number)
    better = max if competition.scoring.sign > 0 else min
    # A round's blend and submission are drawn at its last experiment. If it has none on the current folds and
    # metric, its blend is not comparable and is left out.
    last_of = {row.round or 0: index for index, row in enumerate(rows) if not row.filler}
    blends = [(last_of.get(past["round"]), past["best_cv"]) for past in workspace.progress()["history"]]
    scores = [row.score for row in rows]
    best_at = scores.copy()
    for index, score in [*blends, *([(len(rows) - 1, best["cv"])] if best and best["weights"] and rows else [])]:
        if index is not None and score is not None:
            best_at[index] = better(best_at[index], score)
    marks = [(_index_of(row["round"], last_of), row["board"]) for row in leaderboard.scored(sent)]
    series = chart.Series(scores, list(accumulate(best_at, better)), marks, task.score_title(competition.kind))
    return Scores(competition, ranked, best, sent, series)


def _index_of(round_number: int | None, last_of: dict[int, int]) -> int:
    return max((index for number, index in last_of.items() if (number or 0) <= (round_number or 0)), default=0)


@lru_cache(maxsize=1)
def _draw(scores: Scores, width: int, height: int) -> list[Text]:
    if not scores.competition.traits.is_scored:
        why = line((f"No CV: {task.goal(scores.competition.as_json())}.", "dim"))
        return [fit(why, width), *_submissions(scores.submissions[::-1][: max(0, height - 3)], width)]
    if not scores.ranked:
        return [_headline(scores, width), line(), line(("No experiment has been scored yet.", "dim"))]
    if width >= _SIDE_BY_SIDE:
        right = _TABLE_WIDTHS[width >= 2 * _TABLE_WIDTHS[1] + 10]
        left = width - right - 3
        plot = [_headline(scores, left), *chart.draw(scores.series, left, height - 1)]
        return beside(plot, left, "   ", _tables(scores, right, height))
    lines = [_headline(scores, width), *chart.draw(scores.series, width, min(16, height * 3 // 5))]
    return lines + _tables(scores, width, height - len(lines))


def _headline(scores: Scores, width: int) -> Text:
    competition, best = scores.competition, scores.series.best
    gain = line()
    if best and best[-1] != best[0]:
        change = best[-1] - best[0]
        gain = line((f"{'+' * (change > 0)}{figure(change)}", "bold green"), (" since the first", "dim"))
    higher = competition.direction == "maximize"
    title = line((competition.metric, "bold"), (f" · {'higher' if higher else 'lower'} is better", "dim"))
    if title.cell_len + gain.cell_len >= width:
        title = line((competition.metric, "bold"), (" ↑" if higher else " ↓", "dim"))
    if title.cell_len + gain.cell_len >= width:
        gain = gain[: gain.plain.find(" ")]
    return apart(title, gain, width)


def _tables(scores: Scores, width: int, height: int) -> list[Text]:
    sent = scores.submissions[::-1][: (height - 3) // 3] if height >= 9 else []
    return _experiments(scores, width, height - (len(sent) + 2 if sent else 0)) + _submissions(sent, width)


def _submissions(sent: list[Json], width: int) -> list[Text]:
    rows = [
        (f"{row['number']}. {row['id']}", figure(row["cv"]),
         row["status"] if row["board"] is None else figure(row["board"]))
        for row in sent
    ]  # fmt: skip
    return [line(), *_table(("submission", "CV", "board"), rows, ("", "", chart.BOARD), width)] if sent else []


def _experiments(scores: Scores, width: int, height: int) -> list[Text]:
    weights = scores.entry["weights"] if scores.entry else {}
    rows = [
        (row.id, figure(row.cv), f"{weights[row.id]:.0%}" if row.id in weights else "", _round(row))
        for row in scores.ranked[: max(0, height - 1)]
    ]
    kept = 4 if width >= _TABLE_WIDTHS[1] else 3
    header = "experiment", scores.series.title, "blend", "round"
    styles = "", chart.CV, "", "dim"
    return _table(header[:kept], [row[:kept] for row in rows], styles[:kept], width)


def _table(header: tuple[str, ...], rows: list, styles: tuple[str, ...], width: int) -> list[Text]:
    """A table whose first column takes the width that the numeric columns leave."""
    widths = [max(map(len, column)) + 2 for column in zip(header, *rows, strict=True)][1:]

    def one(cells: tuple[str, ...], formats: tuple[str, ...]) -> Text:
        figures = [(cell.rjust(size), style) for cell, size, style in zip(cells[1:], widths, formats[1:], strict=True)]
        return line(fit(line((one_line(cells[0]), formats[0])), width - sum(widths)), *figures)

    top = one(header, ("dim",) * len(header))
    top.stylize("dim underline")
    return [top, *(one(row, styles) for row in rows)]


def _round(row: Summary) -> str:
    return "" if row.round is None else str(row.round)
