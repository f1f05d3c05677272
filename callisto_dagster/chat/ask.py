"""Answers a question in words: through the model where one is configured, else by the rules in `plain/`."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from callisto_dagster.chat.plain.conversation import understand
from callisto_dagster.chat.plain.plan import sentence
from callisto_dagster.chat.reply import Reply, Turn
from callisto_dagster.chat.tools import Tool, run, typed_call
from callisto_dagster.model.errors import CallistoError, InputError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.render.blocks.document import Block, Paragraph
from callisto_dagster.services.questions.context import QueryContext

LONGEST_QUESTION = 2000
# How many earlier questions a follow-up can refer to.
REMEMBERED = 8
_GREETINGS = ("", "help", "hi", "hello", "hey", "what can you do", "what can i ask")


def ask(
    context: QueryContext, question: str, history: Sequence[Turn] = (), *, use_model: bool = True
) -> Reply:
    question, history = " ".join(question.split()), history[-REMEMBERED:]
    if any(len(text) > LONGEST_QUESTION for text in (question, *(turn.question for turn in history))):
        raise InputError(
            f"a question may have {LONGEST_QUESTION:,} characters", next_step="Ask more briefly."
        )
    if question.lower().strip("?!. ") in _GREETINGS:
        said = "I answer questions about your data's lineage, its jobs and the changes to them."
        return Reply("refused", [Paragraph([said])], examples=examples(context))
    try:
        if tool := typed_call(question):
            return _answered([tool], [], context)
    except InputError as error:
        return _refused(error)
    if not (use_model and context.workspace.config.ask.model):
        return _plainly(context, question, history)
    try:
        with needs_extra("llm"):
            from callisto_dagster.chat.llm import ask_model
        return ask_model(context, question, history)
    except CallistoError as error:
        plain = _plainly(context, question, history)
        return replace(plain, blocks=[*plain.blocks, Paragraph([f"Answered without the model: {error}"])])


def _plainly(context: QueryContext, question: str, history: Sequence[Turn]) -> Reply:
    plan = understand(question, [turn.question for turn in history], context)
    said: list[Block] = [Paragraph([words]) for words in plan.said]
    if plan.choices:
        return Reply("ambiguous", said, choices=plan.choices)
    if not plan.calls:
        if context.snapshot.row is None:
            said.append(Paragraph(["The store is empty: run `callisto ingest` or `callisto refresh` first."]))
        return Reply("refused", said, examples=examples(context))
    try:
        return _answered(plan.calls, said, context)
    except InputError as error:
        return _refused(error)


def _answered(tools: Sequence[Tool], said: Sequence[Block], context: QueryContext) -> Reply:
    calls = [run(tool, context) for tool in tools]
    return Reply("answered", [*said, *(block for call in calls for block in call.blocks)], calls)


def _refused(error: InputError) -> Reply:
    return Reply("refused", [Paragraph([sentence(error)])])


def examples(context: QueryContext) -> list[str]:
    """Questions that this store can answer: about its most read column, and its most changed job."""
    edges = context.snapshot.scan(COLUMN_LINEAGE).filter(
        pl.col("type") == "DIRECT", pl.col("ended_at").is_null()
    )
    read = _commonest(
        edges.filter(pl.col("evidence") == "parsed"), "from_namespace", "from_name", "from_column"
    )
    made = _commonest(edges, "to_namespace", "to_name")
    changed = _commonest(context.snapshot.scan(JOB_VERSIONS), "job_name")
    column = f"{context.spell(Dataset(*read[:2]))}.{read[2]}" if read else "orders.amount"
    table, job = context.spell(Dataset(*made)) if made else "orders", changed[0] if changed else "load_orders"
    return [
        f"What breaks if I drop {column}?",
        f"What depends on {column}?",
        f"Where does {table} come from?",
        f"Why is {table} stale?",
        f"Which change made {job} slower?",
        f"Who owns {table}?",
        "Where does PII go?",
        "What is unused?",
        "What is not mapped?",
    ]


def _commonest(rows: pl.LazyFrame, *columns: str) -> tuple[str, ...]:
    counted = rows.drop_nulls(columns).group_by(columns).len().sort("len", *columns, descending=True)
    return next(counted.head(1).select(columns).collect().iter_rows(), ())
