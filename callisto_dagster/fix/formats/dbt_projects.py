"""Finds the YAML files of the dbt projects in which something is renamed."""

from collections.abc import Collection, Iterator

from callisto_dagster.fix.columns.plan import ColumnPlan
from callisto_dagster.fix.formats.dbt_yaml import PropertyFile
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.renames import Renames
from callisto_dagster.fix.text import NewName, bare, one_way
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.model.code import Definition
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.reader import Change

_PROJECT_FILES = ("dbt_project.yml", "workflow_settings.yaml", "dataform.json")


class DbtProjects:
    """Tells the folder of the dbt or Dataform project that a file belongs to."""

    def __init__(self, tree: Tree) -> None:
        folders = (path.rpartition("/") for path in tree.files if path.endswith(_PROJECT_FILES))
        self._roots = [folder + slash for folder, slash, _ in folders]

    def of(self, file: str) -> str:
        return max((root for root in self._roots if file.startswith(root)), key=len, default="")


def property_edits(
    change: Change, analysis: Analysis, renames: Renames, plan: ColumnPlan, authored: Collection[str]
) -> Iterator[TextEdit]:
    tree, projects = change.head.tree, DbtProjects(change.head.tree)
    models = [(old, new) for old, new in renames.definitions if new.unique_id and new.kind != "source"]
    nodes = list(_nodes_with_renames(change, analysis, plan))
    dialects = {
        projects.of(one.file): one.dialect for one in (*(n for n, _ in nodes), *(n for _, n in models))
    }
    files = (path for path in tree.files if dialects and path.endswith((".yml", ".yaml")))
    for root, paths in grouped((projects.of(path), path) for path in files).items():
        columns = {_key(node): names for node, names in nodes if projects.of(node.file) == root}
        renamed = {old.name: new.name for old, new in models if projects.of(new.file) == root}
        words = {*renamed, *(bare(name.old).lower() for names in columns.values() for name in names)}
        subjects = {*renamed, *(key.split(".")[0] for key in columns)}
        for path in paths if root in dialects else ():
            text = exact_text(tree, path)
            may_name = "fixture" in text or any(word in text or word in text.lower() for word in words)
            if may_name and any(name in text for name in subjects):
                own = {key: one_way(names) for key, names in columns.items()} if path in authored else columns
                yield from PropertyFile(tree, path, own, renamed, dialects[root]).edits()


def _nodes_with_renames(
    change: Change, analysis: Analysis, plan: ColumnPlan
) -> Iterator[tuple[Definition, list[NewName]]]:
    """The models, seeds, snapshots and sources whose columns have new names."""
    for table, renames in plan.renames.items():
        if names := [name for path, name in renames.items() if len(path) == 1]:
            units = (output.unit for output in analysis.propagation.head.state(table).outputs)
            built = [unit.definition for unit in units if isinstance(unit, DefinedUnit)]
            for definition in (*built, *analysis.index.repository.sources(HEAD, table)):
                if definition.unique_id and definition.file in change.head.tree.files:
                    yield definition, names


def _key(node: Definition) -> str:
    """Its name, after that of its source, or before its version."""
    return (node.unique_id or "").split(".", 2)[-1]
