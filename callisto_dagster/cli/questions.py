"""Makes a command of each question in the registry."""

from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from callisto_dagster.cli.common import Format, FormatOption, report_blocks, workspace
from callisto_dagster.model.graph import Graph
from callisto_dagster.render.blocks.document import uncut
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import Question, QuestionParameter


class GraphFormat(StrEnum):
    text = "text"
    json = "json"
    mermaid = "mermaid"
    svg = "svg"


_GraphFormatOption = Annotated[
    GraphFormat, typer.Option("--format", case_sensitive=False, help="Text, JSON, or a picture.")
]


def question_command(kind: type[Question[Any]]) -> Callable[..., None]:
    def command(output: str, **arguments: Any) -> None:
        words = {name: " ".join(value) for name, value in arguments.items() if isinstance(value, list)}
        _print_answer(kind(**arguments | words), output)

    option, text = (
        (_GraphFormatOption, GraphFormat.text) if kind.answer_type() is Graph else (FormatOption, Format.text)
    )
    parameters = [one.in_signature(_annotation(one)) for one in kind.parameters()]
    parameters.append(Parameter("output", Parameter.KEYWORD_ONLY, default=text, annotation=option))
    command.__doc__ = kind.paragraphs()[0]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _annotation(one: QuestionParameter) -> Any:
    if one.positional:
        argument = typer.Argument(help=one.description, min=one.least, max=one.most, case_sensitive=False)
        return Annotated[list[str] if one.words else one.kind, argument]
    flags = filter(None, [f"--{one.name.replace('_', '-')}", one.short])
    return Annotated[one.kind, typer.Option(*flags, help=one.description, min=one.least, metavar=one.metavar)]


def _print_answer(question: Question[Any], output: str) -> None:
    with workspace() as opened:
        context = QueryContext(opened, remote=False, detailed=True)
        answer = question.ask(context)
        blocks = uncut(question.blocks(answer, context)) if output == Format.text else []
    if output == GraphFormat.mermaid:
        from callisto_dagster.render.pictures.mermaid import mermaid

        print(mermaid(answer))
    elif output == GraphFormat.svg:
        from callisto_dagster.render.pictures.svg import trace_svg

        print(trace_svg(answer))
    else:
        report_blocks(answer, output, blocks)
