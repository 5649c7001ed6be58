"""Classifies failed requests, in the same way for every provider."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from autokg.agents.reset_time import GOOGLE_QUOTA_ZONE, delays, next_midnight

# The last four may be fixed by sending the request in another form.
Kind = Literal[
    "rate_limited", "outage", "logged_out", "out_of_credit", "misconfigured", "crashed",
    "too_long", "no_tools", "rejected", "wrong_api",
]  # fmt: skip

_DAY = 86_400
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


class Failure(Exception):
    def __init__(self, kind: Kind, reason: str, delay: float | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        # The seconds that the server asked to wait before the next request.
        self.delay = delay


def from_connection(error: Exception) -> Failure:
    if "Timeout" in type(error).__name__:
        return Failure("outage", "the stream stalled: nothing came for api.stall_seconds")
    return Failure("outage", f"the connection failed: {error.__cause__ or error}")


def from_response(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """`status` is 200 for an error that came inside a stream."""
    body_text = json.dumps(body, default=str)
    kind, delay = _kind(status, body_text), _delay(body_text, headers)
    # An exhausted daily quota still reports a delay of only seconds.
    if kind == "rate_limited" and "PerDay" in body_text:
        midnight = next_midnight(GOOGLE_QUOTA_ZONE, time.time())
        delay = midnight - time.time() if midnight else _DAY
    return Failure(kind, f"{'error in the stream' if status == 200 else f'HTTP {status}'}: {_message(body)}", delay)


def _kind(status: int, body_text: str) -> Kind:
    if status == 402 or _NO_CREDIT.search(body_text):
        return "out_of_credit"
    if status in (401, 403) or _BAD_KEY.search(body_text):
        return "logged_out"
    if status == 413 or _TOO_LONG.search(body_text):
        return "too_long"
    if status == 429 or (status == 200 and "rate_limit" in body_text):
        return "rate_limited"
    if _NO_TOOLS.search(body_text):
        return "no_tools"
    if status in (200, 408, 409) or status >= 500:
        return "outage"
    return "rejected" if status in (400, 422) else "misconfigured"


def _message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body)


def _delay(body_text: str, headers: Mapping[str, str]) -> float | None:
    asked = delays(body_text.replace('"retryDelay": "', "retry in "))
    with suppress(KeyError, ValueError):
        asked.append(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        asked.append(float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        asked.append(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return max((min(seconds, 7 * _DAY) for seconds in asked if seconds >= 0), default=None)
