"""Turns a generated job into a Python file, in one library's words and one of several layouts."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import indent

from callisto_dagster_tests.impact.frame_oracle.estates import RAW, type_of


@dataclass(frozen=True)
class Library:
    """Each table gives spellings that mean the same. One that starts with `.` or `[` continues a chain."""

    name: str
    header: str
    pipe: str
    reads: list[str]
    writes: list[str]
    columns: list[str]
    terms: dict[str, list[str]]
    steps: dict[str, list[str]]
    joined: Callable[[list[str], list[str]], list[str]]


def raw_ddl():
    types = {"int": "bigint", "text": "varchar", "time": "timestamp"}
    lists = {table: ", ".join(f"{name} {types[type_of(name)]}" for name in RAW[table]) for table in RAW}
    return "".join(f"create table {table} ({columns});\n" for table, columns in lists.items())


def _pick(spellings, number):
    return spellings[number % len(spellings)]


def _term(library, term, frame):
    column = _pick(library.columns, term.spelling // 6)
    read = [column.format(name, df=frame) for name in term.columns]
    template = _pick(library.terms[term.kind], term.spelling)
    return template.format(*read, c=term.columns, n=term.number, name=term.name, df=frame)


def _step(library, step, frame, job):
    template = _pick(library.steps.get(f"{step.kind} {step.how}") or library.steps[step.kind], step.spelling)
    text = template.format(
        df=frame,
        c=step.columns,
        listed=", ".join(map(repr, step.columns)),
        rest=step.columns[1:],
        t=[_term(library, term, frame) for term in step.terms],
        in_lambda=[_term(library, term, "d") for term in step.terms],
        name=step.terms[0].name if step.terms else "",
        other=_pick(library.reads, job.spelling).format(step.table),
        how=step.how,
        n=step.number,
    )
    return f"{frame} = {frame}{text}" if text[0] in ".[" else text


def source(library, name, job):
    frame = _pick(["df", "rows", "frame", "data", "out"], job.spelling)
    read = f"{frame} = {_pick(library.reads, job.spelling).format(job.table)}"
    write = _pick(library.writes, job.spelling // 2).format(name, df=frame)
    steps = [_step(library, step, frame, job) for step in job.steps]
    layout = _pick([_script, _main, _helpers, _class], job.spelling // 3)
    return f"{library.header}\n\n{layout(library, frame, read, steps, write)}\n"


def _block(lines, depth=1):
    return indent("\n".join(lines), "    " * depth)


def _script(library, frame, read, steps, write):
    return "\n".join([read, *steps, write])


def _main(library, frame, read, steps, write):
    body = _block(['"""Builds the table."""', read, *steps, 'log.debug("writing")', write])
    start = "import logging\n\nlog = logging.getLogger(__name__)\n"
    return f'{start}\ndef main():\n{body}\n\nif __name__ == "__main__":\n    main()'


def _helpers(library, frame, read, steps, write):
    names = [f"step_{place}" for place in range(len(steps))]
    bodies = [_block([step, f"return {frame}"]) for step in steps]
    functions = [f"def {name}({frame}):\n{body}\n" for name, body in zip(names, bodies, strict=True)]
    loop = f"for step in [{', '.join(names)}]:\n    {frame} = {frame}.{library.pipe}(step)"
    return "\n".join([*functions, read, loop, write])


def _class(library, frame, read, steps, write):
    run = _block([read, f"{frame} = self.build({frame})", write], 2)
    build = _block([*steps, f"return {frame}"], 2)
    base = f"class Base:\n    def run(self):\n{run}\n"
    return f"{base}\nclass Build(Base):\n    def build(self, {frame}):\n{build}\n\nBuild().run()"
