import pytest
from sandbox import Sandbox


@pytest.fixture
def box(tmp_path):
    """An empty folder to run autokg in."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()
