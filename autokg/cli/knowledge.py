"""autokg knowledge"""

from autokg.cli import cases


def main(arguments: list[str]) -> None:
    cases.main(["knowledge", *arguments], prog="autokg")
