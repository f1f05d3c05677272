import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, show, warn

PANEL = EXPLORE


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[QUESTION]", help="With none, each line of input is a question or a follow-up."
        ),
    ] = None,
    model: Annotated[bool, typer.Option(help="Use the language model, if one is configured.")] = True,
    output: FormatOption = Format.text,
) -> None:
    """Answer a question in words, such as "what breaks if I drop stg_orders.amount?"."""
    from callisto_dagster.chat.ask import ask
    from callisto_dagster.chat.reply import Turn
    from callisto_dagster.render.blocks.document import uncut
    from callisto_dagster.render.formats.terminal import document_text
    from callisto_dagster.services.questions.context import ContextCache
    from callisto_dagster.services.workspace import open_workspace

    contexts, history = ContextCache(open_workspace(), remote=False), list[Turn]()
    for question in [" ".join(words)] if words else _lines():
        reply = ask(contexts.current(), question, history, use_model=model)
        if output == Format.json:
            report(reply.as_json(results=True), output, str)
        else:
            show(document_text(uncut(reply.whole())))
        history.append(Turn(question, reply.text))


def _lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(str.strip, sys.stdin)
        return
    warn("Ask a question, or type `help`. An empty line ends.")
    while line := typer.prompt("\n>", "", show_default=False, prompt_suffix=" ", err=True):
        yield line
