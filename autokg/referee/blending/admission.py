"""Decides which stacking experiments, those that read `task.oof`, may join the entry.

The referee's blend is scored with weights that never saw the scored rows. A stacking experiment's weights may have seen
them all, as when they are copied from `autokg blend`. So it is compared with what the referee makes of the other
experiments when fitted to all rows too, and is admitted only if it improves on that beyond noise.
"""

from collections.abc import Callable

from numpy import ndarray

from autokg.experiments import noise
from autokg.experiments.record import Score, Summary
from autokg.referee.blending import greedy, stack
from autokg.referee.blending.blend import Blender
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.scorer import Scorer

# The shares at which a stacking experiment is mixed in, since one that loses by itself may still add.
_SHARES = (0.5, 0.2)
# In standard errors of the CV. A paired test alone can find a gain in rounding errors.
_LEAST_GAIN = 0.02


def shortlisted(
    scorer: Scorer, blender: Blender, stored: OofCache, lists: list[list[str]], rows: list[Summary]
) -> list[list[str]]:
    """Each split's shortlist, with a stacking experiment that is not admitted replaced by its base experiments."""
    usable = {row.id: row for row in rows}

    def with_bases(names: list[str]) -> list[str]:
        found = dict.fromkeys(names)
        for name in (pending := list(names)):
            bases = [one for one in usable[name].stacked_on or [] if one in usable and one not in found]
            pending += filter(stored.has, bases)
            found |= dict.fromkeys(pending)
        return list(found)

    def in_sample(pool: list[Summary]) -> ndarray:
        weights = blender.fit(stored.oof, [[row.id for row in pool]])[0]
        blended = scorer.form.average([*map(stored.oof, weights)], list(weights.values()))
        stacked = stack.in_sample(scorer, stored.oof, [row.id for row in pool], weights, blended)
        return blended if stacked is None else stacked

    widened = [with_bases(own) for own in lists]
    refused = _refused(scorer, stored, [usable[name] for name in sorted(set().union(*widened))], in_sample)
    kept = [[name for name in own if name not in refused] for own in widened]
    return [own or before for own, before in zip(kept, lists, strict=True)]


def opaque(scorer: Scorer, stored: OofCache, rows: list[Summary]) -> list[Summary]:
    """The ranked rows, less the stacking experiments that are not admitted."""
    if not isinstance(scorer, ItemScorer):
        return rows

    def in_sample(pool: list[Summary]) -> ndarray:
        ranked = [row for row in rows if row in pool]
        return found[1] if (found := greedy.blend(scorer, stored.oof, ranked)) else stored.oof(ranked[0].id)

    refused = _refused(scorer, stored, [row for row in rows if stored.has(row.id)], in_sample)
    return [row for row in rows if row.id not in refused]


def _refused(
    scorer: Scorer, stored: OofCache, rows: list[Summary], in_sample: Callable[[list[Summary]], ndarray]
) -> set[str]:
    """Oldest first, and each must improve on those admitted before it too, or a blend of stacks could be copied."""
    pool, refused, rival = [row for row in rows if not row.stacked_on], set(), None
    for row in sorted((row for row in rows if row.stacked_on), key=lambda row: row.number):
        if pool:
            rival = rival or (oof := in_sample(pool), scorer.score(oof))
            if not _improves(scorer, *rival, stored.oof(row.id)):
                refused.add(row.id)
                continue
        pool, rival = [*pool, row], None
    return refused


def _improves(scorer: Scorer, rival: ndarray, to_beat: Score, own: ndarray) -> bool:
    """By itself or mixed in. Stepped metrics are noisy, so there the surrogate loss may supply the significance."""
    tried = [own]
    if scorer.form.is_numeric:
        mixes = (scorer.form.average([rival, own], [1 - share, share]) for share in _SHARES)
        tried.append(min(mixes, key=lambda mixed: scorer.loss.row_losses(mixed).mean()))
    for oof in tried:
        score = scorer.score(oof)
        if score["cv"] is None or to_beat["cv"] is None:
            continue
        gain = scorer.metric.sign * (score["cv"] - to_beat["cv"])
        if gain <= _LEAST_GAIN * (to_beat["se"] or 0):
            continue
        if noise.verdict(gain, noise.paired_error(score["left_out"], to_beat["left_out"])) == "better":
            return True
        if scorer.metric.is_stepped and scorer.metric.has_known_traits and _lowers_loss(scorer, rival, oof):
            return True
    return False


def _lowers_loss(scorer: Scorer, rival: ndarray, oof: ndarray) -> bool:
    drops = scorer.loss.row_losses(rival) - scorer.loss.row_losses(oof)
    error = noise.standard_error(scorer.leave_blocks_out(lambda rows: drops[rows].mean()))
    return noise.verdict(float(drops.mean()), error) == "better"
