"""Splits a message into terms, in several ways if a word such as `owners` may or may not be a name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from callisto_dagster.chat.plain.names.lexicon import Lexicon
from callisto_dagster.chat.plain.names.mentions import Confidence, Mention, find_mentions, paired
from callisto_dagster.chat.plain.text import literals
from callisto_dagster.chat.plain.text.grammar import tidied
from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.vocabulary import LONGEST_PHRASE, meaning, respelled
from callisto_dagster.chat.plain.text.words import Token, tokens

_MOST_DOUBTFUL = 6
# After these, an everyday word is no name: "which reports", "its source".
_BEFORE_NO_NAME = ("which", "what", "any", "many", "its", "their")


@dataclass(frozen=True)
class Wording:
    """One way to split a message into terms."""

    terms: Sequence[Term]
    # How many everyday words it takes for names, and whether each is a column of a table named with it.
    doubtful: int = 0
    are_columns: bool = False


def wordings(message: str, lexicon: Lexicon) -> Iterator[Wording]:
    """First with every doubtful word as an everyday one, then with one or two of them as names."""
    early = literals.before_names(message)
    words = tokens(literals.blanked(message, early), lambda word: bool(lexicon.exactly(word)))
    found = find_mentions(words, lexicon)
    doubtful = [one for one in found if _is_doubtful(one, words, lexicon)]
    sure = [one for one in found if one not in doubtful]
    possible = [one for one in doubtful if _may_be_a_name(one, words, lexicon)]
    for size in range(3):
        for chosen in combinations(possible[-_MOST_DOUBTFUL:], size):
            mentions = paired(sorted([*sure, *chosen], key=lambda one: one.first), words, lexicon)
            are_columns = bool(chosen) and not any(one in mentions for one in chosen)
            yield Wording(tidied(_terms(message, early, words, mentions, lexicon)), size, are_columns)


def _may_be_a_name(mention: Mention, words: Sequence[Token], lexicon: Lexicon) -> bool:
    # The team `finance` is not short for `finance_weekly`.
    if mention.confidence == Confidence.PART and lexicon.listed_as(words[mention.first].text):
        return False
    return not mention.first or words[mention.first - 1].text not in _BEFORE_NO_NAME


def _is_doubtful(mention: Mention, words: Sequence[Token], lexicon: Lexicon) -> bool:
    """Whether its words also mean something else: an owner, a tag, a time, or a part of a phrase."""
    own = words[mention.first : mention.stop]
    if lexicon.listed_as(" ".join(token.text for token in own)):
        return True
    if mention.confidence != Confidence.WORD or own[1:]:
        return mention.confidence < Confidence.WORD
    return bool(
        meaning([token.text for token in words[mention.first : mention.stop + 1]]) and words[mention.stop :]
    )


def _terms(
    message: str, early: list[Term], words: Sequence[Token], mentions: Sequence[Mention], lexicon: Lexicon
) -> list[Term]:
    def over(span: range, sense: Sense) -> Term:
        return Term(frozenset({sense}), message, words[span[0]].start, words[span[-1]].end)

    terms = [
        *early,
        *(replace(over(range(one.first, one.stop), Sense.NAME), mention=one) for one in mentions),
    ]
    terms += [over(one.also, Sense.FILLER) for one in mentions if one.also]
    terms += literals.after_names(literals.blanked(message, terms), message)
    terms += _phrases(message, [_unless_taken(word, terms) for word in words], lexicon)
    before = {token.start: earlier.text for token, earlier in zip(words[1:], words, strict=False)}
    return [
        replace(term, follows=before.get(term.start, "")) for term in sorted(terms, key=lambda one: one.start)
    ]


def _unless_taken(word: Token, terms: Sequence[Term]) -> Token:
    is_taken = any(term.start < word.end and word.start < term.end for term in terms)
    return replace(word, text="\0") if is_taken else word


def _phrases(message: str, words: Sequence[Token], lexicon: Lexicon) -> Iterator[Term]:
    """The longest phrase at each place."""
    texts = [one.text if one.is_name or lexicon.listed_as(one.text) else respelled(one.text) for one in words]
    at = 0
    while at < len(words):
        for stop in range(min(at + LONGEST_PHRASE, len(words)), at, -1):
            senses, value = _senses(texts[at:stop], lexicon, _is_by_team_word(texts, at, stop))
            if senses or stop == at + 1:
                break
        if texts[at] != "\0":
            place = words[at].start, words[stop - 1].end
            yield Term(
                senses or frozenset({Sense.UNKNOWN}), message, *place, " ".join(texts[at:stop]), value=value
            )
        at = stop


def _is_by_team_word(texts: Sequence[str], start: int, stop: int) -> bool:
    before, after = texts[:start][-2:], texts[stop : stop + 1]
    return list(before) == ["owned", "by"] or not {"team", "own"}.isdisjoint(after)


def _senses(texts: Sequence[str], lexicon: Lexicon, is_by_team_word: bool) -> tuple[frozenset[Sense], str]:
    if "," in texts or "\0" in texts:
        return frozenset() if texts[1:] else frozenset({Sense.PAUSE}), ""
    senses, value = meaning(texts) or (frozenset[Sense](), "")
    if Sense.PERSONAL in senses and not lexicon.listed_as(" ".join(texts)):
        return frozenset({Sense.TAG}), lexicon.personal_tag
    # An owner called `data` or a tag called `team` must not turn up in every question that has the word.
    listed = lexicon.listed_as(" ".join(texts))
    if listed and senses <= {Sense.PERSONAL, Sense.SYSTEM}:
        return senses | {listed.sense}, listed.name
    if listed and listed.sense == Sense.OWNER and is_by_team_word:
        return frozenset({Sense.OWNER}), listed.name
    return senses, value
