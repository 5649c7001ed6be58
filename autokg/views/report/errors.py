"""Error analysis of the entry, and the feature importance of its heaviest member."""

from autokg.base.statefile import Json
from autokg.base.text import counted, one_line
from autokg.referee.lab import stored
from autokg.views import lab
from autokg.views.report import plots
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, card, command, joined, note, table, tag

_MOST_BARS, _WORST = 12, 5


def section(facts: Facts) -> Html:
    if not facts.competition.traits.is_validated:
        return tag("div.card", note("No labelled items are held out, so there are no errors to analyse."))
    found, importance = stored.read(facts.workspace, facts.competition), _importance(facts)
    if not found:
        pending = note("The entry's errors have not been analysed yet. ", command("autokg report"), " does that.")
        return joined(tag("div.card", pending), importance)
    left = tag("div.stacked", _slices(found), _biases(found), importance, _worst(facts, found))
    right = tag("div.stacked", _confusion(found), _typical(found))
    is_old = facts.entry and facts.entry["id"] != found["id"]
    about = note(lab.headline(found), " That was an earlier entry. " if is_old else " ", command("autokg lab errors"))
    return joined(tag("div.pair", left, right), about)


def _slices(found: Json) -> Html:
    rows = [
        [lab.where(one), f"{one['share_of_rows']:.0%}", f"{one['share_of_loss']:.0%}", f"{one['loss_ratio']:.1f}×"]
        for one in found["slices"]
    ]
    body = table(["Slice", ">Rows", ">Loss", ">Ratio"], rows) if rows else note("No range of one input stands out.")
    return card("Where the entry loses most", body)


def _biases(found: Json) -> Html | None:
    rows = [[lab.where(one), one["output"], *_pair(one)] for one in found["biases"]]
    body = table(["Slice", "Of", ">Predicted", ">Actual"], rows)
    return card("Where it is biased", body, about="A feature could mend these.") if rows else None


def _confusion(found: Json) -> Html | None:
    if not (confusion := found.get("confusion")):
        return None
    if not confusion["matrix"]:
        rows = [[lab.mistake(one), f"{one['rows']:,}"] for one in confusion["commonest"]]
        return card("The commonest mistakes", table(["Taken", ">Rows"], rows))
    names = [one_line(name, 16) for name in confusion["classes"]]
    rows = [[name, *(f"{one:,}" for one in counts)] for name, counts in zip(names, confusion["matrix"], strict=True)]
    body = table(["Actual", *(f">{name}" for name in names)], rows)
    return card("Confusion matrix", body, about="A column for each predicted class.")


def _typical(found: Json) -> Html | None:
    key, title = ("rows", "By prediction") if "by_prediction" in found else ("output", "By class or target")
    each = found.get("by_prediction") or found.get("by_output", [])[:_MOST_BARS]
    rows = [[one[key], *_pair(one), f"{one['share_of_loss'] or 0:.0%}"] for one in each]
    return card(title, table([key.capitalize(), ">Predicted", ">Actual", ">Loss"], rows)) if rows else None


def _worst(facts: Facts, found: Json) -> Html:
    rows = [
        [facts.redact(one_line(lab.number(cell), 80)) for cell in (list(one["ids"].values())[-1], *_pair(one))]
        for one in found["worst"][:_WORST]
    ]
    return card("The worst rows", table(["Id", ">Predicted", ">Actual"], rows))


def _importance(facts: Facts) -> Html | None:
    if not (found := stored.importance_of_entry(facts.workspace, facts.competition)):
        return None
    identity, (model, *_) = found
    shares = list(model["shares"].items())[:_MOST_BARS]
    bars = plots.bars([(tag("span", one_line(name, 80), title=name), [one], f"{one:.1%}") for name, one in shares])
    about = (
        f"The {model['measure']} of the {counted(model['features'], 'feature')} that ",
        facts.link(identity),
        " made.",
    )
    return card("What its model leans on", bars, about=about)


def _pair(one: Json) -> tuple[str, str]:
    return lab.number(one["predicted"]), lab.number(one["actual"])
