"""GitHub on loopback, over a real git repository, so merge bases, squashes and archives come from git.

    pytest_plugins = ["callisto_dagster_tests.doubles.github"]

    def test_it(github):
        github.git.commit("main", {"models/orders.sql": "..."})
        number = github.propose("rename", {"models/orders.sql": "..."})
        ...                                    # run Callisto with `github.config`
        assert [comment["body"] for comment in github.comments_on(number)] == [...]

`requests` logs every call, and `fail` plans refusals, rate limits and lost answers. The HTTP side is in
`github_routes`.
"""

import io
import re
import threading
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from itertools import count

import pytest
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric import rsa

from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.doubles.github_routes import Handler

TOKEN = "token-of-the-double"


@dataclass
class Pull:
    number: int
    head_branch: str
    head: str
    base_branch: str
    # The base branch's tip when it was last looked at, which is neither its tip now nor the merge base.
    base: str
    created_at: datetime
    updated_at: datetime
    open: bool = True
    merged_at: datetime | None = None
    merge_commit: str | None = None


@dataclass
class Fault:
    request: re.Pattern
    status: int
    times: int
    message: str
    headers: dict
    # The request takes effect, and only its answer is lost.
    stored: bool


@dataclass
class GitHubDouble:
    git: Git
    repository: str = "acme/pipelines"
    # As on Enterprise Server.
    prefix: str = "/api/v3"
    token: str = TOKEN
    # Who the token is. GET /user is closed to a bot.
    login: str = "callisto-bot"
    # Set these to be an App as well.
    app_public_key: bytes | None = None
    app_permissions: dict = field(default_factory=lambda: {"pull_requests": "write", "contents": "read"})
    # The installation tokens that are valid, and how long a new one is said to last.
    app_tokens: list[str] = field(default_factory=list)
    app_token_life: timedelta = timedelta(hours=1)
    # The accounts with write access.
    writers: tuple[str, ...] = ("callisto-bot",)
    # More names under which the repository answers.
    copies: tuple[str, ...] = ()
    next_number: int = 1
    most_per_page: int = 100
    most_tree_entries: int = 100_000
    clock: datetime = field(
        default_factory=lambda: datetime.now(UTC).replace(microsecond=0) - timedelta(hours=6)
    )
    pulls: dict[int, Pull] = field(default_factory=dict)
    comments: list[dict] = field(default_factory=list)
    artifacts: list[dict] = field(default_factory=list)
    requests: list = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # Called with each request before it is answered.
    before_answer: object = None
    # Says of each request whether it is never answered.
    hangs: object = None

    def __enter__(self):
        self._ids, self.closed = count(1001), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.github, self.lock = self, threading.RLock()
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self):
        return self.origin + self.prefix

    def config(self, github="", repository=""):
        """TOML text that points Callisto here, with more lines for either section."""
        return (
            f'[github]\nurl = "{self.url}"\n{github}\n'
            f'[[repositories]]\nname = "{self.repository}"\n{repository}\n'
        )

    @property
    def writes(self):
        """Every request but reads, as "POST issues/1/comments"."""
        return [str(request) for request in self.requests if request.verb != "GET"]

    def new_app_key(self):
        """Makes the double an App as well, and returns that App's private key."""
        key, pem = rsa.generate_private_key(65537, 2048), keys.Encoding.PEM
        self.app_public_key = key.public_key().public_bytes(pem, keys.PublicFormat.SubjectPublicKeyInfo)
        return key.private_bytes(pem, keys.PrivateFormat.TraditionalOpenSSL, keys.NoEncryption()).decode()

    def tick(self):
        self.clock += timedelta(minutes=1)
        return self.clock

    def propose(self, branch, files=None, base="main"):
        """Opens a pull request, from an existing branch or from a new one that holds these files."""
        head = self.git.commit(branch, files, start=base) if files else self.git("rev-parse", branch)
        number, now = self.next_number, self.tick()
        self.next_number += 1
        self.pulls[number] = Pull(number, branch, head, base, self.git("rev-parse", base), now, now)
        return number

    def push(self, number, files, start=None):
        """Adds a commit; with `start`, forces one in place of what was there."""
        pull = self.pulls[number]
        self.change(number, head=self.git.commit(pull.head_branch, files, start))
        return pull.head

    def change(self, number, **values):
        vars(self.pulls[number]).update(values, updated_at=self.tick())

    def merge(self, number, method="squash"):
        """`method` is merge, squash, rebase or fast-forward. The branch is deleted."""
        pull = self.pulls[number]
        base = self.git("rev-parse", pull.base_branch)
        commit = self.git.merge(pull.base_branch, pull.head, method, f"{pull.head_branch} (#{number})")
        self.git("update-ref", "-d", f"refs/heads/{pull.head_branch}")
        self.change(number, open=False, base=base, merge_commit=commit, merged_at=self.tick())
        return commit

    def add_comment(self, number, login, body):
        id = next(self._ids)
        address = f"{self.origin}/{self.repository}/pull/{number}#issuecomment-{id}"
        user = login and {"login": login}
        self.comments.append({"id": id, "number": number, "user": user, "body": body, "html_url": address})
        self.change(number)
        return self.comments[-1]

    def comments_on(self, number):
        return [comment for comment in self.comments if comment["number"] == number]

    def upload(self, name, commit, files, expired=False):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        artifact = {"id": next(self._ids), "name": name, "expired": expired, "created_at": self.tick()}
        self.artifacts.insert(0, artifact | {"workflow_run": {"head_sha": commit}, "zip": packed.getvalue()})
        return artifact["id"]

    def fail(self, request, status, *, times=1, message="Server Error", headers=None, stored=False):
        """Answers the next requests that match, such as "POST issues/.*", with this status."""
        self.faults.append(Fault(re.compile(request), status, times, message, headers or {}, stored))


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with GitHubDouble(Git(tmp_path / "origin.git")) as double:
        monkeypatch.setenv("GITHUB_API_URL", double.url)
        yield double
