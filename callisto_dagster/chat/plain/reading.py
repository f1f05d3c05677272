"""Finds the reading of a question that uses all its terms, or else the terms that none could use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.fragments import amended, is_fragment, is_marked
from callisto_dagster.chat.plain.names.lexicon import lexicon_of
from callisto_dagster.chat.plain.readers import changes, health, jobs, lists, lookups, owners, pulls, routes
from callisto_dagster.chat.plain.readers.clause import AskClause, Memory, Undecided
from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.terms import Wording, wordings
from callisto_dagster.chat.reply import sentence
from callisto_dagster.model.errors import InputError
from callisto_dagster.services.questions.context import QueryContext

# Where two can use all the terms, the earlier wins.
_READERS: tuple[Callable[[AskClause], AskRequest | None], ...] = (
    changes.read_order,
    changes.read_working_tree,
    changes.read_what_if,
    changes.read_knock_on,
    pulls.read_reviews,
    pulls.read_pull_request,
    jobs.read_costs,
    health.read_freshness,
    jobs.read_comparison,
    jobs.read_history,
    jobs.read_figures,
    health.read_failures,
    health.read_why,
    routes.read_route,
    routes.read_opposite,
    owners.read_same_owner,
    owners.read_owner,
    lookups.read_use,
    lookups.read_coverage,
    lookups.read_output,
    lists.read_list,
    lookups.read_search,
    lookups.read_show,
)


@dataclass(frozen=True)
class Reading:
    """What one reader made of the terms. With no request, none had a use for them."""

    clause: AskClause
    request: AskRequest | None

    @property
    def is_complete(self) -> bool:
        return self.request is not None and not self.clause.left_over


def read(message: str, memory: Memory, context: QueryContext) -> Reading:
    """The best complete reading, or else the one that leaves the least unused."""
    found = [
        (wording, _read(wording.terms, memory, context)) for wording in wordings(message, lexicon_of(context))
    ]
    # "Thanks" is no question, even if some job has that name.
    if not found[0][0].terms:
        return found[0][1]
    complete = [
        (_rank(wording, reading), at) for at, (wording, reading) in enumerate(found) if reading.is_complete
    ]
    return found[min(complete)[1]][1] if complete else found[0][1]


def _rank(wording: Wording, reading: Reading) -> int:
    """Decides whether a word such as `owners` is a name. The lower, the likelier.

    It is one in "what depends on owners", which would else be about some earlier table. It is none in
    "owners of orders", where the other reading would only describe a column.
    """
    if not wording.doubtful:
        return 4 if reading.clause.borrows else 2
    if reading.request and any(tool.called == "show" for tool in reading.request.tools):
        return 3 if reading.clause.has(Sense.DESCRIBE) else 5
    if reading.clause.problem:
        return 5
    return 1 if wording.are_columns else 3


def _read(terms: Sequence[Term], memory: Memory, context: QueryContext) -> Reading:
    """A fragment such as "only dashboards" amends the last question, and is read with it."""
    # After a question about a tag and no dataset, "it" is the tagged data.
    if not memory.subjects and (tags := [term for term in memory.terms if term.means(Sense.TAG)]):
        terms = [replace(tags[0]) if term.words == "it" else term for term in terms]
    if not (memory.terms and memory.before and is_fragment(terms)):
        return _best(terms, memory, context)
    alone = None if is_marked(terms) else _best(terms, memory, context)
    if alone and alone.is_complete and alone.clause.has(Sense.THOSE):
        return alone
    before = replace(memory.before, subjects=memory.subjects or memory.before.subjects)
    whole = _best(amended(memory.terms, terms), before, context)
    if alone and (not whole.is_complete or (whole.clause.problem and alone.is_complete)):
        return alone
    return whole


def _best(terms: Sequence[Term], memory: Memory, context: QueryContext) -> Reading:
    nearest = Reading(AskClause(terms, memory, context), None)
    for reading in _attempts(terms, memory, context):
        if reading.is_complete:
            return reading
        if len(reading.clause.left_over) < len(nearest.clause.left_over):
            nearest = reading
    return nearest


def _attempts(terms: Sequence[Term], memory: Memory, context: QueryContext) -> Iterator[Reading]:
    for reader in _READERS if terms else ():
        clause = AskClause(terms, memory, context)
        try:
            request = reader(clause)
        except InputError as error:
            request, clause.problem = AskRequest(), Undecided(sentence(error))
        if request is not None:
            yield Reading(clause, request)
