"""The image's entry point, and what its files must agree with. No test builds the image."""

import re
import subprocess
import tomllib

from sandbox import REPOSITORY


def test_start_inits_once_and_hands_each_command_its_options(box):
    def enter(*arguments):
        command = [REPOSITORY / "container/entrypoint.sh", *arguments]
        done = subprocess.run(command, cwd=box.workspace, env=box.env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    box.program("autokg", 'printf "<%s>" "$@"; [[ $1 != init ]] || touch competition.json; [[ $1 != run ]] || exit 22')
    code, said = enter("start")
    assert code == 1 and "Name a competition" in said
    arguments = ("start", "towns", "--data", "my files", "--", "--time-limit", "1h")
    assert enter(*arguments) == (22, "<init><towns><--data><my files><run><--time-limit><1h>")
    assert enter(*arguments)[1].endswith("its run goes on.\n<run><--time-limit><1h>")
    assert enter("comment", "try trees") == (0, "<comment><try trees>")


def test_the_image_has_all_that_a_wheel_has_and_the_tested_agent_programs():
    wheel = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = re.findall(r"(?m)^!(.+)", (REPOSITORY / ".dockerignore").read_text())
    assert {*wheel["packages"], *wheel["force-include"]} <= set(copied)
    ours, tested = (
        re.findall(r"@[\w/-]+@[\d.]+", (REPOSITORY / name).read_text())
        for name in ("Dockerfile", "tests/real_clis/run")
    )
    assert ours == tested and len(ours) == 3
