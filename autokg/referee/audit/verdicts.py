"""How an audit ends, other than by passing."""


class Rejected(Exception):
    """Its text tells the agent what was wrong, and what to do instead."""


class Postponed(Exception):
    """There is no time for it now, or an experiment that it builds on has not been audited."""
