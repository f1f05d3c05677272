"""Settles the terms whose meaning depends on their neighbours, and leaves out those that carry none."""

from collections.abc import Sequence
from dataclasses import replace

from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.vocabulary import singular

PREPOSITIONS = (S.OF, S.IN, S.TO, S.FROM, S.BY, S.ON, S.FOR, S.WITH)
_AUXILIARIES = (S.BE, S.DO, S.HAVE, S.MODAL, S.WILL)
# A question is understood even if no reader uses a term with one of these senses.
GRAMMAR = (*PREPOSITIONS, *_AUXILIARIES, S.WE, S.WHAT, S.AND, S.ONLY, S.PAUSE, S.SHOW, S.FIND, S.FILLER)
ORDINALS = (S.FIRST, S.SECOND, S.THIRD, S.LAST)
# What stands for one dataset, column or job.
SUBJECTS = (S.NAME, S.IT, S.THAT, S.CULPRIT)
VERBS = (S.USES, S.FEEDS, S.WRITES)
_OPENS_A_CLAUSE = (S.PAUSE, S.IF, S.WHY, S.WHAT, S.WHO, S.WHEN, S.WHERE, S.AND)
_IRREGULAR_PARTICIPLES = ("read", "fed", "built", "made", "written", "driven", "sent", "put", "in", "taken")
_NOUNS_BEFORE_THAT = (S.KIND, S.NAME, S.THOSE, S.TAG, S.CHANGE, S.PULL, S.PLATFORM, S.OWNER)
_BEFORE_WHETHER = ("know", "check", "wondering", "wonder", "confirm", "see", "out")


def is_participle(term: Term) -> bool:
    first = term.words.partition(" ")[0]
    return first in _IRREGULAR_PARTICIPLES or (first.endswith("ed") and first not in ("feed", "need"))


def is_plural(term: Term) -> bool:
    return singular(term.words) != term.words


def as_sense(term: Term, *senses: S) -> Term:
    return replace(term, senses=frozenset(senses))


def any_means(terms: Sequence[Term], *senses: S) -> bool:
    return any(term.means(*senses) for term in terms)


def tidied(terms: list[Term]) -> list[Term]:
    for settle in (
        _misleading,
        _fillers,
        _courtesies,
        _pronouns,
        _kinds_of_names,
        _alternatives,
        _never_used,
    ):
        terms = settle(terms)
    return terms


def _misleading(terms: list[Term]) -> list[Term]:
    """Makes a small word unknown where it changes the question in a way that no reader can honour."""
    return [
        as_sense(term, S.UNKNOWN) if _changes_the_question(term, terms[:at], terms[at + 1 :]) else term
        for at, term in enumerate(terms)
    ]


def _changes_the_question(term: Term, before: Sequence[Term], later: Sequence[Term]) -> bool:
    after = _fillers(later)[:1]
    match term.words:
        case "there":  # "How does it run there?", but not "is there a job?".
            is_empty = any_means(before[-1:], *_AUXILIARIES, S.NOT, S.FILLER)
            return not (is_empty or any_means(later[:1], S.BE, S.MODAL, S.FILLER))
        case "only":  # "What only depends on X?", but not "only dashboards".
            follows_object = any_means(before[-1:], *SUBJECTS) and any_means(before, *VERBS)
            ends_clause = not after or any_means(after, S.PAUSE)
            return any_means(after, *VERBS) or term.follows == "the" or (follows_object and ends_clause)
        case "should":  # "Who should own X?", but not "who should I ask?".
            return any_means(after, S.OWN, *VERBS)
        case "all" | "every" | "everything":  # "Do all dashboards use X?", but not "show all dashboards".
            is_of_names = term.words == "all" and any_means(before[-1:], *VERBS) and _of_a_name(later)
            return is_of_names or (len(before) == 1 and before[0].means(S.DO))
        case "some":  # "Drop some of X", but not "some tables".
            return _of_a_name(later)
        case "my":  # "My tables" are those of a user who is not known.
            return any_means(after, S.KIND) and is_plural(after[0])
        case (
            "entirely" | "completely" | "totally" | "a lot" | "a little"
        ):  # "Uses it a lot", not "a lot slower".
            return any_means(before, *VERBS) and not any_means(after, S.MORE, S.SLOW, S.TROUBLE, S.LATE)
        case "ever":  # "Has it ever failed?", but not "nobody has ever read it".
            return any_means(before, S.HAVE) and not any_means(before, S.NOT, S.NOBODY)
        case "originally":  # "What did it originally read?", but not "where does it originally come from?".
            return any(one.words in ("did", "was", "were") for one in before)
        case "how often" | "how frequently":  # "How often does it fail?", but not "how often does it run?".
            return any_means(later, S.LATE, S.TROUBLE, S.USES) and not any_means(later, S.UPDATE)
        case "usually" | "normally" | "typically":  # "Is it usually late?"
            return any_means(after, S.LATE, S.TROUBLE)
    return False


def _of_a_name(terms: Sequence[Term]) -> bool:
    return any_means(terms[:1], S.OF) and any_means(terms[1:2], S.NAME)


def _fillers(terms: Sequence[Term]) -> list[Term]:
    return [term for term in terms if term.senses != {S.FILLER}]


def _courtesies(terms: list[Term]) -> list[Term]:
    """An "OK" opens a sentence and a "no," corrects one. In "ok to drop" and "no owner" they mean more."""
    kept: list[Term] = []
    for at, term in enumerate(terms):
        opens, after = not kept or kept[-1].means(S.PAUSE, S.AND), terms[at + 1 : at + 2]
        if term.senses == {S.THANKS} or (term.means(S.THANKS) and opens and not any_means(after, S.TO, S.IF)):
            continue
        corrects = any_means(after, S.NAME, S.PULL_NUMBER) and after[0].follows != "no"
        if term.words == "no" and opens and (not after or any_means(after, S.PAUSE) or corrects):
            continue
        # "Now" and "next" can just move the conversation on, and "if" can stand for "whether".
        moves_on = term.words in ("now", "next") and not kept
        if moves_on or (term.words == "if" and term.follows in _BEFORE_WHETHER):
            kept.append(as_sense(term, S.AND))
        elif kept or not term.means(S.PAUSE):
            kept.append(term)
    return kept


def _pronouns(terms: list[Term]) -> list[Term]:
    """Drops an "it" or a "that" which stands for nothing, and gives the others a name said before them."""
    kept: list[Term] = []
    for at, term in enumerate(terms):
        # In "the readers of X and their owners", nothing earlier is referred to.
        if term.words == "their" and any_means(kept, S.NAME, S.TAG, S.UNUSED):
            continue
        if not term.means(S.IT, S.THAT):
            kept.append(term)
        elif not _stands_for_nothing(term, kept, terms[at + 1 :]):
            named = [place for place, one in enumerate(kept) if one.means(S.NAME, S.PULL_NUMBER)]
            repeats = named and any_means(kept[named[-1] :], *_OPENS_A_CLAUSE)
            kept.append(replace(kept[named[0]], follows=term.follows) if repeats else term)
    return kept


def _stands_for_nothing(pronoun: Term, before: Sequence[Term], later: Sequence[Term]) -> bool:
    last, after = before[-1:], later[:1]
    # "This PR" and "that version".
    if pronoun.words in ("this", "that") and any_means(after, S.PULL, S.PULL_NUMBER, S.NAME, S.VERSION):
        return True
    # "The tables that feed X".
    if pronoun.words == "that" and after and not any_means(after, S.PAUSE, S.KIND):
        follows_a_noun = pronoun.follows.endswith(("thing", "things", "stuff", "ones", "data"))
        if follows_a_noun or any_means(last, *_NOUNS_BEFORE_THAT):
            return True
    # "Is it safe to drop X?"
    has_change = any_means(later, S.DROP, S.RENAME, S.RETYPE, S.CHANGE, S.MERGE)
    has_subject = any_means(later, *SUBJECTS, *ORDINALS, S.THOSE, S.PULL_NUMBER)
    if any_means(after, S.SAFE, S.BREAK, S.BE) and has_change and has_subject:
        return True
    # "Drop amount from it". A lone column is looked for in the last subject anyway.
    column = before[-2].mention if before[1:] and any_means(last, S.OF, S.IN, S.FROM, S.ON) else None
    return bool(column and column.columns and not column.subjects)


def _kinds_of_names(terms: list[Term]) -> list[Term]:
    kept: list[Term] = []
    for at, term in enumerate(terms):
        # In "has the orders feed landed?", "feed" is a noun.
        is_noun = term.words == "feed" and any_means(terms[at + 1 : at + 2], S.UPDATE, S.FRESH, S.LATE, S.BE)
        if is_noun and any_means(kept[-1:], S.NAME):
            continue
        if kept and (joined := _joined(kept[-1], term)):
            kept[-1] = joined
        else:
            kept.append(term)
    return kept


def _joined(first: Term, second: Term) -> Term | None:
    """One term for "the orders table", "that job", "the finance team" or "the raw schema"."""
    if first.means(*SUBJECTS, *ORDINALS) and second.means(S.KIND) and _describes(second, first):
        return replace(first, value=second.value, end=first.end if first.mention else second.end)
    if first.means(S.KIND) and second.means(S.NAME) and _describes(first, second):
        return replace(second, value=first.value)
    if first.means(S.IT, S.THAT) and second.means(S.TEAM):
        return as_sense(first, S.THOSE)
    if first.means(S.OWNER) and second.means(S.TEAM):
        return first
    if first.means(S.PLATFORM) and second.words in ("schema", "layer"):
        return first
    return second if first.means(S.TEAM) and second.means(S.OWNER) else None


def _describes(kind: Term, name: Term) -> bool:
    if is_plural(kind) or kind.follows in ("which", "what", "any", "whose", "an") or name.words == "it":
        return False
    if kind.value == "column" and name.mention:
        return bool(name.mention.columns) or any(one.column for one in name.mention.subjects)
    return kind.follows != "a"


def _alternatives(terms: list[Term]) -> list[Term]:
    """An "or" between two of a sort lists them. Between two conditions it stays, and no reader takes it."""
    kept = list(terms)
    for at in range(1, len(terms) - 1):
        before, term, after = terms[at - 1 : at + 2]
        troubles = before.means(S.LATE, S.TROUBLE, S.FRESH) and after.means(S.LATE, S.TROUBLE, S.FRESH)
        costs = before.means(S.SLOW, S.BREAK) and after.means(S.MORE, S.SLOW, S.METRIC, S.CHANGE)
        if term.means(S.OR) and (before.senses & after.senses or troubles or costs):
            kept[at] = as_sense(term, S.AND)
    return kept


def _never_used(terms: list[Term]) -> list[Term]:
    """Joins "nobody reads" and "is not used" into one term that means unused."""
    between = (S.BE, S.HAVE, S.DO, S.WHAT, S.TO, S.WE, S.STILL)
    for at, term in enumerate(terms):
        place = next((n for n in range(at + 1, len(terms)) if not terms[n].means(*between)), None)
        if place is None or not (term.means(S.NOT, S.NOBODY) and terms[place].means(S.USES)):
            continue
        before, verb, later = terms[:place], terms[place], terms[place + 1 :]
        by_nobody = term.means(S.NOBODY) or any_means(later[:2], S.NOBODY)
        if by_nobody or any_means(before[max(at - 2, 0) :], S.WE) or _has_no_reader(verb, before, later):
            unused = replace(as_sense(term, S.UNUSED), end=verb.end)
            return [*terms[:at], unused, *(one for one in later if not one.means(S.NOBODY))]
    return terms


def _has_no_reader(verb: Term, before: Sequence[Term], later: Sequence[Term]) -> bool:
    """True for "is not used". False for "is not used by X", "is not based on X" and "does not read X"."""
    is_passive = is_participle(verb) and (any_means(before, S.BE, S.HAVE) or not any_means(before, S.DO))
    rest = [one for one in later if not one.means(S.WHAT)]
    has_reader = any_means(rest[:1], S.BY, S.IN, S.FOR) and any_means(rest[1:2], *SUBJECTS, S.KIND, S.OWNER)
    return is_passive and not has_reader and not any_means(later[:1], S.FROM, S.ON)
