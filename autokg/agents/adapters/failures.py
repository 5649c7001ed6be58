"""Classifies a failure from a program's own error report. Never pass it text that an agent wrote or read."""

import re

from autokg.agents.contract import OutcomeKind

# The first match wins: a limit's message often mentions billing, and an outage's the model.
_PATTERNS: list[tuple[OutcomeKind, str]] = [
    ("rate_limited", r"hit your [\w -]{0,30}limit|usage limit|daily quota"),
    ("out_of_credit", r"credit balance|insufficient_quota|quota exceeded\. check|out of credits|credits are depleted"),
    ("out_of_credit", r"spend cap|with your ChatGPT plan, upgrade"),
    ("logged_out", r"not logged in|(invalid|incorrect) api key|api key (not valid|expired)|authentication required"),
    ("logged_out", r"(sign|log) in again|refresh token|invalid_grant|IneligibleTierError"),
    ("misconfigured", r"model_not_found|(unknown|invalid|cannot use this) model|requires a newer version"),
    ("misconfigured", r"model.{0,100}(not found|does not exist|is not supported)"),
    ("misconfigured", r"(unknown|unexpected) (option|argument)|error loading config|binary not installed"),
    ("rate_limited", r"rate.?limit|too many requests|resource.exhausted|exhausted your|suggested retry"),
    ("outage", r"overloaded|at capacity|high demand|service unavailable|\[unavailable\]|stream disconnected"),
    ("outage", r"ECONN|ENOTFOUND|ETIMEDOUT|EAI_AGAIN|fetch failed|error sending request|connection (failed|error)"),
]
_STATUS = re.compile(r"(?:status|code|error)\"?:? ?\(?([45]\d\d)\b", re.IGNORECASE)
_BY_STATUS: dict[int, OutcomeKind] = {
    401: "logged_out", 402: "out_of_credit", 403: "logged_out", 404: "misconfigured", 408: "outage",
    429: "rate_limited",
}  # fmt: skip


def kind_of(message: str, status: int | None = None) -> OutcomeKind:
    """Classify an error message. `status` is the HTTP status, if the program reports it separately."""
    for kind, pattern in _PATTERNS:
        if re.search(pattern, message, re.IGNORECASE):
            return kind
    if not status and (found := _STATUS.search(message)):
        status = int(found[1])
    return "outage" if status and status >= 500 else _BY_STATUS.get(status or 0, "crashed")
