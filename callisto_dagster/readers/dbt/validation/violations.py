"""All that dbt refuses in the head of a project, and did not refuse in its base."""

from collections.abc import Iterator

from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.checks.generic_tests import GenericTests
from callisto_dagster.readers.dbt.checks.unit_tests import UnitTests
from callisto_dagster.readers.dbt.project.locations import SettingLocations
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.validation.duplicates import duplicates
from callisto_dagster.readers.dbt.validation.properties import malformed, refused_docs
from callisto_dagster.readers.dbt.validation.rules import ProjectRules, Violation


def new_violations(head: NodeSelection, base: NodeSelection | None) -> list[Violation]:
    """The base evidently runs, so a violation there is our mistake."""
    root = head.graph.project.root
    found = list(_violations(head, root))
    known = {(one.name, one.why.reason) for one in _violations(base, root)} if base and found else set()
    return [one for one in found if (one.name, one.why.reason) not in known]


def _violations(selection: NodeSelection, head_root: Package) -> Iterator[Violation]:
    project = selection.graph.project
    rules, generic = ProjectRules(selection, SettingLocations(project)), GenericTests(project)
    yield from duplicates(selection)
    yield from malformed(selection, set(head_root.changed))
    yield from refused_docs(selection, head_root.has_changed_docs)
    yield from rules.of_nodes()
    yield from rules.of_readers()
    yield from rules.of_tests(
        [check for node in selection.nodes if node.relation for check in generic.of(node)]
    )
    for package in project.packages.values():
        yield from UnitTests(selection.graph, package).violations(selection.has)
