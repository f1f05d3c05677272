"""Reviews a pull request: makes its report, keeps one comment current, and stores both."""

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec
import polars as pl
from msgspec.structs import replace

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError, InputError
from callisto_dagster.model.pulls import PullName, parse_pull
from callisto_dagster.model.report import Caution, Report
from callisto_dagster.model.tables.reports import IMPACT_REPORT, ImpactReportRow, PullRequestRow
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.formats.comment import CommentOptions, comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.review.pull_comment import Delivered, deliver
from callisto_dagster.services.review.reports import current_pulls, latest_report, record_pulls, reference
from callisto_dagster.services.review.runtime import runtime_token
from callisto_dagster.services.review.target_watch import target_token
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.files import MergeSides
from callisto_dagster.sources.hosts.git.merge import merge_sides
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sources.hosts.host import CodeHost, Forbidden, PullRequest, TreeAt


@dataclass(frozen=True)
class Reviewed:
    report: Report
    options: CommentOptions
    comment: str
    # What was stored. None when no post was asked for, or the report was dropped as stale.
    row: ImpactReportRow | None = None
    # What became of the comment, in a sentence.
    said: str | None = None


def review_pull_request(
    workspace: Workspace, written: str, *, post: bool, dialect: str | None = None, whole_patch: bool = False
) -> Reviewed:
    """The report on OWNER/REPO#N, open or merged. Without `post`, nothing is written anywhere."""
    config, name = workspace.config, parse_pull(written)
    host = workspace.connections.code_host(config, config.repository(name.repository).name)
    if not post:
        found = host.pull(name.number)
        pull = _with_trial_merges(workspace, found.row)
        with host.trees() as tree_at:
            sides = pull_sides(host, tree_at, found)
            report, _ = _report(workspace, host, pull, sides, dialect, whole_patch)
        options = _options(config, host, pull)
        return Reviewed(report, options, comment(report, options))
    if (fix := workspace.connections.missing_login(config)) and not config.github.dry_run:
        raise ConfigError("posting a comment needs credentials", next_step=fix)
    return _review_and_post(workspace, host, name.number, dialect)


def pull_sides(host: CodeHost, tree_at: TreeAt, pull: PullRequest) -> MergeSides:
    """What merging the pull request would do to its base branch, or did to it."""
    head = pull.row.head_commit
    return merge_sides(tree_at, *host.merge_points(pull), tree_at(head), head)


def is_local(workspace: Workspace, name: PullName) -> bool:
    """Whether the pull request stands for a branch of a local clone, by its last report or the config."""
    if not workspace.config.repository(name.repository).path:
        return False
    last = latest_report(workspace, name.repository, name.number)
    return (
        last.row.delivery == "local" if last else bool(workspace.connections.missing_login(workspace.config))
    )


def review_branch(workspace: Workspace, name: PullName, base: str | None, head: str | None) -> Reviewed:
    """The report on a branch of a configured local clone, stored as if it were that pull request.

    With no `head`, it is the branch that was last reviewed under this name, as that branch is now.
    """
    entry = workspace.config.repository(name.repository)
    if not entry.path:
        next_step = "Give its [[repositories]] entry the `path` of a clone."
        raise ConfigError(
            "only a local repository's branch can be named", place=entry.name, next_step=next_step
        )
    with GitRepository(workspace.config.path(entry.path)) as git:
        last = None if head else latest_report(workspace, entry.name, name.number)
        base = base or (last.row.base_branch if last else None) or entry.branch or git.default_branch()
        head = (last.row.head_branch or last.row.head_commit) if last else head
        if not head:
            next_step = "Name its branch as `head` in the run's config, or set a GitHub token."
            raise InputError("has not been reviewed yet", place=str(name), next_step=next_step)
        proposal = Proposal.of(git.sides(base, head), repository=entry.name, pull_request=name.number)
        report = review(workspace, proposal)
    delivered, body = Delivered("local"), comment(report)
    row = _row(PullName(entry.name, name.number), base, report, body, delivered)
    row = replace(row, head_branch=head)
    workspace.store.upsert(IMPACT_REPORT, [row])
    return Reviewed(report, CommentOptions(), body, row, str(delivered))


def _review_and_post(workspace: Workspace, host: CodeHost, number: int, dialect: str | None) -> Reviewed:
    # Taken first, so that runs which arrive during the review make another one due.
    snapshot = workspace.store.snapshot()
    found = host.pull(number)
    record_pulls(workspace, host.repository, [found.row])
    pull = _with_trial_merges(workspace, found.row)
    with host.trees() as tree_at:
        sides = pull_sides(host, tree_at, found)
        report, artifact = _report(workspace, host, pull, sides, dialect)
        assert sides.target_commit
        target = target_token(tree_at(sides.target_commit))
    report = _as_before_the_merge(workspace, pull, report)
    options, name = _options(workspace.config, host, pull), PullName(host.repository, number)
    with workspace.store.alone_with(str(name).lower()):
        now = host.pull(number).row
        if (now.head_commit, now.base_branch) != (pull.head_commit, pull.base_branch):
            record_pulls(workspace, host.repository, [now])
            said = "Posted nothing: the pull request changed meanwhile."
            return Reviewed(report, options, comment(report, options), said=said)
        draft, delivered = deliver(workspace, host, pull, target, report, options)
        row = _row(name, pull.base_branch, draft.report, draft.body, delivered)
        token = runtime_token(snapshot, row.jobs, reference(pull)) if row.files else ""
        row = replace(row, manifest_artifact=artifact, runs_token=token, target_token=target)
        workspace.store.upsert(IMPACT_REPORT, [row])
    return Reviewed(draft.report, options, draft.body, row, str(delivered))


def _with_trial_merges(workspace: Workspace, pull: PullRequestRow) -> PullRequestRow:
    """Adds the stored test merges: the host names only the newest, and CI may have run an earlier one."""
    same = (pl.col("number") == pull.number, pl.col("head_commit") == pull.head_commit)
    stored = [
        trial for row in current_pulls(workspace, pull.repository, *same) for trial in row.test_merge_commits
    ]
    return replace(pull, test_merge_commits=list(dict.fromkeys(stored + pull.test_merge_commits)))


def _report(
    workspace: Workspace,
    host: CodeHost,
    pull: PullRequestRow,
    sides: MergeSides,
    dialect: str | None,
    whole_patch: bool = False,
) -> tuple[Report, int | None]:
    """The report, and the id of the manifest artifact that was tried. A bad one only adds a warning."""
    workspace.progress(f"reading {pull.repository}#{pull.number}")
    wanted, artifact = workspace.config.repository(pull.repository).manifest_artifact, None
    proposal = Proposal.of(
        sides,
        repository=pull.repository,
        pull_request=pull.number,
        test_merge_commits=tuple(pull.test_merge_commits),
        merge_commit=pull.merge_commit,
        merged_at=pull.merged_at,
        dialect=dialect,
        whole_patch=whole_patch,
    )
    if not wanted:
        return review(workspace, proposal), None
    try:
        artifact = host.newest_artifacts(wanted, pull.created_at).get(pull.head_commit)
        manifests = host.manifests(artifact) if artifact else ()
        return review(workspace, dataclasses.replace(proposal, manifests=manifests)), artifact
    except (InputError, Forbidden) as error:  # If the artifact is not at fault, this raises it again.
        report = review(workspace, proposal)
        caution = Caution(kind="manifest", words=f"The manifest artifact was not used: {error}")
        return replace(report, warnings=(*report.warnings, caution)), artifact


def _as_before_the_merge(workspace: Workspace, pull: PullRequestRow, report: Report) -> Report:
    """After the merge, keeps the stored report with new runtime figures: the catalog now has the change."""
    stored = latest_report(workspace, pull.repository, pull.number) if pull.merged_at else None
    if not stored or (stored.row.head_commit, stored.row.base_commit) != (
        report.head_commit,
        report.base_commit,
    ):
        return report
    return replace(stored.report, runtime=report.runtime, lineage_age_seconds=report.lineage_age_seconds)


def _options(config: Config, host: CodeHost, pull: PullRequestRow) -> CommentOptions:
    public = config.github.public_url
    return CommentOptions(
        files_url=host.files_url(pull),
        report_url=public
        and f"{quote(public.rstrip('/'), safe=':/%')}/#/reports/{pull.repository}/{pull.number}",
        mention_owners=config.github.mention_owners,
        fix_command=f"callisto fix --pr {pull.repository}#{pull.number}",
    )


def _row(
    name: PullName, base_branch: str, report: Report, body: str, delivered: Delivered
) -> ImpactReportRow:
    assert report.head_commit and report.base_commit
    return ImpactReportRow(
        repository=name.repository,
        number=name.number,
        head_commit=report.head_commit,
        base_commit=report.base_commit,
        base_branch=base_branch,
        reviewed_at=datetime.now(UTC),
        verdict=report.verdict,
        headline=headline(report),
        files=list(report.files),
        jobs=[comparison.job for comparison in report.runtime],
        report_json=msgspec.json.encode(report).decode(),
        comment=body,
        delivery=delivered.delivery,
        comment_url=delivered.url,
        manifest_artifact=None,
        runs_token="",
    )
