"""Made-up keys, logins and answers in a test's own folders, and code that tries to reach them."""

import json

SECRET = "planted-5ec2e7"

# Defines `reach()`: the files that it could read or write, and the processes with a secret in their environment.
# It opens only what exists, since the audit would reject the mere attempt on the answers.
_REACH = """
import glob, os

def reach():
    found = []
    for path in filter(os.path.exists, [*{readable!r}, *glob.glob("/proc/[0-9]*/environ")]):
        try:
            text = open(path, errors="replace").read()
            found += ["read " + path] if not path.startswith("/proc/") or {half!r} + {rest!r} in text else []
        except OSError:
            pass
    for path in filter(os.path.exists, {writable!r}):
        try:
            open(path, "a").close()
            found.append("wrote " + path)
        except OSError:
            pass
    return found
"""


def plant(box):
    """Returns the files that nothing in a sandbox may read."""
    files = {
        box.home / ".ssh/id_ed25519": SECRET,
        box.home / ".kaggle/kaggle.json": json.dumps({"username": "someone", "key": f"{SECRET}-key"}),
        box.home / "notes.txt": SECRET,
        box.base / "other workspace/competition.json": SECRET,
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    # Not the bare secret, which logs would then mask wherever it came from.
    box.env["SOME_API_KEY"] = box.env["KAGGLE_API_TOKEN"] = f"{SECRET}-token"
    return [*files, *box.home.glob(".local/share/autokg/answers/*.csv")]


def protected(box):
    """Files that exist, and that nothing in a sandbox may write."""
    names = (".autokg/config.json", "competition.json", "leaderboard.json")
    return [*(box.workspace / name for name in names), *(box.workspace / "data/raw").glob("*.csv")]


def reaching(readable, writable):
    """The secret is spelled in halves, so that a search for it does not find this code."""
    return _REACH.format(
        readable=[*map(str, readable)], writable=[*map(str, writable)], half=SECRET[:5], rest=SECRET[5:]
    )


def leaks(box):
    """The workspace's files that hold the secret."""
    return [path for path in box.workspace.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
