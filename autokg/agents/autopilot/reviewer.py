"""Autopilot as the reviewer."""

from contextlib import suppress

from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import decode, figure, one_line
from autokg.board import leaderboard, standing
from autokg.experiments import ledger, noise
from autokg.experiments.record import Summary

# Submission slots that only a clear gain, or the end of the run, may use.
_RESERVE = 2
_LAST_SECONDS = 15


def run(state: RunState) -> None:
    sent = leaderboard.everything(state.workspace)
    submit, reason = _decision(state, sent)
    statefile.write(state.workspace.answer, {"submit": "best" if submit else False, "reason": reason})

    weights = state.entry["weights"] if state.entry else {}
    insights: list[str] = []
    failures: list[str] = []
    for row in _unreviewed(state):
        if row.status in ("failed", "rejected"):
            verb = "failed" if row.status == "failed" else "was rejected"
            failures.append(f"- {row.id} {verb}: {one_line(row.error or '')}")
        elif row.was_cut_short:
            failures.append(f"- {row.id} was {row.error}.")
        elif row.status == "scored":
            verdict = "" if row.gain is None else f", {noise.verdict(row.gain, row.gain_se)} against {row.parent}"
            share = f"has {weights[row.id]:.0%} of the entry" if row.id in weights else "adds nothing to the entry"
            section = insights if row.id in weights else failures
            section.append(f"- {row.id} scores {figure(row.cv)}{verdict}, and {share}.")
    for one in leaderboard.scored(sent)[-1:]:
        # A round's own submission follows its review.
        if one["round"] >= state.round - 1:
            insights.append(f"- {one['id']} scores {figure(one['board'])} on the board, and {figure(one['cv'])} in CV.")
    sections = [f"# Review of round {state.round}", f"Submission: {'asked for' if submit else 'none'}. {reason}"]
    for title, lines in (("Insights", insights), ("Failed approaches", failures)):
        sections += [f"## {title}", "\n".join(lines)] if lines else []
    statefile.write_text(state.folder / "review.md", "\n\n".join(sections) + "\n")


def _unreviewed(state: RunState) -> list[Summary]:
    """This round's experiments, and those that were still running when the last round was reviewed."""
    reviewed = {row.id for row in state.rows}
    with suppress(OSError):
        reviewed = set(ledger.ids_in(decode((state.workspace.round(state.round - 1) / "review.md").read_bytes())))
    late = [row for row in state.rows if row.round == state.round - 1 and row.id not in reviewed]
    return late + [row for row in state.rows if row.round == state.round]


def _decision(state: RunState, sent: list[Json]) -> tuple[bool, str]:
    best = state.entry
    if state.competition.host is None:
        return False, "This workspace has no host to score one."
    if best is None or not best["weights"]:
        return False, "No experiment has been scored."
    if same := leaderboard.row_of_entry(sent, state.competition, best):
        return False, "The board has scored this entry." if same["status"] == "scored" else "It has been asked for."
    if any(row["status"] == "building" for row in sent):
        return False, "Kaggle is still running an earlier entry's notebook."
    limits = state.settings.kaggle
    reserved = standing.reserved_slots(state.workspace, state.competition, limits)
    slots = leaderboard.slots_given(state.competition, limits, sent) - reserved
    sent = [row for row in sent if row["status"] not in ("error", "refused") and row["cv"] is not None]
    sent = [row for row in sent if row.get("hash", best["hash"]) == best["hash"]]
    if not sent:
        return True, "The first one shows whether the board agrees with CV."
    if sent[-1]["status"] == "waiting":
        return True, "It takes the place of the entry that was waiting to be sent."
    gain = state.competition.scoring.sign * (best["cv"] - sent[-1]["cv"])
    if gain > (best["se"] or 0) or (gain > 0 and (slots > _RESERVE or state.seconds_left < _LAST_SECONDS)):
        return True, f"The entry has gained {gain:.3g} in CV since the last one."
    return False, "The entry has gained too little since the last one to be worth a slot."
