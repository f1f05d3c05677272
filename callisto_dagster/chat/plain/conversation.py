"""One turn after another: answers to a choice, several questions in one, and what each leaves to refer to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.asides import without_asides
from callisto_dagster.chat.plain.names.lexicon import Subject, lexicon_of
from callisto_dagster.chat.plain.readers.clause import AskClause, Memory, Undecided
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, resolve
from callisto_dagster.chat.plain.reading import Reading, read
from callisto_dagster.chat.plain.text.grammar import GRAMMAR
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.words import name_words
from callisto_dagster.chat.reply import sentence
from callisto_dagster.chat.tools import Tool, typed_call
from callisto_dagster.model.errors import InputError
from callisto_dagster.render.blocks.document import code, listed
from callisto_dagster.services.questions.context import QueryContext

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_PICKING = {"the", "one", "number", "option", "in", "please", "i", "mean", "meant"}
_NEXT_QUESTION = re.compile(
    r"(?:,? and (?:also )?|(?<=[?;]) +(?:and |also,? )*)"
    r"(?=(?:who|what|where|why|when|which|how|is|are|does)\b)",
    re.IGNORECASE,
)
_MOST_QUESTIONS = 3
_MOST_WORDS = 80
_MOST_NAMED = 6


@dataclass(frozen=True)
class Understood:
    """The requests to answer. With none, `undecided` says why, unless the message was only a courtesy."""

    memory: Memory
    requests: Sequence[AskRequest] = ()
    undecided: Undecided | None = None
    # Sentences that say which names were assumed, and which remarks were left aside.
    notes: Sequence[str] = ()


def understand(message: str, history: Sequence[str], context: QueryContext) -> Understood:
    """`history` holds the earlier messages, which are read again for what they were about."""
    understood = Understood(Memory())
    for said in (*history, message):
        understood = _turn(said, understood.memory, context)
    return understood


def _turn(message: str, memory: Memory, context: QueryContext) -> Understood:
    if len(re.findall(r"[^\s,;]+", message)) > _MOST_WORDS:
        said = "That is too long for me to be sure of. Ask it in a sentence or two."
        return Understood(Memory(), undecided=Undecided(said))
    try:
        if tool := typed_call(message):
            request = AskRequest([tool], subjects=_subjects_of(tool, context))
            return Understood(
                Memory(request=request, subjects=request.subjects, listed=request.listed), [request]
            )
    except InputError as error:
        return Understood(Memory(), undecided=Undecided(sentence(error)))
    message = _chosen(message, memory) or message
    understood, is_complete = _questions(message, memory, context)
    if not is_complete:
        question, asides = without_asides(message, lexicon_of(context))
        if asides and question and (without := _questions(question, memory, context))[1]:
            note = f"I left aside {listed([code(aside) for aside in asides], _MOST_NAMED)}."
            return replace(without[0], notes=[*without[0].notes, note])
    return understood


def _subjects_of(tool: Tool, context: QueryContext) -> list[Subject]:
    """What a call that was spelled out is about."""
    given = msgspec.structs.asdict(tool)
    name = given.get("name") or given.get("job")
    found = lexicon_of(context).exactly(name) if name else []
    return [Subject(named, given.get("column")) for named in found[:1]]


def _chosen(answer: str, memory: Memory) -> str | None:
    """The question behind the offered choice that `answer` picks, by its number or by words of its label."""
    words = set(name_words(answer)) - _PICKING
    fitting = [
        choice
        for place, choice in enumerate(memory.choices)
        if words in ({str(place + 1)}, {_ORDINALS[place]})
    ] or [choice for choice in memory.choices if words and words <= set(name_words(choice.label))]
    return fitting[0].question if len(fitting) == 1 else None


def _questions(message: str, memory: Memory, context: QueryContext) -> tuple[Understood, bool]:
    """What the message asks, and whether all its terms were used."""
    parts = _NEXT_QUESTION.split(message)
    if 1 < len(parts) <= _MOST_QUESTIONS:
        each = [Understood(memory)]
        for part in parts:
            each.append(_understood(read(part, each[-1].memory, context), each[-1].memory))
        if all(one.requests for one in each[1:]):
            requests = [request for one in each for request in one.requests]
            return Understood(
                each[-1].memory, requests, notes=[note for one in each for note in one.notes]
            ), True
    reading = read(message, memory, context)
    return _understood(reading, memory), reading.is_complete


def _understood(reading: Reading, memory: Memory) -> Understood:
    clause, request = reading.clause, reading.request
    if all(term.means(S.PAUSE, S.AND, S.FILLER) for term in clause.terms):
        return Understood(memory)
    if request is None or clause.left_over:
        return Understood(_after_refusal(clause, memory), undecided=_not_understood(clause))
    if clause.problem:
        kept = memory if clause.refers_back else Memory()
        waiting = replace(kept, terms=clause.terms, before=clause.memory, choices=clause.problem.choices)
        return Understood(waiting, undecided=clause.problem)
    subjects = request.subjects or (memory.subjects if clause.refers_back and request.selection else ())
    listed = request.listed or (memory.listed if clause.refers_back else None)
    return Understood(
        Memory(clause.terms, clause.memory, request, subjects, listed), [request], notes=clause.assumed
    )


def _after_refusal(clause: AskClause, memory: Memory) -> Memory:
    """A question that was refused still changes the topic, so that "it" never means what came before it."""
    if clause.memory is not memory:
        return replace(memory, choices=())
    names = [term for term in clause.terms if term.means(S.NAME)]
    is_noise = all(term.means(S.UNKNOWN, *GRAMMAR) for term in clause.terms)
    if not names and (is_noise or clause.has(*REFERENCES, S.THOSE)):
        return replace(memory, choices=())
    subjects = resolve(AskClause(clause.terms, memory, clause.context), names) if names else []
    return Memory(clause.terms, memory, subjects=subjects)


def _not_understood(clause: AskClause) -> Undecided:
    # A name that the catalog lacks gets the catalog's own answer, with the nearest names.
    for term in clause.terms:
        if term.mention and not (term.mention.subjects or term.mention.columns or term.mention.partly):
            probe = AskClause(clause.terms, clause.memory, clause.context)
            resolve(probe, [term])
            if probe.problem:
                return probe.problem
    unused = clause.free(S.UNKNOWN) or clause.left_over
    if not unused:
        return Undecided("I did not find a question in that.")
    words = listed(list(dict.fromkeys(code(term.text.strip("`")) for term in unused)), _MOST_NAMED)
    if not clause.free(S.UNKNOWN):
        words = f"how {words} {'fit' if unused[1:] else 'fits'} into that question"
    return Undecided(f"I did not understand {words}, and would rather not guess.")
