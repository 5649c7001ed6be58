"""Recommends the two submissions that are to count: the best, and a hedge against that judgement being wrong."""

from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.board import agreement, leaderboard
from autokg.contest.competition import Competition


def choose(rows: list[Json], competition: Competition) -> list[Json]:
    """Up to two rows, each with its `role` and `why`."""
    sign, scored = competition.scoring.sign, leaderboard.scored(leaderboard.on_todays_scale(rows, competition))
    judged = agreement.comparable(rows, competition)
    if not judged or not competition.traits.is_validated:
        leaders = sorted(scored, key=lambda row: -sign * row["board"])
        lack = "No submission has a CV on today's folds" if competition.traits.is_validated else "Nothing is held out"
        why = f"{lack}, so the board alone decides, with {'higher' if sign > 0 else 'lower'} taken as better."
        return [{**row, "role": role, "why": why} for role, row in zip(("best", "hedge"), leaders, strict=False)]

    # Both scores estimate the private one, and each deserves the weight of the rows that it was measured on.
    public = agreement.public_rows(competition)
    weight = public / (public + competition.train_rows)
    judged.sort(key=lambda row: -sign * ((1 - weight) * row["cv"] + weight * row["board"]))
    best = judged[0]
    why = f"It leads with CV weighted {1 - weight:.0%} and the board {weight:.0%}, by the rows behind each."
    picks = [{**best, "role": "best", "why": why if len(scored) > 1 else "It is the only scored submission."}]
    others = [row for row in scored if row is not best]
    if others:
        hedge, why = _hedge(best, others, judged[1:], sign)
        picks.append({**hedge, "role": "hedge", "why": why})
    return picks


def _hedge(best: Json, others: list[Json], judged: list[Json], sign: int) -> tuple[Json, str]:
    """Only the better of the two counts, so the second should do well exactly where the first does not."""
    on_board = max(others, key=lambda row: sign * row["board"])
    if sign * on_board["board"] > sign * best["board"]:
        return on_board, "It leads the public board, so it covers the case that the folds mislead."
    if not judged:
        return on_board, "It is the best of the others on the board."
    in_cv = max(judged, key=lambda row: sign * row["cv"])
    if sign * in_cv["cv"] > sign * best["cv"]:
        return in_cv, "It leads in CV, so it covers the case that the public rows mislead."
    margin = 2 * (best["se"] or 0)
    if close := [row for row in judged if sign * (best["cv"] - row["cv"]) <= margin]:
        unlike = min(close, key=lambda row: _shared(row, best))
        return unlike, (
            f"Of those within two standard errors ({figure(margin)}) in CV, it is least like the best: "
            f"they share {_shared(unlike, best):.0%} of their models."
        )
    return judged[0], "No other is within two standard errors in CV, and this is the next best."


def _shared(first: Json, second: Json) -> float:
    ours, theirs = (row.get("weights") or {row["id"]: 1.0} for row in (first, second))
    return sum(min(weight, theirs.get(name, 0)) for name, weight in ours.items())
