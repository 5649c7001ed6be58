"""Tells what a failed request means, the same way for every provider."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

# The last three may be mended by sending the request in another form.
Kind = Literal[
    "rate_limited", "outage", "logged_out", "out_of_credit", "misconfigured", "crashed",
    "too_long", "no_tools", "rejected",
]  # fmt: skip

_DAY = 86_400
# Google's daily quotas begin at midnight Pacific time, which is this long after midnight UTC, or an hour less.
_QUOTA_DAY_STARTS = 8 * 3600
_NO_CREDIT = re.compile(r"credit balance|insufficient_quota|billing_error|credits are depleted|API usage limits", re.I)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)", re.I)
_TOO_LONG = re.compile(
    r"prompt is too long|context[ _](length|size|window|limit)|exceeds the maximum number of tokens|request too large",
    re.I,
)
_NO_TOOLS = re.compile(
    r"(function calling|developer instruction|json mode) is not enabled|does not support tools|--jinja"
    r"|enable-auto-tool-choice|support tool use|system role not supported|(parsing|parse) tool call|tool_use_failed",
    re.I,
)
_DELAY_IN_WORDS = re.compile(r'(?:"retryDelay": "|(?:try again|retry) in )((?:\d+(?:\.\d+)?(?:ms|h|m|s))+)', re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Failure(Exception):
    def __init__(self, kind: Kind, reason: str, delay: float | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        # How many seconds the server asked for before the next request.
        self.delay = delay


def from_connection(error: Exception) -> Failure:
    if "Timeout" in type(error).__name__:
        return Failure("outage", "the stream stalled: nothing came for api.stall_seconds")
    return Failure("outage", f"the connection failed: {error.__cause__ or error}")


def from_response(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """`status` is 200 for an error that came inside a stream."""
    whole = json.dumps(body, default=str)
    kind, delay = _kind(status, whole), _delay(whole, headers)
    # A spent daily quota still comes with a delay of seconds.
    if kind == "rate_limited" and "PerDay" in whole:
        delay = _DAY - (time.time() - _QUOTA_DAY_STARTS) % _DAY
    return Failure(kind, f"{'error in the stream' if status == 200 else f'HTTP {status}'}: {_message(body)}", delay)


def _kind(status: int, whole: str) -> Kind:
    if status == 402 or _NO_CREDIT.search(whole):
        return "out_of_credit"
    if status in (401, 403) or _BAD_KEY.search(whole):
        return "logged_out"
    if status == 413 or _TOO_LONG.search(whole):
        return "too_long"
    if status == 429 or (status == 200 and "rate_limit" in whole):
        return "rate_limited"
    if _NO_TOOLS.search(whole):
        return "no_tools"
    if status in (200, 408, 409) or status >= 500:
        return "outage"
    return "rejected" if status in (400, 422) else "misconfigured"


def _message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body)


def _delay(whole: str, headers: Mapping[str, str]) -> float | None:
    asked = []
    with suppress(KeyError, ValueError):
        asked.append(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        asked.append(float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        asked.append(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    for words in _DELAY_IN_WORDS.findall(whole):
        parts = re.findall(r"([\d.]+)(ms|h|m|s)", words.lower())
        asked.append(sum(float(number) * _SECONDS[unit] for number, unit in parts))
    return max((min(seconds, 7 * _DAY) for seconds in asked if seconds >= 0), default=None)
