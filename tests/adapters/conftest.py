import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from autokg.agents.adapters import adapter_for
from autokg.agents.contract import Request
from autokg.base import config
from autokg.base.workspace import Workspace


@pytest.fixture
def adapter(box):
    """Makes adapters in this process, which has the box's environment meanwhile. They are not run."""

    def make(tool, model="opus", cost_left=None):
        workspace, scratch = Workspace(box.workspace), Path(tempfile.mkdtemp(dir=box.base))
        return adapter_for(tool, Request(workspace, config.load(workspace), model, scratch, cost_left))

    with mock.patch.dict(os.environ, box.env, clear=True):
        yield make
