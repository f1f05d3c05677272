"""Who owns one dataset or job. The owners of a list, and what a team owns, are read in `lists`."""

from collections.abc import Sequence

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import results_condition
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import take_filters
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, take_subjects
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.model.names import Job
from callisto_dagster.services.questions.registry.changes import DescribePull, WhatIf
from callisto_dagster.services.questions.registry.datasets import Why
from callisto_dagster.services.questions.registry.owners import FindOwner, OwnedBy


def read_owner(clause: AskClause) -> AskRequest | None:
    cues = clause.take(S.OWN) + (clause.take(S.CONTACT) if clause.has(S.WHO) else [])
    # "What does X own?" takes X for a team.
    if not cues or clause.free(S.THOSE) or (clause.opens_with(S.WHAT) and clause.has(S.DO)):
        return None
    if not clause.free(*REFERENCES) and _is_about_results(clause, cues):
        return None
    clause.take(S.WHO, S.TEAM, S.NOW, S.CURRENT)
    clause.use(term for term in clause.free(S.KIND) if term.follows == "whose")
    subjects = take_subjects(clause)
    tools = [FindOwner(clause.context.spell(one.of), isinstance(one.of, Job)) for one in subjects]
    return AskRequest(tools, subjects=subjects)


def _is_about_results(clause: AskClause, cues: Sequence[Term]) -> bool:
    """For a question that names nothing: whether it is about the last answer's list, and not its subject."""
    tools = clause.memory.tools
    after_change = any(isinstance(tool, WhatIf | DescribePull) for tool in tools)
    after_why = cues[0].means(S.CONTACT) and any(isinstance(tool, Why) for tool in tools)
    asks_for_several = any(cue.words == "owners" for cue in cues)
    return clause.memory.listed is not None and (after_change or after_why or asks_for_several)


def read_same_owner(clause: AskClause) -> AskRequest | None:
    """Reads "what else do they own?", after an answer that named an owner."""
    they = clause.first(S.THOSE)
    if not (they and clause.before(they, S.DO) and (verb := clause.after(they, S.OWN))):
        return None
    clause.use([they, verb])
    answers = [tool.ask(clause.context) for tool in clause.memory.tools if isinstance(tool, FindOwner)]
    if not (tools := [OwnedBy(owner) for answer in answers for owner in answer.owners]):
        clause.cannot("Which team or person do you mean?")
    return take_filters(clause).request([results_condition(tools)])
