"""Answers a question in words: through the model where one is configured, and plainly otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from callisto_dagster.chat.context import QueryContext
from callisto_dagster.chat.plain.conversation import understand
from callisto_dagster.chat.plain.plan import sentence
from callisto_dagster.chat.reply import Reply, Turn
from callisto_dagster.chat.tools import run
from callisto_dagster.model.errors import CallistoError, InputError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.render.blocks.document import Block, Paragraph

LONGEST_QUESTION = 2000
# How many earlier questions count.
REMEMBERED = 8
_GREETINGS = ("", "help", "hi", "hello", "hey", "what can you do", "what can i ask")


def ask(desk: QueryContext, question: str, history: Sequence[Turn] = (), *, use_model: bool = True) -> Reply:
    question, history = " ".join(question.split()), history[-REMEMBERED:]
    if any(len(text) > LONGEST_QUESTION for text in (question, *(turn.question for turn in history))):
        raise InputError(
            f"a question may have {LONGEST_QUESTION:,} characters", next_step="Ask more briefly."
        )
    if question.lower().strip("?!. ") in _GREETINGS:
        said = "I answer questions about your data's lineage, its jobs and the changes to them."
        return Reply("refused", [Paragraph([said])], examples=examples(desk))
    if not (use_model and desk.workspace.config.ask.model):
        return _plainly(desk, question, history)
    try:
        with needs_extra("llm"):
            from callisto_dagster.chat.llm import ask_model
        return ask_model(desk, question, history)
    except CallistoError as error:
        plain = _plainly(desk, question, history)
        return replace(plain, blocks=[*plain.blocks, Paragraph([f"Answered without the model: {error}"])])


def _plainly(desk: QueryContext, question: str, history: Sequence[Turn]) -> Reply:
    plan = understand(question, [turn.question for turn in history], desk)
    said: list[Block] = [Paragraph([words]) for words in plan.said]
    if plan.choices:
        return Reply("ambiguous", said, choices=plan.choices)
    if not plan.calls:
        if desk.snapshot.row is None:
            said.append(Paragraph(["The store is empty: run `callisto ingest` or `callisto refresh` first."]))
        return Reply("refused", said, examples=examples(desk))
    try:
        calls = [run(tool, desk) for tool in plan.calls]
    except InputError as error:
        return Reply("refused", [Paragraph([sentence(error)])])
    return Reply("answered", [*said, *(block for call in calls for block in call.blocks)], calls)


def examples(desk: QueryContext) -> list[str]:
    """Questions that this store can answer: about its most read column, and its most changed job."""
    edges = desk.snapshot.scan(COLUMN_LINEAGE).filter(
        pl.col("type") == "DIRECT", pl.col("ended_at").is_null()
    )
    read = _commonest(
        edges.filter(pl.col("evidence") == "parsed"), "from_namespace", "from_name", "from_column"
    )
    made = _commonest(edges, "to_namespace", "to_name")
    changed = _commonest(desk.snapshot.scan(JOB_VERSIONS), "job_name")
    column = f"{desk.spell(Dataset(*read[:2]))}.{read[2]}" if read else "orders.amount"
    table, job = desk.spell(Dataset(*made)) if made else "orders", changed[0] if changed else "load_orders"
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
