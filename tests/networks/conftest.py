import sys
from functools import cache

import pytest
import tiny_networks
from samples import understood

from autokg.contest.inference import from_task_file
from autokg.runtime import packages


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Puts torch on the path, and gives the folder of a tiny encoder of each kind."""
    folder = tiny_networks.package_folder()
    if not folder and packages.missing(tiny_networks.REQUIREMENTS):
        pytest.skip("`python tests/tiny_networks.py` installs torch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, *([str(folder)] if folder else [])])
        patch.setattr(from_task_file, "_repeat", lambda *_: None)
        yield cache(lambda kind: tiny_networks.saved(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return understood(tiny_networks.mixed(tmp_path_factory.mktemp("mixed") / "download"))
