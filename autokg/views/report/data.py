"""Exploratory analysis: the target's distribution, missing values, train-test shift and feature importance."""

from autokg.base.statefile import Json
from autokg.base.text import counted, listing, one_line
from autokg.referee import exploration
from autokg.views.report import plots
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, card, command, joined, note, tag

_MOST_BARS = 10
_LEAST_SHIFT = 0.03
_LEAKAGE_SIGNAL = 0.98
_TABLES = plots.legend(("train", "Train"), ("test", "Test"))


def section(facts: Facts) -> Html:
    found, competition = exploration.read(facts.workspace, facts.competition), facts.competition
    if not competition.traits.is_validated:
        return tag("div.card", note("There are no train items to explore. research/data.md describes the files."))
    if found is None:
        return tag("div.card", note("It has not been explored yet. ", command("autokg report"), " does that."))
    columns = found["columns"]
    target = card("Target", [*map(_target, found["targets"])] or note("Only the task file can read these labels."))
    warnings = [facts.redact(warning) for warning in competition.warnings]
    if leaky := [column["name"] for column in columns if column["signal"] > _LEAKAGE_SIGNAL]:
        warnings.append(f"{listing(leaky)} nearly gives the target away. Check that it is no leak.")
    notices = tag("ul.notices", (tag("li", warning) for warning in warnings)) if warnings else None
    if not columns:
        return joined(notices, target, note("There are no columns to explore."))
    which = "" if len(columns) == len(competition.columns) else f"{len(columns):,} of "
    rows = f"{found['rows']:,} train and {found['test_rows']:,} test rows"
    distributions = tag("div.gallery", (_distribution(column) for column in columns if column.get("picture")))
    importance, missing, shift = _importance(found) if found["targets"] else None, _missing(columns), _shift(found)
    pairs: list[object] = [tag("div.pair", target, shift), tag("div.pair", importance, missing)]
    if not any(column["missing"] or column["missing_in_test"] for column in columns):
        pairs = [tag("div.pair", tag("div.stacked", target, shift), tag("div.stacked", importance, missing))]
    return joined(
        notices,
        pairs,
        card("Columns that matter or differ", distributions, _TABLES, about="The outer hundredths join the end bars."),
        note(f"From {rows}, and {which}{counted(len(competition.columns), 'column')}."),
    )


def _target(target: Json) -> Html:
    if "levels" not in target:
        chart = plots.histogram(f"The values of {target['name']}", target["train"], [], [target["from"], target["to"]])
        return joined(tag("h4", target["name"], tag("small", f" median {target['median']}")), chart)
    shares = zip(target["levels"], target["train"], strict=True)
    rest = note(f"{target['left_out']:,} rarer ones are left out.") if target["left_out"] else None
    return joined(tag("h4", target["name"]), plots.bars([(_name(n), [s], _percent(s)) for n, s in shares]), rest)


def _importance(found: Json) -> Html:
    univariate = {column["name"]: column["signal"] for column in found["columns"]}
    shares = found.get("importance") or univariate
    about: object = "What shuffling a column adds to a small LightGBM model's error, against a constant's error."
    if shares is univariate:
        more = "" if "importance" in found else (" ", command("autokg report"), " weighs them with a model.")
        about = ("The share of the target's variance that each column explains alone.", more)
    best = [name for name in sorted(shares, key=lambda name: -shares[name])[: _MOST_BARS + 2] if shares[name] > 0]
    chart = plots.bars([(_name(name), [shares[name]], _percent(shares[name])) for name in best]) if best else None
    return card("Feature importance", chart or note("No column explains any of it in this way."), about=about)


def _missing(columns: list[Json]) -> Html:
    shares = [(column["name"], column["missing"], column["missing_in_test"]) for column in columns]
    gaps = sorted((one for one in shares if any(one[1:])), key=lambda one: -max(one[1:]))
    if not gaps:
        return card("Missing values", note("No cell of the sample is missing."))
    rows = [(_name(name), [a, b], f"{_percent(a)} · {_percent(b)}") for name, a, b in gaps[: _MOST_BARS + 2]]
    about = f"{len(gaps):,} of {counted(len(columns), 'column')} {'has' if len(gaps) == 1 else 'have'} some."
    return card("Missing values", plots.bars(rows, full=0.1), _TABLES, about=about)


def _shift(found: Json) -> Html:
    shifted = sorted((one for one in found["columns"] if one["shift"] >= _LEAST_SHIFT), key=lambda one: -one["shift"])
    rows = [(_name(one["name"]), [one["shift"]], _percent(one["shift"])) for one in shifted[: _MOST_BARS // 2]]
    about = "The share of test rows that would have to change for a column to look like train's."
    adversarial = None
    if (auc := found.get("apart")) is not None:
        ease = "cannot tell" if auc < 0.56 else "can partly tell" if auc < 0.8 else "can easily tell"
        adversarial = note(f"A model {ease} test rows from train rows: its AUC is {auc:.2f}, where 0.50 is chance.")
    chart = plots.bars(rows, full=0.5) if rows else note("No single column differs clearly.")
    return card("Shift between train and test", chart, adversarial, about=about if rows else None)


def _distribution(column: Json) -> Html:
    picture = column["picture"]
    if "levels" in picture:
        levels = zip(picture["levels"], picture["train"], picture["test"], strict=True)
        chart = plots.bars([(_name(level), [a, b], f"{a:.0%}") for level, a, b in levels])
    else:
        ends = picture["from"], picture["to"]
        chart = plots.histogram(f"{column['name']} in train and test", picture["train"], picture["test"], ends)
    length = tag("small", " length") if column["type"] in ("text", "list") else None
    return tag("figure", tag("h4", _name(column["name"]), length), chart)


def _name(text: str) -> Html:
    return tag("span", one_line(text, 80), title=one_line(text, 300))


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.995 or not share else f"{share:.1%}" if share >= 0.001 else "<0.1%"
