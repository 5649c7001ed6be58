"""Experiments that are put into the ledger directly, without being run."""

from dataclasses import replace

from autokg.experiments import ledger
from autokg.experiments.record import Record


def add(workspace, name, source="", **fields):
    """It is queued, unless the fields give it another status."""
    return ledger.add(workspace, Record(id="", name=name, **fields), lambda folder: folder.source.write_text(source))


def finish(workspace, identity, **fields):
    ledger.finish(workspace, replace(ledger.record(workspace, identity), **fields))
