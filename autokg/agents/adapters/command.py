"""Any program as an agent: `agent.command`, judged by its exit code."""

from autokg.agents.contract import Adapter, Launch
from autokg.base.errors import UserError


class Command(Adapter):
    def launch(self) -> Launch:
        argv = self.request.config.agent.command
        if not argv:
            raise UserError(
                "the agent is `command`, but agent.command is not set.",
                'Set it in .autokg/config.json to an argument list, such as ["./my-agent.sh"].',
            )
        return Launch(argv, {"AUTOKG_MODEL": self.request.model or ""})


ADAPTER = Command
