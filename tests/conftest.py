import pytest
from sandbox import Sandbox


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the tests marked `thorough` too")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture(autouse=True, scope="session")
def no_downloads_and_no_sandbox():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOKG_DOWNLOADS", "off")
        patch.setenv("AUTOKG_SANDBOX", "off")
        yield


@pytest.fixture
def box(tmp_path):
    """An empty folder to run autokg in."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()
