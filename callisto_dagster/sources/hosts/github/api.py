"""Sends every request to GitHub: signs in, limits writes, pages, and explains errors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import count
from typing import IO, Any, TypeVar, cast
from urllib.parse import quote, urlsplit

import msgspec
import requests
import urllib3
from github import Auth, Github
from github.Requester import Requester
from jwt import PyJWTError

from callisto_dagster.model.errors import CallistoError, ConfigError, InputError, SourceError
from callisto_dagster.model.pulls import REPOSITORY
from callisto_dagster.sources.hosts.deadline import Deadline
from callisto_dagster.sources.hosts.github.app_tokens import AppTokens
from callisto_dagster.sources.hosts.github.credentials import HOW_TO_SIGN_IN, Credentials
from callisto_dagster.sources.hosts.github.records import AccessToken, App, ErrorBody, Installation, User
from callisto_dagster.sources.hosts.host import Forbidden, NotFound, RateLimited

Record = TypeVar("Record")

PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30
# Later versions no longer say which commit merged a pull request.
_API_VERSION = "2022-11-28"
# GitHub has no comment-only permission, so the limit is kept here.
_ALLOWED_WRITES = re.compile(
    rf"POST /repos/{REPOSITORY.pattern}/issues/\d+/comments"
    rf"|PATCH /repos/{REPOSITORY.pattern}/issues/comments/\d+"
    r"|POST /app/installations/\d+/access_tokens"
)
# PyGithub's own policy repeats a POST, and sleeps through a rate limit for up to an hour.
_RETRY = urllib3.Retry(
    total=3,
    backoff_factor=0.2,
    status_forcelist=(500, 502, 503, 504),
    allowed_methods=("GET", "PATCH"),
    raise_on_status=False,
    respect_retry_after_header=False,
)


class Unauthorized(ConfigError):
    """The credentials are not valid, or no longer."""


@dataclass(frozen=True)
class Answer:
    status: int
    # By lower-case name.
    headers: Mapping[str, str]
    text: str


class Api:
    """Requests about one repository. A path without a leading slash is relative to it."""

    def __init__(
        self,
        credentials: Credentials,
        repository: str,
        tokens: AppTokens | None = None,
        deadline: Deadline | None = None,
    ) -> None:
        if not REPOSITORY.fullmatch(repository):
            next_step = "Write it as OWNER/REPO, or give its entry a `path`."
            raise ConfigError(f"`{repository}` does not name a GitHub repository", next_step=next_step)
        self.repository = repository
        self._credentials = credentials
        self._tokens = tokens or AppTokens(credentials)
        self._deadline = deadline
        self._requesters: dict[str | None, Requester] = {}

    @cached_property
    def login(self) -> str:
        if self._credentials.app_id:
            return f"{self.decode(self._send(self._as_app, 'GET', '/app'), App).slug}[bot]"
        try:
            return self.get("/user", User).login
        except Forbidden:
            return self._credentials.login

    def _installation(self) -> Installation:
        try:
            return self.decode(self._send(self._as_app, "GET", "installation"), Installation)
        except NotFound as error:
            problem = "the GitHub App is not installed on this repository"
            raise ConfigError(problem, place=self.repository, next_step="Install it there.") from error

    def get(self, path: str, record: type[Record], **parameters: Any) -> Record:
        return self.decode(self.send("GET", path, parameters), record)

    def pages(
        self, path: str, etag: str | None = None, first: int = 1, **parameters: Any
    ) -> Iterator[Answer]:
        """A list's pages. There is none if the first still has this ETag, and that costs no rate limit."""
        for page in count(first):
            headers = {"If-None-Match": etag} if etag and page == 1 else {}
            answer = self.send(
                "GET", path, parameters | {"per_page": PAGE_SIZE, "page": page}, headers=headers
            )
            if answer.status == 304:
                return
            yield answer
            if 'rel="next"' not in answer.headers.get("link", ""):
                return

    def send(self, verb: str, path: str, parameters: dict[str, Any] | None = None, **options: Any) -> Answer:
        try:
            return self._send(self._signed_in(), verb, path, parameters=parameters, **options)
        except Unauthorized:
            if not self._tokens.installation_of(self.repository):
                raise
        self._tokens.forget(self.repository)
        return self._send(self._signed_in(), verb, path, parameters=parameters, **options)

    @contextmanager
    def download(self, path: str) -> Iterator[IO[bytes]]:
        """A stream of what GitHub redirects to. The link is signed: it gets no token and is never shown."""
        link = self.send("GET", path).headers.get("location", "")
        if urlsplit(link).scheme not in ("https", urlsplit(self._credentials.url).scheme):
            raise SourceError("GitHub gave no link to download from", place=self.repository)
        try:
            with requests.get(link, stream=True, timeout=_TIMEOUT_SECONDS, auth=Requester.noopAuth) as answer:
                answer.raise_for_status()
                answer.raw.decode_content = True
                yield cast(IO[bytes], answer.raw)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            problem = f"a download from GitHub failed ({type(error).__name__})"
            raise SourceError(problem, place=self.repository, next_step="Try again.") from None

    def decode(self, answer: Answer, record: type[Record]) -> Record:
        try:
            return msgspec.json.decode(answer.text, type=record)
        except msgspec.DecodeError as error:
            problem = f"the answer is not that of GitHub's API ({error})"
            next_step = "Check `url` under [github]: Enterprise Server's ends in /api/v3."
            raise SourceError(problem, place=self._credentials.url, next_step=next_step) from error

    def _send(self, requester: Requester, verb: str, path: str, **options: Any) -> Answer:
        url = path if path.startswith("/") else f"/repos/{self.repository}/{path}".rstrip("/")
        if verb != "GET" and not _ALLOWED_WRITES.fullmatch(f"{verb} {url}"):
            raise PermissionError(f"Callisto writes nothing but its comment, so it refuses {verb} {url}")
        request = partial(requester.requestJson, verb, url, **options)
        try:
            answer = Answer(*(self._deadline.run(request) if self._deadline else request()))
        except TimeoutError:
            problem = f"GitHub did not answer {verb} {path} in time"
            raise SourceError(problem, place=self.repository, next_step="Try again later.") from None
        # PyGithub raises RuntimeError for a redirect to another host.
        except (requests.RequestException, RuntimeError) as error:
            problem = f"GitHub cannot be reached ({type(error).__name__})"
            next_step = "Check the network and `url` under [github], then try again."
            raise SourceError(problem, place=self._credentials.url, next_step=next_step) from error
        if answer.status == 307:  # Reads follow a repository to its new name, and writes must not.
            next_step = "Write its new name in the config."
            raise ConfigError("it has been renamed or moved", place=self.repository, next_step=next_step)
        if answer.status >= 400:
            raise self._refusal(answer, verb, path)
        return answer

    def _refusal(self, answer: Answer, verb: str, path: str) -> CallistoError:
        said, place = _message(answer), self.repository
        if until := _limited_until(answer, said):
            return RateLimited("GitHub", until, place)
        problem = f"GitHub answered {answer.status} to {verb} {path or 'the repository'}" + (
            said and f": {said}"
        )
        if answer.status >= 500:
            return SourceError(problem, place=place, next_step="Try again later.")
        if answer.status == 401:
            return Unauthorized(
                problem, place=place, next_step=f"The credentials are not valid. {HOW_TO_SIGN_IN}"
            )
        signed_in = self._credentials.token or self._credentials.app_id
        grant = f"The credentials need {_permission(verb, path)}." if signed_in else HOW_TO_SIGN_IN
        if answer.status == 403:
            return Forbidden(problem, place=place, next_step=grant)
        if answer.status in (404, 410):
            return NotFound(problem, place=place, next_step=f"Check the name. {grant}")
        return InputError(problem, place=place)

    @cached_property
    def _app(self) -> Auth.AppAuth:
        try:
            app = Auth.AppAuth(str(self._credentials.app_id), self._credentials.private_key)
            app.create_jwt()
        # Raised for, in order: no key, an encrypted key, a public key, an empty file.
        except (PyJWTError, TypeError, AttributeError, AssertionError) as error:
            next_step = "Use the whole .pem file from the App's settings page."
            raise ConfigError("the GitHub App's private key cannot be read", next_step=next_step) from error
        return app

    @cached_property
    def _as_app(self) -> Requester:
        return self._requester(self._app)

    def _signed_in(self) -> Requester:
        token = self._installation_token() if self._credentials.app_id else self._credentials.token
        if token not in self._requesters:
            self._requesters = {token: self._requester(Auth.Token(token) if token else None)}
        return self._requesters[token]

    def _installation_token(self) -> str:
        known = self._tokens.installation_of(self.repository)
        if known and (token := self._tokens.token_of(known)):
            return token.token
        # Asked anew with each token, since the App may have been installed again.
        installation = self._installation().id
        if not (token := self._tokens.token_of(installation)):
            minted = self._send(self._as_app, "POST", f"/app/installations/{installation}/access_tokens")
            token = self.decode(minted, AccessToken)
        self._tokens.keep(self.repository, installation, token)
        return token.token

    def _requester(self, auth: Auth.Auth | None) -> Requester:
        # Requests go one at a time and a review writes once, which is far inside the secondary limits.
        return Github(
            auth=auth,
            base_url=self._credentials.url,
            timeout=_TIMEOUT_SECONDS,
            user_agent="callisto",
            retry=_RETRY,
            seconds_between_requests=None,
            seconds_between_writes=None,
            api_version=_API_VERSION,
        ).requester


def branch_path(branch: str) -> str:
    return f"git/ref/heads/{quote(branch)}"


def _message(answer: Answer) -> str:
    try:
        return msgspec.json.decode(answer.text, type=ErrorBody).message[:300]
    except msgspec.DecodeError:
        return ""


def _limited_until(answer: Answer, said: str) -> datetime | None:
    """When requests may go on, if this answer is a rate limit."""
    if answer.status not in (403, 429):
        return None
    now, headers = datetime.now(UTC), answer.headers
    if headers.get("retry-after", "").isdecimal():
        return now + timedelta(seconds=int(headers["retry-after"]))
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return datetime.fromtimestamp(int(headers["x-ratelimit-reset"]), UTC)
    return now + timedelta(minutes=1) if answer.status == 429 or "rate limit" in said.lower() else None


def _permission(verb: str, path: str) -> str:
    if path.startswith(("pulls", "issues")):
        return "`Pull requests: read`" if verb == "GET" else "`Pull requests: write`"
    if path.startswith("actions"):
        return "`Actions: read`"
    return "`Contents: read`" if path else "access to this repository"
