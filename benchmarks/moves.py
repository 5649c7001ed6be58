"""Fits autopilot's priors for tables: each move's gain, its cost and its first settings.

    .venv/bin/python benchmarks/moves.py FOLDER --keep DIR [--set-aside NAME ...] [--write]

Every move runs once on a sample of each plain table of FOLDER, on one core. DIR keeps the predictions, so that only new
moves run again; empty it after a change of the toolkit. A move's gain is the share of the test loss that it takes from
the blend of a few other moves, drawn at random. Its cost is its CPU time over the baseline's.

The check leaves each competition out of the fit, plans moves for it by the others' priors, and prints its blend's test
loss over that with equal priors. --write saves the priors of all, as autokg/agents/autopilot/priors.json.
"""

import contextlib
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from move_runs import MoveRun, Sample
from runner import argument_parser

from autokg.agents.autopilot import moves, priors, refinements
from autokg.agents.autopilot.recipe import Move, uninstalled
from autokg.referee.blending.blend import Blender
from autokg.toolkit import search

_ROWS, _FITTED_ROWS, _DRAWS = 6000, 12_000, 24
_LEADER, _ADDITIONS = "booster_enriched", {addition.name for addition in refinements.ADDITIONS}
# In multiples of the baseline's time.
_BUDGETS = (6, 12, 24)
# The median gain becomes this, and no move is given up for good.
_MEDIAN_GAIN, _LEAST_GAIN, _MOST_GAIN = 0.6, 0.3, 1.5
# Other first settings to try. The best replaces a move's own if it wins on most competitions.
_SETTINGS: dict[str, list[search.Settings]] = {
    "booster_enriched": [
        {"params.feature_fraction": 0.25},
        {"params.feature_fraction": 0.3, "params.lambda_l2": 10.0, "params.lambda_l1": 0.5},
        {"params.feature_fraction": 0.3, "params.path_smooth": 20, "params.max_depth": 6},
    ],
    "booster_random": [{"params.feature_fraction": 0.4, "params.min_data_in_leaf": 5, "params.lambda_l2": 5.0}],
    "neural_net": [{"decay": 1.5, "dropout": 0.2}, {"decay": 0.2, "rate": 0.004}],
    "neural_net_deep": [{"decay": 0.8, "dropout": 0.15}, {"decay": 0.6, "rate": 0.004}],
}


@dataclass
class Measured:
    """One competition's runs by move, with `name#number` for a move's other settings."""

    sample: Sample
    runs: dict[str, MoveRun]

    @classmethod
    def of(cls, sample: Sample) -> "Measured":
        profile, lacking = sample.profile, uninstalled() | {"XGBoost"}
        tried = [move for move in (moves.BASELINE, *moves.TABLES) if move.suits(profile) and not move.parts & lacking]
        leader = next(move for move in tried if move.name == _LEADER)
        tried += [one.to(leader, profile) for one in refinements.ADDITIONS if one.suits(profile) and one.pays(profile)]
        tried += [_set(move, number) for move in tried for number in range(len(_SETTINGS.get(move.name, [])))]
        with contextlib.redirect_stdout(io.StringIO()):
            return cls(sample, {move.name: sample.run(move) for move in tried})

    def loss(self, names: list[str]) -> float:
        """On the test rows, of the blend that is fitted to the out-of-fold predictions."""
        form = self.sample.data.form
        weights = Blender(self.sample.scorer).fit(lambda name: self.runs[name].oof[None], [names])[0]
        test = form.average([self.runs[name].test for name in weights], list(weights.values()))
        return float(form.loss(self.sample.answers).row_losses(test[None]).mean())

    def table(self) -> pd.DataFrame:
        """Each move's gain, its log cost, and its own log loss."""
        rng, base, rows = np.random.RandomState(0), self.runs[moves.BASELINE.name], {}
        plain = [name for name in self.runs if "#" not in name and name != moves.BASELINE.name]
        drawn = [[moves.BASELINE.name, *rng.permutation(plain)[: rng.randint(2, 7)]] for _ in range(_DRAWS)]
        losses = [*map(self.loss, drawn)]
        with_leader = [(names := [*dict.fromkeys([*one, _LEADER])], self.loss(names)) for one in drawn]
        for name, run in self.runs.items():
            # An addition is tried only after the move that it builds on, and must gain beyond that.
            sets = with_leader if name in _ADDITIONS else zip(drawn, losses, strict=True)
            pairs = [(names, loss) for names, loss in sets if name not in names]
            gains = [1 - self.loss([*names, name]) / loss for names, loss in pairs] if name in plain else [np.nan]
            rows[name] = np.mean(gains), np.log(run.core_seconds / base.core_seconds), np.log(self.loss([name]))
        return pd.DataFrame.from_dict(rows, orient="index", columns=["gain", "cost", "loss"])

    def planned(self, fitted: priors.Priors, budget: float) -> list[str]:
        """Greedily by gain over cost, as far as the real costs allow."""
        names, left = [moves.BASELINE.name], budget * self.runs[moves.BASELINE.name].core_seconds
        for name in sorted(fitted.keys() & self.runs.keys(), key=lambda k: (-fitted[k]["gain"] / fitted[k]["cost"], k)):
            if settings := fitted[name].get("settings"):
                name = f"{name}#{_SETTINGS[name].index(settings)}"
            if left > self.runs[name].core_seconds / 2:
                names, left = [*names, name], left - self.runs[name].core_seconds
        return names


def _set(move: Move, number: int) -> Move:
    arguments = search.applied(move.arguments, _SETTINGS[move.name][number])
    return replace(move, name=f"{move.name}#{number}", arguments=arguments)


def fit(tables: dict[str, pd.DataFrame]) -> priors.Priors:
    gain, cost, loss = (pd.DataFrame({name: one[column] for name, one in tables.items()}) for column in
                        ("gain", "cost", "loss"))  # fmt: skip
    # The roots keep one competition's windfall from deciding.
    gains = (np.sign(gain) * gain.abs() ** 0.5).mean(axis=1).dropna().clip(lower=0) ** 2
    gains = (_MEDIAN_GAIN * gains / gains.median()).clip(_LEAST_GAIN, _MOST_GAIN)
    fitted: priors.Priors = {}
    for name in gains.index[gain.loc[gains.index].count(axis=1) >= 3]:
        fitted[name] = {"gain": round(gains[name], 2), "cost": round(float(np.exp(cost.loc[name].mean())), 1)}
        changes = [loss.loc[f"{name}#{at}"] - loss.loc[name] for at in range(len(_SETTINGS.get(name, [])))]
        if changes and (changes[best := int(np.argmin([one.mean() for one in changes]))] < 0).mean() > 0.6:
            fitted[name]["settings"] = _SETTINGS[name][best]
    return fitted


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--set-aside", nargs="+", default=[], help="the ends of the names of those to leave out")
    parser.add_argument("--write", action="store_true")
    options, measured = parser.parse_args(), {}
    for folder in sorted(path.parents[1] for path in options.folder.resolve().glob("*/public/test.csv")):
        if not folder.name.endswith(tuple(options.set_aside)):
            sample = Sample(folder, options.keep.resolve(), _ROWS, _FITTED_ROWS)
            if sample.profile.table and not (sample.profile.series or sample.profile.pairs_of_texts):
                measured[folder.name] = Measured.of(sample)
                print(f"{folder.name}: {len(measured[folder.name].runs)} moves", flush=True)
    tables, ratios = {name: one.table() for name, one in measured.items()}, {}
    for name, one in measured.items():
        fitted = fit({other: table for other, table in tables.items() if other != name})
        equal: priors.Priors = {move: {"gain": 1, "cost": prior["cost"]} for move, prior in fitted.items()}
        ratios[name] = {b: one.loss(one.planned(fitted, b)) / one.loss(one.planned(equal, b)) for b in _BUDGETS}
    check = pd.DataFrame(ratios).T
    check.loc["geometric mean"] = np.exp(np.log(check).mean())
    print(f"\nTest loss over that with equal priors, by budget:\n{check.round(4)}\n\n{pd.DataFrame(fit(tables)).T}")
    if options.write:
        lines = (f"  {json.dumps(name)}: {json.dumps(prior)}" for name, prior in fit(tables).items())
        priors.PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
