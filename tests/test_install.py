"""install.sh on a copy of the checkout. A stand-in for uv lends it the packages that the tests run with."""

import os
import shutil
import subprocess
import sys

import pytest
from sandbox import REPOSITORY


@pytest.fixture
def checkout(box):
    for name in ("autokg.sh", "install.sh", "VERSION", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY / name, box.workspace)
    shutil.copytree(REPOSITORY / "lib", box.workspace / "lib")
    python = box.program("borrowed", f'exec "{sys.executable}" "$@"')
    box.program(
        "uv",
        f'echo "$@" >> "{box.base}/uv"; [[ $1 == venv ]] || exit 0; [[ $* != *--clear* ]] || rm -r .venv\n'
        f'mkdir -p .venv/bin; ln -sf "{python}" .venv/bin/python',
    )
    del box.env["AUTOKG_PYTHON"]

    def run(*command, code=0):
        done = subprocess.run(command, cwd=box.workspace, env=box.env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return run


def installs(box):
    return (box.base / "uv").read_text().split().count("pip")


def test_install_links_autokg_and_uninstall_keeps_the_users_things(box, checkout):
    assert "not on your PATH yet" in checkout("./install.sh")
    link = box.home / ".local/bin/autokg"
    assert "not in a workspace" in checkout(link, "status", code=1) and installs(box) == 1
    (box.home / ".local/share/autokg").mkdir(parents=True)
    checkout("./install.sh", "--uninstall")
    assert not link.is_symlink() and not (box.workspace / ".venv").exists()
    assert (box.home / ".local/share/autokg").exists()

    link.write_text("someone else's")
    assert "not from this checkout" in checkout("./install.sh", code=1)
    checkout("./install.sh", "--uninstall")
    assert link.read_text() == "someone else's"


def test_a_command_installs_what_is_missing_once_and_again_when_the_pins_change(box, checkout):
    for _ in range(2):
        assert "Usage" in checkout("./autokg.sh", "status", "--help")
    assert installs(box) == 1
    box.write("constraints.txt", "pandas==99\n")
    checkout("./autokg.sh", "status", "--help")
    assert installs(box) == 2


@pytest.mark.parametrize(
    ("python", "is_made", "is_cleared"),
    [("echo Python 3.15.3", True, True), ("echo Python 3.14.1", False, False), (None, True, False)],
)
def test_only_an_environment_whose_python_has_no_wheels_is_cleared(box, checkout, python, is_made, is_cleared):
    box.write(".venv/bin/kept", "")
    (box.workspace / ".venv/bin/python").symlink_to(box.program("other", python) if python else box.base / "removed")
    checkout("./install.sh", "--no-link")
    assert ("--python >=3.11,<3.15" in (box.base / "uv").read_text()) == is_made and installs(box) == 1
    assert (box.workspace / ".venv/bin/kept").exists() != is_cleared


def test_an_environment_that_cannot_be_read_is_left_alone(box, checkout):
    box.write(".venv/bin/python", "Not even root may run this.")
    (box.workspace / ".venv/bin/python").chmod(0)
    said = checkout("./autokg.sh", "status", code=1)
    assert "Permission denied" in said and "Nothing was changed" in said
    assert (box.base / "uv").read_text().split() == ["--version"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other package managers")
def test_a_missing_system_package_is_installed_or_its_command_is_named(box, checkout):
    (box.bin / "jq").unlink()
    box.program("apt-get", f'echo "$@" >> "{box.base}/apt"')
    if os.geteuid() == 0:
        checkout("./install.sh", "--no-link")
        assert (box.base / "apt").read_text().splitlines()[-1] == "install -y -qq jq"
    else:
        assert "sudo sh -c 'apt-get update -qq && apt-get install -y -qq jq'" in checkout("./install.sh", code=1)
