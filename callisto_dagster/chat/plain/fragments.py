"""Follow-ups that are no question by themselves, such as "and fx_rates?" or "only the direct ones"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from callisto_dagster.chat.plain.readers.direction import NOUNS
from callisto_dagster.chat.plain.readers.subjects import REFERENCES
from callisto_dagster.chat.plain.text.grammar import (
    GRAMMAR,
    PREPOSITIONS,
    VERBS,
    any_means,
    as_sense,
    is_plural,
)
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term

# A term in a fragment takes the place of the last question's terms of the same slot.
_SLOTS: tuple[tuple[S, ...], ...] = (
    (*REFERENCES, S.THOSE),
    (S.KIND,),
    NOUNS,
    (S.OWNER,),
    (S.TAG,),
    (S.PLATFORM,),
    (S.MOMENT, S.PERIOD, S.NOW, S.SINCE),
    (S.VERSION_NUMBER, S.CURRENT, S.PREVIOUS),
    (S.PULL_NUMBER,),
    (S.DIRECT, S.INDIRECT, S.HOPS),
    (S.HASHED, S.PLAIN),
    (S.HOW_MANY,),
    (S.WHY,),
)
_ADDED = (S.EXCEPT, S.NOT, S.JOINS, S.NUMBER, S.VERSION, S.OWN, S.COMPARE)
_TOPICS = (*REFERENCES, S.KIND, S.OWNER, S.TAG, S.PLATFORM, S.PULL_NUMBER, S.VERSION)
_IN_A_SLOT = tuple(sense for slot in _SLOTS for sense in slot)


def is_fragment(terms: Sequence[Term]) -> bool:
    content = [term for term in terms if not term.means(*GRAMMAR)]
    has = partial(any_means, terms)
    if not all(term.means(*_IN_A_SLOT, *_ADDED) for term in content):
        return False
    # These are whole questions: "who owns it?", "why X?", "compare X", "its versions", "and upstream?".
    if (has(S.OWN) and not has(S.OWNER)) or (has(S.WHY) and content[1:]):
        return False
    if (has(S.COMPARE, S.VERSION) and has(S.NAME)) or all(one.means(S.VERSION, S.COMPARE) for one in content):
        return False
    if has(*NOUNS) and not (has(S.KIND) and terms[0].means(S.AND)):
        return False
    # "And the whole table?" asks about one table, where "and tables?" narrows a list.
    if any(one.means(S.KIND) and not is_plural(one) and one.follows in ("the", "whole") for one in content):
        return False
    # "Which don't?" and "which of those are direct?" have a verb, and still lean on the last question.
    is_sentence = has(S.BE, S.DO, S.HAVE, S.SHOW, S.FIND) and has(*_TOPICS)
    return not is_sentence or has(S.ONLY, S.EXCEPT, S.THOSE) or content[-1].means(S.NOT)


def is_marked(terms: Sequence[Term]) -> bool:
    """Whether its wording shows that it is not meant to stand alone."""
    opens = terms[0].means(S.AND, S.ONLY, S.EXCEPT, S.NOT, S.WHY, *PREPOSITIONS)
    return (opens or terms[-1].means(S.AND, S.ONLY)) and not any_means(terms, S.THOSE, S.PULL_NUMBER, *NOUNS)


def amended(earlier: Sequence[Term], fragment: Sequence[Term]) -> list[Term]:
    """The last question with the fragment worked in."""
    terms = list(earlier[:-1] if earlier[-1].means(S.PAUSE) else earlier)
    new = [term for term in fragment if not term.means(S.THOSE, S.PAUSE, S.ONLY, S.WHAT, S.DO, S.BE, S.SHOW)]
    while new and new[0].means(S.AND):
        new.pop(0)
    for counted in (S.PULL_NUMBER, S.VERSION_NUMBER):
        if any_means(terms, counted):
            new = [as_sense(term, counted) if term.means(S.NUMBER) else term for term in new]
    if any(term.means(S.EXCEPT) or (term.means(S.NOT) and term is not new[-1]) for term in new):
        return [*terms, as_sense(fragment[0], S.PAUSE), *new]
    if new and new[-1].means(S.NOT):
        terms = _negated(terms, new.pop())
    for slot in _SLOTS:
        if given := [at for at, term in enumerate(new) if term.means(*slot)]:
            terms = _replaced(terms, slot, new[given[0] : given[-1] + 1])
    return [*terms, *(term for term in new if term not in terms and not term.means(*GRAMMAR, S.OWN, S.NAME))]


def _negated(terms: list[Term], negation: Term) -> list[Term]:
    """Puts the "not" before the first condition. A second one is left at the end, where nothing uses it."""
    places = [at for at, term in enumerate(terms) if term.means(*VERBS, *NOUNS, S.TAG, S.UNUSED, S.OWN)]
    at = places[0] if places and not any_means(terms, S.NOT) else len(terms)
    return [*terms[:at], negation, *terms[at:]]


def _replaced(terms: list[Term], slot: Sequence[S], new: Sequence[Term]) -> list[Term]:
    """Exceptions stay. A name takes the place of B in "does A feed B", and a version that of the later."""
    end = next((at for at, term in enumerate(terms) if term.means(S.EXCEPT)), len(terms))
    old = [at for at, term in enumerate(terms[:end]) if term.means(*slot)]
    if not old:
        # A kind goes in front, where "which dashboards" would stand.
        return [*new, *terms] if S.KIND in slot else [*terms[:end], *new, *terms[end:]]
    if S.NAME in slot and new[0].follows == "in":
        new = [_with_column_of(terms[old[-1]], term) for term in new]
    between = terms[old[0] : old[-1] + 1]
    is_scattered = S.NAME in slot and not all(term.means(*slot, S.AND, S.PAUSE) for term in between)
    is_repeated = terms[old[0]].mention is not None and terms[old[0]].mention is terms[old[-1]].mention
    if (is_scattered and not is_repeated) or (S.VERSION_NUMBER in slot and not new[1:]):
        old = old[-1:]
    return [*terms[: old[0]], *new, *(term for at, term in enumerate(terms) if at > old[0] and at not in old)]


def _with_column_of(old: Term, new: Term) -> Term:
    """In "and in raw.orders?", it keeps the column that was asked about."""
    column = next((one.column for one in old.mention.subjects), None) if old.mention else None
    if not (column and new.mention):
        return new
    subjects = [replace(one, column=one.column or column) for one in new.mention.subjects]
    return replace(new, mention=replace(new.mention, subjects=subjects))
