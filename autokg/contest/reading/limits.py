"""The most that autokg takes in. Each limit lies above what competitions bring, and docs/files.md lists them."""

from autokg.base import machine
from autokg.base.errors import UserError
from autokg.base.text import size

NESTED_ARCHIVES = 5
NESTED_FOLDERS = 64
ARCHIVED_FILES = 5_000_000
# An archive, with those inside it, may unpack to this many times its size, and to this many bytes more.
EXPANSION = 500
FREE_EXPANSION = 1 << 30
COLUMNS = 100_000
ROW_BYTES = 32 << 20
CLASSES = 20_000
# One experiment's probabilities, for every class and row, are held at once.
PROBABILITIES = 1_000_000_000
SPEC_BYTES = 2 << 20
# No limit: from this many columns on, they are handled together where they can be.
WIDE = 300


def is_wide(rows: int, columns: int) -> bool:
    """Whether the time goes into calls for each column, rather than into cells."""
    return columns >= WIDE and rows <= 100 * columns


def require_columns(name: str, count: int) -> None:
    if count > COLUMNS:
        raise UserError(
            f"{name} has {count:,} columns, and the limit is {COLUMNS:,}.",
            "Check that its line ends are intact, or keep the wide part in a file that experiments open themselves.",
        )


def require_memory(name: str, least_bytes: int) -> None:
    if least_bytes > (memory := machine.memory()):
        raise UserError(
            f"{name} needs at least {size(least_bytes)} of memory, and this machine has {size(memory)}.",
            "Use a part of its rows, or a larger machine.",
        )


def require_classes(target: str, classes: int, rows: int) -> None:
    if classes > CLASSES or classes * rows > PROBABILITIES:
        raise UserError(
            f"{target} has {classes:,} classes in {rows:,} rows. The limits are {CLASSES:,} classes, and "
            f"{PROBABILITIES:,} for classes times rows.",
            "Check --target, or merge the rarest classes into one.",
        )
