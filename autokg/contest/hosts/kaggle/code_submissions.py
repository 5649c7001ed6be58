"""Runs an exported entry on Kaggle: its archives are uploaded as private datasets, its code as a private notebook.

Each submission has a name of its own on Kaggle. So what Kaggle holds under that name shows which step is next, and
a step that was cut short is simply taken again.
"""

import time

from autokg.contest.hosts import Payload, Refused
from autokg.contest.hosts.kaggle import datasets
from autokg.contest.hosts.kaggle.client import Client
from autokg.contest.hosts.kaggle.notebooks import NoQuota, Notebook


def stage(client: Client, competition: str, payload: Payload) -> str | None:
    """Takes the next step. Returns OWNER/NAME/VERSION once the notebook has run to its end."""
    notebook, notes = Notebook(client, payload.name), payload.notes
    state = notebook.state()
    if state.status == "absent":
        if "version" not in notes:
            _push(client, notebook, competition, payload)
        elif time.time() - notes["made"] > datasets.SECONDS_TO_APPEAR:
            raise Refused(f"Kaggle shows no run of the notebook. It may have been deleted: {notebook.link}")
        return None
    if state.status == "failed":
        raise Refused(notebook.why_it_failed(state))
    if "version" not in notes:
        notes.update(version=notebook.version(), made=time.time())
    return f"{notebook.ref}/{notes['version']:.0f}" if state.status == "complete" else None


def _push(client: Client, notebook: Notebook, competition: str, payload: Payload) -> None:
    assert payload.code
    archives = sorted(payload.models.glob("autokg-*")) if payload.models else []
    if (attached := datasets.ready(client, archives, payload.notes)) is None:
        return
    try:
        version = notebook.push(payload.code, competition, attached, payload.accelerator)
    except NoQuota:
        if not payload.is_accelerator_optional:
            raise
        version = notebook.push(payload.code, competition, attached, None)
    payload.notes.update(version=version, made=time.time())
