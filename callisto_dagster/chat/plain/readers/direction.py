"""Which way a word such as "feeds" or "sources" points."""

from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.subjects import REFERENCES
from callisto_dagster.chat.plain.text.grammar import GRAMMAR, PREPOSITIONS, VERBS, is_participle
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term

NOUNS = (S.DOWNSTREAM, S.UPSTREAM)
ENDS = (*REFERENCES, S.THOSE, S.TAG)
_ADVERBS = (S.DIRECT, S.INDIRECT, S.HOPS, S.MOMENT, S.NOW)
_BEFORE_OBJECT = (*PREPOSITIONS, *VERBS, *NOUNS, S.DIRECT, S.INDIRECT, S.BOTH, S.FILLER, S.NOW, S.HOPS)


def _is_relation(clause: AskClause, term: Term) -> bool:
    """False for "can I use it?", "who built it?" and "when was it loaded?", which are not about lineage."""
    if term.means(S.UPDATE) and clause.has(S.WHEN):
        return False
    if term.means(S.WRITES) and clause.has(S.WHO) and (is_participle(term) or term.words == "wrote"):
        return False
    we = clause.before(term, S.WE, past=(S.STILL,))
    return not (we and clause.before(we, S.MODAL))


def object_of(clause: AskClause, term: Term) -> Term | None:
    return clause.after(term, *ENDS, past=_BEFORE_OBJECT)


def left_is_downstream(clause: AskClause, term: Term) -> bool:
    """True for "A uses B" and "A is fed by B". False for "A feeds B" and "A is used by B"."""
    if not term.means(*VERBS):
        is_flipped = term.words.startswith("dependenc") and clause.after(term, S.ON)
        return term.means(S.DOWNSTREAM) or bool(is_flipped)
    preposition = clause.after(term, S.FROM, S.ON, past=(S.DIRECT,))
    if (preposition and not clause.after(preposition, S.MOMENT)) or _fronted(clause, term, S.FROM, S.ON):
        return True
    helper = next((one for one in clause.earlier(term) if one.means(S.BE, S.DO)), None)
    has_object = clause.after(term, *ENDS) and not _is_inverted(clause, term)
    after_be = bool(helper and helper.means(S.BE) and not has_object)
    if term.means(S.USES):
        by_someone = clause.after(term, S.BY, S.IN, S.FOR, S.TO, past=(S.DIRECT,))
        return not (is_participle(term) and (after_be or by_someone))
    by_something = clause.after(term, S.BY, S.WITH, S.OF, S.USES, past=(S.DIRECT,))
    return is_participle(term) and bool(after_be or by_something) and not clause.after(term, S.TO)


def _fronted(clause: AskClause, term: Term, *prepositions: S) -> bool:
    """As in "on what does it depend"."""
    return any(
        one.means(*prepositions) and clause.after(one, S.WHAT, S.WHERE) for one in clause.earlier(term)
    )


def _is_inverted(clause: AskClause, term: Term) -> bool:
    """As in "from where comes X": the name follows the verb, and is still its subject."""
    earlier = clause.earlier(term)
    if any(one.means(S.WE, *ENDS) for one in earlier):
        return False
    return any(one.means(S.WHERE, S.HOW) for one in earlier) or _fronted(clause, term, *PREPOSITIONS)


def anchor(clause: AskClause, term: Term) -> tuple[Term | None, bool] | None:
    """The name that the term relates to, and whether what is asked for lies upstream of it.

    There is no name in a follow-up such as "and upstream?". None if it is not clear what the term relates to.
    """
    if not _is_relation(clause, term):
        return None
    downstream_on_left, right = left_is_downstream(clause, term), object_of(clause, term)
    left = next((one for one in clause.earlier(term) if one.means(*ENDS)), None)
    is_verb = term.means(*VERBS) and not term.means(*NOUNS)
    if right and not (right.means(S.THOSE) and left):
        if is_verb and clause.has(S.WHERE) and clause.after(right, S.FROM):
            return right, True
        if is_verb and clause.has(S.WHERE) and clause.has(S.WE):
            return right, False
        return right, downstream_on_left == (is_verb and _is_inverted(clause, term))
    if left is None:
        later = next((one for one in clause.later(term) if one.means(*ENDS)), None)
        # In "what depends on the unused tables", the object is no name, and must not be taken for a filter.
        rest = [one for one in clause.later(term) if not one.means(*GRAMMAR, *_ADVERBS, *NOUNS)]
        if (is_verb and rest) or (rest and not later and clause.after(term, S.OF)):
            return None
        return later, downstream_on_left == (is_verb and _is_inverted(clause, term))
    between = clause.later(left)[: clause.later(left).index(term)]
    # In "X: who uses?" the name comes first, and is still the object.
    is_subject = not any(one.means(S.WHAT, S.WHO) for one in between)
    if not is_verb:
        # "What has X as an input?" says what X is, where "what has X got upstream?" asks for that.
        has = clause.before(left, S.HAVE)
        if has and clause.before(has, S.WHAT, S.KIND, S.THOSE) and all(one.means(S.TO) for one in between):
            return left, downstream_on_left
        # "X is upstream of what?" ends in a preposition, where "X's upstream" does not.
        stranded = clause.after(term, S.OF, S.FROM, S.TO, S.FOR)
        is_subject = is_subject and bool(
            stranded and clause.has(S.BE) and not clause.after(stranded, S.MOMENT, *NOUNS)
        )
    return left, downstream_on_left == is_subject
