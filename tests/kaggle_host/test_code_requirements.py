"""What the overview says of a code competition, in the wordings of Kaggle's pages, and what agents are told of it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autokg.base.config import Config
from autokg.base.config import Kaggle as Settings
from autokg.contest.hosts.kaggle import code_requirements
from autokg.views import brief, results

CODE = "### This is a Code Competition\n"


@pytest.fixture
def read(desk):
    """As for a workspace that was made from a download, where only the overview can tell."""
    desk.competition.host = None
    desk.competition.save(desk.workspace)

    def read(text, **told):
        (desk.workspace.research / "overview.md").write_text(text)
        return code_requirements.of(desk.workspace, desk.competition, Settings(**told))

    return read


def test_the_limits_and_the_hidden_rows_are_read_from_the_overview(read):
    minutes = {
        "- CPU Notebook <= 9 hours run-time\n- GPU Notebook <= 2 hours run-time": (540, 120),
        "CPU Notebook ≤ 5 hours run-time.\nTPU Notebooks are not supported.": (300, 300),
        "* CPU Kernel \\<= 4 hours run-time\n* GPU Kernel &lt;= 1 hours run-time": (240, 60),
        "CPU Notebook **<= 90 minutes** run-time\nGPU Notebook submissions are disabled. You can": (90, 0),
        "Nothing more is said.": (540, 540),
    }
    for text, expected in minutes.items():
        found = read(CODE + text)
        assert (found.cpu_seconds / 60, found.gpu_seconds / 60) == expected, text
        assert found.is_limit_known == ("run-time" in text)
    rows = {
        "The unseen test set contains approximately 12k pairs of phrases.": 12_000,
        "The full test set comprises about 17,000 summaries, of which 13% are public.": 17_000,
        "Expect to see roughly 1,500 scans in the hidden test set.": 1500,
        "The hidden test set has 2.5 million rows.": 2_500_000,
        "The private test set is about 75% of the data. The full test set is 40 GB.": None,
    }
    for text, expected in rows.items():
        found = read(CODE + text)
        assert (found.test_rows, found.are_rows_known) == (expected or 300, bool(expected)), text
    told = read(CODE + "CPU Notebook <= 9 hours run-time", notebook_minutes=30, hidden_test_rows=5000)
    assert (told.cpu_seconds, told.gpu_seconds, told.test_rows) == (1800, 1800, 5000)


def test_only_a_code_competition_has_requirements_and_kaggle_has_the_last_word(desk, read):
    assert read("**This is a kernels-only competition, meaning you must submit predictions using Kaggle Kernels.**")
    assert read("Submissions to this competition must be made through Notebooks.")
    assert not read("Unlike last year's code competition, this one takes files. Share your notebooks!")
    desk.competition.host = {"kind": "kaggle", "slug": "towns", "takes": "files"}
    assert not read(CODE)


def test_any_overview_gives_usable_figures(read):
    words = [
        "CPU Notebook <=",
        "GPU Kernel ≤",
        "hidden test set has",
        "about",
        "0",
        "1.5",
        "9" * 400,
        "hours",
        "k",
        "%",
    ]

    @settings(max_examples=60, derandomize=True, database=None, deadline=None)
    @given(st.lists(st.sampled_from(words) | st.text(max_size=3), max_size=8))
    def check(parts):
        found = read(CODE + " ".join(parts))
        assert 0 < found.cpu_seconds < 1e9 and found.gpu_seconds < 1e9 and 100 <= found.test_rows <= 1e12

    check()


def test_round_0_is_told_the_limits(desk, read):
    def study():
        return " ".join(brief.render(desk.workspace, Config(), brief.Situation("planner", "planning", 0, [])).split())

    assert "code competition" not in study()
    read(CODE + "CPU Notebook <= 90 minutes run-time. GPUs are disabled. The hidden test set has about 8,000 rows.")
    assert "offline, on about 8,000 other test rows" in study() and "It has 1h30m on 4 cores, and no GPU." in study()
    desk.enter(1)
    assert "autokg export --notebook" in results.conclusion(desk.workspace, 21, "the round limit is reached")
