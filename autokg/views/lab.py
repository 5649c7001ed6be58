"""The laboratory's results as text: an error analysis, a comparison, importance, a probe's scores and a screen."""

from typing import Any

from autokg.base.statefile import Json
from autokg.base.text import counted, figure, listing, one_line
from autokg.views import layout

_SHOWN_INPUTS = 8
_NOTABLE_SHIFT, _SUSPECT_GAIN = 0.1, 0.3


def errors(found: Json) -> str:
    parts = [
        headline(found),
        _titled("Where it loses most", _slice_table(found["slices"]) or "No value or range of one input stands out."),
        _titled("Where it is biased, which a feature could mend", _bias_table(found["biases"])),
        _confusion(found["confusion"]) if "confusion" in found else "",
        _titled("By prediction", _typical_table(found.get("by_prediction", []), "rows")),
        _titled("By class or target", _typical_table(found.get("by_output", []), "output")),
    ]
    if residuals := found.get("residuals"):
        parts.append("Actual less predicted: " + ", ".join(f"{name} {number(one)}" for name, one in residuals.items()))
    return "\n\n".join(filter(None, [*parts, _titled("The worst rows", _worst_table(found["worst"]))]))


def headline(found: Json) -> str:
    rows, shares = found["rows"], found["loss_in_worst"]
    sample = f", of which {found['rows_analysed']:,} were scored one by one" * (found["rows_analysed"] < rows)
    text = f"{_name(found)}: {found['metric']} {figure(found['cv'], found['se'])} on {rows:,} out-of-fold rows{sample}."
    if shares["1%"] is None:
        return f"{text} It makes no error."
    return (
        f"{text}\nA row's loss is its {found['loss']}. "
        f"The worst 1% of the rows have {shares['1%']:.0%} of it, and the worst 10% have {shares['10%']:.0%}."
    )


def where(one: Json) -> str:
    return f"{one_line(one['column'], 60)} {one['condition']}"


def bias(one: Json) -> str:
    return f"{one_line(one['output'], 40)} is {number(one['actual'])}, predicted {number(one['predicted'])}"


def mistake(one: Json) -> str:
    return f"{one_line(one['actual'], 40)} as {one_line(one['predicted'], 40)} ({one['share_of_class']:.0%} of them)"


def number(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def comparison(found: Json) -> str:
    first, second = found["first"], found["second"]
    lines = [f"{_name(one)}: {found['metric']} {figure(one['cv'], one['se'])}" for one in (first, second)]
    if found["gain"] is not None:
        folds = [one for one in found["gain_by_fold"] if one is not None]
        wins = f" It is ahead in {sum(one > 0 for one in folds)} of {len(folds)} folds." * (len(folds) > 1)
        lines.append(f"The first's gain over the second: {_gain(found)}.{wins}")
    if "share_identical" in found:
        lines.append(f"{found['share_identical']:.0%} of their predictions are the same.")
    else:
        each = (number(found[f"correlation{which}"]) for which in ("", "_on_test", "_of_errors"))
        lines.append("Correlation: {} out of fold, {} on the test rows, and {} between their errors.".format(*each))
    if (mix := found["mix"]) and mix["weight"] in (0, 1):
        lines.append(f"Their best mix is the {'first' if mix['weight'] else 'second'} alone.")
    elif mix:
        lines.append(f"Their best mix has {mix['weight']:.0%} of the first. Over {mix['over']}: {_gain(mix)}.")
    for one in found["in_entry"]:
        now = f" It has {one['weight_now']:.0%} already." * bool(one["weight_now"])
        lines.append(f"{one['id']} added to the entry: {_mixed(one)}.{now}")
    for name in ("wins", "loses"):
        rows = [[where(one), _percent(one["share_of_rows"]), f"{number(one['loss_ratio'])}×"] for one in found[name]]
        table = layout.table(["slice", "rows", "its loss against the second's"], rows)
        lines += [f"\n{_titled(f'Where the first {name} most', table)}"] * bool(rows)
    return "\n".join(lines)


def importance(identity: str, models: list[Json], most: int) -> str:
    parts = []
    for one in models:
        rows = [[_percent(share), name] for name, share in list(one["shares"].items())[:most]]
        title = f"{identity}, {one['model']}: {one['measure']} of {counted(one['features'], 'feature')} in one fold"
        unused = [name for name, share in one["shares"].items() if not share]
        never = f"\nIt never uses {one['unused']:,}{f': {listing(unused, 12)}' * bool(unused)}." * bool(one["unused"])
        parts.append(_titled(title, layout.table(None, rows, widest=100)) + never)
    return "\n\n".join(parts)


def leading_features(model: Json, most: int) -> str:
    leading = list(model["shares"].items())[:most]
    return ", ".join(f"{one_line(name, 50)} ({share:.0%})" for name, share in leading if share >= 0.005)


def variants(found: Json) -> str:
    base, folds, each = found["against"], found["folds"], found["variants"]
    if base["cv"] is None and not any(one["cv"] is not None or one["error"] for one in each):
        return "Its predictions are valid, and have no score here."
    header = ["variant", found["metric"], "gain over the first", f"gain over {base['id']}", "mixed into that"]
    rows = [
        [one["name"], one["error"] or figure(one["cv"], one["se"]), one["over_first"] and _gain(one["over_first"]),
         _gain(one), one["mixed_in"] and _mixed(one["mixed_in"])]
        for one in each
    ]  # fmt: skip
    used = [at for at in range(len(header)) if any(row[at] for row in rows)]
    on = f" on {'folds' if len(folds) > 1 else 'fold'} {listing(folds, 10)}" * bool(folds)
    lines = [
        f"Unranked{on}. {_name(base)} has {figure(base['cv'], base['se'])}{' there' * bool(folds)}.",
        layout.table([header[at] for at in used], [[row[at] for at in used] for row in rows], widest=200),
    ]
    if len(each) == 1 and found["importance"]:
        lines.append(f"It leans on: {leading_features(found['importance'][0], 10)}.")
    return "\n".join(lines)


def screen(found: Json, most: int) -> str:
    each, selected = found["candidates"], found["selected"]
    shown = each if len(each) <= most else each[: 5 + sum(one["verdict"] != "no" for one in each)]
    rows = [
        [one["name"], f"{one['gain']:.2%} ± {one['se']:.2%}", one["verdict"], one["shape"], _remark(one, found)]
        for one in shown[:most]
    ]
    meaning = f"A gain is the share of its {found['loss']} that one step on the candidate removes, on held-out rows."
    if found["explains_loss"]:
        meaning = "These predictions have no gradient, so a gain is the share of the items' loss that it explains."
    counts = [sum(one["verdict"] == verdict for one in each) for verdict in ("helps", "may help")]
    lines = [
        f"{counted(len(each), 'candidate')} against the errors of {found['against']['id']}, on {found['rows']:,} rows: "
        f"{counts[0]} {'helps' if counts[0] == 1 else 'help'}, and {counts[1]} may.",
        meaning,
        "",
        layout.table(["candidate", "gain", "verdict", "shape", ""], rows),
        "",
        f"{'These mark the hard items' if found['explains_loss'] else 'Worth an experiment'}, each adding to those "
        f"before it: {listing(selected, 30)}." if selected else
        "None is sure to help by itself. A model may still gain from interactions, which a probe can test.",
    ]  # fmt: skip
    if found["not_in_every_fold"]:
        lines.append(f"Left out, since some fold lacks them: {listing(found['not_in_every_fold'])}.")
    return "\n".join(lines)


def _remark(candidate: Json, found: Json) -> str:
    remarks = {
        "check that it is no leak": candidate["gain"] > _SUSPECT_GAIN and not found["explains_loss"],
        "adds nothing to those above": candidate["gain_after_others"] == 0,
        f"shifts by {candidate['shift'] or 0:.0%} in test": (candidate["shift"] or 0) > _NOTABLE_SHIFT,
    }
    return "; ".join(text for text, holds in remarks.items() if holds)


def _name(subject: Json) -> str:
    return f"The entry ({subject['id']})" if subject["is_entry"] else subject["id"]


def _gain(found: Json) -> str:
    if found["gain"] is None:
        return "undefined"
    return f"{'+' * (found['gain'] >= 0)}{figure(found['gain'], found['gain_se'])}, {found['verdict']}"


def _mixed(found: Json) -> str:
    return f"{_gain(found)}, at a weight of {found['weight']:.0%}" if found["weight"] else "it gets no weight"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _titled(title: str, body: str) -> str:
    return body and f"{title}\n  " + body.replace("\n", "\n  ")


def _slice_table(slices: list[Json]) -> str:
    rows = [
        [where(one), one["rows"], _percent(one["share_of_rows"]), _percent(one["share_of_loss"]),
         f"{one['loss_ratio']:.2f}×"]
        for one in slices
    ]  # fmt: skip
    return layout.table(["slice", "rows", "of the rows", "of the loss", "mean loss"], rows, widest=110)


def _bias_table(biases: list[Json]) -> str:
    return layout.table(["slice", "rows", ""], [[where(one), one["rows"], bias(one)] for one in biases], widest=110)


def _typical_table(table: list[Json], key: str) -> str:
    rows = [
        [one[key], number(one["predicted"]), number(one["actual"]), _percent(one["share_of_loss"])] for one in table
    ]
    return layout.table([key, "predicted", "actual", "of the loss"], rows)


def _confusion(found: Json) -> str:
    if not found["matrix"]:
        return _titled(
            "The commonest mistakes", layout.table(None, [[x["rows"], mistake(x)] for x in found["commonest"]])
        )
    rows = [[name, *counts] for name, counts in zip(found["classes"], found["matrix"], strict=True)]
    table = layout.table(["", *found["classes"]], rows, widest=16)
    return _titled("Confusion, with a row for each actual class", table)


def _worst_table(worst: list[Json]) -> str:
    if not worst:
        return ""
    own = [key for key in ("loss", "output", "actual", "predicted", "p_actual") if key in worst[0]]
    inputs = list(worst[0]["inputs"])[:_SHOWN_INPUTS]
    rows = [
        [*one["ids"].values(), *(number(one[key]) for key in own), *(number(one["inputs"][name]) for name in inputs)]
        for one in worst
    ]
    more = f"\n--json has {len(worst[0]['inputs'])} inputs of each." * (len(worst[0]["inputs"]) > len(inputs))
    return layout.table([*worst[0]["ids"], *own, *inputs], rows, widest=max(24, 160 // max(1, len(inputs) + 1))) + more
