"""The terminal output of the commands that set up, load, check and query the store."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby

import msgspec
from rich.console import Group, RenderableType
from rich.table import Table

from callisto_dagster.model.admin import Check, Removal, Setup
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.property_graph import QueryResult
from callisto_dagster.model.status import Runs, Status, future_warning
from callisto_dagster.model.units import count, duration, moment, plural
from callisto_dagster.render.formats.terminal import plain, table

_CHECK_STYLES = {"ok": "green", "limited": "yellow", "failed": "bold red", "skipped": "dim"}
_STATE_STYLE = {"FAIL": "red", "ABORT": "yellow"}
_NOTHING_YET = "Load events with `callisto ingest PATH`, or try `callisto demo`."
_EVENTS_WAIT = "Events that the server received wait for `callisto refresh`."


def setup_text(setup: Setup) -> RenderableType:
    sections = {
        "Snowflake: metadata only, no SELECT on data": setup.snowflake_grants,
        "AWS: add kms:Decrypt if objects are encrypted with KMS": json.dumps(setup.iam_policy, indent=2),
        "GitHub: a fine-grained token or an App": "\n".join(map(": ".join, setup.github_permissions.items())),
    }
    done = f"Wrote {setup.file}." if setup.written else f"{setup.file} exists, and is left as it is."
    parts: list[RenderableType] = [plain(done)]
    for title, text in sections.items():
        parts += [plain(f"\n{title}\n", "bold"), plain(text)]
    return Group(
        *parts, plain(f"\nNext: fill in {setup.file}, run `callisto doctor`, then `callisto refresh`.")
    )


def checks_table(checks: Sequence[Check]) -> RenderableType:
    """The checks, then each distinct fix once, on a line of its own so that it can be copied."""
    rows = [
        ["" if at else source, check.subject, plain(check.status, _CHECK_STYLES[check.status]), check.detail]
        for source, group in groupby(checks, lambda check: check.source)
        for at, check in enumerate(group)
    ]
    fixes: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        if check.fix:
            fixes.setdefault((check.source, check.fix), []).append(check.subject)
    lines = [
        plain(f"\n{source}, {', '.join(subjects)}:\n  {fix}") for (source, fix), subjects in fixes.items()
    ]
    return Group(table(["Source", "Check", "Result", "Detail"], rows), *lines)


def facts_in_words(outcome: Outcome) -> str:
    if outcome.skipped:
        return f"Skipped: {outcome.skipped}"
    facts = ", ".join(f"{name}: {number:,}" for name, number in outcome.facts.items())
    words = (
        "; ".join(filter(None, ["failed, earlier rows kept" if outcome.problems else "", facts])) or "done"
    )
    return words[0].upper() + words[1:]


def outcomes_table(outcomes: Mapping[str, Outcome]) -> Table:
    return table(["Step", "Result"], ([name, facts_in_words(outcome)] for name, outcome in outcomes.items()))


def status_text(status: Status) -> RenderableType:
    if status.refreshed_at is None:
        advice = _EVENTS_WAIT if status.events_waiting else _NOTHING_YET
        return plain(f"The store at {status.store} is empty. {advice}")
    rows = [
        ["Events", count(status.events)],
        ["Rejected", count(status.rejected)],
        ["Runs", count(status.runs)],
        ["Jobs", count(status.jobs)],
        ["Datasets", count(status.datasets)],
        ["Newest event", moment(status.newest_event_at)],
        ["Last change", moment(status.refreshed_at)],
    ]
    parts: list[RenderableType] = [table(["Store", status.store], rows)]
    parts += [plain(f"Failing source {problem}", "red") for problem in status.problems]
    if status.events_waiting:
        parts.append(plain(_EVENTS_WAIT, "yellow"))
    if status.future_events:
        parts.append(plain(future_warning(status.future_events), "yellow"))
    if status.rejects:
        rejects = ([reject.origin, str(reject.line or ""), reject.reason] for reject in status.rejects)
        parts += ["", table(["Set aside from", "Line", "Reason"], rejects, right={"Line"})]
    return Group(*parts)


def runs_text(result: Runs) -> RenderableType:
    if not result.runs:
        return f"No runs yet. {_NOTHING_YET}"
    rows = (
        (
            moment(run.started_at),
            run.job.name,
            plain(run.state, _STATE_STYLE.get(run.state, "")),
            duration(run.duration_ms),
            plain(run.run_id, "dim"),
        )
        for run in result.runs
    )
    drawn = table(["Started", "Job", "State", "Duration", "Run id"], rows, right={"Duration"})
    if len(result.runs) == result.total:
        return drawn
    return Group(drawn, f"The newest {len(result.runs):,} of {result.total:,}; --limit 0 shows all.")


def removal_text(result: Removal, what: str, undone: bool) -> RenderableType:
    if not result.matched:
        return f"No {what} matches."
    counted = plural(result.matched, what)
    if undone:
        done, to_do = f"The next refresh or ingest may store {counted} again.", f"let {counted} in again"
    else:
        done, to_do = f"Removed {counted}.", f"remove {counted}"
    words = done if result.done else f"Nothing was changed. Add --yes to {to_do}."
    rows = [
        (
            f"{one.job.namespace}/{one.job.name}" if one.job else "(dataset events)",
            count(one.events),
            moment(one.first_event_at),
            moment(one.last_event_at),
            one.origin,
        )
        for one in result.jobs
    ]
    return (
        Group(table(["Job", "Events", "First", "Last", "From"], rows, right={"Events"}), words)
        if rows
        else words
    )


def result_text(result: QueryResult) -> RenderableType:
    rows = (
        [cell if isinstance(cell, str) else msgspec.json.encode(cell).decode() for cell in row]
        for row in result.rows
    )
    more = "; there are more, so narrow the query or page it with SKIP" if result.truncated else ""
    return Group(table(result.columns, rows), plural(len(result.rows), "row") + more)
