"""Questions about a change that is only supposed, or that is in the working tree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import Condition, results_condition
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.plain.readers.clause import AskClause, Undecided
from callisto_dagster.chat.plain.readers.filters import (
    take_earlier_list,
    take_exceptions,
    take_filters,
    take_whether,
)
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, dataset_name, group_at, resolve
from callisto_dagster.chat.plain.text.grammar import PREPOSITIONS, SUBJECTS, is_participle
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.reply import Choice
from callisto_dagster.chat.tools import Tool
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.registry.changes import WhatIf, WorkingTree
from callisto_dagster.services.questions.registry.datasets import Trace

Action = Literal["drop", "rename", "retype"]
_TYPES = ("varchar", "integer", "float", "boolean", "timestamp")
# What may stand between a change and its subject: "change the type of X", "X were to be dropped".
_BEFORE_SUBJECT = (S.OF, S.ON, S.FOR, S.TYPE, S.CHANGE)
_AFTER_SUBJECT = (S.BE, S.MODAL, S.WILL, S.PAUSE, S.TYPE, S.CHANGE, S.WE, S.IF, S.SAFE, S.TO)
_READ_ONLY = (
    "I only read lineage, runs and reports, and change nothing. Ask what would break if it were done."
)


def read_order(clause: AskClause) -> AskRequest | None:
    """Refuses "refresh X" and "can you tag X as PII?", whose verbs also stand in questions."""
    verb = clause.left_over[0] if clause.left_over else None
    if not (verb and verb.means(S.UPDATE, S.WRITES, S.TAGGED, S.HASHED) and clause.after(verb, *SUBJECTS)):
        return None
    is_inflected = is_participle(verb) or verb.words.endswith(("s", "ing"))
    if (
        is_inflected
        or clause.has(S.WHAT, S.WHEN, S.IF)
        or not all(term.means(S.AND, S.PAUSE) for term in clause.earlier(verb))
    ):
        return None
    clause.use(clause.terms)
    clause.cannot(_READ_ONLY)
    return AskRequest()


def read_what_if(clause: AskClause) -> AskRequest | None:
    if not (found := _action(clause)):
        return None
    action, word = found
    exceptions, ends = take_exceptions(clause), (*REFERENCES, S.THOSE)
    name = clause.after(word, *ends, past=_BEFORE_SUBJECT) or clause.before(word, *ends, past=_AFTER_SUBJECT)
    # "What can we drop?" and "which of those can we drop?" ask for what is unused.
    asks_which = clause.opens_with(S.WHAT, S.KIND, S.THOSE) and not clause.has(S.IF, S.BREAK)
    if asks_which and (name is None or name.means(S.THOSE)):
        return None
    # In "drop a column from X", what is dropped has no name.
    if name is None and (clause.after(word, S.KIND, past=PREPOSITIONS) or clause.free(*REFERENCES)):
        return None
    to = _take_action(clause, action)
    subjects = resolve(clause, group_at(clause, name), "column" if to or action == "retype" else "dataset")
    if not _is_supposed(clause, word):
        clause.problem = Undecided(_READ_ONLY)
    tools = [WhatIf(action, dataset_name(clause, one), one.column, to) for one in subjects]
    for tool in tools:
        _check_retype(clause, tool)
    return take_outcome(clause, tools, exceptions, subjects)


def _action(clause: AskClause) -> tuple[Action, Term] | None:
    """The change, and the word that its subject stands next to."""
    change = next(reversed(clause.free(S.CHANGE)), None)
    if word := clause.first(S.RENAME):
        return "rename", word
    if word := clause.first(S.NEW_NAME):
        return "rename", change or word
    if word := clause.first(S.RETYPE) or (change and clause.first(S.TYPE)):
        return "retype", word
    if word := clause.first(S.NEW_TYPE):
        return "retype", change or word
    return ("drop", word) if (word := clause.first(S.DROP)) else None


def _take_action(clause: AskClause, action: Action) -> str | None:
    """Uses the words for the change, and gives the new name or type."""
    if action == "drop":
        clause.take(S.DROP)
        return None
    if action == "rename":
        clause.take(S.RENAME)
        return next((term.value or None for term in clause.take(S.NEW_NAME)), None)
    clause.take(S.RETYPE, S.TYPE)
    return next((term.value.lower() for term in clause.take(S.NEW_TYPE)), None)


def _is_supposed(clause: AskClause, word: Term) -> bool:
    """False for an order, as in "please drop it", and for the past, as in "who dropped it?"."""
    if clause.has(S.IF, S.INTEND, S.BREAK, S.SAFE, S.TELL) or word.words.split()[0].endswith("ing"):
        return True
    if word.follows in ("please", "pls", "you", "and", "just", "now") or clause.has(S.NOW, S.WHO):
        return False
    is_terse = (clause.has_question_mark and not is_participle(word)) or clause.has(S.NEW_NAME, S.NEW_TYPE)
    return clause.has(S.MODAL) or (is_terse and not clause.is_yes_or_no)


def _check_retype(clause: AskClause, tool: WhatIf) -> None:
    if tool.action == "retype" and not tool.column:
        clause.cannot(f"Which column of {code(tool.name)} would change its type?")
    elif tool.action == "retype" and not tool.to:
        name = f"{tool.name}.{tool.column}"
        choices = [Choice(kind, f"What if I change `{name}` to {kind}?") for kind in _TYPES]
        clause.cannot(f"Which type would {code(name)} get? What breaks depends on it.", choices)


def take_outcome(
    clause: AskClause,
    tools: Sequence[Tool],
    exceptions: Sequence[Condition],
    subjects: Sequence[Subject] = (),
) -> AskRequest:
    """The change's report, or the part of it that the rest of the question asks for."""
    if asks_for_effects := clause.has(S.BREAK, S.TELL, S.SAFE, S.CHANGE):
        clause.take(S.HOW)
        clause.take_kind("column")
    # A report says who is affected and why, and not who made the change or why.
    if clause.has(S.BREAK, S.TELL, S.SAFE):
        clause.take(S.WHO, S.TEAM, S.WHY, S.CONTACT)
    clause.take(S.IF, S.INTEND, S.BREAK, S.SAFE, S.CHANGE, S.TELL, S.DOWNSTREAM, S.NOW)
    filters = take_filters(clause, exceptions)
    sources = take_earlier_list(clause, filters) if clause.free(S.THOSE) else []
    sources.append(results_condition(tools))
    if subjects and clause.take(S.DIRECT):
        nearest = [Trace(dataset_name(clause, one), one.column, depth=1) for one in subjects]
        sources.append(results_condition(nearest))
    request = filters.request(sources, subjects)
    request = take_whether(clause, request) if asks_for_effects else request
    if not clause.has(S.UNHARMED):
        return request
    # "Which tables are safe if...?" must not get those that are affected, nor "is X safe if...?" a yes.
    if request.selection and not (request.whether or request.each or clause.has(S.BREAK)):
        clause.give_back(S.UNHARMED)
    return replace(request, says_yes_or_no=False)


def read_knock_on(clause: AskClause) -> AskRequest | None:
    """Reads "what breaks if X fails?". It names no one change, so all that is downstream may be affected."""
    condition = clause.first(S.IF)
    if not condition or not (clause.has(S.BREAK, S.SAFE, S.TELL, S.WHO) or clause.opens_with(S.WHAT)):
        return None
    events = [term for term in clause.later(condition) if term.means(S.CHANGE, S.TROUBLE, S.LATE, S.BREAK)]
    names = [term for term in clause.later(condition) if term.means(*REFERENCES)]
    if not (events and names):
        return None
    exceptions = take_exceptions(clause)
    subjects = resolve(clause, group_at(clause, names[0]))
    clause.use(events[:1])
    traces = [Trace(dataset_name(clause, one), one.column) for one in subjects]
    return take_outcome(clause, traces, exceptions, subjects)


def read_working_tree(clause: AskClause) -> AskRequest | None:
    if not clause.take(S.WORKING_TREE):
        return None
    return take_outcome(clause, [WorkingTree()], take_exceptions(clause))
