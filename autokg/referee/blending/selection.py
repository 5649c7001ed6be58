"""Chooses the entry from the one so far, the best experiment, a new blend and a stack, and writes best.csv."""

from contextlib import suppress
from dataclasses import asdict

from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import figure, listing
from autokg.base.workspace import Workspace
from autokg.contest import checks, submission
from autokg.experiments import ledger, noise
from autokg.experiments.controls import PIN, POSTPROCESS, Controls
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Score, Summary
from autokg.referee import entry, kept_entries, mismatch
from autokg.referee.blending import admission, calibration, carry_over, greedy, preference, shortlists, stack
from autokg.referee.blending.blend import Blender, Weights
from autokg.referee.blending.candidates import Candidate, pinned, postprocessed, scored
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing, postprocessing

_AVERAGED = 3
_OVERCONFIDENT = 1.2
# Members whose test predictions differ in kind are named from this share of the entry up.
_NOTABLE_WEIGHT = 0.2


def choose(workspace: Workspace, scorer: Scorer, afresh: bool = False, decided: Json | None = None) -> Json:
    """Weighs new experiments against the last blend's shortlists, and all of them now and then, or if `afresh`.

    `decided` has changes of the user's controls. They are saved, unless they cannot be followed, which raises.
    """
    selection = _Selection(workspace, scorer, decided or {})
    record = selection.enter(afresh)
    if decided:
        selection.controls.save(workspace)
    return record


class _Selection:
    def __init__(self, workspace: Workspace, scorer: Scorer, decided: Json) -> None:
        self._workspace, self._scorer, self._decided = workspace, scorer, decided
        self.controls = Controls.load(workspace).having(decided)
        self._stored, self._last, known = OofCache(workspace, scorer), entry.last(workspace), ledger.rows(workspace)
        contenders = ledger.contenders(workspace, known, scorer.competition)
        self._audited = [row for row in contenders if row.audit or row.cv is None]
        self._barred = self.controls.barred(workspace, known)
        self._rows = [row for row in self._audited if row.id not in self._barred]
        self._problems: list[str] = []
        if decided.get(POSTPROCESS):
            postprocessing.needs_fit(decided[POSTPROCESS])

    def enter(self, afresh: bool) -> Json:
        workspace, scorer, stored, rows = self._workspace, self._scorer, self._stored, self._rows
        if candidates := self._pinned():
            return self._enter_best(candidates, pinned=True)
        if not scorer.form.is_numeric:
            if not (found := _opaque_challengers(scorer, stored, rows)):
                return self._enter_without_predictions()
            # The blank entry competes too, since a weak model may lose to it. Without scores, the first wins.
            rivals = (self._incumbent() or [_constant(scorer)]) if scorer.competition.traits.is_scored else []
            return self._enter_best(self._postprocessed(rivals, found))
        blender, afresh = Blender(scorer), afresh or self._last.get("controls") != self.controls.digest
        drawn = shortlists.draw(workspace, scorer, blender, stored, rows, afresh)
        if not drawn.lists[0]:
            return self._enter_without_predictions()
        weights = blender.fit(stored.oof, drawn.lists)
        found = _challengers(scorer, blender, stored, drawn.lists, weights, rows)
        record = self._enter_best(self._postprocessed(self._incumbent(), found), weighed_all=drawn.are_of_all)
        shortlists.keep(workspace, scorer.competition, drawn, weights, rows)
        return record

    def _pinned(self) -> list[Candidate]:
        if not (pin := self.controls.pin):
            return []
        # The pinned entry's very file, which needs no predictions.
        for record in (self._last, kept_entries.find(self._workspace, pin.get("file")) or {}):
            is_pinned = all(record.get(name) == pin.get(name) for name in mixing.RECIPE)
            if is_pinned and bool(record.get("by_hand")) == (pin.get("cv") is None) and self._stands(record):
                return [Candidate(record)]
        try:
            candidate = pinned(self._workspace, self._scorer, self._stored, pin, self._rows)
        except UserError as error:
            if PIN in self._decided:
                raise UserError(f"that cannot be pinned: {error.cause}", "Nothing has changed.") from None
            self._problems.append(f"The user's pin is not in force, since {error.cause}")
            return []
        return self._postprocessed([], [candidate])

    def _postprocessed(self, rivals: list[Candidate], found: list[Candidate]) -> list[Candidate]:
        """Where the step fails, an earlier entry that it made stays, or else the entry does without."""
        try:
            return [*rivals, *(postprocessed(self._scorer, self.controls.step, one) for one in found)]
        except UserError as error:
            if self._decided.get(POSTPROCESS):
                raise UserError(error.cause, f"Nothing has changed. {error.remedy}".strip()) from None
            made = [one for one in rivals if one.record.get("postprocess")]
            outcome = "no new experiment has joined the entry" if made else "the entry does without it"
            self._problems.append(f"The user's post-processing failed, so {outcome}: {error.cause}")
            return made or [*rivals, *found]

    def _stands(self, record: Json) -> bool:
        """Whether an earlier entry is of this task, step and experiments, and its file is still to be had."""
        step, its_step = (one and one["source"] for one in (self.controls.step, record.get("postprocess")))
        if record.get("hash") != self._scorer.competition.hash or not record.get("weights") or step != its_step:
            return False
        if not record["weights"].keys() <= {row.id for row in self._rows}:
            return False
        return entry.is_intact(self._workspace, record) or bool(kept_entries.find(self._workspace, record["file"]))

    def _incumbent(self) -> list[Candidate]:
        """The entry so far. Weights that the user gave may have been tuned on the CV, and so do not compete."""
        if not self._stands(self._last) or self._last.get("by_hand"):
            return []
        if lost := [name for name in self._last["weights"] if not self._stored.has(name)]:
            self._problems.append(
                f"The predictions of {listing(lost, 3)} are gone, so the entry was made again without them. "
                f"To bring the earlier file back: autokg entry pin {self._last['id']}"
            )
        return [] if lost else [Candidate(self._last)]

    def _enter_best(self, candidates: list[Candidate], **facts: object) -> Json:
        chosen, scorer = candidates[0], self._scorer
        for challenger in candidates[1:]:
            if preference.is_better(scorer, challenger.record, chosen.record):
                chosen = challenger
        if not chosen.predictions:
            entry.restore(self._workspace, chosen.record)
            return self._write({**chosen.record, "weighed_all": True, "pinned": False, **facts})
        answers, rule = scorer.test_answers(*chosen.predictions)
        warnings = self._mismatches(chosen.record, *chosen.predictions) + _no_better_than_constant(
            scorer, chosen.record
        )
        made = {"rule": asdict(rule), "warnings": warnings}
        file = entry.write_file(self._workspace, scorer.data, answers, rule.knobs)
        return self._write({**chosen.record, **made, "file": file, "weighed_all": True, **facts})

    def _enter_without_predictions(self) -> Json:
        """A constant is the last resort: where only the predictions are lost, the file that they made is still good."""
        workspace, data = self._workspace, self._scorer.data
        if self._rows:
            again = ExperimentFolder.of(workspace, self._rows[0].id).rerun_command
            self._problems.append(f"No experiment's predictions are left in models/. To make the best again: {again}")
            if earlier := next(filter(self._stands, (self._last, *kept_entries.listed(workspace))), None):
                return self._enter_best([Candidate(earlier)])
            file = entry.digest(workspace.best)
            known = self._last if self._last.get("file") == file else kept_entries.find(workspace, file)
            with suppress(UserError):
                if not known or known["id"] == entry.UNKNOWN:
                    submission.check(data, workspace.best)
                    kept_entries.protect(workspace, {})
                    return self._write({"id": entry.UNKNOWN, "file": file, **entry.UNSCORED})
        elif record := carry_over.carried(workspace, data, self.controls):
            return self._write(record)
        if self._last.get("weights"):
            self._problems.append(f"The entry was {self._last['id']}. `autokg entry` lists its file.")
        record = _constant(self._scorer).record
        return self._write({**record, "file": entry.write_file(workspace, data, checks.constant_answers(data))})

    def _write(self, record: Json) -> Json:
        state = {
            "unverified": [row.id for row in self._rows if row.audit == "unverified" and row.id in record["weights"]],
            "excluded": [row.id for row in self._audited if row.id in self._barred],
            "controls": self.controls.digest,
            "problems": self._problems,
        }
        return entry.write(self._workspace, self._scorer.competition, {**record, **state}, self._audited)

    def _mismatches(self, record: Json, oof: ndarray, test: ndarray) -> list[str]:
        """A mix hides its members' discrete values, so they are looked at too, unless a step has had the last word."""
        folds, stored, weights = self._scorer.folds, self._stored, record["weights"]
        if found := mismatch.find(folds, oof, test):
            return [found]
        names = [name for name in weights if weights[name] >= _NOTABLE_WEIGHT and not record.get("postprocess")]
        each = {name: mismatch.find(folds, stored.oof(name), stored.test(name)) for name in names}
        return [f"{name} is {weights[name]:.0%} of the entry. {found}" for name, found in each.items() if found]


def _opaque_challengers(scorer: Scorer, stored: OofCache, rows: list[Summary]) -> list[Candidate]:
    rows = admission.opaque(scorer, stored, rows)
    if not (top := next((row.id for row in rows if stored.has(row.id)), None)):
        return []

    def candidate(name: str, weights: Weights, oof: ndarray, score: Score) -> Candidate:
        test = mixing.combine(scorer.form, {"weights": weights}, {member: stored.test(member) for member in weights})
        return Candidate({"id": name, "weights": weights, **score}, (oof, test))

    candidates = [candidate(top, {top: 1.0}, stored.oof(top), scorer.score(stored.oof(top)))]
    if isinstance(scorer, ItemScorer) and (
        blend := greedy.blend(scorer, stored.oof, [row for row in rows if stored.has(row.id)])
    ):
        candidates.append(candidate(f"blend-{max(row.number for row in rows):04d}", *blend))
    return candidates


def _constant(scorer: Scorer) -> Candidate:
    oof = scorer.baseline()
    return Candidate(
        {"id": "constant", "weights": {}, **scorer.score(oof)}, (oof, scorer.data.baseline(scorer.data.test))
    )


def _no_better_than_constant(scorer: Scorer, record: Json) -> list[str]:
    if not scorer.form.is_numeric or record["cv"] is None or (constant := scorer.of_constant)["cv"] is None:
        return []
    gain = scorer.metric.sign * (record["cv"] - constant["cv"])
    if gain > (noise.paired_error(record["left_out"], constant["left_out"]) or 0) * 2:
        return []
    return [
        f"The entry is no better than a constant{', beyond noise' * (gain > 0)}: that scores {figure(constant['cv'])}. "
        "The models have found little or nothing in the inputs. See what `autokg task` says of those."
    ]


def _challengers(
    scorer: Scorer,
    blender: Blender,
    stored: OofCache,
    lists: list[list[str]],
    weights: list[Weights],
    rows: list[Summary],
) -> list[Candidate]:
    newest, top = max(row.number for row in rows), lists[0][0]

    def candidate(name: str, made: Json, oof: ndarray) -> Candidate:
        test = mixing.combine(scorer.form, made, {member: stored.test(member) for member in made["weights"]})
        return Candidate({"id": name, **made, **scored(scorer, oof)}, (oof, test))

    oof = stored.oof(top)
    if len(rows) > shortlists.FEW and any(own[0] != top for own in lists):
        # The best of many owes some of its lead to luck, so it is the choice of a leader that is scored.
        oof = blender.held_out(stored.oof, [{own[0]: 1.0} for own in lists])
    found = [candidate(top, {"weights": {top: 1.0}}, oof)]
    if len(lists[0]) == 1 or len(lists) == 1:
        return found
    if not scorer.metric.has_known_traits:
        even = [dict.fromkeys(own[:_AVERAGED], 1 / len(own[:_AVERAGED])) for own in lists]
        found.append(candidate(f"blend-{newest:04d}", {"weights": even[0]}, blender.held_out(stored.oof, even)))
    blended = blender.held_out(stored.oof, weights)
    fitted, calibrated = calibration.fit(scorer, blended)
    # Where few rows show no error, the surest model takes all the weight.
    if len(weights[0]) > 1 or (preference.is_noisy(scorer) and fitted.get("temperature", 0) > _OVERCONFIDENT):
        made = {"weights": weights[0], **({"calibration": fitted} if fitted else {})}
        found.append(candidate(f"blend-{newest:04d}", made, calibrated))
    if stacked := stack.fit(scorer, blender, stored.oof, lists, weights, blended):
        challenger = candidate(f"stack-{newest:04d}", *stacked)
        if preference.is_clearly_better(scorer, challenger.record, found[-1].record):
            found.append(challenger)
    return found
