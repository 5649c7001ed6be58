"""The model-free agent, run as a command like any other."""

import sys

from autokg.agents.contract import Adapter, Launch


class Autopilot(Adapter):
    metered = False
    trusted = True
    reads_prompt = False

    def launch(self) -> Launch:
        return Launch([sys.executable, "-P", "-u", "-m", "autokg.agents.autopilot"])


ADAPTER = Autopilot
