import os
import subprocess

import pytest

from autokg.export import check


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """An interpreter with the libraries, in which autokg cannot be imported."""
    return check.clean_python(tmp_path_factory.mktemp("clean") / "python")


@pytest.fixture
def alone(python, tmp_path):
    """Runs an exported script as Kaggle would, in an empty folder, with tmp_path/input for /kaggle/input."""

    def run(script, *arguments, code=0, **variables):
        working = tmp_path / "working"
        working.mkdir(exist_ok=True)
        environment = {"HOME": str(working), "PATH": os.defpath, "AUTOKG_INPUT": str(tmp_path / "input"), **variables}
        command = [python, script, *arguments]
        done = subprocess.run(command, cwd=working, env=environment, capture_output=True, text=True, timeout=180)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run
