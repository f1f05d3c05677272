"""A repository on GitHub as a `CodeHost`, whose docstrings say what each method returns."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice
from pathlib import PurePosixPath
from urllib.parse import quote

from callisto_dagster.model import units
from callisto_dagster.model.admin import Check
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.sources.hosts.github import merge_base
from callisto_dagster.sources.hosts.github.api import Api, branch_path
from callisto_dagster.sources.hosts.github.records import (
    Artifacts,
    GitRef,
    IssueComment,
    Permission,
    Pull,
    RepositoryFacts,
)
from callisto_dagster.sources.hosts.github.trees import open_trees
from callisto_dagster.sources.hosts.host import Comment, Forbidden, PullPage, PullRequest, Tip, TreeAt

# An artifact is as untrusted as its pull request, so what is read of it is limited.
MAX_MANIFEST_BYTES = 500 * 10**6
_MAX_PAGES = 10
# An update can show in the list later than its own timestamp says.
_OVERLAP = timedelta(minutes=5)
# Pages are offsets, so the order must be given in full: with `sort=updated` it defaults to oldest first.
_NEWEST_FIRST = {"sort": "updated", "direction": "desc"}


class GitHubHost(Api):
    def pull(self, number: int) -> PullRequest:
        found = self.get(f"pulls/{number}", Pull)
        return PullRequest(self._row(found), found.base.sha)

    def last_update(self) -> datetime | None:
        newest = self.get("pulls", list[Pull], state="all", per_page=1, **_NEWEST_FIRST)
        return newest[0].updated_at if newest else None

    def open_pulls(self, first_page: int) -> Iterator[list[PullRequestRow]]:
        for answer in self.pages("pulls", None, first_page, state="open", sort="created", direction="desc"):
            yield [self._row(pull) for pull in self.decode(answer, list[Pull])]

    def updated_pulls(self, since: datetime, etag: str | None, first_page: int) -> Iterator[PullPage]:
        for answer in self.pages("pulls", etag, first_page, state="all", **_NEWEST_FIRST):
            page = self.decode(answer, list[Pull])
            recent = [self._row(pull) for pull in page if pull.updated_at >= since - _OVERLAP]
            yield PullPage(recent, answer.headers.get("etag"))
            if len(recent) < len(page):
                return

    def merge_points(self, pull: PullRequest) -> tuple[str, str]:
        return merge_base.merge_points(self, pull)

    def branch_tip(self, branch: str | None) -> tuple[str, str]:
        branch = branch or self.get("", RepositoryFacts).default_branch
        return branch, self.get(branch_path(branch), GitRef).object.sha

    def newer_tip(self, branch: str, etag: str | None) -> Tip | None:
        # An answer of 304 does not count against the rate limit.
        answer = self.send("GET", branch_path(branch), headers={"If-None-Match": etag} if etag else {})
        if answer.status == 304:
            return None
        return Tip(self.decode(answer, GitRef).object.sha, answer.headers.get("etag"))

    @contextmanager
    def trees(self) -> Iterator[TreeAt]:
        with open_trees(self) as opened:
            yield opened.at

    def files_url(self, pull: PullRequestRow) -> str:
        return f"{pull.url.rpartition('/pull/')[0]}/blob/{pull.head_commit}"

    def newest_artifacts(self, name: str, since: datetime) -> dict[str, int]:
        newest: dict[str, int] = {}
        for answer in islice(self.pages("actions/artifacts", name=name), _MAX_PAGES):
            page = self.decode(answer, Artifacts).artifacts
            for artifact in page:
                if (
                    not artifact.expired
                    and artifact.workflow_run
                    and (commit := artifact.workflow_run.head_sha)
                ):
                    newest[commit] = max(artifact.id, newest.get(commit, 0))
            if any(artifact.created_at and artifact.created_at < since for artifact in page):
                break
        return newest

    def manifests(self, artifact: int) -> tuple[bytes, ...]:
        with self.download(f"actions/artifacts/{artifact}/zip") as stream:
            packed = stream.read(MAX_MANIFEST_BYTES + 1)
        _check_size(len(packed))
        try:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                found = [
                    file
                    for file in archive.infolist()
                    if PurePosixPath(file.filename).name == "manifest.json"
                ]
                _check_size(sum(file.file_size for file in found))
                if not found:
                    raise InputError(
                        "it holds no manifest.json", next_step="Upload dbt's target/manifest.json."
                    )
                # A read with a size unpacks no more than that, whatever the packed data would give.
                return tuple(archive.open(file).read(file.file_size) for file in found)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"it is not a readable zip file ({error})", next_step="Upload it again."
            ) from error

    def comments(self, number: int) -> Iterator[Comment]:
        for answer in self.pages(f"issues/{number}/comments"):
            yield from map(_comment, self.decode(answer, list[IssueComment]))

    def post_comment(self, number: int, body: str) -> Comment:
        return self._write("POST", f"issues/{number}/comments", body)

    def edit_comment(self, comment: Comment, body: str) -> Comment:
        return self._write("PATCH", f"issues/comments/{comment.id}", body)

    def is_trusted(self, login: str) -> bool:
        if login.endswith("[bot]"):
            return True
        try:
            granted = self.get(f"collaborators/{quote(login, safe='')}/permission", Permission)
        except (InputError, Forbidden):
            return False
        return granted.permission in ("write", "admin")

    def check_login(self) -> Check:
        if not self._credentials.lacks_app_key:
            return Check(self.repository, "login", "ok", f"comments as {self.login}")
        detail = f"comments as {self.login}, with GITHUB_TOKEN, since the App's private key is not here"
        fix = "To sign in as the App, set GITHUB_APP_PRIVATE_KEY or correct `private_key_path`."
        return Check(self.repository, "login", "limited", detail, fix)

    def check_comments(self) -> Check:
        if not self._credentials.app_id:
            detail = "the token needs `Pull requests: write`; only a post shows that"
            return Check(self.repository, "comments", "skipped", detail)
        if self._installation().permissions.get("pull_requests") == "write":
            return Check(self.repository, "comments", "ok", "the App may write them")
        fix = "Grant `Pull requests: write`."
        return Check(self.repository, "comments", "failed", "the App may not write them", fix)

    def _write(self, verb: str, path: str, body: str) -> Comment:
        return _comment(self.decode(self.send(verb, path, input={"body": body}), IssueComment))

    def _row(self, pull: Pull) -> PullRequestRow:
        commit = pull.merge_commit_sha
        return PullRequestRow(
            repository=self.repository,
            number=pull.number,
            head_commit=pull.head.sha,
            is_head=True,
            title=pull.title,
            url=pull.html_url,
            author=pull.user.login if pull.user else None,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            draft=pull.draft,
            base_branch=pull.base.ref,
            head_branch=pull.head.ref,
            merge_commit=commit if pull.merged_at else None,
            test_merge_commits=[commit] if commit and not pull.merged_at else [],
            created_at=pull.created_at,
            updated_at=pull.updated_at,
            merged_at=pull.merged_at,
        )


def _comment(found: IssueComment) -> Comment:
    return Comment(found.id, found.html_url, found.body, found.user.login if found.user else None)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_MANIFEST_BYTES:
        problem = f"it holds more than {units.size(MAX_MANIFEST_BYTES)}"
        raise InputError(problem, next_step="Upload manifest.json alone.")
