"""Parses one question: its names, its details, and what it asks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from callisto_dagster.chat.plain.details import Details, read_details
from callisto_dagster.chat.plain.intents import Intent, intent_of
from callisto_dagster.chat.plain.lexicon import Lexicon
from callisto_dagster.chat.plain.mentions import COLUMN_NOUNS, Confidence, Mention, find_mentions, paired
from callisto_dagster.chat.plain.words import Token, is_common, mistyped_common, tokens

_MOST_MENTIONS = 12
_FILLER = re.compile(
    r",|a|an|the|our|its|their|all|actually|exactly|really|just|currently|directly|indirectly|ultimately"
    r"|eventually|originally|even|ever|else|hey|hi|hello|callisto|pls|thanks|entire|whole|completely|suddenly"
)
_KINDS = (
    r"(?:columns?|col|field|table|dataset|model|view|job|dashboard|data|values?|numbers?|figures?|metric)"
)
_PRONOUN = re.compile(
    r"\b(?:it|them|(?:this|that)(?: (?:one|column|field|table|dataset|model|job|dashboard)\b|$"
    r"|(?= (?:one|come|go|feed|depend|is|so|stale|late)\b)))(?!\S)"
)
_EMPTY_IT = re.compile(
    r"\b(is|be|would|will|does) it (?=(?:be )?(?:safe|ok|okay|fine|possible|risky|bad|true|matter|hurt"
    r"|break))"
)
_BEFORE_COLUMN = re.compile(
    r"which|what|a|an|any|every|each|this|that|one|the|of|by|per|its|new|source|upstream|downstream|unused"
    r"|pii"
)


@dataclass(frozen=True)
class ParsedQuestion:
    question: str
    details: Details
    tokens: Sequence[Token]
    mentions: Sequence[Mention]
    outline: str
    intent: Intent | None

    def text_of(self, mention: Mention) -> str:
        return self.question[self.tokens[mention.first].start : self.tokens[mention.stop - 1].end]

    def naming(self, mention: Mention, name: str) -> str:
        """The same question with an exact name in the mention's place."""
        start, end = self.tokens[mention.first].start, self.tokens[mention.stop - 1].end
        written = name if re.fullmatch(r"\w[\w:-]*[./_][\w./:-]*\w", name) else f"`{name}`"
        return self.question[:start] + written + self.question[end:]

    @property
    def unknown_words(self) -> list[int]:
        """The places of the words that are neither everyday ones nor part of a name."""
        named = _places(self.mentions)
        return [
            at for at, token in enumerate(self.tokens) if at not in named and not is_common(_meant(token))
        ]

    def unknown_name(self) -> str | None:
        """A word that stands where a name would, and names nothing: "the discount column of orders"."""
        texts, unknown_words = [token.text for token in self.tokens] + [""] * 4, self.unknown_words
        for mention in self.mentions:
            before = mention.first - 1 - (texts[mention.first - 1] in ("the", "our"))
            if mention.confidence < Confidence.WRITTEN and mention.first - 1 in unknown_words:
                return f"{texts[mention.first - 1]} {self.text_of(mention)}"
            if mention.stop in unknown_words and (
                mention.confidence < Confidence.WRITTEN or texts[mention.stop + 1] in COLUMN_NOUNS
            ):
                return f"{self.text_of(mention)} {texts[mention.stop]}"
            if texts[before] in ("in", "of", "from", "on") and not any(
                one.column for one in mention.subjects
            ):
                is_column = texts[before - 1] in COLUMN_NOUNS - {"columns"}
                word = before - 1 - is_column
                if (word in unknown_words and texts[before] != "on") or (
                    is_column and word >= 0 and not _BEFORE_COLUMN.fullmatch(texts[word])
                ):
                    return f"{self.text_of(mention)}.{texts[word]}"
        return None


def parse_question(question: str, lexicon: Lexicon) -> ParsedQuestion:
    """A word such as `source` may or may not be a name. The first interpretation with an intent wins."""
    details = read_details(question)
    words = tokens(details.remainder)
    found = find_mentions(words, lexicon)
    if len(found) > _MOST_MENTIONS:
        return ParsedQuestion(question, details, words, found, "", None)
    sure = _without_strays(paired([one for one in found if one.confidence], words, lexicon))

    def with_names(mentions: Sequence[Mention]) -> ParsedQuestion:
        outline = _outline(words, mentions)
        return ParsedQuestion(question, details, words, mentions, outline, _intent(outline, details))

    plain = with_names(sure)
    for other in map(with_names, _with_common_words(found, sure, words, lexicon)):
        if other.intent and (other.intent != Intent.show or not plain.intent) and (sure or not plain.intent):
            return other
    return plain


def _with_common_words(
    found: Sequence[Mention], sure: Sequence[Mention], words: Sequence[Token], lexicon: Lexicon
) -> Iterator[list[Mention]]:
    for common in reversed([one for one in found if not one.confidence]):
        mentions = paired([one for one in found if one.confidence or one is common], words, lexicon)
        if not sure or not any(one is common for one in mentions):
            yield _without_strays(mentions)


def _without_strays(mentions: Sequence[Mention]) -> list[Mention]:
    """Drops the partial matches, unless there is no better one."""
    return [one for one in mentions if one.confidence > Confidence.PART] or list(mentions)


def about_the_same(parsed: ParsedQuestion) -> ParsedQuestion:
    """A follow-up that names nothing, parsed as if it named the previous subject."""
    outline = _with_pronouns(parsed.outline)
    guesses = ["why is @ wrong"] if outline == "why" else [f"{outline} @", f"{outline} of @"]
    for guess in [outline] if "@" in outline else guesses:
        if intent := _intent(guess, parsed.details):
            return replace(parsed, outline=guess, intent=intent)
    return parsed


def _intent(outline: str, details: Details) -> Intent | None:
    if "@" in outline and (details.new_type or details.new_name):
        return Intent.retype if details.new_type else Intent.rename
    intent = intent_of(outline)
    return (
        Intent.compare
        if details.versions and intent in (None, Intent.show, Intent.history, Intent.regressions)
        else intent
    )


def _places(mentions: Sequence[Mention]) -> set[int]:
    return {at for one in mentions for at in (*range(one.first, one.stop), *one.also)}


def _meant(token: Token) -> str:
    return token.text if is_common(token.text) else mistyped_common(token.text) or token.text


def _outline(words: Sequence[Token], mentions: Sequence[Mention]) -> str:
    starts, inside = {one.first for one in mentions}, _places(mentions)
    kept = [
        "@" if at in starts else _meant(token).replace("@", "")
        for at, token in enumerate(words)
        if at in starts or at not in inside
    ]
    outline = " ".join(word for word in kept if not _FILLER.fullmatch(word))
    outline = re.sub(rf"@(?: (?!columns){_KINDS})+(?!\S)(?! type)", "@", outline)
    outline = re.sub(
        r"\b(?:(?:my|this|that|old) )?(?:(?:column|field|table|dataset|model|job|dashboard) )?@",
        "@",
        outline,
    )
    outline = re.sub(
        r"(?<!more )(?<!much )(?<!personal )(?<!sensitive )\b(?:data|values?|numbers?|figures?) "
        r"(?:in|of|for|on) @",
        "@",
        outline,
    )
    before, name, after = outline.partition("@")
    return before + name + _with_pronouns(after)


def _with_pronouns(outline: str) -> str:
    return _PRONOUN.sub("@", _EMPTY_IT.sub(r"\1 ", outline))
