"""SVG charts. Coordinates are percentages, so a chart fills any width while its text and dots keep their size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from autokg.views.report.markup import Html, tag

Tick = tuple[float, str]


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        ordered = sorted(values)
        margin = 0.07 * (ordered[-1] - ordered[0])
        if margin <= 1e-9 * abs(ordered[0]) or margin < 1e-200:
            margin = 0.01 * max(abs(ordered[0]), 1e-3)
        return cls(ordered[0] - margin, ordered[-1] + margin)

    def across(self, value: float) -> float:
        """The x coordinate, clipped to 0-100."""
        return round(min(100.0, max(0.0, 100 * (value - self.low) / (self.high - self.low))), 2)

    def down(self, value: float) -> float:
        return round(100 - self.across(value), 2)

    def ticks(self, most: int) -> list[Tick]:
        """Up to about `most` ticks, at round numbers."""
        rough = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough)
        digits = max(0, -math.floor(math.log10(step) + 1e-9))
        values = [step * at for at in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(self.across(value), f"{value:,.{digits}f}" if step < 1e6 else f"{value:.3g}") for value in values]


def frame(label: str, across: Sequence[Tick], up: Sequence[Tick], *marks: object) -> Html:
    """Axes around `marks`. `label` is the chart's alternative text."""
    axes = []
    for position, text in up:
        y = f"{100 - position:.2f}%"
        axes += [tag("line.grid", x2="100%", y1=y, y2=y), tag("text.up", text, x=-8, y=y, dy=4)]
    for position, text in across:
        side = ".first" if position < 6 else ".last" if position > 94 else ""
        axes.append(tag(f"text.across{side}", text, x=f"{position}%", y="100%", dy=20))
    axes.append(tag("line.axis", x2="100%", y1="100%", y2="100%"))
    wide = ".long" if any(len(text) > 6 for _, text in up) else ""
    return tag(f"div.plot{wide}", tag("svg", axes, marks, role="img", aria_label=label))


def path(kind: str, steps: Iterable[str]) -> Html:
    """SVG paths take no percentages, so this one gets a 100 by 100 view box that is stretched over the chart."""
    return tag("svg", tag(f"path.{kind}", d="".join(steps)), viewBox="0 0 100 100", preserveAspectRatio="none")


def dot(kind: str, x: float, y: float, title: str, href: str | None = None) -> Html:
    circle = tag(f"circle.{kind}", tag("title", title), cx=f"{x}%", cy=f"{y}%", r=4.5)
    return tag("a", circle, href=href) if href else circle


def legend(*keys: tuple[str, str] | None) -> Html:
    return tag("ul.legend", (tag(f"li.{key[0]}", key[1]) for key in keys if key))


def bar(*shares: float) -> Html:
    """One bar, or two thin ones for train and test. A share is of the full width."""
    step = 100 / len(shares)
    return tag("svg.bar", (
        tag("rect.test" if at else "rect", y=f"{at * step + 4:g}%", height=f"{step - 8:g}%", rx=2,
            width=f"{max(0.6, 100 * min(1.0, share)) if share > 0 else 0:.1f}%")
        for at, share in enumerate(shares)
    ), aria_hidden="true")  # fmt: skip


def bars(rows: Sequence[tuple[object, Sequence[float], str]], full: float = 0) -> Html:
    """A bar chart from rows of (name, values, text). The axis ends at the largest value, or at `full` if larger."""
    top = max(full, *(value for _, values, _ in rows for value in values), 1e-12)
    return tag("div.bars", (
        (tag("span.name", name), bar(*(value / top for value in values)), tag("span.number", text))
        for name, values, text in rows
    ))  # fmt: skip


def histogram(label: str, train: Sequence[float], test: Sequence[float], ends: Sequence[str]) -> Html:
    """Train as bars, and test as an outline over them."""
    top, width = max(*train, *test, 1e-12), 100 / len(train)
    filled = [f"M{(at + 0.06) * width:.2f} 100v{-100 * share / top:.1f}h{0.88 * width:.2f}V100z"
              for at, share in enumerate(train)]  # fmt: skip
    outline = [f"V{100 - 100 * share / top:.1f}H{(at + 1) * width:.2f}" for at, share in enumerate(test)]
    marks = path("train", filled), path("test", ["M0 100", *outline, "V100"]) if test else None
    return tag(
        "div.histogram", tag("svg", marks, role="img", aria_label=label), tag("p", (tag("span", e) for e in ends))
    )
