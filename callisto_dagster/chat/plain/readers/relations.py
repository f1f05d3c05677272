"""The lineage that a question asks for: of which names, in which direction, how far and when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from callisto_dagster.chat.plain.answers.selection import Condition, results_condition
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.direction import NOUNS, anchor, left_is_downstream
from callisto_dagster.chat.plain.readers.filters import take_negation
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, dataset_name, group_at
from callisto_dagster.chat.plain.readers.times import take_moment
from callisto_dagster.chat.plain.text.grammar import PREPOSITIONS, VERBS
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.services.questions.registry.datasets import Trace

_AUXILIARIES = (S.BE, S.DO, S.MODAL, S.WILL, S.NOT, S.STILL)
_BOTH_WAYS = (True, False)


@dataclass(frozen=True)
class AskedLineage:
    """With no names, it is about the last question's subject."""

    names: tuple[Term, ...]
    # Upstream, downstream, or both.
    upstream: tuple[bool, ...]
    negated: bool = False


def take_relations(clause: AskClause) -> list[AskedLineage]:
    """Words that say the same of one name, as in "which downstream tables does X feed", are one relation."""
    found: dict[tuple[str, ...], AskedLineage] = {}
    for term in clause.free(*VERBS, *NOUNS):
        if _take_for_tag(clause, term) or not (anchored := anchor(clause, term)):
            continue
        name, upstream = anchored
        if name and name not in clause.free(*REFERENCES, S.THOSE):
            continue
        names = tuple(group_at(clause, name))
        key = tuple(one.text for one in names)
        if key not in found:
            found[key] = AskedLineage(names, (upstream,), take_negation(clause, term))
        elif found[key].upstream != (upstream,):
            if not clause.before(term, S.AND, past=(S.WHAT, S.BE, S.DO, *REFERENCES)):
                continue
            found[key] = replace(found[key], upstream=_BOTH_WAYS)
        clause.use([term])
    unnamed = found.pop((), None) if len(found) > 1 else None
    if unnamed and any(one.upstream != unnamed.upstream for one in found.values()):
        clause.cannot("Ask about one direction at a time.")
    relations = list(found.values())
    return [*relations, *_without_verb(clause, relations)]


def _take_for_tag(clause: AskClause, term: Term) -> bool:
    """In "does PII reach X" and "which dashboards use PII", the verb is the tag's, whose answer covers it."""
    if (
        term.means(*VERBS)
        and clause.before(term, S.TAG, past=_AUXILIARIES)
        and not left_is_downstream(clause, term)
    ):
        return bool(clause.use([term]))
    name, upstream = anchor(clause, term) or (None, False)
    if not (name and name.means(S.TAG)):
        return False
    # The answer also names the columns where the tag starts.
    if not upstream or clause.has(S.WHERE, S.UPSTREAM):
        clause.use([term])
    return True


def _without_verb(clause: AskClause, relations: Sequence[AskedLineage]) -> list[AskedLineage]:
    bound = {name.text for relation in relations for name in relation.names}
    name = next((one for one in clause.free(*REFERENCES) if one.text not in bound), None)
    names = tuple(group_at(clause, name))
    if relations:
        clause.take(S.LINEAGE, S.WHERE)
        if clause.has(S.BE) and not clause.has(S.WE):
            clause.take(S.HOW)
        # "What depends on A but not on B" repeats the relation.
        preposition = clause.before(name, *PREPOSITIONS) if name else None
        if name and preposition and clause.before(preposition, S.AND, S.NOT):
            return [AskedLineage(names, relations[-1].upstream, take_negation(clause, name))]
        return []
    if clause.has(S.TAG):
        return [AskedLineage(names, (False,))] if name and clause.before(name, S.FROM) else []
    if clause.has(S.FROM) and clause.take(S.WHERE):
        return [AskedLineage(names, (True,))]
    return (
        [AskedLineage(names, _BOTH_WAYS)] if clause.take(S.LINEAGE) or (name and clause.take(S.PATH)) else []
    )


def take_traces(clause: AskClause, relation: AskedLineage, subjects: Sequence[Subject]) -> list[Condition]:
    """The conditions that one relation sets. A depth or a time goes to the first relation that is read."""
    depth, direct = _take_depth(clause), _take_without_joins(clause)
    # Lineage at some time is known, and who really read a table then is not.
    as_of = None if clause.has(S.READS, S.WHO) else take_moment(clause)
    traces = [
        Trace(dataset_name(clause, one), one.column, upstream, depth, direct, as_of)
        for one in subjects
        for upstream in relation.upstream
    ]
    if relation.negated:
        return [results_condition(traces, negated=True)]
    groups = [[trace] for trace in traces] if clause.take(S.BOTH) else [traces]
    conditions = [results_condition(group) for group in groups]
    if clause.take(S.INDIRECT):
        nearest = [msgspec.structs.replace(trace, depth=1) for trace in traces]
        conditions.append(results_condition(nearest, negated=True))
    return conditions


def _take_depth(clause: AskClause) -> int | None:
    if hops := clause.first(S.HOPS):
        clause.use([hops])
        return hops.number
    # The job that reads or writes a table is the one next to it.
    asks_for_jobs = any(term.value == "job" for term in clause.free(S.KIND)) and clause.has(S.READS, S.WRITES)
    return 1 if clause.take(S.DIRECT) or asks_for_jobs else None


def _take_without_joins(clause: AskClause) -> bool:
    word = clause.first(S.JOINS)
    if not (word and clause.use([clause.before(word, S.EXCEPT, S.NOT)])):
        return False
    return bool(clause.take(S.JOINS))
