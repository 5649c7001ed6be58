"""The agent for MLE-bench, against a stand-in for its validation server."""

import gzip
import subprocess

import pytest
import samples
from sandbox import REPOSITORY
from standins import grading_server

from autokg.cli.mle_bench import Submission

FAULTS = {
    b"good": "",
    b"better": "",
    b"bad": "It says: Submission is valid.",
    b"worse": "It says: Submission is valid.",
}


@pytest.fixture
def home(box):
    data = samples.write(box.base / "harness" / "data", overview="AUC")
    (data / "overview.md").rename(data / "description.md")
    return data.parent


def start(box, home, seconds, *options):
    """As in the image, through a link."""
    (script := box.base / "start.sh").symlink_to(REPOSITORY / "container/mle-bench/start.sh")
    with grading_server.serving(lambda content: "" if content.count(b"\n") == 101 else "too few rows") as server:
        command = ["bash", script, "--home", home, "--server", server, *options]
        env = box.env | {"TIME_LIMIT_SECS": seconds, "COMPETITION_ID": "towns"}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize(
    ("offered", "kept", "refusals"),
    [
        ("good better", "better", 0),
        ("good bad worse", "good", 1),
        ("bad good", "good", 1),
        ("bad worse", "worse", 1),
        ("good unjudged", "unjudged", 0),
        ("good bad unjudged", "good", 1),
    ],
)
def test_the_verdict_is_read_from_the_text(tmp_path, offered, kept, refusals):
    with grading_server.serving(FAULTS.__getitem__) as server:
        submission, said = Submission(tmp_path / "submission.csv", server), []
        for content in offered.split():
            (tmp_path / "best.csv").write_text(content)
            said += filter(None, [submission.offer(tmp_path / "best.csv", 60)])
    assert (tmp_path / "submission.csv").read_text() == kept and len(said) == refusals
    assert sorted(path.name for path in tmp_path.iterdir()) == ["best.csv", "submission.csv"]


def test_with_no_time_to_read_the_data_the_sample_is_left(box, home):
    sample = (home / "data/sample_submission.csv").read_bytes()
    (home / "data/sample_submission.csv").unlink()
    (home / "data/sample_submission.csv.gz").write_bytes(gzip.compress(sample))
    # In place of an init that takes too long.
    box.env["AUTOKG_BASH"] = str(box.program("slow", "sleep 3600"))
    done = start(box, home, "1")
    assert done.returncode == 0 and "`autokg init` is ended" in done.stdout, done.stderr
    assert (home / "submission/submission.csv").read_bytes() == sample


@pytest.mark.thorough
def test_a_run_reads_the_data_in_place_and_hands_in_its_entry_code_and_logs(box, home):
    before = {path: path.stat().st_mtime_ns for path in (home / "data", *(home / "data").iterdir())}
    done = start(box, home, "3600", "--agent", "autopilot", "--max-rounds", "0")
    workspace = home / "agent/workspace"
    assert done.returncode == 0 and "is now best.csv. Submission is valid." in done.stdout, done.stdout + done.stderr
    assert (home / "submission/submission.csv").read_bytes() == (workspace / "submissions/best.csv").read_bytes()
    assert (workspace / "data/raw/train.csv").resolve() == home / "data/train.csv"
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert list(home.glob("code/models/*/experiment.py")) and (home / "logs/report.html").exists()
    assert "closed_book" in box.run("cases", cwd=workspace, code=1).stderr
