"""Parses the time at which a rate limit resets from an error message."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

# Google's daily quotas reset at midnight in this zone.
GOOGLE_QUOTA_ZONE = "America/Los_Angeles"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|d|h|m|s)[a-z]*,? ?(?:and )?", re.IGNORECASE)
_DELAY = re.compile(rf"(?:retry|try again|resets?) (?:after|in) ((?:{_SPAN.pattern})+)", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:resets|try again)(?: at| on)? "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>am|pm)(?: \((?P<zone>[\w/+-]{1,40})\))?",
    re.IGNORECASE,
)
_DATE = re.compile(r"ends on (\d\d?)/(\d\d?)/(\d{4})")
# A clock time that has only just passed is today's, not tomorrow's.
_JUST_PASSED = timedelta(minutes=5)


def reset_time(message: str, now: float) -> float | None:
    """Seconds since the epoch, or None if the message names no time. A time with no zone is this machine's."""
    with suppress(ValueError, OverflowError, OSError, KeyError):
        if seconds := delays(message):
            return now + seconds[0]
        if found := _CLOCK.search(message):
            return _next_occurrence(found, now)
        if found := _DATE.search(message):
            return datetime(int(found[3]), int(found[1]), int(found[2])).timestamp()
    return None


def delays(message: str) -> list[float]:
    """The seconds in each phrase such as "try again in 1m30s"."""
    spans = (_SPAN.findall(found[1]) for found in _DELAY.finditer(message))
    return [sum(float(number) * _UNITS[unit.lower()] for number, unit in parts) for parts in spans]


def next_midnight(zone: str, now: float) -> float | None:
    try:
        today = datetime.fromtimestamp(now, ZoneInfo(zone))
    except KeyError:
        return None
    return (today.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)).timestamp()


def _next_occurrence(found: re.Match[str], now: float) -> float:
    zone: tzinfo | None = ZoneInfo(found["zone"]) if found["zone"] else None
    present = datetime.fromtimestamp(now, zone)
    hour = int(found["hour"]) % 12 + (12 if found["half"].lower() == "pm" else 0)
    moment = present.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or present.year + (month < present.month - 1))
        moment = moment.replace(year=year, month=month, day=int(found["day"]))
    elif moment < present - _JUST_PASSED:
        moment += timedelta(days=1)
    # The message drops the seconds, so the limit may last to the end of that minute.
    return moment.timestamp() + 60
