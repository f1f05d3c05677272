"""Questions about a job's versions and what they cost."""

from collections.abc import Sequence
from dataclasses import replace

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import Condition, results_condition
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import (
    take_earlier_list,
    take_exceptions,
    take_filters,
    take_whether,
)
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, job_name, take_subjects
from callisto_dagster.chat.plain.readers.times import in_words, take_window
from callisto_dagster.chat.plain.text.grammar import SUBJECTS, is_participle
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term, TimeWindow
from callisto_dagster.chat.tools import Tool
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.registry.datasets import Show
from callisto_dagster.services.questions.registry.jobs import Compare, ExplainCosts, ListVersions

# How people speak of what a job takes: "it reads more rows", "it runs longer than usual".
_EFFORT = (S.SLOW, S.METRIC, S.MORE, S.ROWS, S.USES, S.UPDATE, S.USUAL, S.HOW, S.HOW_MANY, S.RECENT)
_COSTLY = ("expensive", "costly", "pricey")


def read_costs(clause: AskClause) -> AskRequest | None:
    has_risen = clause.has(S.METRIC) and clause.has(S.MORE, S.WHY, S.BREAK)
    if not (clause.has(S.SLOW) or has_risen or (clause.has(S.USES) and clause.has(S.MORE))):
        return None
    exceptions = take_exceptions(clause)
    clause.take(*_EFFORT, S.WHY, S.CHANGE, S.PULL, S.VERSION, S.BREAK, S.WHEN, S.NOW)
    clause.take_words("than", "happened", "going on")
    clause.take_kind("job")
    # As in "our Snowflake bill".
    clause.use(term for term in clause.free(S.PLATFORM) if clause.after(term, S.METRIC))
    window = take_window(clause)
    if clause.free(*REFERENCES) and not (window or exceptions):
        subjects = take_subjects(clause, "job")
        return AskRequest([ExplainCosts(job_name(clause, one)) for one in subjects], subjects=subjects)
    clause.give_back(S.TODAY)
    # "Which jobs are expensive?" asks what they cost, and a regression is a rise.
    is_level = any(term.follows == "are" and term.words in _COSTLY for term in clause.terms)
    if is_level and not clause.has(S.WHY, S.MORE, S.NOW, S.RECENT):
        clause.give_back(S.SLOW)
    filters = take_filters(clause, exceptions)
    earlier = take_earlier_list(clause, filters) if clause.free(S.THOSE) else []
    return take_whether(clause, filters.request([*earlier, _regressions(window)]))


def _regressions(window: TimeWindow | None) -> Condition:
    every = results_condition([ExplainCosts()])
    if window is None:
        return every
    start, end = window
    words = f"{every.words}, starting {in_words(window)}"
    return replace(every, words=words, keep=lambda one: one.at is not None and start <= one.at <= end)


def read_comparison(clause: AskClause) -> AskRequest | None:
    if not _asks_for_comparison(clause):
        return None
    numbers, pulls = _take_numbers(clause), [term.number for term in clause.take(S.PULL_NUMBER)]
    clause.take(S.COMPARE, S.VERSION, S.CHANGE, S.DESCRIBE, S.HOW, S.RECENT)
    if _has_figures(clause):
        clause.take(*_EFFORT, *([S.BREAK] if pulls else []))
    # These are taken before the subject, since "the first" could also be the first of a list.
    relative = clause.take(S.FIRST, S.PREVIOUS, S.CURRENT, S.LATEST, S.NOW, S.SINCE)
    # With nothing to compare it to, "today" or "the previous version" is when the change was made.
    if not (numbers or pulls or relative[1:] or clause.has(S.COMPARE, S.FROM)):
        clause.give_back(S.TODAY, S.PREVIOUS)
    if len(subjects := take_subjects(clause, "job")) != 1:
        clause.cannot("I compare two versions of one job, and not two jobs or tables.")
        return AskRequest()
    job = job_name(clause, subjects[0])
    versions = sorted({*numbers, *_versions_meant(clause, job, numbers, relative)})
    if len(versions) + len(pulls) + (bool(versions) and clause.has(S.PREVIOUS)) > 2:
        clause.cannot("I compare two versions at a time. Which two do you mean?")
    if pulls:
        tool = Compare(job, before=max(versions, default=None), pr=pulls[-1], before_pr=[None, *pulls][-2])
    else:
        before, after = (None, None, *versions)[-2:]
        tool = Compare(job, before, after)
    return AskRequest([tool], subjects=subjects)


def _has_figures(clause: AskClause) -> bool:
    return clause.has(S.METRIC, S.SLOW) or (clause.has(S.ROWS) and clause.has(S.USES, S.UPDATE))


def read_figures(clause: AskClause) -> AskRequest | None:
    """Reads "how long does X take?". Its versions give the usual figures, and its description each run's."""
    if not (_has_figures(clause) and clause.has(*SUBJECTS)):
        return None
    clause.take(*_EFFORT)
    is_about_runs = clause.take(S.NOW, S.LATEST, S.RUNS)
    subjects = take_subjects(clause, "job")
    jobs = [job_name(clause, one) for one in subjects]
    tools: list[Tool] = [Show(job, job=True) if is_about_runs else ListVersions(job) for job in jobs]
    return AskRequest(tools, subjects=subjects)


def _asks_for_comparison(clause: AskClause) -> bool:
    # "What is between A and B?" asks for a route.
    if any(not term.means(S.PATH) for term in clause.free(S.COMPARE)):
        return True
    if clause.has(S.PULL_NUMBER):
        return (_has_figures(clause) or clause.has(S.COMPARE)) and clause.has(*SUBJECTS)
    if clause.has(S.VERSION_NUMBER) or (clause.has(S.COMPARE) and clause.has(S.VERSION)):
        return True
    # "What updates X?" and "what does X make?" are about lineage.
    changes = [
        term
        for term in clause.free(S.CHANGE)
        if is_participle(term) or not (term.words == "make" or clause.after(term, *SUBJECTS))
    ]
    what_changed = bool(changes) and clause.opens_with(S.WHAT, S.HOW)
    is_supposed = clause.has(S.IF, S.PULL, S.WILL, S.WE)
    return what_changed and not is_supposed and (clause.has(*SUBJECTS) or clause.memory.request is not None)


def _take_numbers(clause: AskClause) -> list[int]:
    # In "the last two versions", the number counts them.
    clause.use(term for term in clause.free(S.NUMBER) if term.number == 2 and clause.before(term, S.LATEST))
    terms = clause.take(S.VERSION_NUMBER)
    # A version's heading names the pull request that brought it.
    if terms and clause.take(S.PULL):
        clause.take(S.WHY, S.USES)
    follows_versions = any(isinstance(tool, ListVersions | Compare) for tool in clause.memory.tools)
    if terms or ((clause.has(S.VERSION) or follows_versions) and not clause.has(S.LATEST)):
        terms += clause.take(S.NUMBER)
    return [term.number for term in terms if term.number is not None]


def _versions_meant(
    clause: AskClause, job: str, numbers: Sequence[int], relative: Sequence[Term]
) -> list[int]:
    """The numbers of "the first" and "the current" version, where the tool's defaults do not say as much."""
    wants_first = any(term.means(S.FIRST) for term in relative)
    wants_current = any(term.means(S.CURRENT, S.LATEST, S.NOW, S.SINCE) for term in relative)
    if not (wants_first or (numbers and wants_current)):
        return []
    versions = ListVersions(job).ask(clause.context).versions
    found = [one.figures.version for one in versions[:1] if wants_first]
    if wants_current or not numbers:
        current = [one.figures.version for one in versions if one.current]
        # In "v7 with the latest", where production runs v7, the latest is a preview.
        is_taken = clause.has(S.LATEST) and set(current) <= set(numbers)
        found += [one.figures.version for one in versions[-1:]] if is_taken else current
    if len({*numbers, *found}) < 2 and not clause.has(S.PREVIOUS, S.PULL_NUMBER):
        clause.cannot(f"Those are the same version of {code(job)}. Which two do you mean?")
    return found


def read_history(clause: AskClause) -> AskRequest | None:
    asks_for_changes = clause.has(S.CHANGE) and clause.has(
        S.WHEN, S.PULL, S.HOW_MANY, S.SHOW, S.RECENT, S.LATEST
    )
    if not (clause.take(S.HISTORY, S.VERSION) or (asks_for_changes and clause.has(*SUBJECTS))):
        return None
    clause.take(S.CHANGE, S.WHEN, S.PULL, S.HOW_MANY, S.HOW, S.METRIC, S.UPDATE)
    clause.take(S.LATEST, S.CURRENT, S.PREVIOUS, S.RECENT, S.NOW)
    subjects = take_subjects(clause, "job")
    return AskRequest([ListVersions(job_name(clause, one)) for one in subjects], subjects=subjects)
