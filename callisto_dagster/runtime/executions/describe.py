"""Works out an execution's logic, target and environment. Most runs of a job share these, so it is cached."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import respell
from callisto_dagster.model.tables.runtime import JobKind
from callisto_dagster.runtime.executions.environments import (
    Placement,
    RunTraits,
    classify,
    plain_name,
    without_environment,
)
from callisto_dagster.runtime.executions.execution import Context
from callisto_dagster.runtime.executions.measures import is_scratch
from callisto_dagster.runtime.executions.queries import permanent_name, qualified, work_of_text
from callisto_dagster.runtime.versions.logic import (
    SEPARATOR,
    DbtResource,
    Logic,
    fill,
    permanent_tables,
    read_logic,
)
from callisto_dagster.runtime.versions.volatile_literals import HOLE, stable_name

Name = tuple[str, str]


class ExecutionSetup(NamedTuple):
    job_namespace: str
    job_name: str
    kind: JobKind
    dbt_unique_id: str | None
    materialization: str | None
    named_target: str | None
    branch: str | None
    pull_request: int | None
    dialect: str | None
    templates: tuple[str, ...]
    # The session's default database and schema.
    defaults: tuple[str | None, str | None]
    inputs: tuple[Name, ...]
    outputs: tuple[Name, ...]

    def datasets_in_sql(self, namespace: str, target: str, values: Sequence[str]) -> list[list[Dataset]]:
        """The inputs and the outputs, with names completed as far as the session's defaults are known."""
        sides = (
            {qualified(respell(fill(name, values), self.dialect or ""), *self.defaults) for name in side}
            for side in permanent_tables(self.templates, self.dialect, target)
        )
        return [[Dataset(namespace, name) for name in sorted(side)] for side in sides]


class Description(NamedTuple):
    logic: Logic
    core_id: str
    constants: str
    # The table that it fills, less dates; and that name less environment words such as `_ci`.
    target: str
    stable_target: str | None
    scratch: frozenset[str]
    # The reported datasets that are scratch tables.
    transient: frozenset[str]
    datasets_id: str
    placement: Placement


def describe(setup: ExecutionSetup, values: Sequence[str], context: Context) -> Description:
    target = stable_name(plain_name(_target(setup)))
    dbt = DbtResource.of(setup.dbt_unique_id, setup.materialization)
    logic = read_logic(setup.templates, setup.dialect, target, dbt)
    scratch = _scratch_names(logic)
    transient = frozenset(name for _, name in setup.inputs + setup.outputs if is_scratch(name, scratch))
    inputs, outputs = (
        [Dataset(*one) for one in side if one[1] not in transient] for side in (setup.inputs, setup.outputs)
    )
    platform = setup.dialect or ""
    writes = (outputs if setup.kind != "test" else []) or ([Dataset(platform, target)] if target else [])
    reads = inputs if inputs or writes else setup.datasets_in_sql(platform, target, values)[0]
    job = Job(setup.job_namespace, setup.job_name)
    return Description(
        logic,
        core_id=SEPARATOR.join(logic.cores),
        constants=SEPARATOR.join(logic.constants),
        target=target,
        stable_target=without_environment(target) or None,
        scratch=scratch,
        transient=transient,
        datasets_id=datasets_id(inputs, outputs, context),
        placement=classify(RunTraits(job, setup.branch, setup.pull_request, writes, reads), context.rules),
    )


def datasets_id(inputs: Iterable[Dataset], outputs: Iterable[Dataset], context: Context) -> str:
    sides = ({context.spelling(d.namespace, d.name) for d in side} for side in (inputs, outputs))
    return digest(*("\n".join(sorted(names)) for names in sides))


def _scratch_names(logic: Logic) -> frozenset[str]:
    return frozenset(name.replace(HOLE, "").strip("_-") for name in logic.scratch)


def _target(setup: ExecutionSetup) -> str:
    if setup.kind != "job":
        return ""
    outputs = [name for _, name in setup.outputs if not is_scratch(name, ())]
    if len(outputs) > 1 and not setup.dbt_unique_id:
        scratch = _scratch_names(read_logic(setup.templates, setup.dialect, "", None))
        outputs.sort(key=lambda name: is_scratch(name, scratch))
    if named := next(iter(outputs), setup.named_target):
        return named
    # The biggest statement of a dbt node is its model, and not a hook; a script ends with its result.
    templates = sorted(setup.templates, key=len) if setup.dbt_unique_id else setup.templates
    written = next(filter(None, (work_of_text(template).target for template in reversed(templates))), None)
    return qualified(permanent_name(written), *setup.defaults) if written else ""
