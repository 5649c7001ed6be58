"""The wheel's console script: it hands over to the Bash program, and tells it which Python to use."""

import os
import sys

from autokg.base.workspace import shipped


def main() -> None:
    os.environ["AUTOKG_PYTHON"] = sys.executable
    try:
        os.execvp("bash", ["bash", str(shipped("autokg.sh")), *sys.argv[1:]])
    except FileNotFoundError:
        sys.exit("autokg: Bash was not found. Install Bash 4 or newer.")
