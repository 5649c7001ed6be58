import pytest

from autokg.contest.inference import from_task_file


@pytest.fixture(autouse=True)
def _no_second_process(monkeypatch):
    """Running `prepare` again takes most of a test's time. The test that goes through `init` still does it."""
    monkeypatch.setattr(from_task_file, "_repeat", lambda *_: None)
