"""Finds what must be visible for programs to run, and what must not be: the system, Python, caches and logins."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from autokg.base import kaggle_login
from autokg.base.backup import Backup
from autokg.base.home import cache, hub_cache
from autokg.base.workspace import home, shipped

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /opt /sys /nix /snap /gnu/store \
/run/current-system /run/opengl-driver /var/lib/ca-certificates /var/cache/fontconfig /home/linuxbrew/.linuxbrew"
# The variables that name libraries and certificates.
_NAMING = "LD_LIBRARY_PATH CUDA_HOME CUDA_PATH SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
NODE_EXTRA_CA_CERTS"
_SCRATCH = "TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR HF_HOME \
NUMBA_CACHE_DIR MPLCONFIGDIR TRITON_CACHE_DIR JOBLIB_TEMP_FOLDER"
# Root can read these whatever its capabilities, since it owns them.
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private"
# With more links than this at the top of data/raw, their folder is shown in place of each.
_MAX_LINKED_FILES = 200
# A folder is searched this far for a link, since an unpacked archive leaves plain files among them.
_SEARCHED_ENTRIES = 20


def system() -> list[Path]:
    """The system, Python and autokg. Of a checkout only the code is shown, since workspaces are often made in one."""
    packages = Path(__file__).resolve().parents[2]
    own = [packages / "autokg", packages / "cbr", *map(shipped, ("prompts", "templates", "lib", "VERSION"))]
    python = map(Path, filter(None, (sys.prefix, sys.base_prefix, sys.executable, *sys.path)))
    user = Path.home()
    programs = [path for path in _named("PATH") if path.name == "bin" and not path.is_relative_to(user)]
    checkout = [packages] if shipped("lib").parent == packages else []
    wide = {*checkout, user, *user.parents, Path.cwd(), *scratch_folders()}
    return [
        *map(Path, _SYSTEM.split()),
        *own,
        *(one for one in (*python, *programs, *_named(_NAMING)) if one not in wide),
    ]


def scratch_folders() -> list[Path]:
    """Where programs expect to be able to write."""
    # These are often links to a larger disk, and then lie outside the home folder.
    caches = [path for path in (cache(""), cache("huggingface")) if path.is_symlink()]
    return [Path("/tmp"), Path("/var/tmp"), *_named(_SCRATCH), Path.home(), *caches]


def model_caches() -> list[Path]:
    """Hugging Face keeps its token beside its hub/, and not in it."""
    return [hub_cache(), Path(os.environ.get("TORCH_HOME") or cache("torch")).expanduser()]


def secrets() -> list[Path]:
    """What stays hidden even inside a folder that is shown."""
    workspaces = filter(None, (Backup(folder).owner for folder in (home() / "safe").glob("*")))
    system_secrets = map(Path, _SYSTEM_SECRETS.split() if os.geteuid() == 0 else ())
    return [home(), *kaggle_login.places(), Path.home() / ".ssh", *system_secrets, *workspaces]


def linked_data(raw: Path) -> list[Path]:
    """What `init --link` points to. The answers may lie beside it, so the download is not shown as a whole."""
    entries = list(islice(raw.glob("*"), _MAX_LINKED_FILES + 1))
    found = [target for entry in entries for target in _originals(entry)]
    return list({one.parent for one in found}) if len(entries) > _MAX_LINKED_FILES else found


def installation(program: str, search_path: str | None = None) -> Iterator[Path]:
    """A program, the files that were installed with it, and the same for its interpreter."""
    if not (found := shutil.which(program, path=search_path)):
        return
    yield from _with_neighbours(Path(found).absolute())
    with suppress(OSError, IndexError), open(found, "rb") as file:
        if (line := file.readline(300)).startswith(b"#!"):
            words = [os.fsdecode(word) for word in line[2:].split() if not word.startswith(b"-")]
            if interpreter := shutil.which(words[words[0].endswith("/env")], path=search_path):
                yield from _with_neighbours(Path(interpreter).absolute())


def _with_neighbours(program: Path) -> Iterator[Path]:
    yield program
    for path in (program, program.resolve()):
        prefix, modules = path.parent.parent, [one for one in path.parents if one.name == "node_modules"]
        is_prefix = path.parent.name == "shims" or (path.parent.name == "bin" and (prefix / "lib").is_dir())
        if modules:
            yield modules[-1]
        elif is_prefix and not (Path.home() / ".local").is_relative_to(prefix):
            yield prefix


def _originals(entry: Path) -> Iterator[Path]:
    """What a link points to. For a folder of links, the folder of their targets, going by the first one."""
    if entry.is_symlink():
        yield entry.parent / entry.readlink()
        return
    with suppress(OSError), os.scandir(entry) as inner:
        for child in islice(inner, _SEARCHED_ENTRIES):
            for target in _originals(Path(child)) if child.is_symlink() or child.is_dir() else ():
                if child.is_symlink() or (target.parent.name, target.name) == (entry.name, child.name):
                    yield target.parent
                    return
                yield target


def _named(variables: str) -> list[Path]:
    values = (os.environ.get(name, "") for name in variables.split())
    return [Path(one) for value in values for one in value.split(os.pathsep) if os.path.isabs(one) and one != "/"]
