"""The answers of `search` and `show` as blocks."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model.answers import Matches, RunSummary, Shown, ShownDataset, ShownJob
from callisto_dagster.model.units import count, duration, moment, plural, span
from callisto_dagster.render.blocks.answers import LOAD_EVENTS, described, first_line, kind_in_words
from callisto_dagster.render.blocks.document import Block, Bullets, Paragraph, Strong, code, grid, listed

_NAMED = 12
_PLACES = {"production": "In production", "preview": "Only in CI", "development": "Only in development"}


def matches_blocks(answer: Matches, *, is_empty: bool) -> Iterator[Block]:
    if not answer.matches:
        advice = (
            f"The store has no events yet. {LOAD_EVENTS}"
            if is_empty
            else "Try fewer words, or a part of one."
        )
        yield Paragraph([f"Nothing matches {code(answer.text)}. {advice}"])
        return
    if answer.matches[0].matched == "similar":
        yield Paragraph([f"Nothing matches {code(answer.text)}. These are spelled nearly so:"])
    rows = [
        [
            code(one.name + (f".{one.column}" if one.column else "")),
            kind_in_words(one.detail or "") if one.what == "dataset" else one.what,
            one.namespace,
            one.matched,
        ]
        for one in answer.matches
    ]
    yield from grid(["Name", "What", "Namespace", "Found by"], rows, whole=True)
    if answer.total > len(rows):
        yield Paragraph([f"The best {len(rows):,} of {answer.total:,}."])


def shown_blocks(answer: Shown) -> Iterator[Block]:
    if answer.dataset:
        yield from _dataset(answer.dataset)
    if answer.job:
        yield from _job(answer.job)


def _dataset(shown: ShownDataset) -> Iterator[Block]:
    facts, consumer = shown.facts, shown.consumer
    yield Paragraph([Strong(facts.name), f": {kind_in_words(facts.kind)} in {facts.namespace}"])
    if facts.description:
        yield Paragraph([facts.description])
    yield _facts(
        ("Owners", ", ".join(facts.owners) or "none is known"),
        ("Tags", ", ".join(shown.tags)),
        ("Also known as", listed([code(f"{one.namespace}/{one.name}") for one in facts.aliases], _NAMED)),
        ("Seen", "only in code" if facts.seen_in == "code" else ""),
        ("Last written", "" if consumer else moment(facts.last_written_at) + " (stale)" * facts.stale),
        ("Last read", "" if consumer else moment(facts.last_read_at)),
        ("Last used", moment(consumer.last_used_at) if consumer else ""),
        ("Uses in 30 days", count(consumer.uses) if consumer else ""),
        ("Address", (consumer.url or "") if consumer else ""),
        ("Written by", listed([code(job.name) for job in shown.written_by], _NAMED)),
        ("Made from", listed([code(one.name) for one in shown.upstream], _NAMED)),
        ("Feeds", listed([described(one) for one in shown.downstream], _NAMED)),
    )
    if shown.columns:
        rows = [
            [code(one.column), one.type or "", ", ".join(one.tags), one.description or ""]
            for one in shown.columns
        ]
        yield from grid(["Column", "Type", "Tags", "Description"], rows, whole=True)
    if not (facts.schema_closed or consumer):
        yield Paragraph(
            ["It may have more columns than these." if shown.columns else "Its columns are not known."]
        )
    yield from _runs(shown.runs)


def _job(shown: ShownJob) -> Iterator[Block]:
    facts = shown.facts
    what = f": {facts.integration or ''} {facts.kind} in {facts.namespace}"
    yield Paragraph([Strong(facts.name), what.replace("  ", " ")])
    if facts.description:
        yield Paragraph([facts.description])
    every = f", every {span(facts.cadence_s)}" if facts.cadence_s else ""
    yield _facts(
        ("Owners", ", ".join(facts.owners) or "none is known"),
        ("Code", " ".join(filter(None, (facts.repository, facts.code_path)))),
        (_PLACES[shown.environment], plural(facts.runs, "run") + every + " (stale)" * facts.stale),
        ("Deleted", moment(facts.ended_at) if facts.ended_at else ""),
        ("Reads", listed([code(one.name) for one in facts.inputs], _NAMED)),
        ("Writes", listed([code(one.name) for one in facts.outputs], _NAMED)),
        ("Column lineage", facts.evidence or "none"),
        ("Unread SQL", facts.problem or ""),
    )
    yield from _runs(shown.runs)


def _facts(*facts: tuple[str, str]) -> Bullets:
    return Bullets([[f"{label}: {value}"] for label, value in facts if value])


def _runs(runs: Sequence[RunSummary]) -> Iterator[Block]:
    rows = [
        [
            moment(run.started_at),
            run.state,
            f"v{run.version}" if run.version else "",
            duration(run.duration_ms),
            count(run.rows_returned),
        ]
        for run in runs
    ]
    yield from grid(["Latest runs", "State", "Version", "Duration", "Rows"], rows, worded=3)
    if errors := [[f"{moment(run.started_at)}: {code(first_line(run.error))}"] for run in runs if run.error]:
        yield Paragraph(["Why runs failed:"])
        yield Bullets(errors)
