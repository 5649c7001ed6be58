"""The blend's members and weights."""

from autokg.base.text import figure
from autokg.experiments import noise
from autokg.views import results, task
from autokg.views.report import plots, progress
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, card, note, table, tag

_LEADERS = 8


def weights(facts: Facts) -> Html:
    if not facts.competition.traits.is_scored:
        return card("The blend", note(f"There is none without a score. The entry is {facts.workspace.best_name}."))
    if not facts.entry:
        return card("The blend", note("There is no entry yet."))
    members = sorted(facts.weights.items(), key=lambda member: -member[1])
    bars = plots.bars([(facts.link(name), [weight], f"{weight:.0%}") for name, weight in members])
    leaders = [
        [facts.link(row.id), figure(row.cv), _against(facts, row.score - facts.entry["cv"], row.score)]
        for row in facts.ranked[:_LEADERS]
    ]
    best = (
        tag("h4", "The best on their own"),
        table(["Experiment", f">{task.score_title(facts.competition.kind)}", ">Against the entry"], leaders),
    )
    remark = results.why_not_the_leader(facts.sign, facts.entry, facts.ranked).replace("`", "")
    return card(
        "The blend", bars, best if len(leaders) > 1 else None, note(remark) if remark else None, about=_about(facts)
    )


def _against(facts: Facts, difference: float, score: float) -> str:
    return progress.gained(facts.sign * difference, score) if difference else "the same"


def _about(facts: Facts) -> str:
    assert facts.entry
    if len(facts.weights) == 1 or not facts.ranked:
        return f"The entry is {facts.entry['id']}."
    kind = "stack" if facts.entry.get("stack") else "blend"
    gain, error = facts.gain_over(facts.ranked[0])
    side = "within" if noise.verdict(gain, error) == "within noise" else "beyond"
    verdict = "" if error is None else f", which is {side} noise"
    lead = f"{abs(gain):.2g} {'better' if gain >= 0 else 'worse'} than the best single experiment"
    return f"The entry, {facts.entry['id']}, is a {kind} of {len(facts.weights)}. It is {lead}{verdict}."
