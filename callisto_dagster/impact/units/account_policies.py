"""A policy that the account has on a table, applied right after the statement that creates the table."""

from dataclasses import replace as changed

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.script_units import ScriptUnit
from callisto_dagster.impact.units.unit import Output, TableLookup
from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.code import Definition


class AccountPolicy(ScriptUnit):
    """It gives way wherever the repository's own SQL sets a policy in the same place."""

    def __init__(self, definition: Definition, script: AccountScript, names: Names) -> None:
        super().__init__(definition, names.account.index, names, differs=False)
        self._script = script

    def run(self, lookup: TableLookup) -> list[Output]:
        table, script = self.writes[0], self._script
        relation, base = lookup.relation(table), lookup.base_state(table)
        kind = "masking" if script.column else "row access"
        is_set = any(
            (one.kind, one.column) == (kind, script.column or "") for one in relation.constraints.policies
        )
        # If the base's own SQL set it, a head that no longer does has taken it off.
        was_left_to_code = base is not None and all(output.unit is not self for output in base.outputs)
        # A mask that comes with a tag simply goes with its column.
        is_gone = relation.gone or (script.by_tag and relation.column(script.column or "") is None)
        if is_set or was_left_to_code or is_gone:
            return []
        outputs = super().run(lookup)
        if base and any(output.unseen_hooks for output in base.outputs):
            # A hook that is not followed may be what sets the policy, and may set it on the new column.
            return [
                changed(one, faults=tuple(changed(fault, evidence="inferred") for fault in one.faults))
                for one in outputs
            ]
        return outputs
