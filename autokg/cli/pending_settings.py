"""`autokg approve settings` and `autokg reject settings`, which lib/approvals.sh hands over."""

import sys
from contextlib import suppress

from autokg.base import pending_settings, statefile
from autokg.base.backup import Safe
from autokg.base.errors import UserError
from autokg.base.text import printable
from autokg.base.workspace import Workspace


def main(arguments: list[str]) -> None:
    workspace = Workspace.find()
    safe, values = Safe.of(workspace.root), pending_settings.read(workspace)
    in_force = Workspace(safe.state) if safe and safe.open.exists() else workspace
    settings = pending_settings.written(in_force)
    # The run may not have seen the latest edit yet.
    with suppress(UserError):
        if in_force is not workspace and workspace.config.exists():
            free, to_hold = pending_settings.changes(in_force, workspace)
            settings, values = pending_settings.merged(settings, free), values | to_hold
    if not values:
        raise UserError("no change of the settings is held.", "Those in .autokg/config.json are in force.")
    is_approved = arguments == ["approve"]
    statefile.write(workspace.config, pending_settings.merged(settings, values if is_approved else {}))
    pending_settings.write(workspace, {})
    print(printable(f"{'Approved' if is_approved else 'Rejected'}: {pending_settings.words(values)}"))
    sys.exit(0)
