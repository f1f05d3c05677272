"""Decides which of the account's tasks, routines, streams and policies take part in an analysis.

One that the repository defines at the base is left to the repository, so its head decides what becomes of it.
"""

from functools import cache

from callisto_dagster.impact.propagate.writer_index import BASE, HEAD, WriterIndex
from callisto_dagster.impact.units.account_code import AccountCode
from callisto_dagster.impact.units.account_policies import AccountPolicy
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.script_units import BodyUnit, ScriptUnit
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.account_scripts import ATTACHMENT
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.reader import Change
from callisto_dagster.readers.sql_text import without_comments


class AccountObjects:
    def __init__(self, code: AccountCode, repository: WriterIndex) -> None:
        self._code, self._repository, self._names = code, repository, repository.names
        unchanged = Change(code.index.codebase, code.index.codebase, [], [], [])
        self._index = WriterIndex(unchanged, [code.index] * 2, self._names, repository.catalog, merged=False)
        self._policies: dict[str, AccountPolicy] = {}
        self._takes_part = cache(self._is_only_in_account)
        self.datasets = {script.dataset for script in code.scripts.values() if script.kind != ATTACHMENT}

    def writers(self, table: str) -> list[Unit]:
        units = self._kept(self._index.writers(HEAD, table)) if self._code.scripts else []
        return [unit for unit in units if not (isinstance(unit, BodyUnit) and self._is_outdone(unit, table))]

    def runs(self, sql: str, table: str) -> bool:
        """Whether a statement from query history is one that a task or a procedure has in its text."""
        words = {word for word in WORD.findall(without_comments(sql).lower()) if not word.isdigit()}
        bodies = (unit for unit in self.writers(table) if isinstance(unit, BodyUnit))
        texts = (self._code.index.codebase.text(unit.definition) for unit in bodies)
        return any(words.issubset(WORD.findall(text.lower())) for text in texts)

    def _is_outdone(self, body: BodyUnit, table: str) -> bool:
        """Accounts keep procedures that nothing calls, which must not decide what columns a table has."""
        scripts = self._code.index.scripts(body.definition)
        writes = [
            write
            for script in scripts
            for write in script.schemaless.writes
            if self._names.read(write.name, body.definition) == table
        ]
        if writes and (writes[-1].relation.gone or all(write.kind == "alter" for write in writes)):
            return True
        return body.creates(table) and self._is_built_elsewhere(table)

    def _is_built_elsewhere(self, table: str) -> bool:
        """Whether a dbt model, or a query in the repository, defines the table."""
        known = self._names.known(table)
        if known and any(job.unique_id for job in self._repository.catalog.writers(known)):
            return True
        creators = (unit for unit in self._repository.writers(BASE, table) if unit.creates(table))
        return any(isinstance(unit, ModelUnit) or (unit.reads and unit.sequence is None) for unit in creators)

    def readers(self, table: str) -> list[Unit]:
        return self._kept(self._index.readers(table)) if self._code.scripts else []

    def _kept(self, units: list[Unit]) -> list[Unit]:
        kept: list[Unit] = []
        for unit in units:
            if isinstance(unit, DefinedUnit) and self._takes_part(id := unit.definition.id):
                script = self._code.scripts[id]
                if script.kind == ATTACHMENT:
                    if id not in self._policies:
                        self._policies[id] = AccountPolicy(unit.definition, script, self._names)
                    unit = self._policies[id]
                unit.stale, unit.in_account = script.suspended, "policy" if script.policy else script.kind
                kept.append(unit)
        return kept

    def _is_only_in_account(self, id: str) -> bool:
        script = self._code.scripts[id]
        key = self._names.read(script.dataset.name, self._code.index.codebase.definitions[id])
        writers = self._repository.writers(BASE, key)
        if script.policy:
            policy = self._names.read(script.policy, self._code.index.codebase.definitions[id])
            return not any(policy in unit.reads for unit in writers)
        defining = [unit for unit in writers if unit.creates(key)]
        if script.kind not in ("function", "procedure") or not defining:
            return not defining
        # Each overload of a routine is an object of its own.
        own = [unit for unit in self._index.writers(HEAD, key) if unit.id == id]
        return _signatures(own, key).isdisjoint(_signatures(defining, key))


def _signatures(units: list[Unit], key: str) -> set[str]:
    made = (relation for unit in units if isinstance(unit, ScriptUnit) for relation in unit.alterations(key))
    return {definition.signature for relation in made for definition in relation.definitions}
