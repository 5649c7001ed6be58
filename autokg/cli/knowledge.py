import argparse

from autokg.cli import cases
from cbr import cli


def parser() -> argparse.ArgumentParser:
    return cli.subcommands(cases.parser())["knowledge"]


def main(arguments: list[str]) -> None:
    cases.main(["knowledge", *arguments], prog="autokg")
