"""The `callisto` command: finds its subcommands, and prints errors in one place."""

import io
import os
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from typer.core import TyperGroup

from callisto_dagster.cli import commands
from callisto_dagster.cli.common import EXPLORE, PANELS, REVIEW, warn
from callisto_dagster.cli.questions import question_command
from callisto_dagster.model.errors import CallistoError
from callisto_dagster.services.questions.registry import questions


def _use_config(file: Path | None) -> None:
    # Through the environment, so that the processes we start read the same file.
    if file:
        os.environ["CALLISTO_CONFIG"] = str(file)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"callisto {version('callisto-dagster')}")
        raise typer.Exit


def _callisto(
    config: Annotated[
        Path | None,
        typer.Option(
            callback=_use_config,
            expose_value=False,
            help="Config file; else CALLISTO_CONFIG, else ./callisto.toml.",
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """What a change breaks downstream, column by column, and how the job behaves in its new version."""


def _commands() -> dict[str, tuple[str, Callable[..., None]]]:
    """Each command's help panel and function. A module in `commands/` replaces a question's own command."""
    found = {
        name: (REVIEW if kind.reviews_a_change else EXPLORE, question_command(kind))
        for name, kind in questions().items()
    }
    for listed in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{listed.name}")
        found[listed.name] = (module.PANEL, module.command)
    return found


def build_command() -> TyperGroup:
    app = typer.Typer(
        callback=_callisto, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    found = _commands()
    for name in sorted(found, key=lambda name: (PANELS.index(found[name][0]), name)):
        panel, function = found[name]
        app.command(name.replace("_", "-"), rich_help_panel=panel)(function)
    group = typer.main.get_group(app)
    # --config is accepted after a command's name as well as before it.
    config = next(option for option in group.params if option.name == "config")
    for command in group.commands.values():
        command.params.append(config)
    return group


def main(arguments: list[str] | None = None) -> None:
    # Without this, Snowflake's connector probes cloud metadata addresses when it logs in.
    os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        build_command().main(arguments, prog_name="callisto")
    except CallistoError as error:
        warn(f"Error: {error}")
        sys.exit(2)
