"""Reads or writes one state file for Bash, which can neither flush a file to the disk nor find its safe copy.

python -m autokg.base.scribe read|write FILE
"""

import sys
from contextlib import suppress
from pathlib import Path

from autokg.base import backup, statefile
from autokg.base.errors import reported


def main(verb: str, path: Path) -> None:
    if verb == "write":
        with statefile.replacing(path) as draft:
            draft.write_bytes(sys.stdin.buffer.read())
    else:
        path = backup.stand_in(path) or path
        statefile.refuse_newer(path)
        with suppress(FileNotFoundError):
            sys.stdout.buffer.write(path.read_bytes())


if __name__ == "__main__":
    with reported():
        main(sys.argv[1], Path(sys.argv[2]))
