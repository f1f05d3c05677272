"""Scripts that run other files of the repository, with EXECUTE IMMEDIATE FROM or the CLI's `!source`.

The file that is run stays a script of its own. It gets its caller's database, schema and USING variables.
"""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

# Among a file's parameters, the USE statements that are in force when it starts. No variable has this name.
CALLERS_DEFAULTS = " use"

_SIGN = re.compile(r"immediate\s++from|!source|!load")
_STRING = r"'(?:[^'\\]|\\.)*+'"
_PIECE = re.compile(
    rf"""--[^\n]*+|/\*.*?(?:\*/|\Z)
    |\b(?P<use>use\s++(?:database|schema)\s[^;]*+;)
    |\bexecute\s++immediate\s++from\s++(?P<path>'[^'\n]*+'|\$\$[^$]*+\$\$|@(?:\{{\{{[^}}]*+\}}\}}|[^\s;])++)
        (?:\s++using\s*+\((?P<using>(?:{_STRING}|[^()']|\([^()]*+\))*+)\))?\s*+(?:;|\Z)
    |^[ \t]*+!(?:source|load)[ \t]++(?P<file>[^;\n]++);?
    |\$\$.*?(?:\$\$|\Z)|{_STRING}""",
    re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_ARGUMENT = re.compile(rf"(\w++)\s*+=>\s*+((?:{_STRING}|\([^()]*+\)|[^,'(])++)", re.DOTALL)
_VARIABLE = re.compile(r"\{\{\s*+([^{}]*?)\s*+\}\}")
_MAX_DEPTH = 5  # Snowflake's own limit
_MAX_CALLERS = 20

Parameters = dict[str, Any]
Finder = Callable[[str, str], str | None]
"""Takes the end of a path and the file that names it, and gives the file that it means."""


@dataclass(frozen=True)
class FileRun:
    """One statement that runs a file. `target` is None if the repository has no such file."""

    span: tuple[int, int]
    written: str
    target: str | None
    using: str
    defaults: str


def may_run_files(text: str) -> bool:
    lowered = text.lower()
    return ("immediate" in lowered or "!source" in lowered or "!load" in lowered) and bool(
        _SIGN.search(lowered)
    )


def runs_in(text: str, path: str, find: Finder) -> list[FileRun]:
    found, defaults = [], ""
    for piece in _PIECE.finditer(text) if may_run_files(text) else ():
        if piece["use"]:
            defaults += " ".join(piece["use"].split()) + " "
        elif written := (piece["path"] or piece["file"] or "").strip("'$ \t"):
            found.append(
                FileRun(piece.span(), written, _target(written, path, find), piece["using"] or "", defaults)
            )
    return found


def _target(written: str, caller: str, find: Finder) -> str | None:
    """A stage holds the repository under folders of its own, such as `branches/main`, so those are cut."""
    parts = written.split("/")
    starts = range(1, len(parts)) if written.startswith("@") or HOLE_START in written else (0,)
    return next(filter(None, (find("/".join(parts[start:]), caller) for start in starts)), None)


def without_runs(text: str, runs: list[FileRun]) -> str:
    """The text, with its lines in place, less the statements that run a file which is at hand."""
    for run in reversed(runs):
        start, end = run.span
        if run.target:
            text = text[:start] + ";" + "\n" * text.count("\n", start, end) + text[end:]
        elif text[start:end].lstrip().startswith("!"):
            text = f"{text[:start]}execute immediate from '{run.written}';{text[end:]}"
    return text


def _arguments(using: str, callers: Parameters) -> Iterator[tuple[str, Any]]:
    def filled(variable: re.Match[str]) -> str:
        return str(callers.get(variable[1], f"{HOLE_START}{variable[1]}{HOLE_END}"))

    for name, written in _ARGUMENT.findall(using):
        text = _VARIABLE.sub(filled, written.strip())
        value: object = f"{HOLE_START}{text}{HOLE_END}"
        if re.fullmatch(_STRING, text):
            value = text[1:-1]
        elif re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
            value = float(text) if "." in text else int(text)
        elif text.lower() in ("true", "false"):
            value = text.lower() == "true"
        elif HOLE_START in text:
            value = text
        if value != f"{HOLE_START}{name}{HOLE_END}":
            yield name, value


def pass_parameters(runs: Mapping[str, list[FileRun]], parameters: dict[str, list[Parameters]]) -> None:
    """Gives each file that is run one set of parameters for each way in which it is run."""
    targets = {run.target for found in runs.values() for run in found}
    passed: dict[str, list[Parameters]] = {}
    waiting = [(path, parameters.get(path, [{}])[0], 1) for path in runs if path not in targets]
    for path, own, depth in waiting:
        for run in runs.get(path, ()) if depth <= _MAX_DEPTH else ():
            if run.target is None:
                continue
            given = parameters.get(run.target, [{}])[0] | dict(_arguments(run.using, own))
            if defaults := own.get(CALLERS_DEFAULTS, "") + run.defaults:
                given[CALLERS_DEFAULTS] = defaults
            uses = passed.setdefault(run.target, [])
            if given not in uses and len(uses) < _MAX_CALLERS:
                uses.append(given)
                waiting.append((run.target, given, depth + 1))
    parameters |= passed


def missing_files(
    before: Mapping[str, list[FileRun]], after: Mapping[str, list[FileRun]]
) -> Iterator[Unreadable]:
    """The scripts that still run a file which the change deletes."""
    for path, runs in after.items():
        found = {run.written for run in before.get(path, ()) if run.target}
        for run in [run for run in runs if not run.target and run.written in found][:1]:
            name = code(run.written.rpartition("/")[2])
            yield Unreadable(path, f"it runs {name}, which is deleted", "Remove that statement too.")


def changed_runs(
    sides: tuple[Mapping[str, list[FileRun]], Mapping[str, list[FileRun]]], kept: Container[str]
) -> Iterator[Unreadable]:
    """Where a script starts or stops running a file that stays. Only the deployment knows what follows."""
    before, after = ({run.target: path for path, runs in side.items() for run in runs} for side in sides)
    for target in sorted(filter(None, before.keys() ^ after.keys())):
        if target in kept:
            verb = "now runs" if target in after else "no longer runs"
            reason = f"it {verb} {code(target)}, and what that does cannot be followed"
            yield Unreadable((before | after)[target], reason, "Review it yourself.")
