"""Questions about what the catalog holds: a search, a description, whether a table is used, and coverage."""

import re
from collections.abc import Sequence

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import results_condition
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import take_exceptions, take_filters
from callisto_dagster.chat.plain.readers.subjects import (
    REFERENCES,
    dataset_name,
    refuse_viewers,
    take_subjects,
)
from callisto_dagster.chat.plain.readers.times import take_days
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.words import name_words
from callisto_dagster.chat.tools import Tool
from callisto_dagster.model.names import Job
from callisto_dagster.services.questions.registry.datasets import (
    CheckCoverage,
    FindUnused,
    Search,
    Show,
    Trace,
)

_SEARCHED = (S.UNKNOWN, S.NAME, S.OWNER, S.PLATFORM)
_ROWS = re.compile(r"\b(?:data|values|numbers|figures) (?:in|of|from|for)\b", re.IGNORECASE)


def read_use(clause: AskClause) -> AskRequest | None:
    """Reads "is X still used?", which needs both the reads that were seen and the lineage."""
    is_about_columns = bool(clause.take_kind("column"))
    if not clause.free(*REFERENCES) or not (clause.take(S.UNUSED) or _take_still_used(clause)):
        return None
    if is_about_columns and not clause.has(S.UNUSED):
        return None
    days, subjects = take_days(clause), take_subjects(clause)
    refuse_viewers(clause, subjects)
    tools: list[Tool] = []
    for one in subjects:
        if not one.column or clause.has(S.UNUSED, S.PERIOD):
            tools.append(FindUnused(days, dataset_name(clause, one)))
        if not is_about_columns:
            tools.append(Trace(dataset_name(clause, one), one.column))
    return AskRequest(tools, subjects=subjects)


def _take_still_used(clause: AskClause) -> bool:
    if clause.opens_with(S.STILL):
        clause.take(S.USES)
        return True
    is_asked = clause.is_yes_or_no and clause.has(S.STILL, S.PERIOD, S.RECENT)
    return is_asked and bool(clause.use([clause.first(S.USES)]))


def read_coverage(clause: AskClause) -> AskRequest | None:
    if not clause.take(S.COVERAGE, S.MAPPED):
        return None
    clause.take(S.NOT, S.SYSTEM, S.PLATFORM, S.WHERE, S.LINEAGE, S.STILL, S.HOW, S.HOW_MANY, S.NOW)
    clause.take_words("sources", "missing", "how much")
    return AskRequest([CheckCoverage()])


def read_search(clause: AskClause) -> AskRequest | None:
    exceptions, words = take_exceptions(clause), clause.free(*_SEARCHED)
    if not words or not all(clause.before(word, *_SEARCHED) for word in words[1:]):
        return None
    text = words[0].message[words[0].start : words[-1].end].strip("`\"'")
    if not _is_searched_for(clause, words, text):
        return None
    clause.use(words)
    clause.take(S.SEARCH, S.NAMED, S.CONTAIN, S.WHERE)
    # In "which tables have a column called X", the tables are asked for.
    if clause.free(S.KIND)[1:]:
        clause.take_kind("column")
    filters = take_filters(clause, exceptions)
    # Someone who looks for "tables about churn" does not know yet what kind of dataset it is.
    if filters.kinds == ["table"] and not clause.has(S.HAVE, S.WITH, S.CONTAIN):
        filters.kinds = []
    is_narrowed = filters.conditions or set(filters.kinds) - {"dataset"}
    return filters.request([results_condition([Search(text, limit=0) if is_narrowed else Search(text)])])


def _is_searched_for(clause: AskClause, words: Sequence[Term], text: str) -> bool:
    first, mention = words[0], words[0].mention
    if clause.before(first, S.SEARCH, S.NAMED, past=(S.FOR, S.KIND, S.WHAT)) or clause.after(
        words[-1], S.NAMED
    ):
        return True
    if mention and mention.columns and not mention.subjects and clause.has(S.KIND):
        return clause.has(S.HAVE, S.WITH, S.CONTAIN, S.FIND, S.ABOUT)
    # With no "search" or "called", any word could be a qualifier, so it must be a part of some name.
    if not all(word in clause.lexicon.words for word in name_words(text)):
        return False
    if clause.before(first, S.ABOUT) and clause.has(S.KIND):
        return True
    if mention and mention.subjects and not mention.loose:
        return False
    is_topic = (
        first.means(S.UNKNOWN, S.NAME) and clause.before(first, S.ABOUT, S.FOR, S.ON, S.WITH) is not None
    )
    return clause.has(S.FIND) or (is_topic and clause.has(S.KIND, S.HAVE))


def read_show(clause: AskClause) -> AskRequest | None:
    if clause.take(S.DESCRIBE, S.RUNS, S.TYPE) + clause.take_kind("column"):
        clause.take(S.HOW_MANY, S.WHEN, S.LATEST, S.RECENT)
    elif not _is_only_a_name(clause):
        return None
    elif clause.opens_with(S.BE):
        # "Is X a view?"
        clause.use(term for term in clause.free(S.KIND) if term.follows in ("a", "an"))
    clause.take(S.CONTAIN, S.WHERE)
    return _described(clause)


def _described(clause: AskClause) -> AskRequest:
    subjects = take_subjects(clause)
    tools = [Show(clause.context.spell(one.of), isinstance(one.of, Job)) for one in subjects]
    return AskRequest(tools, subjects=subjects)


def _is_only_a_name(clause: AskClause) -> bool:
    """True for "what is X?". False for "can I get X?", "what was X?", "what has X?" and "the values in X"."""
    name = clause.first(*REFERENCES, S.THOSE)
    if not name or clause.has(S.MODAL, S.WILL, S.WE) or _ROWS.search(name.message):
        return False
    if any(term.words in ("was", "were") for term in clause.terms):
        return False
    if clause.is_yes_or_no:
        return clause.has(S.HAVE) or (clause.opens_with(S.BE) and not clause.has(S.WHAT))
    return not any(term.means(S.HAVE, S.CONTAIN, S.WITH, S.FROM, S.BY, S.TO) for term in clause.earlier(name))


def read_output(clause: AskClause) -> AskRequest | None:
    """Reads "what does the job write?" and "who loads X?". A description says so, and a trace may not."""
    name, verb = clause.first(*REFERENCES), clause.first(S.WRITES)
    if not (name and verb) or clause.after(verb, S.FROM, S.ON):
        return None
    named = name.mention.subjects if name.mention else ()
    if clause.has(S.DO) and clause.after(name, S.WRITES) and {type(one.of) for one in named} == {Job}:
        clause.take(S.WHERE)
        clause.take_kind("table", "dataset")
    elif not (verb.words.endswith("s") and clause.use([clause.before(verb, S.WHO)])):
        return None
    clause.use([verb])
    return _described(clause)
