"""Reads a source tree into definitions that render to SQL.

    with RepositoryReader(options) as reader:  # one sandbox and one cache for both sides
        change = reader.compare(base_tree, head_tree)
        for definition in change.edited:
            ...

`reader.read(tree)` gives one `Codebase`, which lists every definition and renders them on demand. A model
that uses `star` renders differently when its parent's columns change, so each side renders with its own
`columns_of`. Each kind of code has a `CodeReader` (see `part`), which `reader` lists.

This file imports nothing, since every start of the sandbox would pay for it.
"""
