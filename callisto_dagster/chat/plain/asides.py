"""Finds the remarks around a question, such as "I'm preparing for an audit", which ask for nothing."""

import re
from collections.abc import Sequence

from callisto_dagster.chat.plain.names.lexicon import Lexicon
from callisto_dagster.chat.plain.names.mentions import Confidence
from callisto_dagster.chat.plain.text.grammar import GRAMMAR
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.terms import wordings


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b", re.IGNORECASE)


_CLAUSE_END = re.compile(r"(?<=[,;?!.:])\s+|\s+[-–]+\s+|\s*—\s*|\s+(?=\()|\n")
_CLAUSE_START = _words(
    r"because|so that|so (?:i|we) can|(?:and )?(?:i|we) (?:need|want) to know"
    r"|(?:can|could) you|if you (?:can|could)|for a list|and (?:my|our|was|am)"
)
# "The CFO says that" ends a remark too.
_REPORTED = _words(
    r"(?:says?|said|asked|asking|wants? to know|complain\w+|thinks?|noticed|told|claims?)"
    r"(?: me| us)?(?: that)?"
)
# A remark after the question must be about the asker. Any other may well qualify the question.
_ABOUT_THE_ASKER = _words(
    r"i|im|we|(?:and )?(?:my|our)|sorry|because|so|asking|just|trying|need"
    r"|it's|its|this is|thanks?|for (?:an?|the|my|our)"
)
# These begin a qualifier or another question.
_NO_REMARK = _words(
    r"(?:and |but )?(?:in|on|at|as of|among|by|with|from|for|if|when|where|what|which|who|why|how"
    r"|is|are|do|does|did|can|could|please)"
)
# A wish may qualify the question, and an order is a request of its own.
_WISH = _words(
    r"(?:want|need|like)s?(?! to| help| (?:it|this) for)|only|prefer|care|mean|meant"
    r"|interested|ones|sort(?:ed)?|(?:order|group)(?:ed)? by|rank(?:ed)?"
    r"|csv|json|export|send|fix|rerun|restart|create|add|grant|dev|staging|test"
)
_QUALIFIERS = (S.EXCEPT, S.KIND, S.PLATFORM, S.DIRECT, S.INDIRECT, S.HOPS, S.VERSION_NUMBER, S.PULL_NUMBER)
_ACTIONS = (S.DROP, S.RENAME, S.RETYPE, S.MERGE)


def without_asides(message: str, lexicon: Lexicon) -> tuple[str, list[str]]:
    """The message less the clauses that name nothing and qualify nothing, and those clauses."""
    kept: list[str] = []
    asides = []
    marked = _CLAUSE_START.sub(r"\n\g<0>", _REPORTED.sub(r"\g<0>\n", message))
    for clause in filter(None, map(str.strip, _CLAUSE_END.split(marked))):
        terms = next(wordings(clause, lexicon)).terms
        if all(term.means(*GRAMMAR) for term in terms):
            kept += [clause] if kept else []
        elif _is_aside(clause.lstrip("("), terms, is_before=not kept):
            asides.append(clause.strip(" ,;.:!()"))
        else:
            kept.append(clause)
    return " ".join(kept), asides


def _is_aside(clause: str, terms: Sequence[Term], *, is_before: bool) -> bool:
    mentions = [term.mention for term in terms if term.mention]
    if any(one.subjects or one.confidence > Confidence.WORD for one in mentions):
        return False
    if _WISH.search(clause) or any(term.means(*_QUALIFIERS) for term in terms):
        return False
    if terms[0].means(*_ACTIONS) and not terms[0].words.split()[0].endswith("ing"):
        return False
    has_unknown = any(term.means(S.UNKNOWN) for term in terms)
    if not _ABOUT_THE_ASKER.match(clause):
        return is_before and has_unknown and " " in clause and not _NO_REMARK.match(clause)
    if not is_before and any(term.means(S.MOMENT, S.PERIOD) for term in terms):
        return False
    return has_unknown or not any(
        term.means(S.NOT, S.TAG, S.OWNER, S.WHAT, S.WHO, S.WHY, *_ACTIONS) for term in terms
    )
