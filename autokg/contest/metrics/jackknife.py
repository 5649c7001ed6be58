"""A metric on all rows, with each block left out, and on each fold, for far less than scoring each of them afresh."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from autokg.contest.metrics import Metric, formulas

# The whole, one for each block that is left out, and one for each fold.
Scores = tuple[float, ndarray, ndarray]

_ROW_MEANS = {"accuracy", "log_loss", "mean_log_loss", "brier", "mse", "msle", "mae", "smape", "map", "ndcg"}
_ROOTS = {"rmse": "mse", "rmsle": "msle"}
_MOST_CLASSES = 100


def plainly(score: Callable[[ndarray], float], blocks: ndarray, folds: ndarray) -> Scores:
    """`score` takes the numbers of rows. Blocks and folds count from 0, and have no gaps."""
    whole, each = score(np.arange(len(blocks))), range(blocks.max() + 1 if blocks.any() else 0)
    left_out = np.array([score(np.flatnonzero(blocks != block)) for block in each])
    by_fold = np.array([score(np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)])
    if len(left_out) > 4 and (left_out == whole).mean() > 0.75:
        # A median hardly moves when a block is left out, so the blocks' or the folds' own scores give its spread.
        own = np.array([score(np.flatnonzero(blocks == block)) for block in each])
        left_out = max([left_out, *(whole - _moves(part, len(own)) for part in (own, by_fold))], key=np.nanstd)
    return whole, left_out, by_fold


def _moves(parts: ndarray, blocks: int) -> ndarray:
    """What leaving out each block must change for the jackknife to give the standard error of these scores' mean."""
    if len(parts) < 2 or not np.isfinite(parts).all() or not np.ptp(parts):
        return np.zeros(blocks)
    spread = np.resize(parts, blocks)
    error = parts.std(ddof=1) / np.sqrt(len(parts))
    return (spread - spread.mean()) / (spread.std() or 1) * error / np.sqrt(blocks - 1)


def scores(
    metric: Metric, truth: ndarray, answer: ndarray, blocks: ndarray, folds: ndarray, weights: ndarray | None = None
) -> Scores:
    """The same as `plainly` with the metric's formula."""
    family, is_classes = metric.family, truth.ndim == 1
    if weights is not None:
        return plainly(lambda rows: formulas.score(metric, truth[rows], answer[rows], weights[rows]), blocks, folds)
    with np.errstate(all="ignore"):
        if not blocks.any():
            pass
        elif family in _ROW_MEANS:
            return _of_means(family, truth, answer, blocks, folds)
        elif family in _ROOTS:
            each = (_of_means(_ROOTS[family], y[:, None], p[:, None], blocks, folds) for y, p in _pairs(truth, answer))
            return _averaged([(np.sqrt(whole), np.sqrt(out), np.sqrt(by_fold)) for whole, out, by_fold in each])
        elif is_classes and metric.needs == "labels" and max(truth.max(), answer.max()) < _MOST_CLASSES:
            return _of_confusions(metric, truth, answer, blocks, folds)
        elif is_classes and answer.shape[1:] == (2,) and family in ("auc", "gini"):
            whole, out, by_fold = _auc(truth, answer[:, 1], blocks, folds)
            return (whole, out, by_fold) if family == "auc" else (2 * whole - 1, 2 * out - 1, 2 * by_fold - 1)
        elif family == "auc" and not is_classes:
            return _averaged([_auc(y, p, blocks, folds) for y, p in _pairs(truth, answer)])
        elif family == "auc":
            present = np.unique(truth)
            # Where a block or a fold lacks a class, the average is over fewer.
            if all(len(np.unique(parts * answer.shape[1] + truth)) == (parts.max() + 1) * len(present)
                   for parts in (blocks, folds)):  # fmt: skip
                return _averaged([_auc(truth == one, answer[:, one], blocks, folds) for one in present])
        elif family == "average_precision" and answer.shape[1:] == (2,) and is_classes:
            return _average_precision(truth, answer[:, 1], blocks, folds)
    return plainly(lambda rows: formulas.score(metric, truth[rows], answer[rows]), blocks, folds)


def _pairs(truth: ndarray, answer: ndarray) -> list[tuple[ndarray, ndarray]]:
    return list(zip(truth.T, answer.T, strict=True))


def _averaged(each: list[Scores]) -> Scores:
    whole, left_out, by_fold = (np.mean(part, axis=0) for part in zip(*each, strict=True))
    return float(whole), left_out, by_fold


def _members(parts: ndarray) -> list[ndarray]:
    return np.split(np.argsort(parts.astype("int16"), kind="stable"), np.cumsum(np.bincount(parts))[:-1])


def _of_means(family: str, truth: ndarray, answer: ndarray, blocks: ndarray, folds: ndarray) -> Scores:
    def means(parts: ndarray) -> ndarray:
        return np.array([formulas.FORMULAS[family](truth[rows], answer[rows], None) for rows in _members(parts)])

    sizes = np.bincount(blocks)
    totals = means(blocks) * sizes
    # Summed afresh, since taking a huge block from the total would lose the others' digits.
    rest = np.array([np.delete(totals, block).sum() for block in range(len(sizes))])
    return totals.sum() / len(blocks), rest / (len(blocks) - sizes), means(folds)


def _of_confusions(metric: Metric, truth: ndarray, answer: ndarray, blocks: ndarray, folds: ndarray) -> Scores:
    size = int(max(truth.max(), answer.max())) + 1
    classes, cells = np.divmod(np.arange(size * size), size), truth * size + answer

    def counts(parts: ndarray) -> ndarray:
        return np.bincount(parts * size**2 + cells, minlength=(parts.max() + 1) * size**2).reshape(-1, size**2)

    def each(rows: ndarray) -> ndarray:
        return np.array([formulas.score(metric, *classes, row) for row in rows])

    by_block = counts(blocks)
    total = by_block.sum(axis=0)
    return each(total[None])[0], each(total - by_block), each(counts(folds))


def _auc(y: ndarray, p: ndarray, blocks: ndarray, folds: ndarray) -> Scores:
    """Counts the pairs in the right order. Leaving a block out takes away those that have a row in it."""
    order = np.argsort(p)
    y, p, blocks, folds = y[order].astype(bool), p[order], blocks[order], folds[order]

    def within(parts: ndarray) -> ndarray:
        return np.array([_pairs_won(y[rows], p[rows]).sum() / 2 for rows in _members(parts)])

    def sides(parts: ndarray) -> tuple[ndarray, ndarray]:
        positives = np.bincount(parts, weights=y)
        return positives, np.bincount(parts) - positives

    won, (positives, negatives) = _pairs_won(y, p), sides(blocks)
    total = won.sum() / 2
    rest = total - np.bincount(blocks, weights=won) + within(blocks)
    left_out = rest / ((positives.sum() - positives) * (negatives.sum() - negatives))
    return total / (positives.sum() * negatives.sum()), left_out, within(folds) / np.multiply(*sides(folds))


def _pairs_won(y: ndarray, p: ndarray) -> ndarray:
    """For each of these sorted rows, its pairs with the other class that are in the right order. A tie is half."""
    starts = np.flatnonzero(np.r_[True, p[1:] != p[:-1]])
    sizes = np.diff(starts, append=len(p))
    positives = np.add.reduceat(y, starts, dtype=float)
    negatives = sizes - positives
    below, above = np.cumsum(negatives) - negatives / 2, positives.sum() - np.cumsum(positives) + positives / 2
    return np.where(y, np.repeat(below, sizes), np.repeat(above, sizes))


def _average_precision(y: ndarray, p: ndarray, blocks: ndarray, folds: ndarray) -> Scores:
    """Rows count only by the first positive that they are not below."""
    levels = np.unique(-p[y == 1])
    level = np.searchsorted(levels, -p)

    def counts(rows: ndarray | slice) -> ndarray:
        return np.array([np.bincount(level[rows], weights, len(levels) + 1) for weights in (y[rows], None)])

    def area(tallies: ndarray) -> float:
        hits, cases = tallies
        return hits @ (np.cumsum(hits) / np.maximum(np.cumsum(cases), 1)) / hits.sum()

    total = counts(slice(None))
    left_out = np.array([area(total - counts(rows)) for rows in _members(blocks)])
    return area(total), left_out, np.array([area(counts(rows)) for rows in _members(folds)])
