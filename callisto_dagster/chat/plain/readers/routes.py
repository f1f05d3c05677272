"""Questions about the way between two names, such as "does A feed B?"."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import msgspec

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.direction import NOUNS, left_is_downstream, object_of
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, dataset_name, resolve
from callisto_dagster.chat.plain.text.grammar import VERBS
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.tools import Call, Tool
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.registry.datasets import Trace
from callisto_dagster.services.questions.registry.route import FindRoute


def read_route(clause: AskClause) -> AskRequest | None:
    # An "it" repeats a name that was said before, and is no third one.
    names = list({term.text: term for term in reversed(clause.free(*REFERENCES))}.values())
    if len(names) != 2:
        return None
    first, second = sorted(names, key=clause.terms.index)
    if not (ways := _ways(clause, first, second)):
        return None
    clause.take(S.PATH, S.LINEAGE, S.HOW, S.NOT, S.NOW, S.STILL)
    ends = {term: resolve(clause, [term]) for term in (first, second)}
    tools = [
        FindRoute(_node(clause, source), _node(clause, target))
        for start, end in ways
        for source, target in product(ends[start], ends[end])
    ]
    # Where the question gives no direction, the way that exists is the answer.
    if ways[1:]:
        tools = [tool for tool in tools if tool.ask(clause.context).edges] or tools
    request = AskRequest(tools, subjects=[*ends[first], *ends[second]])
    if len(tools) == 1 and clause.take(S.DIRECT):
        asks = f"whether {code(tools[0].source)} feeds {code(tools[0].target)} directly"
        return replace(request, asks=asks, verdict=_is_direct)
    return request


def _node(clause: AskClause, subject: Subject) -> str:
    return dataset_name(clause, subject) + (f".{subject.column}" if subject.column else "")


def _ways(clause: AskClause, first: Term, second: Term) -> list[tuple[Term, Term]]:
    """From which to which the data is said to flow."""
    is_bare = not clause.has(*VERBS, *NOUNS, S.CHANGE)
    if clause.before(second, S.TO) and (clause.before(first, S.FROM) or is_bare):
        clause.take(S.FEEDS, S.USES)
        return [(first, second)]
    verbs = [term for term in clause.later(first) if term.means(*VERBS, *NOUNS)]
    verbs = [term for term in verbs if object_of(clause, term) is second]
    directions = {left_is_downstream(clause, term) for term in verbs}
    openers = [term for term in clause.earlier(first) if term.means(S.WHAT, S.WHO, S.WHERE)]
    asks_for_list = any(term.words not in ("any", "whether") for term in openers) and not clause.has(S.PATH)
    if len(directions) == 1 and not asks_for_list:
        clause.use(verbs)
        return [(second, first) if directions.pop() else (first, second)]
    return [(first, second), (second, first)] if clause.has(S.PATH) else []


def _is_direct(calls: Sequence[Call]) -> str:
    verdicts = {0: "Not as far as is known.", 1: "Yes, directly."}
    return verdicts.get(len(calls[0].result.edges), "Not directly.")


def read_opposite(clause: AskClause) -> AskRequest | None:
    """Reads "and the other way?", after a trace or a route."""
    if not clause.take(S.OPPOSITE):
        return None
    clause.refers_back = True
    tools: list[Tool] = []
    for tool in clause.memory.request.tools if clause.memory.request else ():
        if isinstance(tool, Trace):
            tools.append(msgspec.structs.replace(tool, upstream=not tool.upstream))
        elif isinstance(tool, FindRoute):
            tools.append(FindRoute(tool.target, tool.source))
    if not tools:
        clause.cannot("The last answer has no one direction to turn round. Ask for upstream or downstream.")
    return AskRequest(tools, subjects=clause.memory.subjects)
