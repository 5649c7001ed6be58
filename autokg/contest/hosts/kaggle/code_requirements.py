"""What a code competition allows its notebook. Kaggle's API gives none of it, so it is read from the overview."""

import re
from contextlib import suppress
from dataclasses import dataclass

from autokg.base.config import Kaggle
from autokg.base.text import decode
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle

# Two T4 cards. Kaggle's old default, the P100, cannot run current builds of torch.
GPU = "NvidiaTeslaT4"
CORES, GPUS, MEMORY = 4, 2, 29 << 30

_USUAL_SECONDS = 9 * 3600
_LONGEST_OVERVIEW = 300_000
_IS_CODE = re.compile(
    r"this is an? (?:[\w-]+ ){0,2}(?:code|kernels?[- ]only|notebooks?[- ]only) competition"
    r"|submissions? (?:to this competition )?must be made (?:through|via|from) (?:kaggle )?(?:notebook|kernel)"
)
_LIMIT = re.compile(
    r"\b(cpu|gpu)(?: (?:or|and|/) (cpu|gpu))? (?:notebook|kernel)s?:? ?(?:<=?|≤|&lt;=?) ?(\d{1,4}(?:\.\d+)?) ?(h|min)"
)
_NO_GPU = re.compile(r"\bgpus?(?: notebooks?| kernels?)?(?: submissions)? (?:are|is) (?:disabled|not (?:allowed|supp))")
_COUNT = r"(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)(?: ?(k\b|thousand|m\b|million))?(?![\d%.,]*%)"
_ABOUT = r"(?:about|roughly|approximately|approx\.|around|up to|over|~) ?"
_HIDDEN = r"(?:hidden|unseen|full|actual|private|complete) test(?: ?(?:set|data(?:set)?))"
_NO_UNIT_OF_ROWS = r"(?! ?(?:[gm]b|percent|times|x\b|hours|days|weeks|months|years|seconds|minutes))"
_TEST_ROWS = (
    re.compile(
        rf"{_HIDDEN} (?:will )?(?:contains?|comprises?|ha(?:s|ve)|includes?|consists? of|is|of) (?:{_ABOUT})?"
        rf"(?>{_COUNT}){_NO_UNIT_OF_ROWS}"
    ),
    re.compile(rf"(?:{_ABOUT}|expect )(?>{_COUNT}){_NO_UNIT_OF_ROWS} (?:[\w-]+ ){{1,3}}in the (?:{_HIDDEN}|test set)"),
)


@dataclass(frozen=True)
class CodeRequirements:
    # The longest run on the hidden test set. 0 where GPUs are not allowed.
    cpu_seconds: float
    gpu_seconds: float
    test_rows: int
    # False where the usual figure, or the number of train rows, stands in.
    is_limit_known: bool
    are_rows_known: bool

    def seconds(self, accelerator: str | None) -> float:
        return self.gpu_seconds if accelerator else self.cpu_seconds


def of(workspace: Workspace, competition: Competition, settings: Kaggle) -> CodeRequirements | None:
    """None where the entry is a file. Kaggle's own word on that beats the overview's."""
    text = ""
    with suppress(OSError), (workspace.research / "overview.md").open("rb") as page:
        text = decode(page.read(_LONGEST_OVERVIEW))
    text = " ".join(re.sub(r"[*_`\\]|</?\w{1,10}>", "", text.lower()).split())
    is_code = kaggle.runs_code(competition) if kaggle.is_host_of(competition) else _IS_CODE.search(text)
    if not is_code:
        return None
    limits = _limits(text)
    usual = min(limits.values(), default=_USUAL_SECONDS)
    cpu, gpu = (60 * (settings.notebook_minutes or 0) or limits.get(kind, usual) for kind in ("cpu", "gpu"))
    rows = settings.hidden_test_rows or _test_rows(text)
    return CodeRequirements(
        cpu, 0 if _NO_GPU.search(text) else gpu, max(rows or competition.train_rows, competition.test_rows),
        bool(limits or settings.notebook_minutes), bool(rows),
    )  # fmt: skip


def _limits(text: str) -> dict[str, float]:
    """Where a later phase has another limit, the shorter holds."""
    found: dict[str, float] = {}
    for first, second, number, unit in _LIMIT.findall(text):
        for kind in filter(None, (first, second) if float(number) else ()):
            seconds = float(number) * (3600 if unit == "h" else 60)
            found[kind] = min(seconds, found.get(kind, seconds))
    return found


def _test_rows(text: str) -> int:
    scales = {"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
    counts = (pair for pattern in _TEST_ROWS for pair in pattern.findall(text))
    return round(
        max((min(float(number.replace(",", "")) * scales[scale], 1e12) for number, scale in counts), default=0)
    )
