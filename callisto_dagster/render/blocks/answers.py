"""The answers of `why`, `freshness`, `tagged` and `unused` as blocks."""

from collections.abc import Iterator
from datetime import datetime

from callisto_dagster.model.answers import (
    Cost,
    Exposure,
    Freshness,
    Landing,
    Reached,
    RootCause,
    RunSummary,
    Tagged,
    Unused,
)
from callisto_dagster.model.graph import GraphDataset
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.units import count, duration, moment, plural, size, span
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Paragraph,
    ShortNames,
    Strong,
    code,
    grid,
    lead,
    listed,
)

LOAD_EVENTS = "Load events with `callisto ingest PATH`, or try `callisto demo`."
_MOST_CONSUMERS = 40
_EXPOSURES: dict[Exposure, str] = {
    "copied": "plain, as it is",
    "transformed": "plain, transformed",
    "reversible": "reversible: encrypted or encoded",
    "masked": "masked by a function",
    "hashed": "hashed",
    "aggregated": "aggregated",
    "selects_rows": "only filters, joins or groups",
}


def exposure_in_words(place: Reached) -> str:
    if place.masked_by:
        return f"masked by {code(place.masked_by)}"
    words = _EXPOSURES[place.exposure]
    if not place.possible:
        return words
    return "possibly plain" if place.exposure in ("copied", "transformed") else f"{words}, if it gets there"


def first_line(error: str) -> str:
    return error.strip().partition("\n")[0][:300]


def kind_in_words(kind: str) -> str:
    return {"ml_model": "ML model", "lookml_view": "LookML view"}.get(kind, kind.replace("_", " "))


def described(dataset: GraphDataset) -> str:
    return f"{code(dataset.name)} ({', '.join([kind_in_words(dataset.kind), *dataset.owners])})"


def root_cause_blocks(answer: RootCause) -> Iterator[Block]:
    names = ShortNames([answer.subject.dataset, *answer.unseen, *(one.dataset for one in answer.suspects)])
    subject = code(names.of_node(answer.subject))
    checked = f"{plural(answer.datasets_checked, 'dataset')} checked, as of {moment(answer.at)}."
    if answer.suspects:
        first = answer.suspects[0]
        opening = Strong(f"Likeliest cause for {subject}, at {code(names.of(first.dataset))}:")
        yield Paragraph([opening, f" {first.summary}."])
        if first.error:
            yield Paragraph([f"Its error: {code(first_line(first.error))}"])
        rows = [
            [code(names.of(one.dataset)), one.summary, moment(one.at), _run(one.run)]
            for one in answer.suspects
        ]
        yield from grid(["Where", "What", "When", "Run"], rows)
    else:
        yield lead(f"Nothing that is reported upstream of {subject} stands out.")
    unseen = listed([code(names.of(one)) for one in answer.unseen], 6)
    yield Paragraph(
        [checked + (f" No run is reported for {unseen}, so the cause may lie there." if unseen else "")]
    )


def _run(run: RunSummary | None) -> str:
    return (run.run_id or "in query history") if run else ""


def freshness_blocks(answer: Freshness) -> Iterator[Block]:
    others = [*answer.newer_inputs, *([answer.oldest_input.dataset] if answer.oldest_input else [])]
    names = ShortNames([*others, *(link.dataset for link in answer.chain)])
    subject = code(names.of(answer.dataset))
    if answer.updated_at:
        late = " and is late" if answer.late else ""
        yield lead(f"{subject} was last updated at {moment(answer.updated_at)}{late}.")
    else:
        yield lead(f"No update of {subject} has been reported.")
    facts = []
    if answer.cadence_s:
        due = "was due" if answer.late else "is due"
        facts.append(
            f"It is updated every {span(answer.cadence_s)}; the next {due} {moment(answer.next_expected_at)}."
        )
    if (oldest := answer.oldest_input) and oldest.landed_at:
        facts.append(
            f"Its oldest ingredient is {code(names.of(oldest.dataset))}, from {moment(oldest.landed_at)}."
        )
    if answer.newer_inputs:
        facts.append(
            f"Newer data waits in {listed([code(names.of(one)) for one in answer.newer_inputs], 4)}."
        )
    if facts:
        yield Bullets([[fact] for fact in facts])
    if len(answer.chain) > 1:
        yield Paragraph(["What decided when it landed, through the input that came last before each run:"])
        rows = [[code(names.of(link.dataset)), *_link(link)] for link in answer.chain]
        yield from grid(["Dataset", "Job", "Landed", "Waited", "Ran", "Usually"], rows, worded=3)


def _link(link: Landing) -> list[str]:
    ran = (
        (link.landed_at - link.started_at).total_seconds() * 1000
        if link.landed_at and link.started_at
        else None
    )
    lengths = [
        "" if length is None else duration(length) for length in (link.waited_ms, ran, link.usual_duration_ms)
    ]
    return [code(link.job.name) if link.job else "", _if_known(link.landed_at), *lengths]


def _if_known(time: datetime | None, otherwise: str = "") -> str:
    return moment(time) if time else otherwise


def _tagged_names(answer: Tagged) -> ShortNames:
    return ShortNames(node.dataset for node in (*answer.sources, *(one.node for one in answer.reached)))


def tagged_summary(answer: Tagged) -> Iterator[Block]:
    names = _tagged_names(answer)
    every = {one.node.dataset for one in answer.reached}
    reach = (
        f"reaches {plural(len(every), 'dataset')}" if answer.reached else "is read by nothing that is known"
    )
    sources = listed([code(names.of_node(node)) for node in answer.sources], 4)
    yield lead(f"{code(answer.tag)} is on {sources}, and {reach}.")
    if possible := len(every - {one.node.dataset for one in answer.reached if not one.possible}):
        cause = "a job on the way does not show which columns it uses"
        yield Paragraph([f"For {count(possible)} of them this is only possible: {cause}."])


def tagged_blocks(answer: Tagged) -> Iterator[Block]:
    names = _tagged_names(answer)
    kinds = {one.dataset: f" ({kind_in_words(one.kind)})" for one in answer.consumers}
    yield from tagged_summary(answer)
    for column in answer.masked[:_MOST_CONSUMERS]:
        yield Paragraph([f"{code(names.of_node(column.node))} is masked by {code(column.policy)}."])
    most: dict[Dataset, Reached] = {}
    for place in sorted(answer.reached, key=_most_exposed_first):
        most.setdefault(place.node.dataset, place)
    consumers = [
        f"{described(one)}: {exposure_in_words(most[one.dataset])}"
        for one in answer.consumers
        if one.dataset in most
    ]
    if consumers:
        yield Bullets([[line] for line in consumers[:_MOST_CONSUMERS]])
    rows = [
        [
            code(names.of_node(place.node)) + kinds.get(place.node.dataset, ""),
            exposure_in_words(place),
            code(names.of_node(place.origin)),
            place.evidence,
        ]
        for place in answer.reached
    ]
    yield from grid(["Reaches", "How", "From", "Evidence"], rows)


def _most_exposed_first(place: Reached) -> tuple[bool, int, bool]:
    return place.masked_by is not None, list(_EXPOSURES).index(place.exposure), place.possible


def unused_blocks(answer: Unused, only: Dataset | None = None) -> Iterator[Block]:
    """`only` is the dataset that the answer was narrowed to."""
    if answer.since is None:
        yield Paragraph(
            [f"The store has no runs or queries yet, so nothing can be called unused. {LOAD_EVENTS}"]
        )
        return
    names = ShortNames([*(one.dataset for one in answer.tables), *(one.dataset for one in answer.columns)])
    period = plural(answer.days, "day")
    if only and answer.tables:
        yield lead(f"{code(only.name)} is unused: no read of it was seen in {period}.")
    elif only:
        yield lead(f"{code(only.name)} is not among the unused tables of the last {period}.")
    else:
        columns = plural(sum(len(one.columns) for one in answer.columns), "column")
        found = f"{plural(len(answer.tables), 'table')} and {columns} of other tables"
        yield lead(f"No read of {found} was seen in {period}, since {moment(answer.since)}.")
    tables = [
        [
            code(names.of(one.dataset)),
            _if_known(one.last_read_at, "never seen"),
            one.certainty,
            *_cost(one.cost),
        ]
        for one in answer.tables
    ]
    yield from grid(["Table", "Last read", "Certainty", "Runs", "Time", "Scanned", "Credits"], tables, 3)
    unread = [
        [code(names.of(one.dataset)), listed([code(name) for name in one.columns], 8), one.certainty]
        for one in answer.columns
    ]
    yield from grid(["Table in use", "Unread columns", "Certainty"], unread)
    if answer.sight:
        yield Bullets(
            [[f"{code(one.namespace)}, {one.certainty} certainty. {one.reason}"] for one in answer.sight]
        )


def _cost(cost: Cost | None) -> list[str]:
    if cost is None:
        return [""] * 4
    credits = count(None) if cost.credits is None else f"{cost.credits:,.2f}"
    return [count(cost.runs), duration(cost.duration_ms), size(cost.bytes_scanned), credits]
