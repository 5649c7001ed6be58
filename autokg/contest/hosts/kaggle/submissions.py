"""The host protocol, on Kaggle's competition service."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kagglesdk.competitions.types import competition_api_service as wire

from autokg.base.text import one_line
from autokg.contest.hosts import Allowance, NeedsUser, Payload, Refused, Submission
from autokg.contest.hosts.kaggle import code_submissions, link
from autokg.contest.hosts.kaggle.client import Client, Denied, iso_time, parse_score

_NOTEBOOK = "notebook "


class KaggleHost:
    is_remote = True

    def __init__(self, client: Client, slug: str, file_name: str) -> None:
        """Some competitions insist on the file's name."""
        self.client = client
        self._slug = slug
        self._file_name = file_name

    def allowance(self) -> Allowance | None:
        counts = self._call("get_submission_limits", wire.ApiGetSubmissionLimitsRequest)
        # Someone who has no team yet is given zeros all through, and may submit.
        if not (counts.num_today or counts.num_total or counts.num_allowed_now):
            return None
        return Allowance(counts.num_today, counts.num_allowed_now)

    def stage(self, payload: Payload) -> str | None:
        if payload.code:
            finished = code_submissions.stage(self.client, self._slug, payload)
            return finished and _NOTEBOOK + finished
        size, changed = payload.file.stat().st_size, int(payload.file.stat().st_mtime)
        place = self._call(
            "start_submission_upload", wire.ApiStartSubmissionUploadRequest,
            file_name=self._file_name, content_length=size, last_modified_epoch_seconds=changed,
        )  # fmt: skip
        self.client.upload(payload.file, place.create_url)
        return place.token

    def submit(self, staged: str, key: str, note: str) -> Submission:
        # Kaggle takes no idempotency key, so the description carries one.
        description = f"{_tag(key)} {one_line(note, 200)}"
        if staged.startswith(_NOTEBOOK):
            owner, name, version = staged.removeprefix(_NOTEBOOK).split("/")
            made = self._call(
                "create_code_submission", wire.ApiCreateCodeSubmissionRequest, submission_description=description,
                kernel_owner=owner, kernel_slug=name, kernel_version=int(version), file_name=self._file_name,
            )  # fmt: skip
        else:
            made = self._call(
                "create_submission", wire.ApiCreateSubmissionRequest,
                submission_description=description, blob_file_tokens=staged,
            )  # fmt: skip
        if made.ref:
            return Submission("pending", made.ref)
        if found := self.find(key):
            return found
        raise Refused(f"Kaggle made no submission: {one_line(made.message, 400) or 'it gave no reason.'}")

    def find(self, key: str) -> Submission | None:
        with self._explaining_denials():
            listed = self.client.pages(
                "competitions.list_submissions", wire.ApiListSubmissionsRequest, "submissions", max_pages=200,
                competition_name=self._slug, page=1, page_size=100,
            )  # fmt: skip
            return next((_submission(one) for one in listed if _tag(key) in one.description), None)

    def state(self, ref: int) -> Submission:
        try:
            found = self.client.call("competitions.get_submission", wire.ApiGetSubmissionRequest, ref=ref)
        except Denied as denied:
            if denied.is_forbidden:
                raise
            # A new submission takes a moment to appear.
            return Submission("pending", ref)
        found.ref = ref
        return _submission(found)

    def _call(self, method: str, request_type: type, **fields: Any) -> Any:
        with self._explaining_denials():
            return self.client.call(f"competitions.{method}", request_type, competition_name=self._slug, **fields)

    @contextmanager
    def _explaining_denials(self) -> Iterator[None]:
        try:
            yield
        except Denied as denied:
            if denied.is_forbidden and "Permission 'kernel" in denied.cause:
                remedy = "This login may not submit the notebook. Try another token, or submit it on Kaggle's site."
                raise NeedsUser(denied.cause, remedy) from None
            if denied.is_forbidden:
                raise NeedsUser(denied.cause, f"Accept the rules at {link(self._slug, 'rules')}") from None
            raise Refused(f"{denied.cause} The competition may have closed: see {link(self._slug)}") from None


def _tag(key: str) -> str:
    return f"[autokg {key[:16]}]"


def _submission(found: Any) -> Submission:
    at, error, score = iso_time(found.date), one_line(found.error_description, 400), parse_score(found.public_score)
    if found.status.name == "ERROR":
        return Submission("error", found.ref, error=error or "no reason given", at=at)
    if found.status.name == "COMPLETE":
        # A notebook that fails on the hidden test set is COMPLETE too, and has used its slot.
        if error and score is None:
            return Submission("error", found.ref, error=error, at=at, is_refunded=False)
        return Submission("scored", found.ref, score, at=at)
    return Submission("pending", found.ref, at=at)
