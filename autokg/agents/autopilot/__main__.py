"""`python -m autokg.agents.autopilot`: an agent command like any other, in whichever role AUTOKG_ROLE names.

It takes from the workspace's files what a model would take from the prompt.
"""

import os
from importlib import import_module

from autokg.agents.autopilot.state import RunState
from autokg.base.config import ROLES
from autokg.base.errors import UserError, reported
from autokg.base.workspace import Workspace

with reported():
    role = os.environ.get("AUTOKG_ROLE")
    if role not in ROLES:
        raise UserError("autopilot is called by the loop.", "Start it with: autokg run --agent autopilot")
    import_module(f"{__package__}.{role}").run(RunState(Workspace.find(), int(os.environ.get("AUTOKG_ROUND", "0"))))
