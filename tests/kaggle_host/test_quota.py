import tempfile
import time
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cbr.quota import DAY, Quota

EVENTS = st.lists(st.sampled_from(["send", "send", "teammate", "report", "error", "midnight"]), max_size=25)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(EVENTS, st.integers(0, 6))
def test_the_count_is_exact_but_for_what_the_host_has_not_yet_reported(clock, events, limit):
    own, teammates, reported = [], 0, 0
    with tempfile.TemporaryDirectory() as home:
        for step, event in enumerate(events):
            quota = Quota(Path(home), "towns")
            clock.skip(1)
            with quota.turn():
                if event == "send" and quota.left(limit):
                    own.append(str(step))
                    quota.claim(own[-1])
                if event == "error" and own:
                    quota.release(own.pop())
                if event in ("report", "error"):
                    quota.report(time.time(), len(own) + teammates, max(0, 6 - len(own) - teammates))
                    reported = teammates
            teammates += event == "teammate"
            if event == "midnight":
                clock.skip_to_midnight(1)
                own, teammates, reported = [], 0, 0
            assert quota.left(limit) == max(0, limit - len(own) - reported)


def test_counts_asked_for_before_midnight_do_not_close_the_new_day(tmp_path, clock):
    quota, asked_at = Quota(tmp_path, "towns"), time.time()
    clock.skip_to_midnight(1)
    with quota.turn():
        quota.report(asked_at, 5, 0)
    assert quota.left(5) == 5 and quota.report_age() == DAY


def test_a_host_that_counts_late_or_allows_less_is_allowed_for(tmp_path, clock):
    quota = Quota(tmp_path, "towns")
    with quota.turn():
        quota.claim("pending")
        clock.skip(1)
        quota.report(time.time(), 0, 2)
    assert quota.left(5) == 1 and Quota(tmp_path, "other").left(5) == 5
