from datetime import UTC, datetime

import pytest

from autokg.agents.reset_time import next_midnight, reset_time


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


NOW = at("2030-12-30 12:00")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("resets 1:26pm (UTC)", "2030-12-30 13:27"),
        ("resets 6:26am (UTC)", "2030-12-31 06:27"),
        ("resets 11:59am (UTC)", "2030-12-30 12:00"),
        ("resets 12am (UTC)", "2030-12-31 00:01"),
        ("resets 12pm (America/New_York)", "2030-12-30 17:01"),
        ("resets Jan 2, 3pm (Asia/Tokyo)", "2031-01-02 06:01"),
        ("resets Dec 31 at 9:30\u202fPM (UTC)", "2030-12-31 21:31"),
        ("Suggested retry after 7200s.", "2030-12-30 14:00"),
        ("Your quota will reset after 1h30m15s.", "2030-12-30 13:30:15"),
        ("try again in 2 days 3 hours 5 minutes.", "2031-01-01 15:05"),
        ("Please try again in 500ms.", "2030-12-30 12:00:00.5"),
    ],
)
def test_a_reset_time_is_read(message, expected):
    assert reset_time(message, NOW) == at(expected)


@pytest.mark.parametrize(
    "message",
    ["try again later", "try again in a moment", "resets 3pm (No/Where)", "resets Feb 31, 3pm", "ends on 31/31/2030"],
)
def test_no_time_is_made_up(message):
    assert reset_time(message, NOW) is None


def test_midnight_is_that_of_the_zone():
    assert next_midnight("America/Los_Angeles", NOW) == at("2030-12-31 08:00")
