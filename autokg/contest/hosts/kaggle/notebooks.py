"""A private notebook on Kaggle: pushing it, and reading its state, its log and its output files."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any, Literal

from kagglesdk.kernels.types import kernels_api_service as wire

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest.hosts import Refused, Unreachable
from autokg.contest.hosts.kaggle.client import Client, Denied, translated

_OUTPUT_PAGES = 20
_ERROR_LINE = re.compile(r"(?m)^(?:error: |\w+(?:Error|Exception)\b).*")
# The launcher ends with this, below the real reason.
_NO_REASON = "the reason is above"


class NoQuota(Refused):
    """The week's GPU hours are used up."""


class NoSession(Unreachable):
    """As many notebooks are running as Kaggle allows at once."""


@dataclass
class State:
    # `absent` where Kaggle shows no run of it.
    status: Literal["absent", "queued", "running", "complete", "failed"]
    reason: str = ""


@dataclass
class Output:
    log: str
    # How long it ran, by its log. None where that is empty.
    seconds: float | None
    # Each file's signed URL.
    files: dict[str, str]

    @property
    def error(self) -> str:
        """The last line of the log that names one."""
        lines = _ERROR_LINE.findall(re.sub(r"\x1b\[[\d;]*m", "", self.log))
        return one_line(next((line for line in lines[::-1] if _NO_REASON not in line), ""), 300)


@dataclass
class GpuQuota:
    seconds_left: float
    renewed_at: float


def gpu_quota(client: Client) -> GpuQuota | None:
    """None where Kaggle gives no figures."""
    with suppress(Refused):
        found = client.call("kernels.get_accelerator_quota_statistics", wire.ApiGetAcceleratorQuotaStatisticsRequest)
        if (quota := found.gpu_quota) and quota.total_time_allowed and found.quota_refresh_time:
            taken = sum(one.total_seconds() for one in (quota.time_used, quota.time_reserved) if one)
            renewed_at = found.quota_refresh_time.replace(tzinfo=UTC).timestamp()
            return GpuQuota(quota.total_time_allowed.total_seconds() - taken, renewed_at)
    return None


class Notebook:
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name
        self._owner = client.username()
        self.ref = f"{self._owner}/{name}"
        self.link = f"https://www.kaggle.com/code/{self.ref}"

    def push(
        self, code: Path, competition: str, datasets: list[str], accelerator: str | None, seconds: int | None = None
    ) -> int:
        """Starts a run with the internet off, which Kaggle stops after `seconds`. Returns its version."""
        is_notebook, text = code.suffix == ".ipynb", code.read_text(encoding="utf-8")
        # Asked only for "a GPU", Kaggle may give its old default card.
        optional = {"machine_shape": accelerator, "session_timeout_seconds": seconds}
        with _telling_refusals_apart():
            saved = self._client.call(
                "kernels.save_kernel", wire.ApiSaveKernelRequest,
                slug=self.ref, new_title=self._name.replace("-", " "),
                text=_with_joined_sources(text) if is_notebook else text,
                language="python", kernel_type="notebook" if is_notebook else "script",
                is_private=True, enable_internet=False, enable_tpu=False,
                enable_gpu=bool(accelerator and not accelerator.lower().startswith("tpu")),
                competition_data_sources=[competition], dataset_data_sources=datasets,
                **{name: value for name, value in optional.items() if value},
            )  # fmt: skip
            if saved.error:
                raise Refused(f"Kaggle refused the notebook: {one_line(saved.error, 400)}")
        if invalid := [*(saved.invalid_competition_sources or []), *(saved.invalid_dataset_sources or [])]:
            raise Refused(f"Kaggle would not attach {listing(invalid)} to the notebook.")
        return saved.version_number or 1

    def version(self) -> int:
        known = self._call("get_kernel", wire.ApiGetKernelRequest).metadata
        return (known and known.current_version_number) or 1

    def state(self) -> State:
        try:
            found = self._call("get_kernel_session_status", wire.ApiGetKernelSessionStatusRequest)
        except Denied:
            return State("absent")
        match name := found.status.name:
            case "NEW_SCRIPT":
                return State("absent")
            case "QUEUED":
                return State("queued")
            case "RUNNING":
                return State("running")
            case "COMPLETE":
                return State("complete")
        return State("failed", one_line(found.failure_message, 400) or "it was cancelled" * name.startswith("CANCEL"))

    def output(self) -> Output:
        """Of a run that has ended."""
        log, files, token = "", dict[str, str](), ""
        with suppress(Denied):
            for _ in range(_OUTPUT_PAGES):
                request = wire.ApiListKernelSessionOutputRequest
                page = self._call("list_kernel_session_output", request, page_size=100, page_token=token)
                log, token = log or page.log, page.next_page_token
                files |= {one.file_name: one.url for one in page.files or []}
                if not token:
                    break
        with suppress(ValueError, TypeError, KeyError):
            events = json.loads(log)
            return Output("".join(one["data"] for one in events), max(float(one["time"]) for one in events), files)
        return Output("" if log == "[]" else log, None, files)

    def why_it_failed(self, state: State) -> str:
        """Kaggle often gives no reason, and the log does."""
        reasons = [state.reason]
        with suppress(UserError):
            reasons.append(self.output().error)
        said = "; ".join(reason.rstrip(".") for reason in reasons if reason) or "it gave no reason"
        return f"the notebook failed on Kaggle: {said}. Its log: {self.link}"

    def download(self, address: str, path: Path) -> None:
        try:
            with translated(), closing(self._client.storage.get(address, stream=True)) as response:
                response.raise_for_status()
                with statefile.replacing(path) as draft, draft.open("wb") as file:
                    file.writelines(response.iter_content(1 << 16))
        except UserError as error:
            # Whatever the error, a new signed URL may work.
            raise Unreachable(f"the download of its output failed: {error.cause}", "Try again later.") from None

    def _call(self, method: str, request_type: type, **fields: Any) -> Any:
        return self._client.call(
            f"kernels.{method}", request_type, user_name=self._owner, kernel_slug=self._name, **fields
        )


@contextmanager
def _telling_refusals_apart() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if "session count" in refusal.cause.lower():
            raise NoSession(f"Kaggle has no room for the notebook yet. {refusal.cause}") from None
        if re.search(r"[gt]pu quota", refusal.cause, re.IGNORECASE):
            raise NoQuota(refusal.cause) from None
        raise


def _with_joined_sources(text: str) -> str:
    """The format allows a cell to be a list of lines, but Kaggle wants one string."""
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(notebook)
