"""Whether a dataset is up to date, and why it is late or wrong."""

from collections.abc import Sequence
from functools import partial

from callisto_dagster.catalog.questions.timeline import landed_at
from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import Condition
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.readers.filters import take_earlier_list, take_filters
from callisto_dagster.chat.plain.readers.subjects import REFERENCES, dataset_name, take_subjects
from callisto_dagster.chat.plain.readers.times import in_words, take_moment, take_window
from callisto_dagster.chat.plain.text.grammar import VERBS, is_plural
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term, TimeWindow
from callisto_dagster.chat.tools import Call
from callisto_dagster.model.answers import Freshness, RootCause
from callisto_dagster.model.units import moment
from callisto_dagster.render.blocks.document import code, listed
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry.datasets import HowFresh, Why
from callisto_dagster.services.questions.runs import failing_jobs, writer_timelines


def read_freshness(clause: AskClause) -> AskRequest | None:
    is_asked = clause.is_yes_or_no or (clause.has_question_mark and not clause.has(S.WHAT, S.WHO))
    updates = clause.take(S.UPDATE) if clause.has(S.WHEN, S.LATEST, S.FRESH, S.NEXT) or is_asked else []
    if clause.has(S.WHEN):
        updates += clause.use(term for term in clause.free(S.RUNS) if "run" in term.words)
    if not (clause.take(S.FRESH) + updates + (clause.take(S.LATE) if is_asked else [])) or clause.free(
        S.THOSE
    ):
        return None
    # "What updates X?" asks about lineage.
    if clause.opens_with(S.WHAT) and not clause.has(S.FRESH, S.LATEST, S.NEXT):
        return None
    clause.take(S.WHEN, S.LATEST, S.NEXT, S.USUAL, S.NOW, S.RECENT, S.STILL, S.HOW)
    # "Isn't it late?" asks the same as "is it late?".
    clause.use(term for term in clause.terms[1:2] if clause.is_yes_or_no and term.means(S.NOT))
    subjects = take_subjects(clause)
    tools = [HowFresh(dataset_name(clause, one)) for one in subjects]
    if updates and len(tools) == 1 and not clause.has(S.WHEN) and (window := take_window(clause)):
        asks = f"whether {code(tools[0].name)} was updated {in_words(window)}"
        return AskRequest(
            tools, asks=asks, verdict=partial(_was_updated, window, clause.context), subjects=subjects
        )
    return AskRequest(tools, subjects=subjects)


def _was_updated(window: TimeWindow, context: QueryContext, calls: Sequence[Call]) -> str:
    fresh: Freshness = calls[0].result
    timelines = writer_timelines(context.catalog, [fresh.dataset], window.end)[fresh.dataset]
    times = [landed_at(run) for timeline in timelines for run in timeline.successes]
    times += [fresh.updated_at] if fresh.updated_at else []
    if within := [time for time in times if window.start <= time <= window.end]:
        return f"Yes: it was updated at {moment(max(within))}."
    if any(time < window.start for time in times):
        return "No update of it is reported for that time."
    return "No run of it is known from that far back."


def read_failures(clause: AskClause) -> AskRequest | None:
    """Reads "which jobs failed?" and "is anything broken?", which name no dataset."""
    cues = clause.use(
        term
        for term in clause.free(S.TROUBLE, S.CULPRIT)
        if term.words.startswith(("fail", "crash", "broke")) and term.follows != "the"
    )
    if not cues or clause.has(S.WILL, S.MODAL):
        return None
    # A bare "what failed?" follows up on the last answer, and so does any such question after a review.
    is_bare = not (clause.has(S.KIND, S.NOW, S.THOSE) or is_plural(cues[0]))
    if any(is_bare or tool.reviews_a_change for tool in clause.memory.tools):
        return None
    # Only each job's latest run counts, which does not answer "last night" or "today".
    clause.take_words("now", "right now", "currently", "at the moment", "still")
    failing = [Subject(job) for job in failing_jobs(clause.context.catalog)]
    filters = take_filters(clause)
    if filters.kinds not in ([], ["job"]):
        return None
    filters.kinds = ["job"]
    earlier = take_earlier_list(clause, filters) if clause.free(S.THOSE) else []
    return filters.request([Condition("failing as of their latest run", among=failing), *earlier])


def read_why(clause: AskClause) -> AskRequest | None:
    whys = clause.take(S.WHY)
    # "What is late because of X?" takes X for the cause.
    if any(term.words in ("because of", "due to") and clause.after(term, *REFERENCES) for term in whys):
        return None
    troubles = clause.use(term for term in clause.free(S.TROUBLE) if _is_trouble(clause, term, bool(whys)))
    troubles += clause.take(S.LATE, *([S.HEALTHY] if clause.is_yes_or_no and not whys else []))
    for word in clause.free(S.NOT):
        if state := clause.after(word, S.UPDATE, S.FRESH, past=(S.BE, S.HAVE, *REFERENCES)):
            troubles += clause.use([word, state])
        elif whys and clause.use([clause.after(word, S.ROWS, past=(S.LATEST,))]):
            troubles += clause.use([word])
    if not whys and clause.free(S.THOSE):
        return None
    # "Explain" and "what is behind" can ask for other things, so they need a trouble to go with.
    if not (troubles or any(term.senses <= {S.WHY, S.CULPRIT} for term in whys)):
        return None
    if troubles or clause.terms[-1].means(S.WHY) or clause.has(S.MORE):
        clause.take(S.ROWS, S.MORE, S.USUAL, S.UPDATE, S.FRESH, S.WHEN, S.LATEST)
    elif clause.has(S.BE, S.DO, *VERBS) and not any(term.words != "why" for term in whys):
        return None
    clause.take(S.NOW, S.RECENT, S.STILL)
    clause.use(term for term in clause.free(S.UPSTREAM) if term.words == "upstream")
    # What has been wrong since some time is still wrong, and so is what "is showing yesterday's figures".
    is_past = any(term.words in ("was", "were", "did") for term in clause.terms)
    is_current = clause.take(S.SINCE) or (
        not is_past and any(one.words.endswith("'s") for one in clause.free(S.MOMENT))
    )
    at = None if is_current and clause.take(S.MOMENT, S.PERIOD) else take_moment(clause)
    clause.use(
        term for term in clause.free(S.PERIOD) if term.words.startswith("this") or term.follows == "for"
    )
    subjects = take_subjects(clause)
    tools = [Why(dataset_name(clause, one), one.column, at) for one in subjects]
    asks_if_failed = clause.is_yes_or_no and any(term.words.startswith("fail") for term in troubles)
    return AskRequest(tools, verdict=_has_failed if asks_if_failed else None, subjects=subjects)


def _has_failed(calls: Sequence[Call]) -> str:
    """A list of suspects alone would read as a yes."""
    causes: list[RootCause] = [call.result for call in calls]
    suspects = [one for cause in causes for one in cause.suspects if one.kind == "failed_run"]
    if jobs := list(dict.fromkeys(code(one.run.job.name) for one in suspects if one.run)):
        return f"A recent run failed, of {listed(jobs, len(jobs))}."
    return "No recent failed run is known, of its job or of one upstream."


def _is_trouble(clause: AskClause, term: Term, asks_why: bool) -> bool:
    if term.means(S.DROP):
        # A figure can drop, but "why was it dropped" is about a table.
        return asks_why and not clause.before(term, S.BE, past=REFERENCES)
    if term.means(S.FROM):
        return not clause.after(term, *REFERENCES)
    # "Does it have duplicates?" is about its rows, which Callisto never sees.
    return (
        asks_why or term.means(S.BREAK) or not (clause.is_yes_or_no and clause.has(S.HAVE, S.CONTAIN, S.IN))
    )
