"""The parts of GitHub's answers that we read."""

from datetime import datetime

from msgspec import Struct


class User(Struct):
    login: str


class BranchTip(Struct):
    ref: str
    sha: str


class Pull(Struct, kw_only=True):
    number: int
    title: str
    html_url: str
    state: str
    user: User | None = None
    draft: bool = False
    base: BranchTip
    head: BranchTip
    # Until the merge this names a throw-away test merge. Newer API versions leave it out.
    merge_commit_sha: str | None = None
    created_at: datetime
    updated_at: datetime
    merged_at: datetime | None = None


class IssueComment(Struct):
    id: int
    html_url: str
    body: str = ""
    user: User | None = None


class Commit(Struct):
    sha: str
    parents: list["Commit"] = []
    message: str = ""


class Signature(Struct):
    date: datetime | None = None


class CommitDetails(Struct):
    committer: Signature | None = None


class ListedCommit(Struct):
    sha: str
    parents: list[Commit]
    commit: CommitDetails


class GitRef(Struct):
    object: Commit


class CommitComparison(Struct):
    merge_base_commit: Commit


class TreeEntry(Struct):
    path: str
    mode: str
    type: str
    sha: str
    size: int = 0


class TreeListing(Struct):
    tree: list[TreeEntry]
    truncated: bool


class Blob(Struct):
    # In base64, with line breaks.
    content: str


class WorkflowRun(Struct):
    head_sha: str | None = None


class Artifact(Struct):
    id: int
    expired: bool
    created_at: datetime | None = None
    workflow_run: WorkflowRun | None = None


class Artifacts(Struct):
    artifacts: list[Artifact]


class RepositoryFacts(Struct):
    default_branch: str


class App(Struct):
    slug: str


class Installation(Struct):
    id: int
    permissions: dict[str, str] = {}


class AccessToken(Struct):
    token: str
    expires_at: datetime

    def __repr__(self) -> str:
        return f"AccessToken(expires_at={self.expires_at})"


class Permission(Struct):
    # admin, write, read or none. A maintainer's is write.
    permission: str


class ErrorBody(Struct):
    message: str = ""
