"""Usage: autokg --reset-rate-limit

Forgets this hour's agent calls, and has a run that is waiting try again now.

Examples:
  autokg --reset-rate-limit      once you have logged in again
"""

from autokg.base import hourly_calls
from autokg.base.workspace import Workspace
from autokg.cli import grammar


def main(_: grammar.Arguments) -> None:
    grammar.refuse_agents("reset the rate limit")
    hourly_calls.reset(workspace := Workspace.find())
    (workspace.state / ".wake").touch()
    print("This hour's calls are forgotten. A run that is waiting tries again now.")
