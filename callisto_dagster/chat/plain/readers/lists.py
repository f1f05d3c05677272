"""Questions that ask for a list: what lies upstream or downstream, what a team owns, what holds a tag."""

from collections.abc import Sequence

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import Condition
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import (
    Filters,
    take_earlier_list,
    take_exceptions,
    take_filters,
    take_whether,
)
from callisto_dagster.chat.plain.readers.relations import AskedLineage, take_relations, take_traces
from callisto_dagster.chat.plain.readers.subjects import refuse_viewers, resolve
from callisto_dagster.chat.plain.text.grammar import is_plural
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.services.questions.registry.datasets import FindUnused


def read_list(clause: AskClause) -> AskRequest | None:
    exceptions, relations = take_exceptions(clause), take_relations(clause)
    # With two relations, it is not clear which of them a depth or a time is meant for.
    if relations[1:] and clause.has(S.DIRECT, S.INDIRECT, S.HOPS, S.MOMENT, S.PERIOD, S.JOINS):
        clause.cannot("Ask for a depth or a time with one relation at a time.")
    subjects: list[Subject] = []
    sources: list[Condition] = []
    for relation in relations:
        own = resolve(clause, relation.names)
        sources += take_traces(clause, relation, own)
        subjects = subjects or own
        if relation.upstream == (False,) and _asks_about_people(clause):
            refuse_viewers(clause, own)
    filters = take_filters(clause, exceptions)
    sources = [*_take_those(clause, filters, has_sources=bool(sources)), *sources]
    if not (sources or filters.conditions or clause.problem or _lists_a_kind(clause)):
        return None
    _take_what_a_list_shows(clause, relations, [*sources, *filters.conditions])
    # A column's trace lists columns anyway.
    if filters.kinds == ["column"] and subjects and all(one.column for one in subjects):
        filters.kinds = []
    request = filters.request(sources, subjects)
    return request if relations and not clause.is_yes_or_no else take_whether(clause, request)


def _asks_about_people(clause: AskClause) -> bool:
    """As in "who looks at X?" and "is X used?", where "what depends on X?" asks about data."""
    return clause.has(S.USES) and (clause.has(S.WHO) or clause.is_yes_or_no)


def _take_those(clause: AskClause, filters: Filters, *, has_sources: bool) -> list[Condition]:
    if not clause.free(S.THOSE):
        # "Who owns the dashboards?" names nothing, so it is about those of the last answer.
        if has_sources or filters.conditions or not (filters.each and clause.memory.listed):
            return []
        clause.borrows = True
    clause.take_words("affected", "impacted")
    return take_earlier_list(clause, filters)


def _lists_a_kind(clause: AskClause) -> bool:
    """As in "list all dashboards"."""
    kinds = [term for term in clause.terms if term.means(S.KIND)]
    return bool(kinds) and all(is_plural(term) or term.follows in ("every", "each") for term in kinds)


def _take_what_a_list_shows(
    clause: AskClause, relations: Sequence[AskedLineage], conditions: Sequence[Condition]
) -> None:
    """A list is current and names each one's owner. That of the unused tables also gives their cost."""
    clause.take(S.NOW, S.CURRENT, S.STILL)
    if relations or (clause.has(S.TAG) and not clause.has(S.CONTAIN)):
        clause.take(S.WHO, S.TEAM)
    # Lineage counts no people, and does not say what was read on one day.
    if clause.has(S.HOW_MANY):
        clause.give_back(S.WHO)
    if clause.has(S.READS):
        clause.give_back(S.TODAY)
    if any(isinstance(tool, FindUnused) for one in conditions for tool in one.tools):
        clause.take(S.METRIC)
    # In "I want to change X: who uses it?", the first part only gives the reason for asking.
    names = [term.mention for term in clause.terms if term.mention]
    is_repeated = len(names) == 2 and names[0] is names[1]
    if is_repeated and clause.has(S.WE, S.IF) and all(one.upstream == (False,) for one in relations):
        clause.take(S.IF, S.INTEND, S.CHANGE, S.DROP, S.RENAME)
