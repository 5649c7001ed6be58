"""Plots each entrant's test error over the best peer's, with a row for each competition."""

import math
from functools import partial
from itertools import cycle
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from standings import US, Results, mean_ratio

_WIN, _LOSS = "#0969da", "#cf222e"
_PEER_MARKERS = [
    ("s", "#bc4c00"),
    ("D", "#8250df"),
    ("^", "#1a7f37"),
    ("X", "#656d76"),
    ("v", "#9a6700"),
    ("p", "#bf3989"),
    ("*", "#1b7c83"),
    ("h", "#24292f"),
]


# Text stays text, and the same results give the same file.
@matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": US, "font.size": 9, "ytick.major.size": 0})
def save(results: Results, path: Path) -> None:
    contests = sorted((one for one in results.contests if one.is_contested), key=lambda one: one.ratio() or math.inf)
    rows, ours = range(len(contests)), np.array([one.ratio() for one in contests], dtype=float)
    low, high = 0.97 * np.nanmin([0.9, *ours]), 1.04 * np.nanmax([1.2, *ours])
    colours = [_WIN if ratio < 1 else _LOSS for ratio in ours]

    figure = Figure((8.5, 1.5 + 0.24 * len(contests)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(low, high), ylim=(max(len(contests), 1) - 0.5, -0.5), axisbelow=True)
    axes.axvline(1, color="black", linewidth=0.8, zorder=1)
    axes.hlines(rows, 1, ours, colours, linewidth=3, alpha=0.35)
    axes.scatter(ours, rows, c=colours, label=US, gid=US, zorder=3)
    for peer, (marker, colour) in zip(results.peers, cycle(_PEER_MARKERS)):
        theirs = np.array([one.ratio(peer) for one in contests], dtype=float)
        draw = partial(axes.plot, marker=marker, color=colour, fillstyle="none", linestyle="", clip_on=False)
        draw(np.where(theirs <= high, theirs, np.nan), rows, label=peer)
        draw(np.where(theirs > high, high, np.nan), rows, alpha=0.35)

    axes.set_yticks(rows, [one.name for one in contests])
    labels = ["invalid" if math.isnan(ratio) else f"{ratio:.3f}" for ratio in ours]
    margin = axes.get_yaxis_transform()
    for row, label, colour in zip(rows, labels, colours, strict=True):
        axes.text(1.03, row, label, color=colour, weight="bold", va="center_baseline", transform=margin)
    axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(color="#e6eaef")
    axes.set_xlabel("Lower is better. The scale is logarithmic, and faint marks lie beyond its edge.")
    mean = f" Geometric mean: {ratio:.3f}." if (ratio := mean_ratio(contests)) else ""
    figure.suptitle(f"Test error ÷ the best peer's. {US} had {results.seconds} s on {results.cores} cores.{mean}")
    figure.legend(loc="outside lower right", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})
