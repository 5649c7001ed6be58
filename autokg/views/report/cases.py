"""The retrieved cases that prompts held, or that experiments adapted."""

from autokg.base.text import figure, listing
from autokg.memory import reuse
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, command, note, table, tag

_MOST_CASES = 60
_MOST_ADAPTATIONS = 3


def section(facts: Facts) -> Html:
    cases = sorted(reuse.read(facts.workspace).items(), key=lambda c: (-len(c[1]["adapted_by"]), -len(c[1]["rounds"])))
    if not cases:
        return tag(
            "div.card", note("None yet. Cases come from other workspaces; ", command("autokg cases"), " lists them.")
        )
    rows = [
        [
            (case["name"] or "(forgotten)", tag("small.id", identity)),
            (case["competition"], tag("small", f"similarity {case['similarity']:.2f}") if case["similarity"] else None),
            listing(case["rounds"], 5) or "–",
            [_adaptation(facts, name) for name in case["adapted_by"][-_MOST_ADAPTATIONS:]] or "–",
        ]
        for identity, case in cases[:_MOST_CASES]
    ]
    about = tag("p.about", "What other competitions taught. ", command("autokg cases show ID"), " prints a case.")
    rest = note(f"{len(cases) - len(rows):,} more are left out.") if len(cases) > len(rows) else None
    return tag("div.card", about, table(["Case", "From", "In the prompts of rounds", "Adapted by"], rows), rest)


def _adaptation(facts: Facts, identity: str) -> Html:
    row = facts.by_id.get(identity)
    outcome = "removed" if row is None else row.status if row.cv is None else figure(row.cv)
    return tag(
        "div", facts.link(identity), tag("small", outcome, ", in the entry" if identity in facts.weights else "")
    )
