"""Which of two candidates for the entry is the better one, given the noise of their CVs."""

import numpy as np

from autokg.base.statefile import Json
from autokg.experiments import noise
from autokg.referee.scorer import Scorer

# With classes, it is the rows outside the commonest one that count, and as many again.
_FEW_ROWS = 3000


def is_noisy(scorer: Scorer) -> bool:
    """Whether the best CV of several candidates says little about which is best."""
    if not scorer.form.is_numeric:
        return False
    rows = len(scorer.truth)
    rows = min(rows, 2 * (rows - np.bincount(scorer.truth).max())) if scorer.form.has_classes else rows
    return scorer.folds.forward or (scorer.metric.has_known_traits and rows < _FEW_ROWS)


def is_better(scorer: Scorer, challenger: Json, incumbent: Json) -> bool:
    """By CV. Stepped metrics are noisy, so the surrogate loss decides where it alone can tell two apart."""
    if challenger["cv"] is None or incumbent["cv"] is None:
        return challenger["cv"] is not None
    if is_noisy(scorer) and (len(challenger["weights"]) > 1 or "calibration" in challenger):
        # The newest blend is shrunk on purpose, so a rival must beat it beyond noise, and a forecast in every window.
        windows = zip(incumbent["fold_scores"], challenger["fold_scores"], strict=True) if scorer.folds.forward else ()
        wins = all(None not in (ours, theirs) and scorer.metric.sign * (ours - theirs) > 0 for ours, theirs in windows)
        # Nor is the blend to lose by what its caution costs.
        plain = challenger.get("calibration", {}).get("cv_without") or challenger["cv"]
        best = max(plain, challenger["cv"], key=lambda cv: scorer.metric.sign * cv)
        return not (wins and is_clearly_better(scorer, incumbent, challenger | {"cv": best}))
    gain = scorer.metric.sign * (challenger["cv"] - incumbent["cv"])
    error = noise.paired_error(challenger["left_out"], incumbent["left_out"])
    if _is_guided_by_loss(scorer) and noise.verdict(gain, error) == "within noise":
        drop = incumbent["loss"] - challenger["loss"]
        if abs(drop) > (noise.paired_error(challenger["loss_left_out"], incumbent["loss_left_out"]) or 0):
            return drop > 0
    return gain > 0


def is_clearly_better(scorer: Scorer, challenger: Json, incumbent: Json) -> bool:
    """Beyond noise. A stack has more freedom than a blend, and so has more to prove."""
    if challenger["cv"] is None or incumbent["cv"] is None:
        return False
    gain = scorer.metric.sign * (challenger["cv"] - incumbent["cv"])
    if noise.verdict(gain, noise.paired_error(challenger["left_out"], incumbent["left_out"])) == "better":
        return True
    drop = incumbent["loss"] - challenger["loss"]
    error = noise.paired_error(challenger["loss_left_out"], incumbent["loss_left_out"])
    return _is_guided_by_loss(scorer) and gain > 0 and noise.verdict(drop, error) == "better"


def _is_guided_by_loss(scorer: Scorer) -> bool:
    return scorer.metric.is_stepped and scorer.metric.has_known_traits
