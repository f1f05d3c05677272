"""The words that narrow a list: kinds, owners, tags, exceptions, negations, and "of those"."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from callisto_dagster.chat.plain.answers.request import AskRequest, Each
from callisto_dagster.chat.plain.answers.results import ListItem
from callisto_dagster.chat.plain.answers.selection import (
    Condition,
    ListSelection,
    kind_condition,
    results_condition,
)
from callisto_dagster.chat.plain.names.lexicon import Subject, name_of
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.direction import NOUNS
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, group_at, resolve
from callisto_dagster.chat.plain.readers.times import take_days
from callisto_dagster.chat.plain.text.grammar import PREPOSITIONS, VERBS
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.registry.datasets import FindUnused, FollowTag
from callisto_dagster.services.questions.registry.owners import OwnedBy

_HELPERS = (S.BE, S.DO, S.HAVE)
_AFTER_NEGATION = (*PREPOSITIONS, *REFERENCES, *_HELPERS, S.WHAT, S.THOSE, S.DIRECT, S.FILLER, S.STILL)
_READABLE = ("copied", "transformed", "reversible")


def take_negation(clause: AskClause, term: Term, past: Sequence[S] = ()) -> bool:
    """Uses the "not" or "except" that governs the term, if one does."""
    found = clause.before(term, S.NOT, S.EXCEPT, past=(*_AFTER_NEGATION, *past))
    # What no longer holds is a question about the past.
    if found not in clause.free(S.NOT, S.EXCEPT) or (found and found.words == "no longer"):
        return False
    # "Except finance's tables" would have to negate two conditions at once.
    if found and found.means(S.EXCEPT) and clause.after(term, S.KIND) in clause.free(S.KIND):
        return False
    return bool(clause.use([found]))


@dataclass
class Filters:
    conditions: list[Condition] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    each: Each | None = None

    def request(self, sources: Sequence[Condition], subjects: Sequence[Subject] = ()) -> AskRequest:
        """One tool's own answer where nothing narrows it, and otherwise a selection."""
        conditions = [*sources, *self.conditions]
        if len(conditions) == 1 and not self.each and self._is_whole(conditions[0]):
            return AskRequest(conditions[0].tools, subjects=subjects)
        return AskRequest(selection=ListSelection(conditions, self.kinds), each=self.each, subjects=subjects)

    def _is_whole(self, condition: Condition) -> bool:
        if not condition.tools or condition.negated or condition.keep:
            return False
        # Of the tools that give lists, only that of a team lists jobs beside datasets.
        return not self.kinds or (self.kinds == ["dataset"] and not isinstance(condition.tools[0], OwnedBy))


def take_exceptions(clause: AskClause) -> list[Condition]:
    """These go first, so that a name after "apart from" is never taken for the subject."""
    found = []
    for word in clause.free(S.EXCEPT, S.NOT):
        names = group_at(clause, clause.after(word, *REFERENCES, past=(S.FOR,)))
        kinds = group_at(clause, clause.after(word, S.KIND, past=(S.FOR, S.WHAT)), S.KIND)
        # The "not" of "doesn't X feed" belongs to the verb, and "except X's consumers" is not about X itself.
        is_of_verb = not word.means(S.EXCEPT) and clause.before(word, *_HELPERS)
        if names and not is_of_verb and not clause.after(names[-1], *NOUNS):
            clause.use([word])
            subjects = resolve(clause, names)
            said = " or ".join(code(name_of(one, clause.context)) for one in subjects)
            is_doubtful = not word.means(S.EXCEPT) or any(one.column for one in subjects)
            found.append(Condition(said, among=subjects, negated=True, must_matter=is_doubtful))
        elif kinds and not clause.before(word, S.DO, S.HAVE) and _ends_exception(clause, word, kinds[-1]):
            clause.use([word, *kinds])
            found.append(kind_condition([term.value for term in kinds], negated=True))
    return found


def _ends_exception(clause: AskClause, word: Term, kind: Term) -> bool:
    """False where more belongs to it, as in "except the tables that finance owns"."""
    return word.words == "non" or not clause.later(kind) or bool(clause.after(kind, S.PAUSE, S.WHAT, S.WHO))


def take_filters(clause: AskClause, exceptions: Sequence[Condition] = ()) -> Filters:
    conditions = [*_tags(clause), *_owners(clause), *_platforms(clause), *_unused(clause), *exceptions]
    kinds = [term.value for term in clause.use(group_at(clause, clause.first(S.KIND), S.KIND))]
    clause.take(S.HOW_MANY)
    return Filters(conditions, kinds, _take_each(clause))


def _take_each(clause: AskClause) -> Each | None:
    # In "does X feed owners", the word can only be a table's name.
    is_object = any(clause.before(term, *VERBS, past=(S.ON, S.FROM, S.TO)) for term in clause.free(S.OWN))
    # Who "we" are in "which tables do we own?" is not known.
    is_ours = any(clause.before(term, S.WE) for term in clause.free(S.OWN))
    if clause.free(*REFERENCES) or is_ours or (is_object and not clause.has(S.WHO)):
        return None
    if clause.free(S.OWN) or (clause.has(S.WHO) and clause.free(S.CONTACT, S.TELL)):
        clause.take(S.OWN, S.WHO, S.TEAM, S.CONTACT, S.TELL, S.ABOUT)
        return "owner"
    if clause.free(S.FRESH, S.LATE) or (clause.free(S.UPDATE) and clause.has(S.WHEN, S.LATEST)):
        clause.take(S.FRESH, S.LATE, S.UPDATE, S.WHEN, S.LATEST, S.HOW)
        return "freshness"
    return None


def take_earlier_list(clause: AskClause, filters: Filters) -> list[Condition]:
    """The conditions of the last answer, which "those" stands for. Its kinds go into `filters`."""
    listed, clause.refers_back = clause.memory.listed, True
    clause.take(S.THOSE)
    if listed is None:
        if clause.memory.subjects[1:]:
            return [_among(clause, clause.memory.subjects)]
        clause.cannot("The last answer has no list to refer to. Which do you mean?")
        return []
    if filters.kinds and listed.kinds and set(filters.kinds) != set(listed.kinds):
        return [*listed.conditions, kind_condition(listed.kinds)]
    filters.kinds = filters.kinds or list(listed.kinds)
    return list(listed.conditions)


def _among(clause: AskClause, subjects: Sequence[Subject]) -> Condition:
    names = " or ".join(code(name_of(one, clause.context)) for one in subjects)
    return Condition(f"in {names}", among=subjects)


def take_whether(clause: AskClause, request: AskRequest) -> AskRequest:
    """Narrows a request to the names that are left, as in "does X hold PII?" and "will X break if...?"."""
    terms = group_at(clause, clause.first(*REFERENCES))
    selection = request.selection or request.listed
    if not (terms and selection and selection.conditions) or set(selection.kinds) - {"column"}:
        return request
    has_results = any(one.tools for one in selection.conditions)
    if clause.before(terms[0], S.FROM) or not (has_results or clause.is_yes_or_no):
        return request
    subjects = resolve(clause, terms)
    if len(subjects) == 1 and not selection.kinds:
        return AskRequest(selection=selection, whether=subjects[0], subjects=request.subjects or subjects)
    narrowed = replace(selection, conditions=[*selection.conditions, _among(clause, subjects)])
    return AskRequest(selection=narrowed, subjects=request.subjects or subjects)


def _tags(clause: AskClause) -> list[Condition]:
    terms = clause.free(S.TAG)
    if not terms:
        return _unknown_tag(clause)
    if len({term.value for term in terms}) != 1:
        return []
    clause.use(terms)
    clause.take(S.TAGGED, S.CONTAIN, S.WHERE, S.LINEAGE)
    beside = [clause.after(terms[0], S.KIND), clause.before(terms[0], S.KIND, past=(S.TAGGED, S.TO))]
    if clause.free(S.KIND)[1:] or clause.has(S.WHERE):
        clause.use(term for term in beside if term and term.value == "column")
    condition = results_condition([FollowTag(terms[0].value)])
    if _asks_for_the_tag_itself(clause):
        condition = replace(condition, words=f"tagged {code(terms[0].value)}", keep=_is_tagged)
    for form in clause.take(S.HASHED, S.PLAIN)[:1]:
        if form.means(S.PLAIN) != take_negation(clause, form):
            condition = replace(condition, words=f"{condition.words} in a readable form", keep=_is_readable)
        else:
            condition = replace(condition, words=f"{condition.words} only once it is hashed", keep=_is_hashed)
    past = (*VERBS, S.CONTAIN, S.TAGGED, S.HASHED, S.PLAIN)
    return [replace(condition, negated=take_negation(clause, terms[0], past))]


def _asks_for_the_tag_itself(clause: AskClause) -> bool:
    """True for "is X tagged PII?". False for "does X hold data tagged PII?", which follows the data."""
    follows_data = clause.has(*VERBS, *NOUNS, S.CONTAIN, S.HAVE, S.WHERE, S.LINEAGE, S.HASHED, S.PLAIN)
    return clause.has(S.TAGGED) and clause.has(S.KIND, *REFERENCES, S.THOSE) and not follows_data


def _is_tagged(result: ListItem) -> bool:
    return result.facts["How"] == "tagged"


def _is_readable(result: ListItem) -> bool:
    return result.exposure in _READABLE


def _is_hashed(result: ListItem) -> bool:
    return result.exposure == "hashed"


def _unknown_tag(clause: AskClause) -> list[Condition]:
    """The word after "tagged" is passed on, for the answer that lists the tags that there are."""
    cue = clause.first(S.TAGGED)
    if not (cue and (word := clause.after(cue, S.UNKNOWN, past=(S.TO, S.WITH)))):
        return []
    clause.use([cue, word])
    return [results_condition([FollowTag(word.text.strip("`\"'"))])]


def _owners(clause: AskClause) -> list[Condition]:
    teams, past = clause.free(S.OWNER), (*PREPOSITIONS, S.BE, S.DO, S.NOT, S.TEAM)
    if not teams:
        return _unowned(clause)
    if not all(clause.before(one, S.OWNER, past=(S.AND, S.PAUSE)) for one in teams[1:]):
        return []
    verbs = clause.use([clause.before(teams[0], S.OWN, past=past), clause.after(teams[-1], S.OWN, past=past)])
    # In "what does finance use" and "what feeds finance", the team is no owner of what is asked for.
    is_subject = not (verbs or clause.before(teams[0], S.OF)) and clause.after(teams[-1], *VERBS, past=past)
    if is_subject or clause.before(teams[0], *VERBS, past=PREPOSITIONS):
        return []
    clause.use(teams)
    negated = any(take_negation(clause, term, (S.OWN, S.OWNER)) for term in (teams[0], *verbs))
    return [results_condition([OwnedBy(term.value) for term in teams], negated=negated)]


def _unowned(clause: AskClause) -> list[Condition]:
    cues = clause.take(S.UNOWNED)
    for verb in clause.free(S.OWN):
        if negation := clause.before(verb, S.NOT, S.NOBODY, past=(S.HAVE, S.WHAT, S.BE)):
            cues += clause.use([negation, verb])
    if cues:
        return [Condition("without a known owner", test=lambda entry: not entry.owners)]
    if clause.use(
        one for one in clause.free(S.OWN) if one.follows == "an" and clause.before(one, S.HAVE, S.WITH)
    ):
        return [Condition("owned by someone", test=lambda entry: bool(entry.owners))]
    return []


def _platforms(clause: AskClause) -> list[Condition]:
    terms = clause.free(S.PLATFORM)
    if len(terms) != 1 or clause.before(terms[0], *VERBS, *NOUNS, past=(S.ON, S.FROM, S.OF)):
        return []
    platform = clause.use(terms)[0].value
    # In "except the staging tables", the noun adds nothing.
    noun = clause.after(terms[0], S.KIND)
    if noun and noun.value in ("table", "model") and clause.before(terms[0], S.EXCEPT):
        clause.use([noun])
    negated = take_negation(clause, terms[0])
    return [Condition(f"in {platform}", test=lambda entry: platform in entry.places, negated=negated)]


def _unused(clause: AskClause) -> list[Condition]:
    cues = clause.take(S.UNUSED)
    # "What can we drop?" asks for the same.
    if (clause.has(S.MODAL, S.SAFE, S.SAVE) or cues) and not clause.has(S.IF, S.NAME, S.IT):
        cues += clause.take(S.DROP)
    if not cues:
        return []
    if clause.take(S.SAFE, S.SAVE) or cues[0].words.startswith("wast"):
        clause.take(S.METRIC)
    return [results_condition([FindUnused(take_days(clause))], negated=take_negation(clause, cues[0]))]
