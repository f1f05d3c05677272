"""Questions about pull requests, by number or as "that PR"."""

from collections.abc import Iterator

import polars as pl

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.readers.changes import take_outcome
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import take_exceptions
from callisto_dagster.chat.plain.readers.subjects import MOST_CHOICES
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.reply import Choice
from callisto_dagster.chat.tools import Tool
from callisto_dagster.model.answers import RootCause
from callisto_dagster.model.runtime import Comparison, History, VersionFigures
from callisto_dagster.model.tables.runtime import JOB_VERSIONS, JobVersionRow, RegressionRow
from callisto_dagster.render.blocks.figures import headline
from callisto_dagster.services.questions.registry.changes import DescribePull, ListReports
from callisto_dagster.services.questions.registry.datasets import Why
from callisto_dagster.services.questions.registry.jobs import Compare, CostChanges, ExplainCosts, ListVersions

_MOST_PULLS = 3


def read_reviews(clause: AskClause) -> AskRequest | None:
    if not any(term.words.endswith("s") for term in clause.take(S.PULL, S.REVIEW)):
        return None
    clause.take(S.RECENT, S.LATEST, S.HOW_MANY, S.NOW)
    clause.give_back(S.TODAY)
    return AskRequest([ListReports()])


def read_pull_request(clause: AskClause) -> AskRequest | None:
    if clause.has(S.COMPARE):
        return None
    if clause.has(S.PULL_NUMBER):
        numbers = [term for term in clause.take(S.PULL_NUMBER, S.NUMBER) if term.number]
        pulls = list(dict.fromkeys(DescribePull(term.number or 0, term.value or None) for term in numbers))
    elif _refers_to_one(clause):
        clause.use([clause.first(S.IT, S.THAT), *clause.free(S.WHY)])
        pulls = _meant(clause)
    else:
        return None
    if len(pulls) > _MOST_PULLS:
        clause.cannot(f"Ask about at most {_MOST_PULLS} pull requests at a time.")
    # A bare "merge it" is an order.
    if clause.has(S.IF, S.MODAL, S.SAFE, S.BREAK, S.INTEND):
        clause.take(S.MERGE)
    clause.take(S.PULL, S.REVIEW, S.DESCRIBE, S.ABOUT)
    if clause.has(S.SLOW, S.METRIC):
        clause.take_kind("job")
    request = take_outcome(clause, pulls, take_exceptions(clause))
    # The whole report gives the jobs' figures, which a list of what is affected does not.
    if not request.selection:
        clause.take(S.SLOW, S.METRIC, S.MORE)
    return request


def _refers_to_one(clause: AskClause) -> bool:
    """Whether it speaks of one pull request without giving its number."""
    if word := clause.first(S.PULL):
        # "Which pull request made X slower?" is about X.
        has_other_topic = clause.has(S.NAME, S.SLOW, S.METRIC, S.CHANGE, S.BREAK, S.SAFE)
        return not (word.words.endswith("s") or (clause.before(word, S.WHAT) and has_other_topic))
    was_last = not clause.memory.subjects and any(
        isinstance(one, DescribePull) for one in clause.memory.tools
    )
    return clause.has(S.MERGE) or (
        was_last and clause.has(S.IT, S.THAT) and clause.has(S.BREAK, S.CHANGE, S.SAFE)
    )


def _meant(clause: AskClause) -> list[DescribePull]:
    """The one that the last answer was about, or blamed. With no last answer, one that was reviewed."""
    memory, is_latest = clause.memory, bool(clause.take(S.LATEST))
    if (memory.request or memory.terms) and not is_latest:
        clause.refers_back = True
        found = list(dict.fromkeys(pull for tool in memory.tools for pull in _named_by(tool, clause)))
        none = "The last answer names no pull request. Which do you mean?"
    else:
        reviews = ListReports(1 if is_latest else MOST_CHOICES).ask(clause.context).reports
        found = [DescribePull(one.number, one.repository) for one in reviews]
        none = "No pull request has a stored report. `callisto impact --pr` makes one."
    if len(found) != 1:
        names = [f"{one.repository or ''}#{one.number}" for one in found[:MOST_CHOICES]]
        choices = [Choice(name, f"What does {name} do?") for name in names]
        clause.cannot("Which pull request do you mean?" if found else none, choices)
    return found[:1]


def _named_by(tool: Tool, clause: AskClause) -> list[DescribePull]:
    if isinstance(tool, DescribePull):
        return [tool]
    if not isinstance(tool, ExplainCosts | Compare | ListVersions | Why):
        return []
    changes = _changes_in(tool.ask(clause.context), clause)
    return [DescribePull(one.pull_request, one.repository) for one in changes if one and one.pull_request]


def _changes_in(
    answer: object, clause: AskClause
) -> Iterator[RegressionRow | VersionFigures | JobVersionRow | None]:
    match answer:
        case CostChanges(regressions=[_, *_]):
            yield from answer.regressions
        case CostChanges():
            clear = [one for one in answer.comparisons if headline(one)]
            yield from (one.after for one in clear or answer.comparisons)
        case Comparison():
            yield answer.after
        case History():
            yield from (one.figures for one in reversed(answer.versions))
        case RootCause():
            for run in (one.run for one in answer.suspects if one.kind == "new_version" and one.run):
                of_job = pl.col("job_namespace") == run.job.namespace, pl.col("job_name") == run.job.name
                yield from clause.context.snapshot.rows(
                    JOB_VERSIONS, *of_job, pl.col("version") == run.version
                )
