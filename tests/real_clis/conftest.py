"""These tests run the real agent programs, and only when tests/real_clis/run has installed them and cut the network."""

import os
from pathlib import Path

import pytest
from real_clis.loopback import RealProgram, with_code_calls
from standins.model_wires import Responses

PROGRAMS = {Path(path).name: path for path in os.environ.get("AUTOKG_REAL_PROGRAMS", "").split(os.pathsep) if path}
collect_ignore_glob = [] if PROGRAMS else ["test_*.py"]


def pytest_generate_tests(metafunc):
    if "real" in metafunc.fixturenames:
        wanted = getattr(metafunc.function, "tools", PROGRAMS)
        metafunc.parametrize("real", [tool for tool in PROGRAMS if tool in wanted], indirect=True)


@pytest.fixture
def real(request, box, monkeypatch):
    assert not _routed(), "run these through tests/real_clis/run"
    box.allow("node", "pgrep", "awk", "which")
    (box.bin / request.param).symlink_to(PROGRAMS[request.param])
    monkeypatch.setattr(Responses, "events", with_code_calls(Responses.events))
    return RealProgram(request.param, box)


def _routed():
    """The interfaces that lead off this machine."""
    return {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]} - {"lo"}
