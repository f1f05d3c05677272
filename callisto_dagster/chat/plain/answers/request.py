"""What a question was understood to ask, and the answer to it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from callisto_dagster.chat import wording
from callisto_dagster.chat.plain.answers.results import ListItem, described
from callisto_dagster.chat.plain.answers.selection import (
    ListSelection,
    Selected,
    entry_of,
    nouns,
    results_condition,
    select,
)
from callisto_dagster.chat.plain.names.lexicon import Subject, lexicon_of, name_of
from callisto_dagster.chat.reply import Reply
from callisto_dagster.chat.tools import Call, Tool, run
from callisto_dagster.model.answers import Freshness, Tagged, Unused
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.report import Report
from callisto_dagster.model.stored_reports import PullReport
from callisto_dagster.model.units import moment, plural
from callisto_dagster.render.blocks.answers import kind_in_words
from callisto_dagster.render.blocks.document import Block, Paragraph, code, grid, lead, listed
from callisto_dagster.render.blocks.lineage import unmapped_blocks
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry.datasets import HowFresh
from callisto_dagster.services.questions.registry.owners import FindOwner, OwnedSubject, Ownership

Each = Literal["owner", "freshness"]
_MOST_NAMED = 8
# Each takes a walk through the graph and its runs.
_MOST_FRESHNESSES = 25


@dataclass(frozen=True)
class AskRequest:
    """Either `tools`, whose own answers are shown, or a `selection`, which is shown as one table."""

    tools: Sequence[Tool] = ()
    selection: ListSelection | None = None
    # What is asked about each one of the selection.
    each: Each | None = None
    # It is only asked whether this one is in the selection.
    whether: Subject | None = None
    # False where a yes would mean the opposite of what was asked.
    says_yes_or_no: bool = True
    # The wording and the verdict of a yes-or-no question that the tools' answers do not settle outright.
    asks: str | None = None
    verdict: Callable[[Sequence[Call]], str] | None = None
    # What "it" means afterwards.
    subjects: Sequence[Subject] = ()

    @property
    def listed(self) -> ListSelection | None:
        """What "those" means afterwards."""
        if self.selection:
            return None if self.whether else self.selection
        listing = [tool for tool in self.tools if described(tool)]
        return ListSelection([results_condition(listing)]) if listing else None

    def words(self, context: QueryContext) -> str:
        if not self.selection:
            return self.asks or wording.asked_by(self.tools)
        if self.whether:
            return f"whether {code(name_of(self.whether, context))} is {self.selection.criteria}"
        asked = {"owner": "who owns", "freshness": "the last update of", None: "list"}[self.each]
        return f"{asked} {self.selection.words}"


def answer(request: AskRequest, context: QueryContext) -> Reply:
    if not request.selection:
        calls = [run(tool, context) for tool in dict.fromkeys(request.tools)]
        verdict = [lead(request.verdict(calls))] if request.verdict else []
        return Reply("answered", [*verdict, *(block for call in calls for block in call.blocks)], calls)
    selected = select(request.selection, context, request.whether)
    caveats = list(dict.fromkeys(said for call in selected.calls for said in _caveats(call)))
    if request.each:
        _ask_of_each(request.each, selected, context)
    if request.whether:
        headline = _whether(request.whether, request.selection, selected, context)
        if not request.says_yes_or_no:
            headline = headline.removeprefix("Yes: ").replace("No: as far", "As far")
    else:
        headline = _headline(request.each, selected.results, context)
        caveats = [*_left_out(request.selection, selected, context), *caveats]
    blocks = [
        lead(headline),
        *_table(selected.results, context),
        *(Paragraph([said]) for said in caveats),
        *unmapped_blocks(context.catalog.unmapped_namespaces),
    ]
    return Reply("answered", blocks, selected.calls, listed=[one.subject.of for one in selected.results])


def _ask_of_each(what: Each, selected: Selected, context: QueryContext) -> None:
    if what == "owner":
        wholes = dict.fromkeys(one.subject.of for one in selected.results)
        selected.calls += [_owner_call(named, context) for named in wholes]
        return
    datasets = [one for one in selected.results if not isinstance(one.subject.of, Job)] or selected.results
    if len(datasets) > _MOST_FRESHNESSES:
        problem = f"that is {len(datasets):,} datasets, and I check at most {_MOST_FRESHNESSES} at once"
        raise InputError(problem, next_step="Narrow the list, say to the direct ones or to one owner's.")
    selected.results = []
    for result in datasets:
        selected.calls.append(call := run(HowFresh(context.spell(result.subject.of)), context))
        fresh: Freshness = call.result
        late = "late" if fresh.late else "on time" if fresh.cadence_s else "with no known schedule"
        selected.results.append(
            replace(result, facts={"Last updated": moment(fresh.updated_at), "State": late})
        )


def _owner_call(named: Dataset | Job, context: QueryContext) -> Call:
    """What the `owner` tool gives, without reading each one's runs, since a list may hold thousands."""
    owners = list(lexicon_of(context).entries[named].owners)
    if isinstance(named, Job):
        found = Ownership(OwnedSubject(named.namespace, named.name, "job"), owners)
    else:
        writers = [row.job for row in context.catalog.writers(named) if row.kind != "consumer"]
        found = Ownership(OwnedSubject(named.namespace, named.name, "dataset"), owners, writers)
    return Call(FindOwner(context.spell(named), isinstance(named, Job)), found, [])


def _whether(subject: Subject, selection: ListSelection, selected: Selected, context: QueryContext) -> str:
    name, criteria = code(name_of(subject, context)), selection.criteria
    if selected.uncertain:
        return f"It is not known whether {name} is {criteria}."
    if selected.results:
        return (
            f"Possibly: {name} may be {criteria}."
            if selected.results[0].possible
            else f"Yes: {name} is {criteria}."
        )
    if selection.conditions[1:]:
        return f"No: as far as is known, {name} does not fit."
    (only,) = selection.conditions
    return f"No: as far as is known, {name} is {replace(only, negated=not only.negated).wording}."


def _headline(each: Each | None, results: Sequence[ListItem], context: QueryContext) -> str:
    if not results:
        return "Nothing that is known fits."
    entries = [entry_of(one.subject, lexicon_of(context)) for one in results]
    found = _counted([entry.kind for entry in entries])
    if each is None:
        return f"{found} {'fit' if results[1:] else 'fits'}."
    if each == "freshness":
        states = Counter({"late": 0})
        states.update(one.facts["State"] for one in results)
        return f"Of {found}: {', '.join(f'{number:,} {state}' for state, number in sorted(states.items()))}."
    owners = list(dict.fromkeys(owner for entry in entries for owner in entry.owners))
    if not owners:
        return f"No owner is known for {found}."
    unowned = sum(not entry.owners for entry in entries)
    rest = f" No owner is known for {unowned:,} of them." if unowned else ""
    return f"The {'owners' if owners[1:] else 'owner'} of {found}: {listed(owners, _MOST_NAMED)}.{rest}"


def _counted(kinds: Sequence[str]) -> str:
    if len(set(kinds)) == 1 and kinds[0] != "files":
        return plural(len(kinds), kind_in_words(kinds[0]))
    return plural(len(kinds), "result" if {"job", "column"} & set(kinds) else "dataset")


def _table(results: Sequence[ListItem], context: QueryContext) -> Iterator[Block]:
    headings = list(dict.fromkeys(heading for one in results for heading in one.facts))
    rows = []
    for one in results:
        entry = entry_of(one.subject, lexicon_of(context))
        known = [code(name_of(one.subject, context)), kind_in_words(entry.kind), ", ".join(entry.owners)]
        rows.append([*known, *(one.facts.get(heading, "") for heading in headings)])
    return grid(["Name", "Kind", "Owner", *headings], rows)


def _left_out(selection: ListSelection, selected: Selected, context: QueryContext) -> Iterator[str]:
    if selected.uncertain:
        names = listed([code(name_of(one, context)) for one in selected.uncertain], _MOST_NAMED)
        yield f"Left out, since it is not known whether they fit: {names}."
    if selected.of_other_kinds and not {"job", "column"} & set(selection.kinds):
        yield f"Left out, as only {nouns(selection.kinds)} were asked for: {selected.of_other_kinds:,} more."


def _caveats(call: Call) -> Iterator[str]:
    """What the tool's own answer says about its limits, which a filtered list must not lose."""
    match found := call.result:
        case Tagged():
            yield "This follows tags. Data that nobody has tagged is not seen."
        case Unused():
            yield from (
                f"{code(one.namespace)}, {one.certainty} certainty. {one.reason}" for one in found.sight
            )
        case PullReport(report=None):
            raise InputError(
                f"pull request {found.number} has no stored report, so what it affects is not known",
                next_step="`callisto impact --pr` makes one.",
            )
        case PullReport(report=Report(unanalysed=unread)) | Report(unanalysed=unread) if unread:
            yield f"{plural(len(unread), 'item')} could not be analysed, so more may be affected."
