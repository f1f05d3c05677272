"""Generates small estates of DataFrame jobs, and edits to them, in terms that fit every library.

A column's name tells its type, so no edit can hand a function a value of the wrong type.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

NAMES = {
    "int": ["id", "k", "qty", "price", "score", "total", "units", "part"],
    "text": ["tag", "label", "note", "code"],
    "time": ["seen", "since"],
}
RAW = {
    "raw_a": ["id", "k", "qty", "tag", "seen"],
    "raw_b": ["k", "price", "label", "since"],
    "raw_c": ["id", "score", "qty", "note"],
}
# Each is the types of its columns, and its own type.
SCALARS = {
    "plus": (["int"], "int"),
    "mix": (["int", "int"], "int"),
    "fill": (["int"], "int"),
    "choose": (["int", "int"], "int"),
    "abs": (["int"], "int"),
    "upper": (["text"], "text"),
    "length": (["text"], "int"),
    "year": (["time"], "int"),
    "group_sum": (["int", "any"], "int"),
    "less_max": (["int"], "int"),
    "rank": (["int"], "int"),
    "function": (["int"], "int"),
}
AGGREGATES = {
    "sum": (["int"], "int"),
    "max": (["int"], "int"),
    "mean": (["int"], "int"),
    "count": (["any"], "int"),
    "count_distinct": (["any"], "int"),
}
TESTS = {
    "above": (["int"], None),
    "between": (["int"], None),
    "among": (["int"], None),
    "filled": (["any"], None),
    "not_b": (["text"], None),
    "either": (["int", "int"], None),
}
STEPS = [
    "assign", "assign", "assign", "filter", "filter", "select", "drop", "rename", "join", "join", "group",
    "union", "distinct", "latest", "top", "fill", "drop_nulls", "overwrite", "unpivot",
]  # fmt: skip
SPELLINGS = 60  # A spelling is picked by the remainder of a number below this.


def type_of(column):
    stem = column.partition("_")[0]
    return next(kind for kind, names in NAMES.items() if stem in names)


def rows_of(table):
    """Few distinct values, so that joins fan out and groups have several rows."""
    random = Random(table)
    values = {
        "int": [None, 0, 1, 1, 2, 3, 4, -5],
        "text": [None, "a", "b", "Cc"],
        "time": [None, "2023-05-01", "2024-01-02", "2024-03-04"],
    }
    rows = [[random.choice(values[type_of(column)]) for column in RAW[table]] for _ in range(12)]
    return rows + rows[:2]


@dataclass
class Term:
    kind: str
    columns: list[str]
    number: int = 1
    name: str = ""
    spelling: int = 0


@dataclass
class Step:
    kind: str
    columns: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    table: str = ""
    how: str = ""
    number: int = 1
    spelling: int = 0


@dataclass
class Job:
    table: str
    steps: list[Step] = field(default_factory=list)
    spelling: int = 0

    @property
    def reads(self):
        return {self.table, *(step.table for step in self.steps if step.table)}


class Estate:
    """`library` says what a join does with a name that both sides have."""

    def __init__(self, library, seed, size=4):
        self.library, self.random = library, Random(seed)
        self.schemas, self.jobs = dict(RAW), {}
        for number in range(size):
            job = Job(self.table(), spelling=self.spelling())
            while len(job.steps) < 2 + (seed + number) % 3:
                self.insert_step(job, len(job.steps))
            self.jobs[f"m{number}"], self.schemas[f"m{number}"] = job, self.columns(job)

    def spelling(self):
        return self.random.randrange(SPELLINGS)

    def table(self, before=None):
        names = list(self.schemas)
        names = names[: names.index(before)] if before else names
        return self.random.choice(names[-2:] if self.random.random() < 0.6 else names)

    def columns(self, job, steps=None):
        """The columns after the job's first steps, if nothing fails."""
        columns = self.schemas[job.table]
        for step in job.steps[:steps]:
            columns = self._after(step, columns)
        return columns

    def _after(self, step, columns):
        made = [term.name for term in step.terms if term.name]
        match step.kind:
            case "select" | "latest" | "top":
                return list(step.columns)
            case "drop":
                return [name for name in columns if name not in step.columns]
            case "rename":
                return [step.columns[1] if name == step.columns[0] else name for name in columns]
            case "group":
                return step.columns + made
            case "unpivot":
                return [step.columns[0], "code", "total"]
            case "join":
                others = [name for name in self.schemas[step.table] if name != step.columns[0]]
                return columns if step.how == "semi" else self.library.joined(columns, others)
            case "union" if step.how == "loose":
                made = self.schemas[step.table]
        return list(dict.fromkeys(columns + made))

    def pick(self, columns, kind="any"):
        return self.random.choice([name for name in columns if kind in ("any", type_of(name))])

    def some(self, columns, least=1):
        return self.random.sample(columns, self.random.randint(least, max(least, min(4, len(columns)))))

    def term(self, columns, kinds, result=None):
        kind = self.random.choice([kind for kind in kinds if result in (None, kinds[kind][1])])
        arguments, own = kinds[kind]
        name = self.random.choice(NAMES[own]) if own else ""
        picked = [self.pick(columns, argument) for argument in arguments]
        return Term(kind, picked, self.random.randint(1, 3), name, self.spelling())

    def insert_step(self, job, place, name=None):
        """Adds a step, unless the columns at that place do not suit the one that was drawn."""
        columns = self.columns(job, place)
        step = Step(self.random.choice(STEPS), number=self.random.randint(2, 5), spelling=self.spelling())
        try:
            self._fill_in(step, columns, name)
        except (IndexError, ValueError):
            return
        after = self._after(step, columns)
        if len(set(after)) == len(after) > 1:
            job.steps.insert(place, step)

    def _fill_in(self, step, columns, name):
        random = self.random
        match step.kind:
            case "assign":
                step.terms = [self.term(columns, SCALARS)]
            case "filter":
                step.terms = [self.term(columns, TESTS) for _ in range(2)]
            case "overwrite":
                step.columns, step.terms = [self.pick(columns, "int")], [self.term(columns, TESTS)]
            case "select" | "latest" | "top":
                step.columns = self.some(columns, 2)
            case "drop" | "drop_nulls" | "fill":
                step.columns = [self.pick(columns, "int" if step.kind == "fill" else "any")]
                step.how = random.choice(["", "all"]) if step.kind == "drop_nulls" else ""
            case "rename":
                old = self.pick(columns)
                step.columns = [old, random.choice(NAMES[type_of(old)])]
            case "group":
                step.columns = random.sample(columns, random.choice([1, 1, 2]))
                step.terms = [self.term(columns, AGGREGATES) for _ in range(2)]
            case "unpivot":
                numbers = random.sample([name for name in columns if type_of(name) == "int"], 2)
                step.columns = [self.pick([name for name in columns if name not in numbers]), *numbers]
                if {"code", "total"} & set(columns):
                    raise ValueError
            case "join":
                step.table, step.how = self.table(name), random.choice(["left", "left", "inner", "semi"])
                step.columns = [self.pick([c for c in columns if c in self.schemas[step.table]], "int")]
            case "union":
                step.table = self.table(name)
                step.how = "strict" if self.schemas[step.table] == columns else "loose"

    def edited(self):
        """The jobs after one or two edits, and the names of those edits."""
        while True:
            jobs = deepcopy(self.jobs)
            edits = self.random.choices(EDITS, k=self.random.choice([1, 1, 2]))
            try:
                for edit in edits:
                    name = self.random.choice(list(jobs))
                    edit(self, jobs, name, jobs[name])
            except (IndexError, ValueError):
                continue
            if jobs != self.jobs:
                return jobs, [edit.__name__ for edit in edits]

    def refactored(self):
        jobs = deepcopy(self.jobs)
        for name in self.random.sample(list(jobs), 2):
            steps = jobs[name].steps
            for part in (jobs[name], *steps, *(term for step in steps for term in step.terms)):
                part.spelling = self.spelling()
        return jobs


def _step(estate, job, *kinds):
    return estate.random.choice([step for step in job.steps if step.kind in kinds])


def drop_column(estate, jobs, name, job):
    job.steps.append(Step("drop", [estate.pick(estate.columns(job))], spelling=estate.spelling()))


def rename_column(estate, jobs, name, job):
    old = estate.pick(estate.columns(job))
    new = estate.random.choice([f"{old}_new", *NAMES[type_of(old)][:2]])
    job.steps.append(Step("rename", [old, new], spelling=estate.spelling()))


def rename_result(estate, jobs, name, job):
    estate.random.choice(_step(estate, job, "assign", "group").terms).name += "_new"


def add_column(estate, jobs, name, job):
    term = estate.term(estate.columns(job), SCALARS)
    job.steps.append(Step("assign", terms=[term], spelling=estate.spelling()))


def add_step(estate, jobs, name, job):
    estate.insert_step(job, estate.random.randint(0, len(job.steps)), name)


def remove_step(estate, jobs, name, job):
    job.steps.remove(estate.random.choice(job.steps))


def swap_steps(estate, jobs, name, job):
    place = estate.random.randrange(len(job.steps) - 1)
    job.steps[place : place + 2] = reversed(job.steps[place : place + 2])


def change_expression(estate, jobs, name, job):
    step = _step(estate, job, "assign", "group", "filter", "overwrite")
    kinds = {"assign": SCALARS, "group": AGGREGATES}.get(step.kind, TESTS)
    old = step.terms[0]
    step.terms[0] = estate.term(estate.columns(job, job.steps.index(step)), kinds, kinds[old.kind][1])
    step.terms[0].name = old.name


def change_number(estate, jobs, name, job):
    step = _step(estate, job, "assign", "filter", "top", "fill", "overwrite")
    estate.random.choice(step.terms or [step]).number += 1


def change_columns(estate, jobs, name, job):
    step = _step(estate, job, "select", "latest", "top", "group", "drop_nulls", "drop")
    step.columns = estate.some(estate.columns(job, job.steps.index(step)), len(step.columns))


def change_how(estate, jobs, name, job):
    step = _step(estate, job, "join", "union")
    ways = ["left", "inner", "semi", "anti", "full", "right"] if step.kind == "join" else ["strict", "loose"]
    step.how = estate.random.choice(ways)


def change_input(estate, jobs, name, job):
    job.table = estate.table(name)


def delete_job(estate, jobs, name, job):
    del jobs[name]


EDITS = [
    drop_column, rename_column, rename_result, add_column, add_step, add_step, remove_step, swap_steps,
    change_expression, change_number, change_columns, change_how, change_input, delete_job,
]  # fmt: skip
