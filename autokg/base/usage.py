"""Tokens and cost by round, phase and model, kept in .autokg/usage.json."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import counted
from autokg.base.workspace import Workspace

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# Earlier rounds share their rows, which then have no round, so that the file does not grow with every call.
_ROUNDS_APART = 100


@dataclass
class Spend:
    calls: int
    tokens: int
    tokens_today: int
    # The sum over the calls whose cost is known.
    known_cost: float
    calls_of_unknown_cost: int

    def text(self) -> str:
        tokens = f"{self.tokens:,} tokens" if self.tokens else "tokens unknown"
        return f"{counted(self.calls, 'call')}, {tokens}, cost {self.cost_text()}"

    def cost_text(self) -> str:
        if not self.calls_of_unknown_cost:
            return f"${self.known_cost:.2f}"
        if self.calls_of_unknown_cost >= self.calls and not self.known_cost:
            return "unknown"
        return f"${self.known_cost:.2f} and unknown for {self.calls_of_unknown_cost} of {self.calls} calls"


def rows(workspace: Workspace) -> list[Json]:
    return statefile.read(workspace.state / "usage.json", {}).get("usage", [])


def record(workspace: Workspace, round_number: int, phase: str, tool: str, used: Iterable[Json]) -> None:
    """Add one call. `used` has an entry for each model that served it; the call is counted on the first."""
    with statefile.locked(workspace.lock("usage")):
        table = _folded(rows(workspace), round_number - _ROUNDS_APART)
        for position, share in enumerate(used):
            key = {"day": _today(), "round": round_number, "phase": phase, "tool": tool, "model": share["model"]}
            row = next((row for row in reversed(table) if key.items() <= row.items()), None)
            if row is None:
                row = {**key, "calls": 0, **dict.fromkeys(TOKENS, 0), "cost": None, "calls_of_unknown_cost": 0}
                table.append(row)
            row["calls"] += position == 0
            for name in TOKENS:
                row[name] += share[name]
            if share["cost"] is None:
                row["calls_of_unknown_cost"] += 1
            else:
                row["cost"] = (row["cost"] or 0) + share["cost"]
        statefile.write(workspace.state / "usage.json", {"usage": table}, compact=True)


def spend(workspace: Workspace) -> Spend:
    # A clock that is set back over midnight must not bring a fresh budget.
    table, days = rows(workspace), (_today(), _today(ahead=86_400))
    calls = sum(row["calls"] for row in table)
    return Spend(
        calls=calls,
        tokens=sum(map(_fresh_tokens, table)),
        tokens_today=sum(_fresh_tokens(row) for row in table if row["day"] in days),
        known_cost=sum(row["cost"] or 0 for row in table),
        calls_of_unknown_cost=min(calls, sum(row["calls_of_unknown_cost"] for row in table)),
    )


def _folded(table: list[Json], before: int) -> list[Json]:
    sums: dict[tuple[str, ...], Json] = {}
    recent = []
    for row in table:
        if row["round"] is not None and row["round"] >= before:
            recent.append(row)
        elif (key := (row["day"], row["phase"], row["tool"], row["model"])) not in sums:
            sums[key] = {**row, "round": None}
        else:
            for name in ("calls", *TOKENS, "calls_of_unknown_cost", *(["cost"] if row["cost"] is not None else [])):
                sums[key][name] = (sums[key][name] or 0) + row[name]
    return [*sums.values(), *recent]


def _fresh_tokens(row: Json) -> int:
    return row["input_tokens"] + row["output_tokens"] + row["cache_write_tokens"]


def _today(ahead: float = 0) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() + ahead))
