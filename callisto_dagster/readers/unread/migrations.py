"""Migrations that are programs. One that only adds tables, optional columns or indexes is harmless."""

import re

_UNDO = re.compile(r"(?ms)^[ \t]*def (?:downgrade|down)\b.*?(?=^[ \t]*def |\Z)")
_OPERATION = re.compile(
    r"\b(?:\w*op|migrations)\.(\w+)\("
    r"|^[ \t]*((?:add|create|remove|drop|rename|change)_\w+|execute|t\.(?:remove|rename|change)\w*)\b",
    re.MULTILINE,
)
_ADDING = frozenset({
    # Alembic
    "create_table", "add_column", "create_index", "drop_index", "f", "batch_alter_table",
    # Django
    "CreateModel", "AddField", "AddIndex", "RemoveIndex", "RenameIndex", "AlterModelOptions",
    "AlterModelManagers", "swappable_dependency",
    # Rails
    "add_index", "remove_index", "add_reference", "create_join_table",
})  # fmt: skip
_REQUIRED_COLUMN = re.compile(
    r"add_column\((?:(?!op\.|server_default).)*nullable=False(?:(?!op\.|server_default).)*(?:op\.|\Z)"
    r"|add_(?:column|reference) (?![^\n]*default)[^\n]*null: false",
    re.DOTALL,
)
# An application's own calls on its models may rewrite any row.
_OTHER_WORK = re.compile(r"\.(?:update|delete|destroy|save|execute|find_each|insert)\w*\b")


def only_adds(text: str) -> bool:
    forward = _UNDO.sub("", text)
    operations = {one or other for one, other in _OPERATION.findall(forward)}
    is_plain = not (_REQUIRED_COLUMN.search(forward) or _OTHER_WORK.search(forward))
    return bool(operations) and operations <= _ADDING and is_plain
