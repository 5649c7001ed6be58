"""Tokens and cost, by phase and by model."""

from collections import defaultdict

from autokg.base.statefile import Json
from autokg.views.layout import abbreviated
from autokg.views.report import plots
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, card, note, table, tag


def section(facts: Facts) -> Html:
    if not facts.usage:
        empty = "No model has been called, so nothing has been spent." if facts.spend else "The record cannot be read."
        return tag("div.card", note(empty))
    return tag(
        "div.pair", card("By phase", _grouped(facts.usage, "phase")), card("By model", _grouped(facts.usage, "model"))
    )


def cost(rows: list[Json]) -> str:
    """The total cost. An unreported cost is shown as unknown, never as zero."""
    known = sum(row["cost"] or 0 for row in rows)
    text = f"${known:,.2f}" if known >= 0.005 or not known else f"${known:.4f}"
    if not any(row["calls_of_unknown_cost"] for row in rows):
        return text
    return f"≥ {text}" if known else "Unknown"


def _grouped(usage: list[Json], by: str) -> Html:
    groups: dict[str, list[Json]] = defaultdict(list)
    for row in usage:
        groups[f"{row['tool']} (model unknown)" if by == "model" and row[by] == "unknown" else row[by]].append(row)
    # The bars are of cost, unless some of it is unknown.
    measures = ["input_tokens", "output_tokens"] if any(row["calls_of_unknown_cost"] for row in usage) else ["cost"]
    total = _sum(usage, *measures) or 1
    lines = [
        [(name, plots.bar(_sum(rows, *measures) / total)), *_cells(rows)]
        for name, rows in sorted(groups.items(), key=lambda group: -_sum(group[1], *measures))
    ]
    lines.append([tag("strong", cell) for cell in ("All", *_cells(usage))])
    return table([by.capitalize(), ">Cost", ">Calls", ">In", ">Out", ">Cached"], lines)


def _cells(rows: list[Json]) -> list[str]:
    tokens = (
        _sum(rows, "input_tokens", "cache_write_tokens"),
        _sum(rows, "output_tokens"),
        _sum(rows, "cache_read_tokens"),
    )
    counts = [abbreviated(int(count)) if any(tokens) else "–" for count in tokens]
    return [cost(rows), f"{_sum(rows, 'calls'):,}", *counts]


def _sum(rows: list[Json], *names: str) -> float:
    return sum(row[name] or 0 for row in rows for name in names)
