"""How an audit ends, other than by passing."""

from autokg.base.errors import UserError


class Rejected(Exception):
    """The message tells the agent what was wrong, and what to do instead."""


class Postponed(UserError):
    """The audit cannot be finished now, so the score stays provisional."""


class Starved(Exception):
    """A replay ran out of time or memory while other jobs may have been running, and must be repeated alone."""
