import pytest

from autokg.sandbox import probe


@pytest.fixture
def needs_sandbox():
    if obstacle := probe.obstacle():
        pytest.skip(obstacle.cause)


@pytest.fixture
def held(box, needs_sandbox):
    """A folder whose workspace gets the sandbox, as a user's does."""
    box.allow("bwrap")
    box.start_cold()
    del box.env["AUTOKG_SANDBOX"]
    return box
