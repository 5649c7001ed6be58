"""Kaggle's official client, with what it lacks: timeouts, every form of login, and errors that give their reason.

This uses kagglesdk, on which the `kaggle` command is built. Importing `kaggle` itself logs in, prints to stdout, and
with VERBOSE=1 prints the credentials too.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

import requests
from kagglesdk import KaggleClient, KaggleCredentials
from kagglesdk.kaggle_http_client import KaggleHttpClient
from kagglesdk.security.types.oauth_service import IntrospectTokenRequest
from requests.adapters import HTTPAdapter

from autokg.base import kaggle_login
from autokg.base.errors import UserError
from autokg.base.kaggle_login import HOW_TO_LOG_IN, Login
from autokg.base.secrets import redactor
from autokg.base.text import one_line
from autokg.contest.hosts import Busy, NeedsUser, NoSlot, Refused, Unreachable

MAX_TIMEOUT = 30.0
_MIN_TIMEOUT = 3.0
_MAX_RETRY_AFTER = 3600
_SERVICES = {
    "blobs": "blobs.blob_api_client",
    "competitions": "competitions.competition_api_client",
    "datasets": "datasets.dataset_api_client",
    "kernels": "kernels.kernels_api_client",
    "oauth": "security.oauth_client",
}


class LoggedOut(NeedsUser):
    pass


class Denied(Refused):
    """403 or 404. Kaggle gives either for a thing that does not exist."""

    is_forbidden = False


class _TimeoutAdapter(HTTPAdapter):
    def __init__(self, seconds: Callable[[], float]) -> None:
        super().__init__()
        self._seconds = seconds

    def send(self, request: Any, *_: Any, **options: Any) -> requests.Response:
        return super().send(request, **{**options, "timeout": self._seconds()})


class Client:
    def __init__(self, until: float | None = None) -> None:
        self._until = until
        self._logins = kaggle_login.logins()
        if not self._logins:
            raise LoggedOut(f"there is no Kaggle login ({kaggle_login.lack()}).", HOW_TO_LOG_IN)
        # Given a token it looks for none itself, and so cannot put a stale one in place of the login chosen here.
        self._sdk = KaggleClient(api_token="unused", user_agent="autokg").__enter__()
        self._session = self._with_timeouts(self._sdk.http_client()._session)
        self._is_signed_in = False
        self._refused: list[str] = []
        # For the signed URLs of uploads and downloads, which must not be sent the login.
        self.storage = self._with_timeouts(requests.Session())

    @property
    def login(self) -> Login:
        """The login in use."""
        return self._logins[0]

    def call(self, method: str, request_type: type, **fields: Any) -> Any:
        """Call "service.method" once. Only a rejected login causes a retry, with the next login."""
        service, _, name = method.partition(".")
        request = request_type()
        for field, value in fields.items():
            setattr(request, field, value)
        while True:
            try:
                with translated():
                    self._sign_in()
                    return attrgetter(f"{_SERVICES[service]}.{name}")(self._sdk)(request)
            except LoggedOut:
                self._try_next_login()

    def pages(self, method: str, request_type: type, items: str, max_pages: int, **fields: Any) -> Iterator[Any]:
        """The items of a listing, page by page."""
        for _ in range(max_pages):
            page = self.call(method, request_type, **fields)
            yield from getattr(page, items) or []
            if not page.next_page_token:
                return
            fields = {**fields, "page_token": page.next_page_token, **({"page": 0} if "page" in fields else {})}

    def username(self) -> str:
        while not self.login.username:
            login = self.login
            answer = self.call("oauth.introspect_token", IntrospectTokenRequest, token=login.secrets[0])
            if answer.active and answer.username:
                login.username = answer.username
            elif login is self.login:
                self._try_next_login()
        return self.login.username

    def upload(self, path: Path, address: str) -> None:
        try:
            with translated(), path.open("rb") as content:
                self.storage.put(address, data=content).raise_for_status()
        except UserError as error:
            # Whatever the error, a new signed URL may work.
            raise Unreachable(f"the upload of {path.name} failed: {error.cause}", "Try again later.") from None

    def _sign_in(self) -> None:
        if self._is_signed_in:
            return
        if self.login.kind == "key":
            self._session.auth = (self.login.username, self.login.secrets[0])
        else:
            token = self._oauth_token() if self.login.kind == "oauth" else self.login.secrets[0]
            if not re.fullmatch(r"[!-~]+", token):
                raise LoggedOut("the token is malformed.")
            self._session.auth = KaggleHttpClient.BearerAuth(token)
        self._is_signed_in = True

    def _oauth_token(self) -> str:
        self._session.auth = None
        try:
            stored = KaggleCredentials.load(self._sdk)
        except (ValueError, AttributeError, TypeError):
            stored = None
        if stored is None:
            return ""
        # The SDK's own check accepts a token until half an hour after it has expired.
        expires = stored._access_token_expiration
        if expires and expires.timestamp() < time.time() + 300:
            stored.refresh_access_token()
        return stored.get_access_token() or ""

    def _try_next_login(self) -> None:
        self._refused.append(self.login.source)
        if len(self._logins) == 1:
            raise LoggedOut(f"Kaggle refused {' and '.join(dict.fromkeys(self._refused))}.", HOW_TO_LOG_IN) from None
        self._logins.pop(0)
        self._is_signed_in = False

    def _with_timeouts(self, session: requests.Session) -> requests.Session:
        def seconds() -> float:
            left = MAX_TIMEOUT if self._until is None else self._until - time.time()
            return min(MAX_TIMEOUT, max(_MIN_TIMEOUT, left))

        for scheme in ("http://", "https://"):
            session.mount(scheme, _TimeoutAdapter(seconds))
        return session


@contextmanager
def translated() -> Iterator[None]:
    """Turn the client's errors into the host's. Their own text is left out, since it holds signed URLs."""
    try:
        yield
    except requests.HTTPError as error:
        raise _from_response(error.response) from None
    except requests.Timeout:
        raise _unreachable("Kaggle did not answer in time.", is_slow=True) from None
    # An HTML page in place of JSON, or a value that this version of the client does not know.
    except (requests.JSONDecodeError, KeyError, ValueError, TypeError):
        raise _unreachable("Kaggle's answer could not be understood.") from None
    except requests.RequestException as error:
        raise _unreachable(f"the connection to Kaggle failed ({type(error).__name__}).") from None


def _from_response(response: Any) -> UserError:
    code, reason = response.status_code, ""
    with suppress(ValueError, AttributeError, TypeError):
        body = response.json()
        body = body.get("error") or body
        reason = one_line(redactor()(str(body.get("message") or "")), 400)
        code = code if code >= 400 else int(body["code"])
    message = f"{reason.rstrip('.')} (HTTP {code})." if reason else f"HTTP {code}."
    if code == 401:
        return LoggedOut(message)
    if code in (408, 429) or code >= 500:
        error = _unreachable(f"Kaggle is {'busy' if code == 429 else 'failing'}: {message}", is_slow=code in (502, 504))
        pause = response.headers.get("Retry-After", "")
        error.pause = min(int(pause), _MAX_RETRY_AFTER) if pause.isdecimal() else 0
        return error
    if code in (403, 404):
        denied = Denied(f"Kaggle says: {message}")
        denied.is_forbidden = code == 403
        return denied
    if "pending submission" in reason.lower():
        return Busy(f"Kaggle says: {message}")
    return (NoSlot if "daily submission allowance" in reason.lower() else Refused)(f"Kaggle says: {message}")


def _unreachable(cause: str, is_slow: bool = False) -> Unreachable:
    error = Unreachable(cause, "Try again later.")
    error.is_slow = is_slow
    return error


def iso_time(naive: datetime | None) -> str | None:
    """The client drops the time zone, which is always UTC."""
    return naive.replace(tzinfo=naive.tzinfo or UTC).astimezone(UTC).isoformat(timespec="seconds") if naive else None


def parse_score(text: str | None) -> float | None:
    """Scores come as text, which is empty where there is none."""
    with suppress(ValueError):
        if abs(value := float(text or "")) < 1e300:
            return value
    return None
