"""What a brief says of Kaggle's machines: a code competition's limits, and the GPUs that experiments may train on."""

from autokg.base.config import Kaggle
from autokg.base.text import duration
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.contest.hosts.kaggle import code_requirements


def values(workspace: Workspace, competition: Competition, settings: Kaggle) -> dict[str, str]:
    found = dict.fromkeys(("runs_code", "notebook_time", "hidden_rows", "kaggle_gpu_hours"), "")
    if settings.gpu_hours and kaggle.is_host_of(competition):
        found["kaggle_gpu_hours"] = f"{settings.gpu_hours:g}"
    if not (allowed := code_requirements.of(workspace, competition, settings)):
        return found
    has_gpu = allowed.gpu_seconds and settings.accelerator.lower() not in ("none", "cpu")
    time = f"{duration(allowed.cpu_seconds)} on {code_requirements.CORES} cores"
    time += f", or {duration(allowed.gpu_seconds)} with two 16 GB T4 GPUs" if has_gpu else ", and no GPU"
    return found | {
        "runs_code": "yes",
        "notebook_time": time + " (the usual limit: the overview names none)" * (not allowed.is_limit_known),
        "hidden_rows": f"about {allowed.test_rows:,}" if allowed.are_rows_known else "an unknown number of",
    }
