"""The results of competitions.py, and the tables and figures that are made of them."""

import json
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from autokg.base import statefile

US = "autokg"
# Keeps a ratio finite where an entry is perfect.
_LEAST_ERROR = 1e-6

# The judge's verdict (valid, and then score and error, or why), with what else is known of the run.
Entry = dict[str, Any]


@dataclass
class Contest:
    name: str
    metric: str
    higher_is_better: bool
    # table, text, forecast or images; unknown where init failed.
    kind: str
    # By entrant. A peer that cannot take the competition's data has none.
    entries: dict[str, Entry]

    def error(self, entrant: str) -> float | None:
        entry = self.entries.get(entrant, {})
        return max(entry["error"], _LEAST_ERROR) if entry.get("valid") else None

    def ratio(self, entrant: str = US, over: str | None = None) -> float | None:
        """The entrant's error over that of a peer, or else of the best peer."""
        rivals = [over] if over else self.entries.keys() - {US}
        own, theirs = self.error(entrant), min(filter(None, map(self.error, rivals)), default=None)
        return own / theirs if own and theirs else None

    @property
    def gap(self) -> float | None:
        """How far the test score lies from the CV, in standard errors. Above 0 it is the better one."""
        ours = self.entries[US]
        if not ours["valid"] or not ours.get("gap_se"):
            return None
        return (ours["score"] - ours["cv"]) / ours["gap_se"] * (1 if self.higher_is_better else -1)

    @property
    def is_within_noise(self) -> bool:
        """Whether the best peer lies within one standard error of the test score."""
        own, ratio = self.error(US), self.ratio()
        return bool(own and ratio and abs(own - own / ratio) < self.entries[US].get("test_se", 0))

    @property
    def is_contested(self) -> bool:
        return any(self.error(entrant) for entrant in self.entries.keys() - {US})


@dataclass
class Results:
    seconds: int
    cores: int
    peers: list[str]
    # Those of the peers whose scores were read from peers.tsv.
    recorded: list[str]
    contests: list[Contest] = field(default_factory=list)

    def save(self, path: Path) -> None:
        statefile.write(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        contests = [Contest(**one) for one in saved["contests"]]
        return cls(saved["seconds"], saved["cores"], saved["peers"], saved["recorded"], contests)


def is_named(name: str, parts: Sequence[str]) -> bool:
    """By any part of the name that does not end within a number: s3e2 does not name s3e26."""
    return any(re.search(re.escape(part) + r"(?!\d)" * part[-1:].isdigit(), name) for part in parts)


def kind_of(task: dict[str, Any]) -> str:
    """From competition.json. One column of names among many others does not make a task one of text."""
    types = list(task["columns"].values())
    if "file" in types:
        return "images"
    if task["validation"]["scheme"] == "time":
        return "forecast"
    return "text" if 2 * types.count("text") >= len(types) else "table"


def autokaggle_scores(contests: list[Contest], entrant: str) -> tuple[float, float, float]:
    """The share of valid entries, their mean normalised score, and the mean of those two."""
    scores = [(one.entries[entrant]["score"], one.higher_is_better) for one in contests if one.error(entrant)]
    normalised = statistics.fmean([score if higher else 1 / (1 + score) for score, higher in scores] or [0])
    valid = len(scores) / len(contests)
    return valid, normalised, (valid + normalised) / 2


def mean_ratio(contests: list[Contest], over: str | None = None) -> float | None:
    ratios = [ratio for one in contests if (ratio := one.ratio(over=over))]
    return statistics.geometric_mean(ratios) if ratios else None


def fitting_share(contests: list[Contest], cores: int) -> float | None:
    runs = [one.entries[US] for one in contests if "core_seconds" in one.entries[US]]
    return sum(run["core_seconds"] for run in runs) / (cores * sum(run["wall"] for run in runs)) if runs else None


def head(results: Results) -> str:
    names = ["competition", "metric", "CV", US, *results.peers, "error ÷ best peer's"]
    return _head([*names, "test − CV, in standard errors", "scored", "fitting", "seconds"])


def row(results: Results, contest: Contest) -> str:
    ours, entries = contest.entries[US], (contest.entries.get(name) for name in (US, *results.peers))
    scores = ["" if not entry else f"{entry['score']:.5g}" if entry["valid"] else "invalid" for entry in entries]
    return _line(
        contest.name, contest.metric, _shown(ours.get("cv"), ".5g"), *scores,
        _shown(contest.ratio(), ".3f") + " ≈" * contest.is_within_noise, _shown(contest.gap, "+.1f"),
        _shown(ours.get("scored"), "d"), _shown(fitting_share([contest], results.cores), ".0%"),
        _shown(ours.get("wall"), ".1f"),
    )  # fmt: skip


def summary(results: Results, set_aside: Sequence[str] = ()) -> str:
    contests = results.contests
    lines = [_head(["entrant", "competitions", "valid", "normalised", "comprehensive", f"{US}'s error ÷ theirs"])]
    contested = [one for one in contests if one.entries.keys() - {US}]
    fields = [(US, US, contests)]
    if 0 < len(contested) < len(contests):
        fields.append((f"{US}, where peers entered", US, contested))
    fields += [(peer, peer, [one for one in contests if peer in one.entries]) for peer in results.peers]
    for label, entrant, entered in fields:
        if entered:
            scores = (f"{score:.3f}" for score in autokaggle_scores(entered, entrant))
            ratio = None if entrant == US else mean_ratio(entered, entrant)
            lines.append(_line(label, str(len(entered)), *scores, _shown(ratio, ".3f")))
    tables = [one for one in contests if one.kind == "table"]
    notes = [_standing("Against the best peer", contests), _standing("On the plain tables alone", tables)]
    notes += [
        _standing("On the forecasts", [one for one in contests if one.kind == "forecast"]),
        _standing("On those set aside", [one for one in contests if is_named(one.name, set_aside)]),
    ]
    if others := [f"{one.name} ({one.kind})" for one in contests if one.kind != "table"]:
        notes.append(f"Not plain tables: {', '.join(others)}.")
    return "\n".join([*lines, "", *(f"- {note}" for note in notes + _about_the_runs(results) if note)])


def _standing(title: str, contests: list[Contest]) -> str:
    """An invalid entry has no ratio, and counts as a loss."""
    ratios = {one.name: ratio for one in contests if (ratio := one.ratio())}
    if not ratios:
        return ""
    wins, count = sum(ratio < 1 for ratio in ratios.values()), sum(one.is_contested for one in contests)
    worst = max(ratios, key=ratios.__getitem__)
    left_out = f", leaving out {count - len(ratios)} with no valid entry" if count > len(ratios) else ""
    return (
        f"{title}: a geometric mean error ratio of {mean_ratio(contests):.3f}{left_out}. "
        f"Wins: {wins} of {count}. Worst: {ratios[worst]:.3f}, on {worst}."
    )


def _about_the_runs(results: Results) -> list[str]:
    runs, notes = [one.entries[US] for one in results.contests], []
    if walls := [run["wall"] / results.seconds for run in runs if "wall" in run]:
        understood, failed = (sum(run.get(key, 0) for run in runs) for key in ("understood", "failed"))
        notes += [
            f"Fitting and predicting took {fitting_share(results.contests, results.cores):.1%} of the time of "
            f"{results.cores} cores. Runs took from {min(walls):.1%} to {max(walls):.1%} of {results.seconds} s.",
            f"Tasks inferred as in truth.json: {understood} of {len(runs)}. Failed experiments: {failed}.",
        ]
    if gaps := [abs(one.gap) for one in results.contests if one.gap is not None]:
        notes += [
            f"Test scores within two standard errors of the CV: {sum(gap <= 2 for gap in gaps)} of {len(gaps)}.",
            "≈ marks a ratio whose best peer lies within one standard error of the test score.",
        ]
    if results.recorded:
        notes.append(f"Read from peers.tsv, and not run again: {', '.join(results.recorded)}.")
    return notes + [
        f"{entrant} has no valid entry for {one.name}: {entry['why']}"
        for one in results.contests
        for entrant, entry in one.entries.items()
        if not entry["valid"]
    ]


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _head(names: list[str]) -> str:
    return f"{_line(*names)}\n{'|---' * len(names)}|"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
