"""An experiment's record, as it is read from files that may have been edited or written by a later release."""

import json
from dataclasses import fields

import records
from hypothesis import given, settings
from hypothesis import strategies as st

from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record

NAMES = [one.name for one in fields(Record) if one.name != "id"]
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(NAMES), VALUES))
def test_no_edit_gives_a_field_a_value_of_another_type(stored):
    record = Record.from_json({**stored, "id": "0001-a"})
    assert record.status in ("queued", "scored", "failed", "cancelled", "rejected")
    assert record.cv is None or (type(record.cv) in (int, float) and record.cv == record.cv)
    assert isinstance(record.error, str | None) and isinstance(record.modules, list) and type(record.priority) is int


def test_unknown_keys_survive_the_end_of_a_run_an_audit_and_a_rejection(tmp_path):
    workspace = Workspace(tmp_path)
    folder = ExperimentFolder.of(workspace, records.add(workspace, "a", case="c1"))
    folder.request.write_text(json.dumps({**json.loads(folder.request.read_text()), "later": {"kept": [1]}}))
    records.finish(workspace, folder.id, status="scored", cv=0.5)
    ledger.mark_audited(workspace, folder.record(), "replayed")
    assert json.loads(folder.result.read_text())["later"] == {"kept": [1]}
    ledger.reject(workspace, folder.id, "it read the labels")
    stored = json.loads(folder.result.read_text())
    assert (stored["later"], stored["case"], stored["cv"], stored["claimed_cv"]) == ({"kept": [1]}, "c1", None, 0.5)
