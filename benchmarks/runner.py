"""Runs this checkout's autokg for a benchmark: an empty home, no starter cases, none of the caller's settings."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

AUTOKG = Path(__file__).resolve().parent.parent / "autokg.sh"
# Where a benchmark's workspace has its own case base.
AUTOKG_HOME = ".home/.local/share/autokg"
# What it takes to find packages and pretrained models, in a cache or on the network.
_PASSED_ON = ("HF_HOME", "HF_HUB_", "HF_ENDPOINT", "SSL_CERT_", "REQUESTS_CA_BUNDLE", "PIP_", "UV_", "AUTOKG_DOWNLOADS",
              "AUTOKG_SANDBOX")  # fmt: skip


@dataclass
class Ran:
    code: int
    seconds: float
    output: str


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def environment(folder: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)},
        "PATH": os.environ["PATH"],
        "HOME": str(folder / ".home"),
        "LANG": "C.UTF-8",
        "CBR_DISABLE_STARTER": "1",
        "AUTOKG_PYTHON": sys.executable,
    }


def timed(command: list[str], folder: Path, **variables: str) -> Ran:
    env, began = environment(folder) | variables, time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return Ran(done.returncode, time.perf_counter() - began, done.stdout)


def autokg(folder: Path, *arguments: object, codes: tuple[int, ...] = (0,), starter: bool = False) -> Ran:
    ran = timed([str(AUTOKG), *map(str, arguments)], folder, CBR_DISABLE_STARTER=str(int(not starter)))
    if ran.code not in codes:
        raise RuntimeError(f"autokg {arguments[0]} exited with {ran.code}:\n{ran.output}")
    return ran


def with_peak(work: Callable[[], T], probe: Callable[[], int]) -> tuple[T, int]:
    """The result of `work`, and the highest value of `probe` while it ran."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            began = time.perf_counter()
            peak = max(peak, probe())
            # Reading PSS walks every page, and must not take much of a core.
            wait([running], max(0.05, 5 * (time.perf_counter() - began)))
    return running.result(), peak


def judged(competition: Path, workspace: Path, submission: str = "submissions/best.csv") -> dict[str, Any]:
    """The verdict of the folder's judge.py on the workspace's entry."""
    judge = [sys.executable, str(competition.parent / "judge.py"), str(competition), submission]
    return json.loads(timed(judge, workspace).output.splitlines()[-1])
