"""How much free disk space a run needs."""

import errno
import os

MEGABYTE = 1 << 20
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_LEAST_MEGABYTES = 200


def least_free() -> int:
    given = os.environ.get("AUTOKG_MIN_FREE_MB", "")
    return MEGABYTE * (int(given) if given.isdecimal() else _LEAST_MEGABYTES)


def wait_cause(shortage: str) -> str:
    return f"low disk: {shortage}. Make room, for example with `autokg clean`"
