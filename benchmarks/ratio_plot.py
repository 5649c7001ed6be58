"""Draws each entrant's error over the best peer's as an SVG picture, a row for each competition."""

import math
from html import escape

from standings import US, Contest, Results, mean_ratio

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 820, 310, 750, 92, 22
_INK, _FAINT, _WIN, _LOSS = "#1f2328", "#656d76", "#0969da", "#cf222e"
# A shape as well as a colour for each peer.
_MARKS = [
    ("M-4-4h8v8h-8z", "#bc4c00"),
    ("M0-5l5 5-5 5-5-5z", "#8250df"),
    ("M0-5l5 9h-10z", "#1a7f37"),
    ("M-4-4l8 8m0-8l-8 8", "#656d76"),
]
_TICKS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.5, 2, 3, 5, 10)


class _Axis:
    """Logarithmic, and as wide as autokg's ratios need. A peer that is further behind is drawn at the edge."""

    def __init__(self, ratios: list[float]) -> None:
        self.low, self.high = 0.97 * min([0.9, *ratios]), 1.04 * max([1.2, *ratios])

    def x(self, ratio: float) -> float:
        share = math.log(min(ratio, self.high) / self.low) / math.log(self.high / self.low)
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def ticks(self) -> list[float]:
        """From 1 outwards, leaving out those whose labels would touch."""
        kept: list[float] = []
        for tick in sorted(_TICKS, key=lambda tick: abs(math.log(tick))):
            if self.low <= tick <= self.high and all(abs(self.x(tick) - self.x(other)) > 26 for other in kept):
                kept.append(tick)
        return kept


def svg(results: Results) -> str:
    contests = sorted((one for one in results.contests if one.is_contested), key=lambda one: one.ratio() or math.inf)
    axis = _Axis([ratio for one in contests if (ratio := one.ratio())])
    bottom, mean = _TOP + _ROW * len(contests), mean_ratio(contests)
    setting = f"{US} had {results.seconds} s on {results.cores} cores."
    parts = [
        f'<rect width="{_WIDTH}" height="{bottom + 50}" rx="8" fill="#fff"/>',
        _text(20, 30, "Test error ÷ the best peer's", 'font-size="16" font-weight="600"'),
        _text(20, 50, setting + (f" Geometric mean: {mean:.3f}." if mean else ""), f'fill="{_FAINT}"'),
        *_legend(results.peers),
    ]
    for top in range(_TOP, bottom, 2 * _ROW):
        parts.append(f'<rect x="12" y="{top}" width="{_WIDTH - 24}" height="{_ROW}" fill="#f6f8fa"/>')
    for tick in axis.ticks():
        parts.append(f'<path d="M{axis.x(tick)} {_TOP}V{bottom}" stroke="{_INK if tick == 1 else "#d8dee4"}"/>')
        parts.append(_text(axis.x(tick), bottom + 16, f"{tick:g}", f'text-anchor="middle" fill="{_FAINT}"'))
    for place, contest in enumerate(contests):
        parts += _row(contest, results.peers, axis, _TOP + _ROW * place + _ROW // 2)
    note = "Lower is better. The scale is logarithmic, and faint marks lie beyond its edge."
    parts.append(_text(_WIDTH - 20, bottom + 38, note, f'text-anchor="end" fill="{_FAINT}"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 50}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 50}" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12" '
        f'fill="{_INK}">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _legend(peers: list[str]) -> list[str]:
    parts, x = [f'<circle cx="25" cy="72" r="5" fill="{_WIN}"/>', _text(36, 76, US)], 105
    for place, peer in enumerate(peers):
        parts += [_mark(place, x, 72), _text(x + 11, 76, peer)]
        x += 36 + 7 * len(peer)
    return parts


def _row(contest: Contest, peers: list[str], axis: _Axis, y: int) -> list[str]:
    parts = [_text(20, y + 4, contest.name if len(contest.name) < 46 else contest.name[:44] + "…")]
    for place, peer in enumerate(peers):
        if theirs := contest.ratio(peer):
            parts.append(_mark(place, axis.x(theirs), y, faint=theirs > axis.high))
    ours = contest.ratio()
    colour = _WIN if ours and ours < 1 else _LOSS
    if ours:
        parts.append(f'<path d="M{axis.x(1)} {y}H{axis.x(ours)}" stroke="{colour}" stroke-width="4" opacity=".35"/>')
        parts.append(f'<circle cx="{axis.x(ours)}" cy="{y}" r="5" fill="{colour}"/>')
    label = f"{ours:.3f}" if ours else "invalid"
    return [*parts, _text(_WIDTH - 20, y + 4, label, f'text-anchor="end" font-weight="600" fill="{colour}"')]


def _mark(place: int, x: float, y: float, *, faint: bool = False) -> str:
    shape, colour = _MARKS[place % len(_MARKS)]
    opacity = ' opacity=".35"' if faint else ""
    return (
        f'<path transform="translate({x} {y})" d="{shape}" fill="none" stroke="{colour}" stroke-width="1.4"{opacity}/>'
    )


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words, quote=False)}</text>'
