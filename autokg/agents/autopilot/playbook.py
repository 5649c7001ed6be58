"""The moves that autopilot has planned, kept in .autokg/autopilot.json so that later ones can build on them."""

from contextlib import suppress
from dataclasses import asdict

from autokg.agents.autopilot.layout_moves import LAYOUT_MOVES
from autokg.agents.autopilot.moves import MOVES, ONLINE
from autokg.agents.autopilot.recipe import Move
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace


class Playbook:
    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.state / "autopilot.json"
        self.saved: dict[str, Move] = {}
        # The last round that autopilot planned, and the moves in it that the user had asked for.
        self.round = -1
        self.requested: list[str] = []
        # Without the file, only the refinements and trials so far are forgotten.
        with suppress(UserError, KeyError, TypeError, AttributeError):
            content = statefile.read(self._path)
            self.saved = {one["name"]: _move(one) for one in content["moves"]}
            self.round, self.requested = content["round"], content["requested"]
        tables = (MOVES, [ONLINE], *LAYOUT_MOVES.values())
        self.moves = {move.name: move for table in tables for move in table} | self.saved

    def add(self, moves: list[Move]) -> None:
        self.saved |= {move.name: move for move in moves}
        self.moves |= self.saved
        records = [{key: one for key, one in asdict(move).items() if key != "suits"} for move in self.saved.values()]
        statefile.write(self._path, {"round": self.round, "requested": self.requested, "moves": records}, compact=True)


def _move(record: Json) -> Move:
    def as_made(values: Json) -> Json:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

    return Move(**as_made(record | {"arguments": as_made(record["arguments"])}))
